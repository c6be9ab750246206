//! Disabling the workflow of an inactive loop, and re-enabling it.

use chrono::TimeDelta;
use serde_json::{Value, json};

use crate::support::{cli_fixture::CliFixture, github::Fault};

const TICK_COMMAND: &str = "loop-tick --no-dispatch --disable-workflow";
const GET_WORKFLOW_ROUTE: &str = "GET actions/workflows/loop-tick.yml";
const DISABLE_ROUTE: &str = "PUT actions/workflows/loop-tick.yml/disable";
const ENABLE_ROUTE: &str = "PUT actions/workflows/loop-tick.yml/enable";

fn with_workflow(fixture: CliFixture) -> CliFixture {
    fixture
        .repo()
        .stubbed_responses
        .extend([DISABLE_ROUTE, ENABLE_ROUTE].map(|route| (route.into(), (200, Value::Null))));
    fixture
}

fn create_expired_fixture() -> CliFixture {
    let fixture = with_workflow(CliFixture::with_queued_issue(""));
    fixture.advance_clock(TimeDelta::days(8));
    fixture
}

fn take_workflow_writes(fixture: &CliFixture) -> Vec<String> {
    fixture.take_write_names().into_iter().filter(|name| name.contains("actions/workflows")).collect()
}

#[test]
fn workflow_stays_enabled_until_expiry_notice_is_delivered() {
    let fixture = create_expired_fixture();
    fixture.inject_fault("POST issues", Fault::Status(403));
    assert_eq!(fixture.run(TICK_COMMAND).assert_success().stdout, "action=none reason=expired\n");
    assert_eq!(take_workflow_writes(&fixture), [""; 0]);
    fixture.clear_faults();
    fixture.advance_clock(TimeDelta::minutes(30));
    fixture.run(TICK_COMMAND).assert_success();
    assert_eq!(take_workflow_writes(&fixture), [DISABLE_ROUTE]);
    assert_eq!(fixture.find_issues_by_title("Loop disarmed: stop-after expired").len(), 1);
}

#[test]
fn workflow_is_disabled_only_when_unarmed_and_flag_is_set() {
    let at_daily_limit = with_workflow(CliFixture::with_queued_issue("[budget]\ndaily_action_ceiling = 0"));
    at_daily_limit.run(TICK_COMMAND).assert_success();
    assert_eq!(take_workflow_writes(&at_daily_limit), [""; 0]);
    let without_flag = create_expired_fixture();
    without_flag.run_tick();
    assert_eq!(take_workflow_writes(&without_flag), [""; 0]);
    let never_armed = with_workflow(CliFixture::new(""));
    never_armed.run(TICK_COMMAND).assert_success();
    assert_eq!(take_workflow_writes(&never_armed), [DISABLE_ROUTE]);
}

#[test]
fn concurrent_arming_leaves_workflow_enabled() {
    let fixture = create_expired_fixture();
    fixture.before_next_request(DISABLE_ROUTE, |github| {
        github.update_state(|state| state.arming.expired = false);
        None
    });
    fixture.run(TICK_COMMAND).assert_success();
    assert_eq!(take_workflow_writes(&fixture), [DISABLE_ROUTE, ENABLE_ROUTE]);
}

#[test]
fn workflow_is_disabled_with_workflow_token() {
    let mut fixture = create_expired_fixture();
    fixture.host.set_env("GITHUB_RUN_ID", "1");
    fixture.host.set_env("GITHUB_TOKEN", "token-github-actions[bot]");
    fixture.run(TICK_COMMAND).assert_success();
    let workflow_token_calls =
        fixture.take_request_log().into_iter().filter(|call| call.login == "github-actions[bot]");
    assert_eq!(workflow_token_calls.map(|call| call.name).collect::<Vec<_>>(), [DISABLE_ROUTE]);
}

#[test]
fn arm_fails_if_enabling_fails_and_ignores_missing_workflow() {
    let fixture = create_expired_fixture();
    fixture.inject_fault(GET_WORKFLOW_ROUTE, Fault::Status(403));
    let output = fixture.run("loop arm").assert_success();
    assert!(!(output.stdout + &output.stderr).contains("loop-tick.yml"));
    fixture.clear_faults();
    fixture
        .repo()
        .stubbed_responses
        .insert(GET_WORKFLOW_ROUTE.into(), (200, json!({ "state": "disabled_inactivity" })));
    fixture.inject_fault(ENABLE_ROUTE, Fault::Status(403));
    let output = fixture.run("loop arm");
    assert!(output.exit_code == Some(1) && output.stderr.contains("you must enable loop-tick.yml"), "{output:?}");
}

#[test]
fn expired_workflow_is_disabled_although_queue_is_unreadable() {
    let fixture = create_expired_fixture();
    fixture.inject_fault("RepoSnapshot", Fault::Status(502));
    assert_eq!(fixture.run(TICK_COMMAND).stdout, "action=none reason=github-unavailable\n");
    assert_eq!(take_workflow_writes(&fixture), [DISABLE_ROUTE]);
}

/// `runs` holds the conclusion and the age in hours of each scheduled run, newest first.
fn stub_workflow_history(fixture: &CliFixture, enabled_hours_ago: i64, runs: &[(&str, i64)]) {
    let to_time = |hours| fixture.now() - TimeDelta::hours(hours);
    let runs: Vec<_> = runs
        .iter()
        .map(|(conclusion, hours)| json!({ "conclusion": conclusion, "created_at": to_time(*hours) }))
        .collect();
    fixture.stub_response(GET_WORKFLOW_ROUTE, json!({ "updated_at": to_time(enabled_hours_ago) }));
    fixture.stub_response(&format!("{GET_WORKFLOW_ROUTE}/runs"), json!({ "workflow_runs": runs }));
}

#[test]
fn bad_configuration_disables_workflow_only_after_a_day_of_failures() {
    let fixture = with_workflow(CliFixture::new("budget.daily_celing = 1"));
    for (enabled_hours_ago, runs, is_disabled) in [
        (100, &[("failure", 1), ("cancelled", 12), ("failure", 24), ("success", 25)][..], true),
        (100, &[("failure", 1), ("failure", 23), ("success", 25)], false),
        (100, &[("failure", 1), ("success", 12), ("failure", 30)], false),
        (100, &[], false),
        (2, &[("failure", 1), ("failure", 30)], false),
    ] {
        stub_workflow_history(&fixture, enabled_hours_ago, runs);
        let output = fixture.run(TICK_COMMAND);
        assert!(output.exit_code == Some(2) && output.stderr.contains("daily_celing"), "{output:?}");
        let actual = (take_workflow_writes(&fixture).len(), output.stderr.contains("then run `loop arm`"));
        assert_eq!(actual, (usize::from(is_disabled), is_disabled), "{runs:?}");
    }
    assert_eq!((fixture.run("loop-tick --no-dispatch").exit_code, fixture.take_request_names()), (Some(2), vec![]));
}

#[test]
fn invalid_app_key_disables_workflow_with_workflow_token() {
    let mut fixture = with_workflow(CliFixture::new(""));
    for (name, value) in
        [("LOOP_APP_ID", "1"), ("LOOP_APP_PRIVATE_KEY", "x"), ("GITHUB_TOKEN", "token-github-actions[bot]")]
    {
        fixture.host.set_env(name, value);
    }
    stub_workflow_history(&fixture, 100, &[("failure", 25)]);
    assert_eq!(fixture.run(TICK_COMMAND).exit_code, Some(2));
    assert_eq!(take_workflow_writes(&fixture), [DISABLE_ROUTE]);
}
