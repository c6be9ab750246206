//! The brake, the hook, the status line and their installation.

mod api_billing;
mod binaries;
mod guard;
mod install;
mod stale_readings;
mod status_line;
mod supervised;
mod timeouts;

use serde_json::{Value, json};

use crate::support::host::{CommandOutput, TestHost};

/// Monday 4 January 2027, 18:00 UTC: just before the captures were taken.
const NOW: i64 = 1_799_085_600;
const HOUR_SECONDS: i64 = 3600;
const SESSION: &str = "9954ccb5-5bdb-43d1-94a7-610b6d79c458";

fn create_host() -> TestHost {
    let mut host = TestHost::new();
    set_clock(&mut host, NOW);
    host
}

fn format_timestamp(seconds: i64) -> String {
    chrono::DateTime::from_timestamp(seconds, 0).unwrap().to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

fn set_clock(host: &mut TestHost, seconds: i64) {
    host.set_env("LOOP_NOW", format_timestamp(seconds));
}

/// Loads a payload captured from the real Claude Code.
fn load_capture(name: &str) -> Value {
    let path = format!("{}/tests/fixtures/claude_code/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

/// Builds the status line input after `reply_count` replies, with a five-hour window that resets in one hour.
fn build_status_payload(host: &TestHost, session: &str, reply_count: u32, percent: impl Into<Value>) -> Value {
    let mut payload = load_capture("statusline-both-windows");
    payload["session_id"] = session.into();
    payload["cwd"] = json!(host.project_directory());
    payload["cost"]["total_api_duration_ms"] = (reply_count * 1000).into();
    payload["rate_limits"]["five_hour"] = json!({ "used_percentage": percent.into(), "resets_at": NOW + HOUR_SECONDS });
    payload
}

fn report_usage(host: &TestHost, session: &str, reply_count: u32, percent: impl Into<Value>) -> CommandOutput {
    host.run_with_stdin("loop-hook statusline", build_status_payload(host, session, reply_count, percent).to_string())
        .assert_success()
}

fn get_usage(host: &TestHost) -> Value {
    host.run("loop usage --json").assert_success().parse_json()
}

fn build_tool_call(host: &TestHost, tool: &str, input: Value) -> Value {
    let mut event = load_capture("hook-PreToolUse-Bash");
    event["cwd"] = json!(host.project_directory());
    event["tool_name"] = tool.into();
    event["tool_input"] = input;
    event
}

fn build_bash_call(host: &TestHost, command: &str) -> Value {
    build_tool_call(host, "Bash", json!({ "command": command }))
}

impl CommandOutput {
    #[track_caller]
    fn assert_silent(&self) {
        assert_eq!((self.exit_code, &*self.stdout, &*self.stderr), (Some(0), "", ""));
    }

    #[track_caller]
    fn assert_denial_contains(&self, expected: &str) {
        let response = &self.parse_json()["hookSpecificOutput"];
        assert_eq!((self.exit_code, &response["permissionDecision"]), (Some(0), &json!("deny")), "{self:?}");
        assert!(response["permissionDecisionReason"].as_str().unwrap().contains(expected), "{self:?}");
    }

    #[track_caller]
    fn assert_warning_contains(&self, expected: &str) {
        let response = &self.parse_json()["hookSpecificOutput"];
        assert!(response["permissionDecision"].is_null(), "{self:?}");
        assert!(response["additionalContext"].as_str().unwrap().contains(expected), "{self:?}");
    }
}
