//! The hook in supervised mode, and the usage record that it shares with the supervisor.

use super::*;
use loop_tick::{
    claude_code::{GuardFile, HOOK_HANDSHAKE},
    domain::{brake::BrakePolicy, config::Config, model::Time},
    os::{clock::Clock, environment::Environment},
    storage::{LoopHome, account::Account},
};

fn open_account(host: &TestHost) -> Account {
    Account::for_claude(&LoopHome::new(host.loop_home()), &Environment::default())
}

fn build_rate_limit_info(percent: u32, now: Time) -> Value {
    let window = json!({ "utilization": f64::from(percent) / 100.0, "resetsAt": now.timestamp() + HOUR_SECONDS });
    json!({ "status": "allowed", "unifiedWindows": { "five_hour": window } })
}

#[test]
fn supervised_hook_sends_handshake_and_stops_at_hard_at_without_environment() {
    let mut host = TestHost::new();
    host.unset_env("LOOP_HOME");
    let (account, clock) = (open_account(&host), Clock::default());
    let file = GuardFile::new(host.loop_home().join("run/guard.json"));
    let run_hook = |event: Value| {
        host.run_with_stdin(&format!("loop-hook hook --guard {}", file.path().display()), event.to_string())
    };
    let run_session_start = || run_hook(load_capture("hook-SessionStart-startup"));
    assert!(!run_session_start().stderr.contains(HOOK_HANDSHAKE));
    run_hook(build_bash_call(&host, "ls")).assert_denial_contains("is missing");

    let guard = loop_tick::claude_code::create_guard(
        &LoopHome::new(host.loop_home()),
        &Config::default(),
        &host.project_directory(),
        "main",
    );
    file.write(&guard, &account, &clock).unwrap();
    assert!(run_session_start().stderr.contains(HOOK_HANDSHAKE));
    run_hook(load_capture("hook-PostToolBatch")).assert_silent();
    assert_eq!(run_hook(build_bash_call(&host, "gh pr merge 1")).parse_json()["continue"], Value::Null);

    account.record_stream_event(&build_rate_limit_info(83, clock.now()), clock.now()).unwrap();
    assert_eq!(run_hook(build_bash_call(&host, "ls")).parse_json()["continue"], false);
    assert_eq!(run_hook(load_capture("hook-PostToolBatch")).parse_json()["continue"], false);
    run_hook(build_tool_call(&host, "StructuredOutput", json!({}))).assert_silent();
}

#[test]
fn status_line_shows_loop_state_for_one_day() {
    let mut host = create_host();
    open_account(&host).record_loop_state("3/50\u{1b}\ntoday", format_timestamp(NOW).parse().unwrap()).unwrap();
    assert!(report_usage(&host, "live", 1, 10).stdout.ends_with("loop: 3/50  today\n"));
    set_clock(&mut host, NOW + 2 * HOUR_SECONDS);
    assert!(report_usage(&host, "live", 1, 10).stdout.ends_with("today (2h ago)\n"));
    set_clock(&mut host, NOW + 24 * HOUR_SECONDS);
    assert!(!report_usage(&host, "live", 1, 10).stdout.contains("loop:"));
}

#[test]
fn usage_history_stores_only_changes_and_is_bounded() {
    let host = create_host();
    let (account, now) = (open_account(&host), format_timestamp(NOW).parse().unwrap());
    let old_history = "{\"at\":\"2026-01-01T00:00:00Z\",\"five_hour\":1.0,\"seven_day\":null}\n".repeat(9000);
    let file = host.write_file(host.loop_home().join("account/history.jsonl"), old_history);
    for percent in [10, 10, 20] {
        account.record_stream_event(&build_rate_limit_info(percent, now), now).unwrap();
    }
    let percentages: Vec<_> =
        account.read_history(now).unwrap().iter().map(|sample| f64::from(sample.five_hour.unwrap())).collect();
    assert_eq!(percentages, [10.0, 20.0]);
    assert!(file.metadata().unwrap().len() < 300_000);
    assert!(!account.load_brake_status(&BrakePolicy::from_config(&Config::default()), now).unwrap().needs_probe);
}
