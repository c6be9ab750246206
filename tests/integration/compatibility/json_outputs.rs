//! The keys, types and enum values of each `--json` output. Human-readable text is compared by type only.

use serde_json::Value;

use super::{
    golden::{assert_matches, read_golden_text},
    upgrade_fixture::{create_empty_host, expand_placeholders, restore_released_host},
};
use crate::support::cli_fixture::CliFixture;

/// Keys whose string values are human-readable text even when they are a single word.
const TEXT_KEYS: [&str; 10] = ["why", "word", "words", "note", "rest", "value", "shown", "next", "found", "when"];

fn is_compatible_scalar(path: &str, expected: &Value, actual: &Value) -> bool {
    let key = path.rsplit('/').next().unwrap();
    match (expected, actual) {
        // A lease id has a random suffix.
        (Value::String(_), Value::String(_)) if key == "lease" => true,
        (Value::String(expected), Value::String(actual)) => {
            let is_timestamp = |text| chrono::DateTime::parse_from_rfc3339(text).is_ok();
            // The cockpit's labels and the built-in reviewer roles are display names.
            let is_label = key == "name" && path.starts_with("report") || key == "role";
            let is_text = TEXT_KEYS.contains(&key) || expected.contains(' ') && !expected.starts_with("action=");
            // `LOOP_NOW` sets only the start time of a process, so timestamps vary by seconds.
            expected == actual || is_label || is_text || is_timestamp(expected) && is_timestamp(actual)
        }
        // The elapsed fraction of a lease or of the arming period.
        (Value::Number(_), Value::Number(_)) if key == "used" => true,
        _ => expected == actual,
    }
}

fn load_output(fixture: &CliFixture, name: &str) -> Value {
    serde_json::from_str(&expand_placeholders(fixture, &read_golden_text(&format!("outputs/{name}.json")))).unwrap()
}

#[track_caller]
fn assert_output_compatible(fixture: &CliFixture, name: &str, command_line: &str) {
    let actual = fixture.run(command_line).parse_json();
    assert_matches(name, &load_output(fixture, name), &actual, is_compatible_scalar);
}

/// Restores the fixture with the state.json that has every field and variant populated.
fn restore_with_populated_state() -> CliFixture {
    let fixture = restore_released_host();
    fixture.write_state(Some(&read_golden_text("formats/state.json")));
    fixture
}

#[test]
fn tick_output_with_a_dispatch_is_compatible() {
    let fixture = create_empty_host();
    fixture.run("loop arm").assert_success();
    assert_output_compatible(&fixture, "tick-dispatch", "loop-tick --dry-run --json");
}

#[test]
fn tick_output_without_a_dispatch_is_compatible() {
    assert_output_compatible(&restore_released_host(), "tick-stop", "loop-tick --dry-run --json");
}

#[test]
fn status_output_is_compatible() {
    assert_output_compatible(&restore_released_host(), "status", "loop status --json");
}

#[test]
fn status_output_of_a_populated_state_is_compatible() {
    assert_output_compatible(&restore_with_populated_state(), "status-populated", "loop status --json");
}

#[test]
fn why_output_is_compatible() {
    assert_output_compatible(&restore_released_host(), "why", "loop why 42 --json");
}

#[test]
fn log_output_is_compatible() {
    assert_output_compatible(&restore_released_host(), "log", "loop log --json");
}

#[test]
fn issue_log_output_is_compatible() {
    assert_output_compatible(&restore_released_host(), "log-issue", "loop log 42 --json");
}

#[test]
fn report_output_is_compatible() {
    assert_output_compatible(&restore_released_host(), "report", "loop report --json");
}

#[test]
fn report_output_of_a_populated_state_is_compatible() {
    assert_output_compatible(&restore_with_populated_state(), "report-populated", "loop report --json");
}

#[test]
fn usage_output_is_compatible_for_each_decision() {
    for (name, threshold_config) in
        [("usage-go", ""), ("usage-wind-down", "brake_at = 10"), ("usage-stop", "brake_at = 10\nhard_at = 15")]
    {
        let fixture = restore_released_host();
        fixture.host.write_config(&format!("[brake]\n{threshold_config}"));
        assert_output_compatible(&fixture, name, "loop usage --json");
    }
}

#[test]
fn usage_output_without_a_reading_is_compatible() {
    assert_output_compatible(&create_empty_host(), "usage-no-reading", "loop usage --json");
}

#[test]
fn usage_discovery_output_is_compatible() {
    let fixture = restore_released_host();
    fixture.host.write_file("../loop-home/account/usage.jsonl", read_golden_text("formats/usage.jsonl"));
    assert_output_compatible(&fixture, "usage-discover", "loop usage --discover --json");
}

#[test]
fn run_list_output_is_compatible() {
    assert_output_compatible(&restore_released_host(), "run-list", "loop run list --json");
}

#[test]
fn run_status_output_is_compatible() {
    assert_output_compatible(&restore_released_host(), "run-status", "loop run status --json");
}

#[test]
fn run_report_output_is_compatible() {
    let fixture = restore_released_host();
    fixture.run("loop run resume").assert_success();
    assert_output_compatible(&fixture, "run-report", "loop run report --json");
}

/// Asserts that each released entry of the array at `key` is still present, in any order, under the same `name`.
#[track_caller]
fn assert_checks_compatible(fixture: &CliFixture, name: &str, command_line: &str, key: &str) {
    let mut actual = fixture.run(command_line).parse_json();
    let mut expected = load_output(fixture, name);
    let (expected_checks, actual_checks) = (expected[key].take(), actual[key].take());
    assert_matches(name, &expected, &actual, is_compatible_scalar);
    for expected_check in expected_checks.as_array().unwrap() {
        let check_name = &expected_check["name"];
        let actual_check = actual_checks.as_array().unwrap().iter().find(|check| check["name"] == *check_name);
        let actual_check = actual_check.unwrap_or_else(|| panic!("{name}: no check named {check_name}"));
        // The result of a check depends on the host, so only the keys and the set of levels are compared.
        assert_matches(name, expected_check, actual_check, |path, _, actual| match path.rsplit('/').next() {
            Some("level") => ["pass", "warn", "needs-human"].iter().any(|level| actual == level),
            Some("fix") => actual.is_string() || actual.is_null(),
            _ => actual.is_string(),
        });
    }
}

#[test]
fn preflight_output_is_compatible() {
    let fixture = restore_released_host();
    fixture.host.run_with_stdin("loop run new 'Write a file' --tasks -", "- [ ] T1 Write one\n").assert_success();
    assert_checks_compatible(&fixture, "run-preflight", "loop run preflight --json", "checks");
}

#[test]
fn doctor_output_is_compatible() {
    assert_checks_compatible(&restore_released_host(), "doctor", "loop doctor --json", "findings");
}
