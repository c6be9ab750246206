//! A headless run, from the objective to the morning report.

use std::fs;

use serde_json::json;

use crate::support::{
    assertions::{assert_contains_all, assert_user_error},
    overnight_fixture::{OvernightFixture, THREE_TASKS},
};

#[test]
fn run_uses_separate_branch_and_leaves_checkout_unchanged() {
    let mut fixture = OvernightFixture::new();
    fixture.set_agent_script(
        "[ \"$caller\" != T1 ] || { touch T1.txt; echo 'DONE: the key is blue. LESSON: build with -j2'; exit; }",
    );
    fixture
        .prepare_run(THREE_TASKS, "--success 'all three exist' --constraint 'keep the README'")
        .run_headless()
        .assert_success();

    assert_eq!((fixture.get_phase().as_str(), fixture.get_called_tasks().as_str()), ("DONE", "T1 T2 T3"));
    assert_eq!(fixture.list_branch_files(), "README.md T1.txt T2.txt T3.txt");
    assert_eq!(fixture.run_git("status --porcelain --branch"), "## main");
    assert_eq!(fixture.run_git("rev-list --count main"), "1");
    assert_contains_all(
        &fixture.read_scratch_file("prompt T2"),
        &["Write two", "the key is blue", "build with -j2", "keep the README", "## Rules"],
    );
    assert_contains_all(&fixture.read_scratch_file("prompt QA"), &["all three exist", "T3 Write three"]);
    assert!(!fixture.read_scratch_file("prompt T1").contains("Write two"));
    assert_eq!(fixture.read_scratch_file("notified"), "");
    assert!(fixture.read_run_file("STATE.json").len() < 1500);

    let report = fixture.read_report();
    let headings: Vec<_> = report.lines().filter(|line| line.starts_with("# ") || line.starts_with("## ")).collect();
    let expected = "# Objective met, by the council's verdict|## Done|## Not done|## Parked for you|## Evidence|## Commits|## Usage and cost|## How to continue";
    assert_eq!(headings.join("|"), expected);
    assert_contains_all(&report, &["T3: Write three", &format!("git merge {}", fixture.get_branch())]);
    assert_contains_all(
        &fixture.read_run_file("HANDOFF.md"),
        &["all three exist", "build with -j2", "the key is blue"],
    );
    let phases = fixture.read_run_file("JOURNAL.md");
    let phases = phases
        .lines()
        .filter_map(|line| line.split(' ').nth(2))
        .filter(|word| *word != "QA" && word.chars().all(char::is_uppercase));
    assert_eq!(phases.collect::<Vec<_>>().join(" "), "INTAKE PLAN PREFLIGHT GO WORK WINDDOWN COUNCIL DONE");
}

#[test]
fn objective_without_plan_becomes_one_task() {
    let mut fixture = OvernightFixture::new();
    let output_directory = fixture.path("elsewhere");
    fixture.set_env("APERTURE_OUT", &output_directory);
    fixture.run_directory = fixture.run("loop run new 'Fix the typo'").assert_success().stdout.trim().into();
    assert_eq!((fixture.get_phase().as_str(), fixture.run_directory.parent().unwrap()), ("INTAKE", &*output_directory));
    fixture.run("loop run preflight").assert_success();
    fixture.run_headless().assert_success();
    assert_eq!(fixture.get_called_tasks(), "T1");
    assert!(!fixture.project_directory().join(".aperture").exists());
}

#[test]
fn abandoned_draft_does_not_shadow_later_run() {
    let mut fixture = OvernightFixture::new();
    fixture.run("loop run new 'A false start'").assert_success();
    fixture.prepare_run("- [ ] See ![x](https://example.com/x.png) <b>\n", "").run_headless().assert_success();
    assert_contains_all(
        &fixture.run("loop run report").assert_success().stdout,
        &["# Objective met", "`See ![x](https://example.com/x.png) <b>`"],
    );
}

