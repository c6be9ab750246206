//! Task list parsing, with realistic and random input. Property tests use fixed seeds.

use std::collections::HashSet;

use fastrand::Rng;
use loop_tick::domain::{
    config::Config,
    model::Time,
    overnight::{
        Driver, NextAction, OvernightRun, RunBudget, RunEvent, TaskOutcome, TaskPlan,
        checklist::{MAX_CHECKLIST_BYTES, MAX_DEPENDENCIES, MAX_TASK_BYTES, MAX_TASKS, parse},
    },
};

use crate::support::assertions::assert_contains_all;

const SPEC_KIT_TASKS: &str = "# Tasks: Export

## Format: `[ID] [P?] [Story] Description`
- **[P]**: Can run in parallel
<!--
- [ ] T900 A sample
-->
## Phase 1: Setup (Shared Infrastructure)
- [X] T001 Create the project
## Phase 2: Foundational
- [ ] T002 [P] Add the schema
  - with an index
## Phase 3: User Story 1
### Implementation
- [ ] T003 [P] [US1] Add the model
- [ ] **T004**: Add the service (depends on T001-T003)

**Checkpoint**: done
```bash
- [ ] T901 An example
```
- [P] tasks = different files
- [x](https://example.com) is a link
";

fn summarize_tasks(plan: &TaskPlan) -> Vec<String> {
    plan.tasks
        .iter()
        .map(|task| format!("{} {} {:?} {}", task.id, task.is_checked, task.depends_on, task.title()))
        .collect()
}

fn get_parse_error(list: &str) -> String {
    parse("tasks.md", list).unwrap_err().message
}

/// Returns the order in which a run dispatches tasks, and its final step, when the tasks in `blocked_tasks` need user
/// input.
fn simulate_run(plan: TaskPlan, blocked_tasks: &[usize]) -> (Vec<usize>, NextAction) {
    let (mut run, budget, now) = (OvernightRun::default(), RunBudget::from_config(&Config::default()), Time::default());
    let apply_events = |run: &mut OvernightRun, events: Vec<RunEvent>| {
        events.into_iter().for_each(|event| run.apply_event(now, event).unwrap())
    };
    let steps: [&dyn Fn(&OvernightRun) -> _; 3] =
        [&|run| run.set_plan(plan.clone()), &|run| run.record_preflight(true, Default::default()), &|run| {
            run.start(Driver::Headless)
        }];
    for step in steps {
        let events = step(&run).unwrap();
        apply_events(&mut run, events);
    }
    let mut order = Vec::new();
    while let NextAction::Task(task) = run.next_action(&budget, now) {
        let end = if blocked_tasks.contains(&task) { TaskOutcome::NeedsInput } else { TaskOutcome::Done };
        apply_events(
            &mut run,
            vec![RunEvent::TaskStarted(task), RunEvent::TaskEnded { task, outcome: end, note: String::new() }],
        );
        order.push(task);
    }
    (order, run.next_action(&budget, now))
}

#[test]
fn spec_kit_tasks_are_parsed_and_examples_are_ignored() {
    let plan = parse("tasks.md", SPEC_KIT_TASKS).unwrap();
    let expected = [
        "T001 true [] Create the project",
        "T002 false [] [P] Add the schema",
        "T003 false [] [P] [US1] Add the model",
        "T004 false [0, 1, 2] Add the service (depends on T001-T003)",
    ];
    assert_eq!(summarize_tasks(&plan), expected);
    assert_eq!(plan.tasks[1].text, "[P] Add the schema\n  - with an index");
    assert!(!plan.tasks[3].text.contains("Checkpoint"));
    assert_eq!(simulate_run(plan, &[1]).0, [1], "a blocked task in the foundational phase must block later phases");
}

#[test]
fn parent_depends_on_subtasks_and_ids_are_unique() {
    let plan = parse("tasks.md", "1. [ ] Parent\n\t* [] Child\n-[ ] t1 Named\n[ ] After T1 and T3, tidy up").unwrap();
    assert_eq!(
        summarize_tasks(&plan),
        ["T2 false [1] Parent", "T3 false [] Child", "T1 false [] Named", "T4 false [2, 1] After T1 and T3, tidy up"]
    );
}

#[test]
fn invalid_list_is_rejected_with_line_number() {
    assert_contains_all(&get_parse_error("Just prose\n- a bullet"), &["has no tasks"]);
    assert_contains_all(&get_parse_error("- [ ] T1 a\n- [ ] T01 b"), &["line 2", "already the id", "line 1"]);
    assert_contains_all(&get_parse_error("- [ ] T1 a\n- [ ] T2 b (depends on T9)"), &["line 2", "T9"]);
    assert_contains_all(
        &get_parse_error("- [ ] T1 a\n- [ ] T2 after T3\n- [ ] T3 after T2"),
        &["line 2", "dependency cycle"],
    );
    assert_contains_all(
        &get_parse_error("## Phase 1: Setup\n- [ ] T1 after T2\n## Phase 2: Rest\n- [ ] T2 b"),
        &["dependency cycle"],
    );
    assert_contains_all(&get_parse_error("- [ ] a\n- [-] b"), &["line 2", "[-]"]);
    assert_contains_all(&get_parse_error("- [ ] a\n- [ ] "), &["line 2", "no text"]);
    assert_contains_all(&get_parse_error("- [ ] a\n```\n- [ ] b"), &["line 2", "never closed"]);
    assert_contains_all(&get_parse_error("- [ ] a\n## Needs\n- a pony"), &["line 3", "command:"]);
}

#[test]
fn size_limits_are_enforced_at_boundary() {
    let chain: String = (1..=MAX_TASKS)
        .map(|n| format!("- [ ] T{n} x{}\n", if n < MAX_TASKS { format!(" after T{}", n + 1) } else { "".into() }))
        .collect();
    assert_eq!(parse("tasks.md", &chain).unwrap().tasks.len(), MAX_TASKS);
    assert_contains_all(&get_parse_error(&(chain + "- [ ] one more")), &["up to 5000 tasks"]);
    assert!(parse("tasks.md", &format!("- [ ] {}", "x".repeat(MAX_TASK_BYTES))).is_ok());
    assert_contains_all(
        &get_parse_error(&format!("- [ ] x\n{}", "  y\n".repeat(MAX_TASK_BYTES))),
        &["up to 20000 bytes"],
    );
    assert_contains_all(&get_parse_error(&"\n".repeat(MAX_CHECKLIST_BYTES + 1)), &["larger than 2 MiB"]);
    let dense: String = (2..1000).map(|n| format!("- [ ] T{n} after T1-T{}\n", n - 1)).collect();
    assert_contains_all(
        &get_parse_error(&format!("- [ ] T1 x\n{dense}")),
        &[&format!("up to {MAX_DEPENDENCIES} dependencies")],
    );
}

/// Generates an acyclic dependency graph of up to 40 tasks whose topological order differs from list order.
fn generate_graph(random: &mut Rng) -> Vec<Vec<usize>> {
    let mut rank: Vec<usize> = (0..random.usize(1..=40)).collect();
    random.shuffle(&mut rank);
    let mut pick_dependencies =
        |task: usize| (0..rank.len()).filter(|other| rank[*other] < rank[task] && random.u8(..8) == 0).collect();
    (0..rank.len()).map(&mut pick_dependencies).collect()
}

fn render_task_list(graph: &[Vec<usize>], random: &mut Rng) -> String {
    let mut pick_one = |choices: &[&'static str]| choices[random.usize(..choices.len())];
    let (mut list, line_ending) =
        (pick_one(&["", "\u{feff}", "# Plan\n\n"]).to_owned(), pick_one(&["\n", "\r\n", "\r", "  \n\n"]));
    for (task, dependencies) in graph.iter().enumerate() {
        let (bullet, checkbox) = (
            pick_one(&["- ", "* ", "+ ", "1. ", "-", "-\t", "\u{1b}[32m- ", "\u{200b}- ", "-\u{a0}"]),
            pick_one(&["[ ] ", "[] ", "[ ]\t", "[\u{a0}] "]),
        );
        list += &format!(
            "{bullet}{checkbox}{}{task}{} Do é {task}",
            pick_one(&["T", "t", "T00"]),
            pick_one(&["", ":", "."])
        );
        if !dependencies.is_empty() {
            let ids: Vec<_> =
                dependencies.iter().map(|other| format!("{}{other}", pick_one(&["T", "t", "T0"]))).collect();
            list += &format!(
                " ({} {})",
                pick_one(&["depends on", "Depends on:", "after", "blocked by"]),
                ids.join(pick_one(&[", ", " and ", " & "]))
            );
        }
        list += line_ending;
    }
    list
}

#[test]
fn tasks_run_once_in_dependency_order_for_any_formatting() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let graph = generate_graph(&mut random);
        let list = render_task_list(&graph, &mut random);
        let plan = parse("tasks.md", &list).unwrap_or_else(|error| panic!("{error}\n{list}"));
        assert_eq!(plan.tasks.iter().map(|task| task.depends_on.clone()).collect::<Vec<_>>(), graph, "{list}");

        let blocked_task = random.usize(..graph.len());
        let (order, _) = simulate_run(plan, &[blocked_task]);
        let position = |task: &usize| order.iter().position(|candidate| candidate == task);
        assert_eq!(order.iter().collect::<HashSet<_>>().len(), order.len());
        for (task, dependencies) in graph.iter().enumerate() {
            let can_run = dependencies.iter().all(|other| *other != blocked_task && position(other).is_some());
            assert_eq!(position(&task).is_some(), can_run, "seed {seed}, task {task}");
            assert!(!can_run || dependencies.iter().all(|other| position(other) < position(&task)), "seed {seed}");
        }
    }
}

