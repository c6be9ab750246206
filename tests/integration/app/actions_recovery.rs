//! Refunds for orders that reached no agent, and the retries of `loop finish`.

use chrono::TimeDelta;
use serde_json::{Value, json};

use crate::support::{
    assertions::assert_contains,
    cli_fixture::CliFixture,
    github::{Fault, OWNER},
};

const CONFIG: &str = "agent.billing = 'api'\nqueue.max_parallel = 2";
const DECIDE_JOB: &str = "loop-tick / decide";
const WORK_JOB: &str = "loop-tick / work (advance 42)";

/// Returns (leases, attempts of issue 42, jobs today, whether dollars are spent or reserved today).
fn get_charges(fixture: &CliFixture) -> (usize, u32, u32, bool) {
    let state = fixture.get_state();
    (
        state.leases.len(),
        fixture.get_attempt_count(42),
        state.today.actions,
        !state.compute_daily_spending().spending.total().is_zero(),
    )
}

const REFUNDED: (usize, u32, u32, bool) = (0, 0, 0, false);

/// Workflow run 7 has reserved a job for issue 42.
fn create_reserved_fixture() -> CliFixture {
    let mut fixture = CliFixture::with_queued_issue(CONFIG);
    fixture.host.set_env("GITHUB_RUN_ID", "7");
    fixture.run("loop-tick --no-dispatch --orders orders").assert_success();
    assert_eq!(get_charges(&fixture), (1, 1, 1, true));
    fixture
}

fn build_job(name: &str, conclusion: Option<&str>, steps: &[(&str, &str)]) -> Value {
    let steps: Vec<_> =
        steps.iter().map(|(name, conclusion)| json!({ "name": name, "conclusion": conclusion })).collect();
    json!({ "name": name, "conclusion": conclusion, "steps": steps })
}

fn stub_jobs(fixture: &CliFixture, jobs: &[Value]) {
    fixture.stub_response("GET actions/runs/7/jobs", json!({ "total_count": jobs.len(), "jobs": jobs }));
}

#[test]
fn unwritable_order_refunds_all_reservations_and_removes_other_orders() {
    let fixture = CliFixture::with_queued_issue(CONFIG);
    fixture.queue_issue("Second", "");
    fixture.host.write_file("orders/43.json/blocker", "");
    let output = fixture.run("loop-tick --no-dispatch --orders orders");
    assert_eq!((output.exit_code, output.stdout.as_str(), get_charges(&fixture)), (Some(1), "", REFUNDED));
    assert!(!fixture.host.project_directory().join("orders/42.json").exists());
    assert_eq!(fixture.run_tick(), "action=advance issue=42\naction=advance issue=43");
}

#[test]
fn unwritable_step_output_refunds_reservation_and_still_delivers_notices() {
    let mut fixture = CliFixture::with_queued_issue(CONFIG);
    let paused_issue = fixture.queue_issue("Second", "");
    fixture.add_comment(OWNER, paused_issue, "/loop pause");
    let directory = fixture.host.project_directory();
    fixture.host.set_env("GITHUB_OUTPUT", directory);
    let output = fixture.run("loop-tick --no-dispatch --orders orders");
    assert_eq!((output.exit_code, output.stdout.as_str(), get_charges(&fixture)), (Some(1), "", REFUNDED));
    assert!(fixture.get_item(paused_issue).has_label("needs-human"));
}

#[test]
fn refund_after_midnight_does_not_lower_new_days_count() {
    let fixture = CliFixture::with_queued_issue(CONFIG);
    fixture.set_now("2027-01-04T23:50:00Z");
    fixture.run_tick();
    fixture.advance_clock(TimeDelta::minutes(20));
    fixture.queue_issue("Second", "");
    assert_eq!(fixture.run_tick(), "action=advance issue=43");
    fixture.run("loop finish 42 --not-started").assert_success();
    assert_eq!(get_charges(&fixture), (1, 0, 1, true));
}

