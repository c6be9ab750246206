//! Sleeping and waking of overnight runs: the usage brake, pauses and outages.

use loop_tick::{claude_code::HOOK_HANDSHAKE, domain::model::Time, overnight, storage::LoopHome};
use serde_json::json;

use crate::support::{
    assertions::assert_contains_all,
    overnight_fixture::{OvernightFixture, THREE_TASKS},
    process::Signal,
    wait::wait_until,
};

const RESET_TIME: &str = "2027-01-05T01:00:00Z";

fn parse_time(time: &str) -> Time {
    time.parse().unwrap()
}

fn create_sleeping_run(resets_at: &str) -> OvernightFixture {
    let mut fixture = OvernightFixture::new();
    fixture.set_usage(75, resets_at);
    let driver = fixture.prepare_run(THREE_TASKS, "").spawn_command("loop run go --headless");
    fixture.wait_for_phase("SLEEP");
    drop(driver);
    fixture
}

#[test]
fn braked_run_wakes_two_minutes_after_reset() {
    let mut fixture = create_sleeping_run(RESET_TIME);
    assert_eq!(fixture.read_state()["wake_at"], "2027-01-05T01:02:00Z");
    assert_contains_all(
        &fixture.read_report(),
        &["# Not finished: the usage brake holds it until Tue 5 Jan 01:02 UTC", "Five-hour window: 75%"],
    );
    assert_contains_all(&fixture.read_run_file("HANDOFF.md"), &["Write the files", "Write three"]);
    assert_eq!(fixture.read_scratch_file("calls"), "");

    fixture.set_env("LOOP_NOW", "2027-01-05T01:01:57Z");
    fixture.run("loop run resume").assert_success();
    let journal = fixture.read_run_file("JOURNAL.md");
    let start_entry = journal.lines().find(|line| line.contains("T1 started")).unwrap();
    assert!(start_entry[2..] >= *"2027-01-05T01:02:00Z", "{journal}");
    assert_eq!(fixture.get_phase(), "DONE");
}

#[test]
fn run_is_due_only_after_wake_time_and_without_driver() {
    let fixture = create_sleeping_run(RESET_TIME);
    let is_due =
        |time| overnight::list_runs(&LoopHome::new(fixture.loop_home()), parse_time(time))[0].is_due(parse_time(time));
    assert!(!is_due("2027-01-05T01:01:59Z") && is_due("2027-01-05T01:02:00Z"));

    let driver = fixture.spawn_command("loop run resume");
    wait_until("the run has a driver", || fixture.has_driver());
    assert!(!is_due("2027-01-06T00:00:00Z"));
    drop(driver);
    fixture.run("loop run pause").assert_success();
    assert!(!is_due("2027-01-06T00:00:00Z"));
    assert_contains_all(
        &fixture.run("loop run list").assert_success().stdout,
        &["SLEEP", "Write the files", "0/3 tasks"],
    );
}

#[test]
fn tick_resumes_driverless_run_days_later() {
    let mut fixture = create_sleeping_run(RESET_TIME);
    let before = fixture.read_run_file("record.jsonl");
    fixture.run("loop-tick");
    fixture.set_env("LOOP_NOW", "2027-01-08T07:00:00Z");
    fixture.run("loop-tick --dry-run");
    assert!(!fixture.run_directory.join("driver.log").exists() && fixture.read_run_file("record.jsonl") == before);

    let other_directory = fixture.path("tmp");
    fixture.build_command("loop-tick").current_dir(other_directory).output().unwrap();
    fixture.wait_for_phase("DONE");
    wait_until("the driver has exited", || !fixture.has_driver());
    assert_eq!(fixture.get_called_tasks(), "T1 T2 T3");
}