#[test]
fn invalid_transitions_are_rejected_with_hint() {
    let mut fixture = OvernightFixture::new();
    assert_user_error(fixture.run("loop run status"), &["there is no run", "loop run new"]);
    assert_user_error(fixture.run("loop run new ' '"), &["objective is empty"]);
    fixture.create_run(THREE_TASKS, "");
    for step in ["go --headless", "resume", "pause", "next"] {
        assert_user_error(fixture.run(&format!("loop run {step}")), &["is in PLAN", "loop run preflight"]);
    }
    fixture.run("loop run preflight").assert_success();
    assert_user_error(fixture.run("loop run go"), &["--headless"]);
    assert_user_error(fixture.run("loop run resume"), &["is in PREFLIGHT", "loop run go"]);
    fixture.run("loop run abort").assert_success();
    for step in ["go --headless", "resume", "preflight", "abort", "retry"] {
        assert_user_error(fixture.run(&format!("loop run {step}")), &["is in ABORTED", "loop run new"]);
    }
    assert_user_error(fixture.run("loop run status nope"), &["no run \"nope\""]);
    assert_eq!(fixture.read_scratch_file("calls"), "");
}

#[test]
fn question_blocks_its_task_while_others_continue() {
    for (mode, expected_notifications) in
        [("silent", "needs-human\n"), ("reachable", "run-parked\nneeds-human\nrun-done\n")]
    {
        let mut fixture = OvernightFixture::new();
        fixture.set_agent_script(
            "if [ \"$caller\" = T1 ] && is_first_call ask; then echo 'NEEDS-HUMAN: which colour?'; exit; fi",
        );
        assert_eq!(fixture.prepare_run(THREE_TASKS, &format!("--mode {mode}")).run_headless().exit_code, Some(1));
        assert_eq!((fixture.get_phase().as_str(), fixture.get_called_tasks().as_str()), ("SLEEP", "T1 T3"));
        assert_contains_all(
            &fixture.read_report(),
            &["# Not finished: nothing can proceed without you", "which colour?", "waits for T1", "unreviewed"],
        );
        assert_user_error(fixture.run("loop run resume"), &["loop run retry"]);

        fixture.run("loop run retry t01 --answer Green").assert_success();
        fixture.run("loop run resume").assert_success();
        assert_contains_all(&fixture.read_scratch_file("prompt T1"), &["which colour?", "Green"]);
        assert_eq!(
            (fixture.get_phase().as_str(), fixture.read_scratch_file("notified").as_str()),
            ("DONE", expected_notifications)
        );
    }
}

#[test]
fn failing_task_stops_at_attempt_limit_until_raised() {
    let mut fixture = OvernightFixture::new();
    fixture.configure_agent("[budget]\nper_issue_attempts = 2");
    fixture.set_agent_script("if [ \"$caller\" = T1 ]; then echo 'it will not link'; exit 1; fi");
    assert_eq!(fixture.prepare_run(THREE_TASKS, "").run_headless().exit_code, Some(1));
    assert_eq!((fixture.get_phase().as_str(), fixture.get_called_tasks().as_str()), ("ABORTED", "T1 T1 T3"));
    assert_contains_all(&fixture.read_scratch_file("prompt T1"), &["it will not link"]);
    assert_user_error(fixture.run("loop run resume"), &["budget.attempts_per_task"]);
    assert_eq!(fixture.read_scratch_file("notified"), "run-limit\n");

    fixture.set_agent_script("");
    fixture.edit_state("/budget/attempts_per_task", json!(3));
    fixture.run("loop run resume").assert_success();
    assert_eq!(fixture.get_called_tasks(), "T1 T1 T3 T1 T2");
}

#[test]
fn agent_cost_limit_is_remaining_budget() {
    let mut fixture = OvernightFixture::new();
    fixture.set_agent_script("echo $LOOP_MAX_USD >> $SCRATCH/caps; echo 2.25 > $LOOP_COST_FILE");
    assert_eq!(fixture.prepare_run(THREE_TASKS, "--usd 5").run_headless().exit_code, Some(1));
    assert_eq!(fixture.read_scratch_file("caps"), "5\n2.75\n");
    assert_contains_all(&fixture.read_report(), &["the cost limit was reached (budget.usd)", "$4.50 reported"]);
}

#[test]
fn zero_limit_starts_nothing() {
    for option in ["--usd 0", "--stop-after-days 0"] {
        let mut fixture = OvernightFixture::new();
        assert_eq!(fixture.prepare_run(THREE_TASKS, option).run_headless().exit_code, Some(1));
        assert_eq!((fixture.get_phase().as_str(), fixture.read_scratch_file("calls").as_str()), ("ABORTED", ""));
    }
}