#[test]
fn not_started_flag_is_rejected_after_job_ran() {
    let fixture = CliFixture::with_agent("echo hello > a.txt", "");
    fixture.run_tick();
    fixture.run("loop work").assert_success();
    assert_contains(fixture.run("loop finish 42 --not-started").stderr, "has started");
    fixture.run("loop finish 42").assert_success();
    assert_eq!((fixture.get_attempt_count(42), fixture.find_pr_for_issue(42)), (1, Some(43)));
}

#[test]
fn finish_without_artifact_refunds_only_if_jobs_prove_that_agent_never_started() {
    let build_failed_work = |steps| build_job(WORK_JOB, Some("failure"), steps);
    let mut earlier_failure = build_failed_work(&[]);
    earlier_failure["completed_at"] = "2027-01-04T08:00:00Z".into();
    for (jobs, is_refunded) in [
        (vec![build_failed_work(&[])], true),
        (vec![build_failed_work(&[("Download", "failure"), ("Work", "skipped")])], true),
        (vec![build_job(DECIDE_JOB, Some("cancelled"), &[])], true),
        (vec![build_failed_work(&[("Work", "failure")])], false),
        (vec![build_failed_work(&[("Renamed step", "failure")])], false),
        (vec![build_failed_work(&[("Work", "cancelled")]), build_failed_work(&[])], false),
        (vec![build_job(WORK_JOB, Some("skipped"), &[])], false),
        (vec![build_job("other", Some("failure"), &[])], false),
        (vec![earlier_failure], false),
    ] {
        let fixture = create_reserved_fixture();
        stub_jobs(&fixture, &jobs);
        fixture.run("loop finish 42 --parcel missing").assert_success();
        assert_eq!(get_charges(&fixture), if is_refunded { REFUNDED } else { (0, 1, 1, true) }, "{jobs:?}");
    }
}

#[test]
fn later_tick_refunds_lease_of_ended_workflow_run() {
    let fixture = create_reserved_fixture();
    let failed_work = build_job(WORK_JOB, Some("failure"), &[]);
    stub_jobs(&fixture, &[failed_work.clone(), build_job("loop-tick / finish (advance 42)", None, &[])]);
    fixture.take_request_log();
    assert_eq!((fixture.run_tick(), fixture.take_request_names().len()), ("action=none reason=in-flight".into(), 1));
    fixture.advance_clock(TimeDelta::minutes(30));
    assert_eq!(fixture.run_tick(), "action=none reason=in-flight");

    stub_jobs(&fixture, &[failed_work]);
    fixture.run("loop-tick --dry-run").assert_success();
    assert_eq!(fixture.take_write_names(), [""; 0]);
    assert_eq!((fixture.run_tick(), get_charges(&fixture)), ("action=advance issue=42".into(), (1, 1, 1, true)));
}

#[test]
fn finish_retries_after_transient_errors_and_publishes_once() {
    for (request_name, fault, fault_count) in [
        ("State", Fault::Status(502), 4),
        ("POST pulls", Fault::Status(502), 2),
        ("CreateCommitOnBranch", Fault::Status(502), 2),
    ] {
        let fixture = CliFixture::with_agent("echo hello > a.txt", "");
        fixture.run_tick();
        fixture.run("loop work").assert_success();
        fixture.inject_fault_times(request_name, fault, fault_count);
        assert_contains(fixture.run("loop finish 42").assert_success().stderr, "retrying in");
        let state = fixture.get_state();
        let actual = (fixture.find_pr_for_issue(42), state.leases.len(), state.history.jobs.len());
        assert_eq!(actual, (Some(43), 0, 1), "{request_name}");
    }
}

#[test]
fn finish_does_not_retry_permanent_error() {
    let fixture = create_reserved_fixture();
    fixture.inject_fault("State", Fault::Status(401));
    fixture.take_request_log();
    assert_eq!(
        (fixture.run("loop finish 42").exit_code, fixture.take_request_names()),
        (Some(1), vec!["State".into()])
    );
}
