//! The real binaries with Codex, against `github-sim`.

use serde_json::json;

use super::{API_BILLING, build_command_turn, build_script, build_text_turn};
use crate::agent::build_bash_turn;
use crate::support::{
    assertions::assert_contains,
    codex::{CODEX_AGENT_TABLE, read_model_requests, with_claude_and_codex, with_codex, with_codex_auth},
    host::TestHost,
    simulator_fixture::SimulatorFixture,
};

const BRAKE_VERDICT: &str = "action=none reason=usage-brake";

fn create_fixture(host: TestHost, settings: &str) -> SimulatorFixture {
    SimulatorFixture::from_host(host, &format!("{CODEX_AGENT_TABLE}{settings}"))
}

#[test]
fn issue_becomes_a_pull_request_without_trusting_the_workspace() {
    let turns = [build_command_turn("echo hello > hello.txt", 11), build_text_turn("Said hello.")];
    with_codex(build_script(turns), |host| {
        let fixture = create_fixture(host, "gates = ['test -s hello.txt']");
        let settings = fixture.host.read_file("../home/.codex/config.toml");

        assert_eq!(fixture.run_full_tick(), "action=advance issue=1");

        assert_eq!(fixture.read_issue_file(1, "hello.txt"), "hello");
        assert_eq!((fixture.get_pull_requests().len(), read_model_requests().len()), (1, 2));
        assert_eq!(fixture.host.read_file("../home/.codex/config.toml"), settings);
    });
}

#[test]
fn codex_finishes_the_issue_that_claude_left_at_the_brake() {
    let claude_turns = [0.1, 0.85, 0.9].map(|utilization| build_bash_turn("echo saved > claude.txt", utilization));
    let probe_turn = json!({"text": "ok", "limits": {"5h": 0.1, "7d": 0.1}});
    let codex_script = build_script([build_command_turn("cp claude.txt codex.txt", 11), build_text_turn("Done.")]);
    with_claude_and_codex(json!({"side": probe_turn, "turns": claude_turns}), codex_script, |host| {
        let fixture = SimulatorFixture::from_host(host, "[agent]\nfallback = 'second'\nprofiles.second.kind = 'codex'");

        assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
        assert_eq!((fixture.get_pull_requests().len(), fixture.get_attempt_count(1)), (0, 0));
        assert_eq!(fixture.run_full_tick(), "action=resume issue=1");

        assert_eq!((fixture.read_issue_file(1, "codex.txt").as_str(), fixture.get_pull_requests().len()), ("saved", 1));
        let usage = fixture.run("loop usage --json").parse_json();
        assert_eq!([&usage["decision"], &usage["other_accounts"]["codex"]["decision"]], ["stop", "go"]);
    });
}

#[test]
fn probe_engages_the_brake_without_a_model_request_or_a_claude_reading() {
    with_codex(json!({"limits": {"primary": 10, "secondary": 75}, "turns": []}), |host| {
        let mut fixture = create_fixture(host, "");

        assert_eq!(fixture.run_full_tick(), BRAKE_VERDICT);

        assert_eq!(read_model_requests().len(), 0);
        fixture.write_config("");
        assert!(fixture.run("loop usage --json").parse_json()["seven_day"].is_null());
    });
}

#[test]
fn hard_at_allows_one_more_request_and_saves_the_work_at_no_attempt() {
    // The fourth response is delayed, so that the result does not depend on which process is scheduled first.
    let delayed_turn = json!({"commands": ["touch late.txt"], "delay": 30, "times": 9});
    let turns = [40, 60, 83].map(|percent| build_command_turn(&format!("echo {percent} > saved.txt"), percent));
    with_codex(build_script(turns.into_iter().chain([delayed_turn])), |host| {
        let fixture = create_fixture(host, "");

        assert_eq!([fixture.run_full_tick(), fixture.run_full_tick()], ["action=advance issue=1", BRAKE_VERDICT]);

        assert!((3..=4).contains(&read_model_requests().len()), "{} requests", read_model_requests().len());
        assert_eq!((fixture.read_issue_file(1, "saved.txt").as_str(), fixture.get_attempt_count(1)), ("83", 0));
        assert_eq!(fixture.host.run_remote_git("diff --name-only main...loop/issue-1"), "saved.txt");
    });
}

