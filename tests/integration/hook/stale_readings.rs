//! A guarded session whose reading is stale: the probe, and the estimate when that fails.

use super::{
    guard::{create_guarded_host, run_hook},
    *,
};

/// Installs a `claude` that counts its calls, and reports `utilization` if that is given.
fn install_claude_stub(host: &TestHost, utilization: Option<f64>) {
    let window = json!({ "utilization": utilization, "resetsAt": NOW + HOUR_SECONDS });
    let events = [
        json!({ "type": "rate_limit_event", "rate_limit_info": { "unifiedWindows": { "five_hour": window } } }),
        json!({ "type": "result", "subtype": "success", "is_error": false, "terminal_reason": "completed" }),
    ];
    let script = format!("echo >> {:?}; echo '{}'; echo '{}'", host.scratch_path("probes"), events[0], events[1]);
    host.write_executable("../bin/claude", &script);
}

fn count_probes(host: &TestHost) -> usize {
    host.read_scratch_file("probes").lines().count()
}

/// Writes replies of $2.50 each at `timestamps`, with two lines per reply as Claude Code does.
fn write_transcript(host: &TestHost, path: &str, timestamps: &[i64]) {
    let format_reply = |timestamp: &i64| {
        let message = json!({ "id": format!("msg_{timestamp}"), "usage": { "output_tokens": 100_000 } });
        format!("{}\n", json!({ "timestamp": format_timestamp(*timestamp), "message": message })).repeat(2)
    };
    host.write_file(path, timestamps.iter().map(format_reply).collect::<String>() + "{\"output_tokens\": ");
}

fn build_call(host: &TestHost, agent_id: Option<&str>) -> Value {
    let mut call = build_bash_call(host, "ls");
    call["transcript_path"] = json!(host.project_directory().join("session.jsonl"));
    call["agent_id"] = json!(agent_id);
    call
}

#[test]
fn session_without_a_status_line_probes_once_its_reading_is_a_minute_old() {
    let mut host = create_guarded_host();
    install_claude_stub(&host, Some(0.95));
    report_usage(&host, "another", 1, 30);
    run_hook(&host, &build_call(&host, None)).assert_silent();

    set_clock(&mut host, NOW + 180);
    run_hook(&host, &build_call(&host, None)).assert_denial_contains("95%");
    set_clock(&mut host, NOW + 1800);
    run_hook(&host, &build_call(&host, None)).assert_denial_contains("95%");
    assert_eq!(count_probes(&host), 1);
}

#[test]
fn status_line_covers_the_main_conversation_but_not_a_subagent() {
    let mut host = create_guarded_host();
    install_claude_stub(&host, Some(0.95));
    report_usage(&host, SESSION, 1, 72);
    set_clock(&mut host, NOW + 180);

    run_hook(&host, &build_call(&host, None)).assert_warning_contains("72%");
    assert_eq!(count_probes(&host), 0);
    run_hook(&host, &build_call(&host, Some("a1"))).assert_denial_contains("95%");
}

#[test]
fn parallel_tool_calls_share_one_probe() {
    let host = create_guarded_host();
    install_claude_stub(&host, Some(0.2));
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| run_hook(&host, &build_call(&host, None)).assert_silent())));
    });
    assert_eq!(count_probes(&host), 1);
}

#[test]
fn probe_does_not_run_the_agent_command_of_the_checkout() {
    let host = create_guarded_host();
    install_claude_stub(&host, Some(0.2));
    host.write_config(&format!("agent.command = ['touch', {:?}]", host.scratch_path("ran")));

    run_hook(&host, &build_call(&host, None)).assert_silent();

    assert_eq!((count_probes(&host), host.scratch_path("ran").exists()), (1, false));
}

#[test]
fn blind_session_and_its_subagent_are_stopped_at_blind_usd_until_a_probe_succeeds() {
    let mut host = create_guarded_host();
    install_claude_stub(&host, None);
    write_transcript(&host, "session.jsonl", &[NOW - 6 * HOUR_SECONDS, NOW - 3, NOW - 2, NOW - 1]);
    for _ in 0..2 {
        run_hook(&host, &build_call(&host, None)).assert_silent();
    }

    write_transcript(&host, "session/subagents/agent-a1.jsonl", &[NOW]);
    run_hook(&host, &build_call(&host, Some("a1"))).assert_denial_contains("$10.00 in five hours");
    assert_eq!(count_probes(&host), 1);

    install_claude_stub(&host, Some(0.2));
    set_clock(&mut host, NOW + 600);
    run_hook(&host, &build_call(&host, None)).assert_silent();
}

#[test]
fn replies_that_a_reading_covers_are_not_estimated() {
    let mut host = create_guarded_host();
    report_usage(&host, "another", 1, 30);
    write_transcript(&host, "session.jsonl", &[NOW - 4, NOW - 3, NOW - 2, NOW - 1, NOW + 150]);
    set_clock(&mut host, NOW + 180);

    run_hook(&host, &build_call(&host, None)).assert_silent();

    assert!(host.run("loop usage").stdout.contains("$2.50 in five hours"));
}

#[test]
fn blind_session_without_a_transcript_is_charged_per_tool_call() {
    let host = create_host();
    host.write_config("brake.blind_usd = 0.2");
    host.run(&format!("loop guard on --session {SESSION}")).assert_success();

    run_hook(&host, &build_call(&host, None)).assert_silent();
    run_hook(&host, &build_call(&host, None)).assert_denial_contains("brake.blind_usd");
}

#[test]
fn unguarded_session_never_probes() {
    let host = create_host();
    install_claude_stub(&host, Some(0.95));
    run_hook(&host, &build_call(&host, None)).assert_silent();
    assert_eq!(count_probes(&host), 0);
}