#[test]
fn resumed_run_rejects_config_from_branch_checked_out_during_sleep() {
    let mut fixture = create_sleeping_run(RESET_TIME);
    let untrusted_command = format!("touch {}", fixture.scratch_path("obeyed").display());
    fixture.run_git("switch -qc theirs");
    fixture.write_file(
        ".github/loop.toml",
        format!("agent.setup = ['{untrusted_command}']\nnotify.command = ['sh', '-c', '{untrusted_command}']"),
    );
    fixture.commit_all();
    fixture.set_env("LOOP_NOW", "2027-01-05T07:00:00Z");
    fixture.run("loop-tick");
    wait_until("the driver has sent a notification and exited", || {
        !fixture.read_scratch_file("notified").is_empty() && !fixture.has_driver()
    });
    assert_contains_all(&fixture.read_report(), &["has left main for a commit with another .github/loop.toml"]);
    assert_eq!(
        (fixture.read_scratch_file("notified"), fixture.read_scratch_file("calls")),
        ("agent-unavailable\n".into(), String::new())
    );

    fixture.write_file(".github/loop.toml", "misspelt = 1");
    fixture.set_env("LOOP_NOW", "2027-01-05T07:30:00Z");
    fixture.run(&format!("loop run drive {}", fixture.run_directory.display())).assert_success();
    assert_contains_all(&fixture.read_report(), &["it cannot work", "misspelt"]);

    fixture.run_git("switch -qf main");
    fixture.set_env("LOOP_NOW", "2027-01-05T08:00:00Z");
    fixture.run("loop-tick");
    fixture.wait_for_phase("DONE");
    wait_until("the driver has exited", || !fixture.has_driver());
    assert!(!fixture.scratch_path("obeyed").exists());
}

#[test]
fn concurrent_wake_ups_start_one_driver() {
    let mut fixture = create_sleeping_run(RESET_TIME);
    fixture.set_env("LOOP_NOW", "2027-01-05T07:00:00Z");
    let _drivers: Vec<_> =
        (0..4).map(|_| fixture.spawn_command(&format!("loop run drive {}", fixture.run_directory.display()))).collect();
    fixture.wait_for_phase("DONE");
    assert_eq!(fixture.get_called_tasks(), "T1 T2 T3");
}

#[test]
fn raising_threshold_wakes_sleeping_run_immediately() {
    let mut fixture = OvernightFixture::new();
    fixture.set_usage(75, RESET_TIME);
    let _driver = fixture.prepare_run(THREE_TASKS, "").spawn_command("loop run go --headless");
    fixture.wait_for_phase("SLEEP");
    fixture.edit_state("/budget/brake_at", json!(80));
    fixture.wait_for_phase("DONE");
}

#[test]
fn wake_time_after_deadline_ends_run_immediately() {
    let mut fixture = OvernightFixture::new();
    fixture.set_usage(75, RESET_TIME);
    assert_eq!(fixture.prepare_run(THREE_TASKS, "--stop-after-days 0.1").run_headless().exit_code, Some(1));
    assert_contains_all(&fixture.read_report(), &["budget.stop_after_days"]);
    assert_eq!(fixture.read_scratch_file("notified"), "run-limit\n");
}

#[test]
fn pause_or_sigint_stops_agent_and_saves_work() {
    for is_ctrl_c in [false, true] {
        let mut fixture = OvernightFixture::new();
        fixture.set_agent_script("if [ \"$caller\" = T2 ] && is_first_call x; then touch half; hang; fi");
        let mut driver = fixture.prepare_run(THREE_TASKS, "").spawn_command("loop run go --headless");
        fixture.wait_for_agent_hang();
        if is_ctrl_c {
            driver.send_signal(Signal::INT);
        } else {
            fixture.run("loop run pause").assert_success();
        }
        assert!(driver.wait_for_exit().success());
        assert_eq!(fixture.read_state()["halt"]["reason"], "paused");
        assert_eq!(fixture.list_branch_files(), "README.md T1.txt half");

        fixture.run("loop run resume --detach").assert_success();
        fixture.wait_for_phase("DONE");
        wait_until("the driver has exited", || !fixture.has_driver());
        assert_eq!(fixture.get_called_tasks(), "T1 T2 T2 T3");
    }
}

#[test]
fn outage_backs_off_costs_no_attempt_and_notifies_once() {
    let mut fixture = OvernightFixture::new();
    fixture.configure_agent("[budget]\nper_issue_attempts = 1");
    fixture.set_agent_script("echo 'service down'; exit 75");
    fixture.prepare_run(THREE_TASKS, "");
    for (round, (subcommand, expected_minutes)) in [("go --headless", 5), ("resume", 10)].into_iter().enumerate() {
        let _driver = fixture.spawn_command(&format!("loop run {subcommand}"));
        wait_until("the run is in backoff", || {
            fixture.count_calls("T1") > round
                && fixture.get_phase() == "SLEEP"
                && !fixture.read_scratch_file("notified").is_empty()
        });
        let read_state_time = |key: &str| parse_time(fixture.read_state()[key].as_str().unwrap());
        assert_eq!(
            ((read_state_time("wake_at") - read_state_time("updated_at")).num_seconds() + 30) / 60,
            expected_minutes
        );
    }
    assert_contains_all(&fixture.read_report(), &["service down"]);
    fixture.set_agent_script("");
    fixture.run("loop run resume").assert_success();
    assert_eq!(fixture.read_scratch_file("notified"), "agent-unavailable\n");
}

