//! Classification of Claude Code's exits. A script reproduces the real program's output and exit code.

use chrono::{TimeDelta, Utc};
use loop_tick::{
    claude_code::HOOK_HANDSHAKE,
    domain::model::{Action::*, Usd, job::JobStatus},
};
use serde_json::{Value, json};

use crate::support::{job_fixture::*, process::is_alive};

fn create_claude_fixture() -> JobFixture {
    JobFixture { agent_kind: "claude", ..JobFixture::new() }
}

fn format_echo_script(events: &[Value]) -> String {
    events.iter().map(|event| format!("echo '{event}'\n")).collect()
}

fn build_init_event(key_source: &str) -> Value {
    json!({"type": "system", "subtype": "init", "apiKeySource": key_source})
}

fn build_handshake_event() -> Value {
    json!({"type": "system", "subtype": "hook_response", "stderr": HOOK_HANDSHAKE})
}

fn format_startup_script() -> String {
    format_echo_script(&[build_handshake_event(), build_init_event("none")])
}

fn build_result_event(reason: &str, is_error: bool) -> Value {
    json!({"type": "result", "subtype": "success", "is_error": is_error, "terminal_reason": reason, "num_turns": 2,
           "total_cost_usd": 1, "result": "Said."})
}

fn build_usage_event(status: &str, utilization: f64, resets_at: i64) -> Value {
    let windows = json!({"five_hour": {"utilization": utilization, "resetsAt": resets_at}});
    json!({"type": "rate_limit_event", "rate_limit_info": {"status": status, "resetsAt": resets_at, "unifiedWindows": windows}})
}

fn get_reset_and_braked_status() -> (i64, JobStatus) {
    let resets_at = Utc::now().timestamp() + 3600;
    (
        resets_at,
        JobStatus::Braked { until: chrono::DateTime::from_timestamp(resets_at, 0).unwrap() + TimeDelta::minutes(2) },
    )
}

#[test]
fn result_event_takes_precedence_over_exit_code() {
    let mut fixture = create_claude_fixture();
    fixture.settings = "billing = 'api'".into();
    for (reason, is_error, exit_code, expected_status) in [
        ("completed", false, 1, JobStatus::Done),
        ("api_error", true, 0, JobStatus::AgentUnavailable),
        ("max_turns", true, 0, JobStatus::Failed),
        ("budget_exhausted", true, 1, JobStatus::Failed),
        ("hook_stopped", false, 0, JobStatus::Failed),
        ("aborted_tools", true, 0, JobStatus::Failed),
    ] {
        let outcome = fixture.run_job(
            Advance,
            &format!(
                "{}{}exit {exit_code}",
                format_startup_script(),
                format_echo_script(&[build_result_event(reason, is_error)])
            ),
        );
        assert_eq!((outcome.status, outcome.cost), (expected_status, Some(Usd::dollars(1))), "{reason}");
    }
    let crashed = fixture.run_job(Advance, &format_startup_script());
    assert_eq!((crashed.status, crashed.cost), (JobStatus::Failed, None));
    let rejected = fixture.run_job(Advance, "echo 'unknown option' >&2; exit 1");
    assert_eq!((rejected.status, rejected.summary.as_str()), (JobStatus::AgentUnavailable, "unknown option"));
}

#[test]
fn api_outage_until_stall_reports_agent_unavailable() {
    let fixture = JobFixture { settings: "stall = '2s'".into(), ..create_claude_fixture() };
    let retry = json!({"type": "system", "subtype": "api_retry", "error": "overloaded"});
    let outcome =
        fixture.run_job(Advance, &format!("{}{}exec sleep 600", format_startup_script(), format_echo_script(&[retry])));
    assert_eq!(outcome.status, JobStatus::AgentUnavailable);
}

#[test]
fn last_result_event_provides_total_cost() {
    let mut second_result = build_result_event("completed", false);
    second_result["total_cost_usd"] = 3.into();
    let script = format_startup_script()
        + &format_echo_script(&[build_result_event("completed", false), build_init_event("none"), second_result]);
    assert_eq!(create_claude_fixture().run_job(Advance, &script).cost, Some(Usd::dollars(3)));
}

#[test]
fn result_is_preserved_when_process_hangs_afterwards() {
    let fixture = create_claude_fixture();
    let script = format!(
        "echo $$ > $SCRATCH/pid\n{}{}exec sleep 600",
        format_startup_script(),
        format_echo_script(&[build_result_event("completed", false)])
    );
    let outcome = fixture.run_job(Advance, &script);
    assert_eq!((outcome.status, outcome.summary.as_str()), (JobStatus::Done, "Said."));
    assert!(!is_alive(&fixture.read_scratch_file("pid")));
}

#[test]
fn job_stops_without_hook_handshake_or_with_unexpected_api_key() {
    let unrelated_hook_event = json!({"type": "system", "subtype": "hook_response", "stderr": ""});
    for (events, expected_message) in [
        ([unrelated_hook_event, build_init_event("none")], "hook"),
        ([build_handshake_event(), build_init_event("apiKeyHelper")], "agent.billing"),
    ] {
        let outcome =
            create_claude_fixture().run_job(Advance, &format!("{}exec sleep 600", format_echo_script(&events)));
        assert_eq!(outcome.status, JobStatus::AgentUnavailable);
        assert!(outcome.summary.contains(expected_message), "{}", outcome.summary);
    }
}

#[test]
fn supervisor_stops_job_at_hard_at_and_blocks_next_job() {
    let (fixture, (resets_at, braked)) = (create_claude_fixture(), get_reset_and_braked_status());
    let script = format!(
        "echo x > b.txt\n{}{}exec sleep 600",
        format_startup_script(),
        format_echo_script(&[build_usage_event("allowed", 0.82, resets_at)])
    );
    assert_eq!(fixture.run_and_publish(Advance, &script).status, braked);

    let blocked = fixture.run_job(Resume, "touch $SCRATCH/ran");
    assert!(
        blocked.status == braked && !blocked.summary.contains('%') && !fixture.scratch_path("ran").exists(),
        "{blocked:?}"
    );
}

#[test]
fn job_completing_while_crossing_brake_at_is_done() {
    let (resets_at, _) = get_reset_and_braked_status();
    let script = format_startup_script()
        + &format_echo_script(&[
            build_usage_event("allowed_warning", 0.75, resets_at),
            build_result_event("completed", false),
        ]);
    assert_eq!(create_claude_fixture().run_job(Advance, &script).status, JobStatus::Done);
}

#[test]
fn rate_limit_rejection_brakes_until_reset() {
    let (resets_at, braked) = get_reset_and_braked_status();
    let mut rejected = build_result_event("api_error", true);
    rejected["api_error"] = "usage_limit_reached".into();
    let script =
        format_startup_script() + &format_echo_script(&[build_usage_event("rejected", 1.0, resets_at), rejected]);
    assert_eq!(create_claude_fixture().run_job(Advance, &script).status, braked);
}

#[test]
fn job_without_usage_data_is_limited_to_remaining_blind_usd() {
    let fixture = create_claude_fixture();
    let script = format!(
        "echo \"$@\" > $SCRATCH/arguments\n{}{}",
        format_startup_script(),
        format_echo_script(&[build_result_event("completed", false)])
    );
    fixture.run_job(Advance, &script);
    fixture.run_job(Advance, &script);
    assert!(
        fixture.read_scratch_file("arguments").contains("--max-budget-usd 9"),
        "{}",
        fixture.read_scratch_file("arguments")
    );
}
