//! `loop work`, `loop finish` and `loop disarm --now`, after a tick that only reserved.

use std::fs;

use serde_json::{Value, json};

use super::*;
use crate::support::process::{Signal, send_signal};

#[test]
fn work_runs_and_reports_status_despite_large_clock_skew() {
    let fixture = CliFixture::new("");
    fixture.repo().now = "2020-01-01T00:00:00Z".parse().unwrap();
    fixture.queue_issue("Add a widget", "");
    fixture.run("loop arm").assert_success();
    fixture.run_tick();
    // There is no git remote, so the job fails at the fetch.
    let stderr = fixture.run("loop work").assert_success().stderr;
    assert_contains(&stderr, "#42: cannot fetch the repository");
    assert_contains(&stderr, "advance #42: failed in setup; next, run `loop finish 42`");
}

#[test]
fn escalation_comment_includes_failed_gate() {
    let fixture = CliFixture::with_queued_issue(ONE_ATTEMPT_CONFIG);
    fixture.run("loop-tick --no-dispatch --orders out").assert_success();
    let output_directory = fixture.host.project_directory().join("out");
    let spec =
        serde_json::from_slice::<Value>(&fs::read(output_directory.join("42.json")).unwrap()).unwrap()["order"].take();
    let output = format!("widget_spins failed with {}", token_for(LOOP_LOGIN));
    let job_result = json!({
        "lease": spec["lease"], "ending": { "kind": "gates-failed" }, "cost": null, "summary": "All done.",
        "gates": [{ "command": "make test", "passed": false, "output_tail": output }],
    });
    let manifest = json!({ "version": 1, "order": spec, "outcome": job_result, "has_bundle": false });
    fs::write(output_directory.join("parcel.json"), manifest.to_string()).unwrap();
    fixture.run("loop finish 42 --parcel out").assert_success();
    assert_eq!(fixture.run_tick(), format_none_verdict("attempt-budget"));
    let comment = fixture.get_item(42).comments().concat();
    ["All done.", "`make test`", "widget_spins failed"].iter().for_each(|expected| assert_contains(&comment, expected));
    assert!(!comment.contains(&token_for(LOOP_LOGIN)), "{comment}");
    assert_eq!(fixture.run("loop retry 42").assert_success().stderr, "");
}

#[cfg(unix)]
#[test]
fn signal_after_reservation_consumes_no_attempt() {
    let fixture = CliFixture::with_queued_issue("agent = { kind = 'command', command = ['true'] }");
    let pid = std::sync::Arc::new(std::sync::OnceLock::<u32>::new());
    let hook_pid = pid.clone();
    fixture.before_next_request("CreateCommitOnBranch", move |_| {
        send_signal(*hook_pid.wait(), Signal::TERM);
        None
    });
    let mut tick = fixture.host.spawn_command("loop-tick");
    pid.set(tick.id()).unwrap();
    tick.wait_for_exit();
    assert_contains(tick.read_output(), "advance #42: was interrupted");
    assert_eq!((fixture.get_attempt_count(42), fixture.get_state().leases.len()), (0, 0));
}

/// Workflow run 7 holds two leases and workflow run 8 holds one.
fn create_fixture_with_workflow_leases() -> CliFixture {
    let fixture = CliFixture::with_queued_issue("queue.max_parallel = 3");
    for run_id in ["7", "8"] {
        fixture.queue_issue("Another", "");
        let mut runner = fixture.create_host();
        runner.set_env("GITHUB_RUN_ID", run_id);
        runner.run_tick();
    }
    fixture
}

#[test]
fn only_disarm_now_cancels_workflow_runs_once_each() {
    let fixture = create_fixture_with_workflow_leases();
    assert_contains(fixture.run("loop disarm").assert_success().stdout, "3 jobs in flight");
    assert!(fixture.repo().cancelled_workflow_runs.is_empty());
    assert_contains(fixture.run("loop disarm --now").assert_success().stdout, "Stopped 3 jobs");
    assert!(fixture.get_state().leases.is_empty());
    assert_eq!(fixture.repo().cancelled_workflow_runs, [7, 8]);
}

#[test]
fn disarm_now_skips_own_workflow_run_and_revokes_lease_when_cancel_fails() {
    let mut fixture = create_fixture_with_workflow_leases();
    fixture.host.set_env("GITHUB_RUN_ID", "8");
    fixture.inject_fault("POST actions/runs/7/cancel", Fault::Status(403));
    assert_contains(
        fixture.run("loop disarm --now").assert_success().stderr,
        "workflow run 7 can no longer push, but is not cancelled",
    );
    assert!(fixture.get_state().leases.is_empty());
    assert!(fixture.repo().cancelled_workflow_runs.is_empty());
}
