//! A headless run that is killed at any point resumes and produces the same result.

use std::{fs, io::Write, time::Duration};

use crate::support::{assertions::assert_user_error, overnight_fixture::OvernightFixture, wait::wait_until};

const TASKS: &str = "- [ ] T1 Write one\n- [ ] T2 Write two (depends on T1)\n";
const ONE_GAP_SCRIPT: &str = r#"if [ "$caller" = Judge ] && [ ! -e T3.txt ]; then echo '{"met": false, "summary": "No.", "gaps": ["Write three"]}'; exit; fi"#;

#[track_caller]
fn assert_run_completes(fixture: &OvernightFixture) {
    assert_eq!(fixture.get_phase(), "DONE");
    assert_eq!(fixture.list_branch_files(), "README.md T1.txt T2.txt T3.txt");
    assert!(fixture.read_report().starts_with("# Objective met"));
    let status = fixture.run("loop run status --json").assert_success().parse_json();
    assert_eq!((status["tasks"]["done"].as_u64(), status["council"].as_array().unwrap().len()), (Some(3), 2));
    assert_eq!(fixture.run_git("status --porcelain --branch"), "## main");
}

fn count_event_log_lines(fixture: &OvernightFixture) -> usize {
    fixture.read_run_file("record.jsonl").matches('\n').count()
}

fn resume_to_completion(fixture: &OvernightFixture) {
    let resumed = fixture.run("loop run resume");
    assert!(resumed.exit_code == Some(0) || resumed.stderr.contains("is in DONE"), "{resumed:?}");
    assert_run_completes(fixture);
}

#[test]
fn kill_during_agent_repeats_only_that_agent() {
    let mut fixture = OvernightFixture::new();
    fixture.set_agent_script(&format!("if is_first_call \"$caller\"; then hang; fi\n{ONE_GAP_SCRIPT}"));
    fixture.prepare_run(TASKS, "");
    for subcommand in ["go --headless"].into_iter().chain(["resume"; 8]) {
        let _driver = fixture.spawn_command(&format!("loop run {subcommand}"));
        fixture.wait_for_agent_hang();
    }
    resume_to_completion(&fixture);
    assert_eq!(fixture.get_called_tasks(), "T1 T1 T2 T2 T3 T3");
    assert_eq!([fixture.count_calls("Red Team"), fixture.count_calls("Judge")], [3, 3]);
}

/// Each driver is killed shortly after it records a new event, so the kills cover the whole run.
#[test]
fn kill_after_each_step_loses_no_finished_task() {
    for seed in 0..3 {
        let (mut fixture, mut random) = (OvernightFixture::new(), fastrand::Rng::with_seed(seed));
        fixture.set_agent_script(ONE_GAP_SCRIPT);
        fixture.prepare_run(TASKS, "").edit_state("/budget/attempts_per_task", 100.into());
        let count_progress_events = |fixture: &OvernightFixture| {
            let event_log = fixture.read_run_file("record.jsonl");
            ["\"GO\"", "\"branched\"", "\"end\":\"done\"", "\"COUNCIL\"", "\"heard\"", "\"judged\""]
                .map(|step| event_log.matches(step).count())
        };
        let mut subcommand = "go --headless";
        while !fixture.read_run_file("record.jsonl").contains("\"DONE\"") {
            let (before, _driver) =
                (count_progress_events(&fixture), fixture.spawn_command(&format!("loop run {subcommand}")));
            wait_until("the next step is recorded", || count_progress_events(&fixture) != before);
            std::thread::sleep(Duration::from_millis(random.u64(0..=20 * seed)));
            subcommand = "resume";
        }
        resume_to_completion(&fixture);
        let event_log = fixture.read_run_file("record.jsonl");
        for task in 0..3 {
            let (_, later_events) = event_log.split_once(&format!("\"task\":{task},\"end\":\"done\"")).unwrap();
            assert!(!later_events.contains(&format!("\"started\":{task}")), "seed {seed}: {event_log}");
        }
    }
}

#[test]
fn truncated_event_log_line_is_ignored() {
    let mut fixture = OvernightFixture::new();
    fixture.set_agent_script(ONE_GAP_SCRIPT);
    let before = count_event_log_lines(fixture.prepare_run(TASKS, ""));
    let mut event_log = fs::File::options().append(true).open(fixture.run_directory.join("record.jsonl")).unwrap();
    event_log.write_all(br#"{"version":1,"at":"2027-01-04T22:00:00Z","events":[{"entered":"ABO"#).unwrap();
    assert_eq!(count_event_log_lines(&fixture), before);
    fixture.run_headless().assert_success();
    assert_run_completes(&fixture);
}

#[test]
fn killed_agent_is_charged_and_its_files_are_saved() {
    let mut fixture = OvernightFixture::new();
    fixture.configure_agent("[budget]\nper_run_usd = 3");
    fixture.set_agent_script(
        "if is_first_call x; then touch half; hang; fi; echo $LOOP_MAX_USD > $SCRATCH/cap; echo 0 > $LOOP_COST_FILE",
    );
    let driver = fixture.prepare_run("- [ ] Write one", "--usd 5").spawn_command("loop run go --headless");
    fixture.wait_for_agent_hang();
    assert_user_error(fixture.run("loop run resume"), &["is already running in"]);
    drop(driver);
    fixture.run("loop run resume").assert_success();
    assert_eq!(
        (fixture.read_scratch_file("cap").as_str(), fixture.list_branch_files().as_str()),
        ("2\n", "README.md T1.txt half")
    );
}
