//! A loop that release 0.1.0 armed, with jobs in flight and a paused overnight run, continues after an upgrade.

use serde_json::{Value, json};

use super::{
    golden::{assert_preserved, load_golden},
    upgrade_fixture::{
        ESCALATED_ISSUE, KILLED_ISSUE, RESERVED_ISSUE, UNPUBLISHED_ISSUE, list_pushed_files, restore_released_host,
    },
};
use crate::support::cli_fixture::CliFixture;

fn get_last_job(fixture: &CliFixture) -> Value {
    fixture.get_state_json()["journal"]["runs"].as_array().unwrap().last().unwrap().clone()
}

#[test]
fn tick_preserves_arming_and_counters() {
    let fixture = restore_released_host();
    let released_state: Value = load_golden("upgrade/state.json");

    fixture.run("loop-tick --no-dispatch").assert_success();

    let state = fixture.get_state_json();
    for pointer in ["/arming", "/items/42", "/items/43", "/items/44"] {
        assert_preserved(pointer, released_state.pointer(pointer).unwrap(), state.pointer(pointer).unwrap());
    }
    assert!(state["today"]["actions"].as_u64() >= released_state["today"]["actions"].as_u64());
    assert!(fixture.get_item(ESCALATED_ISSUE).has_label("needs-human"));
}

#[test]
fn unpublished_job_is_pushed_and_charged_without_running_the_agent() {
    let fixture = restore_released_host();

    fixture.run(&format!("loop finish {UNPUBLISHED_ISSUE}")).assert_success();

    assert_eq!(list_pushed_files(&fixture, UNPUBLISHED_ISSUE), [".github", "43.txt", "README.md"]);
    assert!(fixture.find_pr_for_issue(UNPUBLISHED_ISSUE).is_some());
    assert_preserved("job", &json!({ "issue": 43, "result": "done", "usd": 0.75 }), &get_last_job(&fixture));
    assert_eq!(fixture.host.read_scratch_file("calls"), "");
}

#[test]
fn pushed_commit_has_the_released_trailer() {
    let fixture = restore_released_host();

    fixture.run(&format!("loop finish {UNPUBLISHED_ISSUE}")).assert_success();

    let message = fixture.host.run_remote_git("log -1 --format=%B loop/issue-43");
    assert!(message.lines().any(|line| line.starts_with("Loop-Run: ")), "{message}");
}

#[test]
fn reserved_job_runs_under_its_released_lease() {
    let fixture = restore_released_host();
    let action_count = fixture.get_state_json()["today"]["actions"].clone();

    fixture.run(&format!("loop work {RESERVED_ISSUE}")).assert_success();
    fixture.run(&format!("loop finish {RESERVED_ISSUE}")).assert_success();

    assert_eq!(list_pushed_files(&fixture, RESERVED_ISSUE), [".github", "44.txt", "README.md"]);
    assert_preserved("job", &json!({ "issue": 44, "result": "done" }), &get_last_job(&fixture));
    assert_eq!(fixture.get_state_json()["today"]["actions"], action_count);
}

#[test]
fn killed_job_resumes_with_its_uncommitted_files() {
    let fixture = restore_released_host();

    assert_eq!(fixture.run_tick(), format!("action=resume issue={KILLED_ISSUE}"));
    fixture.run(&format!("loop work {KILLED_ISSUE}")).assert_success();
    fixture.run(&format!("loop finish {KILLED_ISSUE}")).assert_success();

    assert_eq!(list_pushed_files(&fixture, KILLED_ISSUE), [".github", "45.txt", "README.md", "partial.txt"]);
}

#[test]
fn tick_does_not_resume_the_paused_overnight_run() {
    let fixture = restore_released_host();

    fixture.run("loop-tick --no-dispatch").assert_success();

    let runs = fixture.run("loop run list --json").assert_success().parse_json();
    assert_preserved("runs", &json!([{ "phase": "SLEEP", "halt": { "reason": "paused" }, "is_driven": false }]), &runs);
}

#[test]
fn paused_overnight_run_resumes_at_the_interrupted_task() {
    let fixture = restore_released_host();

    fixture.run("loop run resume").assert_success();

    let status = fixture.run("loop run status --json").assert_success().parse_json();
    assert_preserved("status", &json!({ "phase": "DONE", "tasks": { "total": 3, "done": 3 } }), &status);
    assert_eq!(fixture.host.get_called_tasks(), "T2 T3");
    let files = fixture.host.run_git(&format!("ls-tree --name-only {}", status["branch"].as_str().unwrap()));
    assert_eq!(files, ".github\nREADME.md\nT1.txt\nT2.txt\nT3.txt\npartial.txt");
}

#[test]
fn user_notes_in_the_handoff_file_survive_a_rewrite() {
    let fixture = restore_released_host();
    let status = fixture.run("loop run status --json").assert_success().parse_json();
    let handoff_path = format!("{}/HANDOFF.md", status["directory"].as_str().unwrap());

    fixture.run("loop run report").assert_success();

    let handoff = fixture.host.read_file(handoff_path);
    assert_eq!(handoff.split_once("-->").unwrap().1.trim(), "A note by the user.");
}
