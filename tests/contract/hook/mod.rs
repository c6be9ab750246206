//! The hook and its settings, under the real Claude Code.

mod session_usage;

use std::path::Path;

use crate::support::{
    claude::{read_model_requests, with_claude},
    host::{TestHost, get_binary_path},
};
use loop_tick::{
    claude_code::GuardFile,
    domain::config::Config,
    os::{clock::Clock, environment::Environment},
    storage::{LoopHome, account::Account},
};
use serde_json::{Value, json};

const SESSION: &str = "11111111-1111-4111-8111-111111111111";

fn build_bash_turn(command: &str) -> Value {
    json!({ "tools": [{ "name": "Bash", "input": { "command": command } }] })
}

/// Runs Claude Code to completion and returns its stream events.
fn run_claude(host: &TestHost, flags: &str) -> Vec<Value> {
    let command_line = format!(
        "claude -p --output-format stream-json --verbose --permission-mode acceptEdits {flags} --allowedTools Bash"
    );
    host.run_with_stdin(&command_line, "go")
        .assert_success()
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn get_last_request() -> String {
    read_model_requests().last().unwrap()["messages"].to_string()
}

fn file_exists(host: &TestHost, file: &str) -> bool {
    host.project_directory().join(file).exists()
}

#[test]
fn guarded_session_is_warned_at_71_and_denied_at_83_and_others_are_unaffected() {
    let done = json!({ "text": "done" });
    let handoff = json!({ "tools": [{ "name": "Write", "input": { "file_path": "HANDOFF.md", "content": "next" } }] });
    let guard_on = build_bash_turn(&format!("{} guard on", get_binary_path("loop").display()));
    let turns = json!([
        guard_on,
        build_bash_turn("touch one"),
        build_bash_turn("touch two"),
        done,
        build_bash_turn("touch three"),
        handoff,
        done,
        build_bash_turn("touch four"),
        done
    ]);
    with_claude(json!({ "turns": turns }), |host| {
        host.run("loop install").assert_success();
        let resets_at = chrono::Utc::now().timestamp() + 3600;

        host.report_usage(SESSION, 71, resets_at);
        run_claude(&host, &format!("--session-id {SESSION}"));
        assert_eq!(get_last_request().matches("Wind down now").count(), 1);
        assert!(file_exists(&host, "one") && file_exists(&host, "two"));

        host.report_usage(SESSION, 83, resets_at);
        run_claude(&host, &format!("--resume {SESSION}"));
        assert!(get_last_request().contains("83%, which reaches brake.hard_at"));
        assert!(!file_exists(&host, "three") && file_exists(&host, "HANDOFF.md"));

        run_claude(&host, "");
        assert!(file_exists(&host, "four") && !get_last_request().contains("Usage brake"));
    });
}

/// Records `utilization`, writes a guard file and returns the `--settings` flag that enables it.
fn set_up_guard(host: &TestHost, utilization: f64) -> String {
    let (home, clock) = (LoopHome::new(host.loop_home()), Clock::default());
    let account = Account::for_claude(&home, &Environment::default());
    let window = json!({ "utilization": utilization, "resetsAt": clock.now().timestamp() + 3600 });
    account.record_stream_event(&json!({ "unifiedWindows": { "five_hour": window } }), clock.now()).unwrap();
    let file = GuardFile::new(host.path("tmp/guard.json"));
    file.write(
        &loop_tick::claude_code::create_guard(&home, &Config::default(), &host.project_directory(), "main"),
        &account,
        &clock,
    )
    .unwrap();
    let settings = host.write_file(
        Path::new("../tmp/settings.json"),
        file.build_claude_settings(&get_binary_path("loop")).to_string(),
    );
    format!("--settings {}", settings.display())
}

#[test]
fn supervised_job_sends_handshake_and_stops_at_hard_at_with_hooks_disabled() {
    let write = json!({ "tools": [{ "name": "Write", "input": { "file_path": "HANDOFF.md", "content": "next" } }] });
    with_claude(json!({ "turns": [write, build_bash_turn("touch one"), { "text": "done" }] }), |host| {
        host.write_file(".claude/settings.json", r#"{"disableAllHooks": true}"#);
        let flags = set_up_guard(&host, 0.83);
        for expected_request_count in [1, 2] {
            let stream = run_claude(&host, &flags);
            let mut before_init = stream.iter().take_while(|event| event["subtype"] != "init");
            assert!(before_init.any(|event| {
                event["stderr"].as_str().is_some_and(|stderr| stderr.trim() == loop_tick::claude_code::HOOK_HANDSHAKE)
            }));
            assert_eq!(stream.last().unwrap()["terminal_reason"], "hook_stopped");
            assert_eq!(read_model_requests().len(), expected_request_count);
        }
        assert!(file_exists(&host, "HANDOFF.md") && !file_exists(&host, "one"));
    });
}

#[test]
fn supervised_job_can_return_result_at_hard_at() {
    let result = json!({ "tools": [{ "name": "StructuredOutput", "input": { "met": true } }] });
    with_claude(json!({ "turns": [result, { "text": "done" }] }), |host| {
        let schema = json!({ "type": "object", "properties": { "met": { "type": "boolean" } } });
        let stream = run_claude(&host, &format!("{} --json-schema '{schema}'", set_up_guard(&host, 0.83)));
        assert_eq!(stream.last().unwrap()["structured_output"], json!({ "met": true }));
        assert_eq!(read_model_requests().len(), 1);
    });
}