#[test]
fn arbitrary_text_yields_named_error_or_completable_plan() {
    let fragments = [
        "\n- [ ] ",
        "\n- [ ] T",
        "\n  - [ ] ",
        "\n- [x] ",
        "\n",
        "\r",
        " ",
        "\t",
        "T1",
        "T2",
        "3",
        "0",
        "99999999999",
        "a",
        " after ",
        " depends on ",
        "-",
        "..",
        "`",
        "\n```\n",
        "<!--",
        "-->",
        "\n## Phase 1: Setup\n",
        "\n## Phase 2\n",
        "\n# Needs\n",
        "env:",
        "[",
        "]",
        "é",
        "İ",
        "\u{1b}[31m",
        "\0",
    ];
    let mut accepted_count = 0;
    for seed in 0..20_000 {
        let mut random = Rng::with_seed(seed);
        let list: String = (0..random.usize(..40)).map(|_| fragments[random.usize(..fragments.len())]).collect();
        match parse("tasks.md", &list) {
            Err(error) => assert!(error.message.starts_with("tasks.md"), "{list:?}"),
            Ok(plan) => {
                accepted_count += 1;
                assert_eq!(
                    plan.tasks.iter().map(|task| task.id.key()).collect::<HashSet<_>>().len(),
                    plan.tasks.len(),
                    "{list:?}"
                );
                assert!(plan.tasks.iter().all(|task| !task.text.contains(['\u{1b}', '\0', '\r'])), "{list:?}");
                assert_eq!(simulate_run(plan, &[]).1, NextAction::Council, "{list:?}");
            }
        }
    }
    assert!(accepted_count > 1_000, "only {accepted_count} lists were accepted");
}