#[test]
fn usage_limit_costs_no_attempt() {
    let rejection = json!({
        "status": 429, "times": 9, "limits": {"primary": 100, "secondary": 30},
        "error": {"type": "usage_limit_reached", "plan_type": "plus", "resets_in": 3600},
    });
    with_codex(build_script([build_command_turn("echo x > saved.txt", 11), rejection]), |host| {
        let fixture = create_fixture(host, "");

        assert_eq!([fixture.run_full_tick(), fixture.run_full_tick()], ["action=advance issue=1", BRAKE_VERDICT]);

        assert_eq!((read_model_requests().len(), fixture.get_attempt_count(1)), (2, 0));
        assert_eq!(fixture.read_issue_file(1, "saved.txt"), "x");
        assert!(!fixture.has_label(1, "needs-human"));
    });
}

#[test]
fn gate_failure_returns_to_the_same_thread_after_background_commands_are_terminated() {
    let turns = [
        build_command_turn("echo x > a.txt; nohup sleep 600 >/dev/null 2>&1 & echo $! > \"$TMPDIR/pid\"", 11),
        build_text_turn("FIRST_ANSWER"),
        build_command_turn("[ -s \"$TMPDIR/pid\" ] && ! kill -0 $(cat \"$TMPDIR/pid\") && echo fixed > fixed.txt", 12),
        build_text_turn("Fixed."),
    ];
    with_codex(build_script(turns), |host| {
        let fixture = create_fixture(host, "gates = ['test -e fixed.txt || { echo GATE_$((6 * 7)); exit 1; }']");

        assert_eq!(fixture.run_full_tick(), "action=advance issue=1");

        let requests = read_model_requests();
        assert!(requests[2].contains("FIRST_ANSWER") && requests[2].contains("GATE_42"));
        assert_eq!(fixture.read_issue_file(1, "fixed.txt"), "fixed");
        assert_eq!((requests.len(), fixture.get_attempt_count(1), fixture.get_pull_requests().len()), (4, 1, 1));
    });
}

#[test]
fn api_billing_needs_a_price_and_settles_the_priced_tokens() {
    let turns = [
        json!({"commands": ["touch a.txt"], "usage": {"output_tokens": 10_000}}),
        json!({"text": "Done.", "usage": {"output_tokens": 5000}}),
    ];
    with_codex_auth("key", build_script(turns), |host| {
        let mut fixture = create_fixture(host, API_BILLING);
        fixture.write_config(&format!("{CODEX_AGENT_TABLE}billing = 'api'"));
        assert_contains(fixture.run("loop-tick").stderr, "needs agent.price");
        assert_eq!(read_model_requests().len(), 0);

        fixture.write_config(&format!("{CODEX_AGENT_TABLE}{API_BILLING}"));
        assert_eq!(fixture.run_full_tick(), "action=advance issue=1");

        assert_eq!(fixture.get_status()["today"]["usd"], 1.5);
    });
}

#[test]
fn usage_and_doctor_read_both_windows_without_a_model_request() {
    with_codex(json!({"limits": {"primary": 42, "secondary": 17}, "turns": []}), |host| {
        host.write_config(CODEX_AGENT_TABLE);

        let usage = host.run("loop usage --json").assert_success().parse_json();
        assert_eq!([&usage["five_hour"]["percent"], &usage["seven_day"]["percent"]], [42.0, 17.0]);
        assert_contains(host.run("loop usage").stdout, "Codex");
        let report = host.run("loop doctor").stdout;

        assert_contains(&report, "codex answers");
        assert_contains(&report, "five-hour window 42%, seven-day 17%");
        assert_eq!(read_model_requests().len(), 0);
    });
}