#[test]
fn secrets_are_redacted_from_run_files_and_commits() {
    let mut fixture = OvernightFixture::new();
    fixture.set_env("DEPLOY_TOKEN", "hunter2-hunter2");
    fixture.configure_agent("env = [\"DEPLOY_TOKEN\"]\ngates = [\"echo $DEPLOY_TOKEN\"]");
    fixture.set_agent_script(
        r#"if [ "$caller" = QA ]; then echo "{\"refuted\": false, \"evidence\": \"$DEPLOY_TOKEN\"}"; exit; fi
           if [ "$caller" = T1 ]; then touch x; echo "DONE: used $DEPLOY_TOKEN LESSON: $DEPLOY_TOKEN"; exit; fi"#,
    );
    fixture
        .prepare_run("- [ ] Log in with hunter2-hunter2\n", "--constraint hunter2-hunter2")
        .run_headless()
        .assert_success();
    assert_eq!(fixture.run(&format!("grep -rl hunter2 {}", fixture.run_directory.display())).stdout, "");
    assert_contains_all(&fixture.run_git("log --all"), &["used [redacted]"]);
}

#[test]
fn invalid_state_edit_is_reported_and_file_is_preserved() {
    let mut fixture = OvernightFixture::new();
    let valid_state = fixture.prepare_run(THREE_TASKS, "").read_run_file("STATE.json");
    let edits = [
        ("\"hard_at\": 82.0", "\"hard_at\": \"high\"", "budget.hard_at"),
        ("\"hard_at\": 82.0", "\"hard_at\": 820", "0 to 100"),
        ("\"merge\"", "\"marge\"", "marge"),
        ("\"version\": 1", "\"version\": 2", "newer loop-tick"),
    ];
    for (from, to, expected_message) in edits {
        fixture.write_file(fixture.run_directory.join("STATE.json"), valid_state.replace(from, to));
        assert_user_error(fixture.run_headless(), &["STATE.json", expected_message]);
        assert_eq!(fixture.read_run_file("STATE.json"), valid_state.replace(from, to));
    }
    fs::write(fixture.run_directory.join("STATE.json"), format!("\u{feff}{}", valid_state.replace('\n', "\r\n")))
        .unwrap();
    fixture.run_headless().assert_success();
}

#[test]
fn run_continues_while_user_has_its_branch_checked_out() {
    let mut fixture = OvernightFixture::new();
    // The agent acts as the user.
    fixture.configure_agent("[sandbox]\nenabled = false");
    fixture.set_agent_script(&format!(
        "[ \"$caller\" != T2 ] || git -C {} checkout -q aperture/$LOOP_RUN",
        fixture.project_directory().display()
    ));
    fixture.prepare_run(THREE_TASKS, "").run_headless().assert_success();
    assert_eq!(fixture.run_git("status --porcelain"), "");
    assert_eq!(fixture.run_git("ls-files"), "README.md\nT1.txt");
    assert_contains_all(&fixture.read_report(), &["-continued`", "T3: Write three"]);
    assert_eq!(fixture.list_branch_files(), "README.md T1.txt T2.txt T3.txt");
}

#[test]
fn user_commit_on_run_branch_is_visible_to_next_task() {
    let mut fixture = OvernightFixture::new();
    fixture.set_agent_script(
        "if [ \"$caller\" = T2 ] && [ ! -e fixture.csv ]; then echo 'NEEDS-HUMAN: add fixture.csv'; exit; fi",
    );
    assert_eq!(fixture.prepare_run(THREE_TASKS, "").run_headless().exit_code, Some(1));
    let branch = fixture.get_branch();
    fixture.run_git(&format!("switch -q {branch}"));
    fixture.write_file("fixture.csv", "a,b\n");
    fixture.commit_all();
    fixture.run_git("switch -q main");

    fixture.run("loop run retry").assert_success();
    fixture.run("loop run resume").assert_success();
    assert_eq!(
        (fixture.get_branch(), fixture.list_branch_files()),
        (branch, "README.md T1.txt T2.txt T3.txt fixture.csv".into())
    );
}