#[test]
fn shared_lock_holder_is_not_driver_and_does_not_reject_driver() {
    let mut fixture = create_sleeping_run(RESET_TIME);
    let reader_lock = std::fs::File::open(fixture.run_directory.join(".driver.lock")).unwrap();
    reader_lock.lock_shared().unwrap();
    assert_eq!(fixture.run("loop run status --json").assert_success().parse_json()["is_driven"], false);

    fixture.set_env("LOOP_NOW", "2027-01-05T07:00:00Z");
    let mut driver = fixture.spawn_command("loop run resume");
    // Hold the shared lock for longer than a driver's timeout for another driver's lock.
    std::thread::sleep(std::time::Duration::from_millis(1200));
    reader_lock.unlock().unwrap();
    assert!(driver.wait_for_exit().success());
    assert_eq!(fixture.get_phase(), "DONE");
}

/// Creates a fixture with a stub Claude Code that runs `turn_script` after its startup events.
fn create_stub_claude_fixture(turn_script: &str) -> OvernightFixture {
    let fixture = OvernightFixture::new();
    let startup_script = format!(
        r#"[ "$1" = auth ] && exit; echo T >> "$(dirname "$0")/calls"
        echo '{{"type":"system","subtype":"hook_response","stderr":"{HOOK_HANDSHAKE}"}}'
        echo '{{"type":"system","subtype":"init"}}'
        result() {{ echo '{{"type":"result","is_error":false,"total_cost_usd":0,"terminal_reason":"'$1'","result":"'$2'"}}'; }}"#
    );
    let command = json!([
        "sh",
        fixture.write_file(fixture.scratch_path("claude.sh"), format!("{startup_script}\n{turn_script}"))
    ]);
    fixture
        .write_file(fixture.loop_home().join("config.toml"), format!("[agent]\nbilling = 'api'\ncommand = {command}"));
    fixture
}

#[test]
fn task_stopped_by_lowered_threshold_is_interrupted() {
    for terminal_reason in ["hook_stopped", "completed"] {
        let wait_script = r#"cd "$(dirname "$0")"; touch hanging; until [ -e edited ]; do sleep 0.05; done"#;
        let mut fixture = create_stub_claude_fixture(&format!("{wait_script}; result {terminal_reason} Stopping"));
        fixture.set_usage(50, RESET_TIME);
        let _driver = fixture.prepare_run(THREE_TASKS, "").spawn_command("loop run go --headless");
        fixture.wait_for_agent_hang();
        fixture.edit_state("/budget/hard_at", json!(40));
        fixture.write_file(fixture.scratch_path("edited"), "");
        fixture.wait_for_phase("SLEEP");
        assert_contains_all(&fixture.read_run_file("JOURNAL.md"), &["T1 interrupted"]);
    }
}

#[test]
fn exhausted_subscription_brakes_api_billing_only_without_key() {
    let mut fixture = create_stub_claude_fixture("result completed NEEDS-HUMAN:");
    fixture.set_usage(95, RESET_TIME);
    let driver = fixture.prepare_run("- [ ] T1 Ask", "").spawn_command("loop run go --headless");
    fixture.wait_for_phase("SLEEP");
    drop(driver);
    assert_eq!(fixture.read_scratch_file("calls"), "");

    fixture.set_env("ANTHROPIC_API_KEY", "a-key-for-the-story");
    fixture.run("loop run resume");
    assert_eq!(
        (fixture.read_scratch_file("calls").as_str(), &fixture.read_state()["halt"]["reason"]),
        ("T\n", &json!("parked"))
    );

    // An interactive session without the key still uses the subscription.
    fixture.unset_env("ANTHROPIC_API_KEY");
    assert_eq!(fixture.run("loop usage --json").assert_success().parse_json()["decision"], "stop");
    fixture.run("loop guard on --session own").assert_success();
    let call = json!({ "session_id": "own", "tool_name": "Agent" });
    assert_contains_all(&fixture.run_with_stdin("loop hook", call.to_string()).assert_success().stdout, &["deny"]);
}
