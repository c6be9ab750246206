//! How a guarded session of the real Claude Code gets its readings: from the status line, a probe or the estimate.

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio};

use serde_json::{Value, json};

use super::{SESSION, build_bash_turn, run_claude};
use crate::support::{
    claude::{read_model_requests, with_claude},
    host::TestHost,
    process::BackgroundProcess,
    wait::wait_until,
};

const SUBAGENT_PROMPT: &str = "SUBTASK";

fn guard_session(host: &TestHost) {
    host.run("loop install").assert_success();
    host.run(&format!("loop guard on --session {SESSION}")).assert_success();
}

fn read_steps(host: &TestHost) -> String {
    fs::read_to_string(host.project_directory().join("steps.txt")).unwrap_or_default().replace('\n', " ")
}

/// Starts an interactive session in a pseudoterminal. Dropping the process closes the terminal, which ends the session.
fn start_terminal_session(host: &TestHost) -> BackgroundProcess {
    let trust = json!({ host.project_directory().to_str().unwrap(): { "hasTrustDialogAccepted": true } });
    let onboarding = json!({ "hasCompletedOnboarding": true, "theme": "dark", "projects": trust });
    host.write_file("../home/.claude.json", onboarding.to_string());
    let mut command = host.build_command("python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' sh -c");
    let flags = format!("--session-id {SESSION} --permission-mode default --allowedTools Bash");
    command.arg(format!("stty rows 50 cols 160; exec claude Start {flags}")).env("TERM", "xterm-256color");
    BackgroundProcess::spawn(command.stdin(Stdio::piped()))
}

fn list_subagent_requests() -> Vec<String> {
    let is_subagent_turn = |request: &Value| {
        request["tools"][0].is_object() && request["messages"][0].to_string().contains(SUBAGENT_PROMPT)
    };
    read_model_requests().into_iter().filter(is_subagent_turn).map(|request| request["messages"].to_string()).collect()
}

#[test]
fn subagent_in_a_terminal_is_warned_once_and_denied_within_one_reply_of_hard_at() {
    let percentages = [30, 72, 76, 79, 84, 87, 90];
    let build_turn = |percent: u32| {
        let mut turn = build_bash_turn(&format!("echo {percent} >> steps.txt"));
        // A reply takes longer than the status line's `refreshInterval`.
        (turn["match"], turn["delay"]) = (SUBAGENT_PROMPT.into(), 6.into());
        turn["limits"] = json!({ "5h": f64::from(percent) / 100.0 });
        turn
    };
    let agent_input = json!({ "description": "Write", "prompt": SUBAGENT_PROMPT, "subagent_type": "general-purpose" });
    let other_turns = [
        json!({ "text": "stopped", "match": SUBAGENT_PROMPT }),
        json!({ "tools": [{ "name": "Agent", "input": agent_input }], "limits": { "5h": 0.3 } }),
    ];
    let turns: Vec<_> = percentages.into_iter().map(build_turn).chain(other_turns).collect();
    with_claude(json!({ "turns": turns, "side": { "text": "ok" } }), |host| {
        // Without a login for the probe, only the status line can bring readings.
        guard_session(&host);

        let _terminal = start_terminal_session(&host);
        wait_until("the subagent's last turn", || list_subagent_requests().len() > percentages.len());

        let (steps, requests) = (read_steps(&host), list_subagent_requests());
        assert!(["30 72 76 79 ", "30 72 76 79 84 "].contains(&steps.as_str()), "{steps}");
        assert_eq!(requests.last().unwrap().matches("Wind down now").count(), 1);
        assert!(requests[6].contains("which reaches brake.hard_at"));
    });
}

#[test]
fn slow_status_line_of_the_user_shows_in_a_terminal() {
    with_claude(json!({ "turns": [{ "text": "done" }] }), |host| {
        let status_line = json!({ "type": "command", "command": "sleep 3; echo USER_$((6 * 7))" });
        host.write_file("../home/.claude/settings.json", json!({ "statusLine": status_line }).to_string());
        host.run("loop install").assert_success();

        start_terminal_session(&host).wait_for_output("USER_42");
    });
}

/// Returns a script of 12 replies with 100,000 output tokens each, in which a probe finds 95% usage.
fn build_costly_script() -> Value {
    let mut turn = build_bash_turn("echo x >> steps.txt");
    (turn["usage"], turn["times"], turn["delay"]) = (json!({ "output_tokens": 100_000 }), 12.into(), 0.5.into());
    json!({ "turns": [turn, { "text": "done" }], "side": { "text": "ok", "limits": { "5h": 0.95 } } })
}

#[test]
fn session_without_a_status_line_is_denied_after_one_probe() {
    with_claude(build_costly_script(), |host| {
        guard_session(&host);
        // Claude Code does not pass its token to hooks.
        let token = std::env::var("CLAUDE_CODE_OAUTH_TOKEN").unwrap();
        let env_file = host.write_file(host.loop_home().join("env"), format!("CLAUDE_CODE_OAUTH_TOKEN={token}"));
        fs::set_permissions(env_file, fs::Permissions::from_mode(0o600)).unwrap();

        run_claude(&host, &format!("--session-id {SESSION}"));

        let probe_count = read_model_requests().iter().filter(|request| request["tools"][0].is_null()).count();
        assert_eq!((read_steps(&host).as_str(), probe_count), ("", 1));
    });
}

#[test]
fn session_whose_probe_fails_is_denied_near_blind_usd() {
    with_claude(build_costly_script(), |host| {
        guard_session(&host);

        run_claude(&host, &format!("--session-id {SESSION}"));

        // The fourth reply reaches $10. Its tool may start before the transcript has it.
        assert!(["x x x ", "x x x x "].contains(&read_steps(&host).as_str()), "{}", read_steps(&host));
        assert!(super::get_last_request().contains("brake.blind_usd"));
    });
}
