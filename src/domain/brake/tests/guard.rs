use super::*;
use crate::domain::guard::tests::{FakeFileSystem, create_guard_policy};

fn evaluate_tool_call(used_percent: f64, tool: ToolCall) -> GuardDecision {
    let guard = Guard { brake_policy: parse_policy(""), guard_policy: create_guard_policy(), run_directory: None };
    let brake_status = evaluate_brake(
        &record_reports(&[five_hour_report(used_percent, time_at_minute(60))], time_at_minute(0)),
        &guard.brake_policy,
        time_at_minute(0),
    );
    guard.evaluate_tool_call(&tool, &guard.guard_policy.workspace, &brake_status, &FakeFileSystem)
}

#[test]
fn high_cost_call_is_warned_then_denied_as_usage_rises() {
    let agent = || ToolCall::HighCost("Agent".into());
    assert_eq!(evaluate_tool_call(69.0, agent()), GuardDecision::Pass);
    assert!(
        matches!(evaluate_tool_call(71.0, agent()), GuardDecision::WindDown(message) if message.contains("71%") && message.contains("Wind down"))
    );
    assert!(
        matches!(evaluate_tool_call(83.0, agent()), GuardDecision::Stop(message) if message.contains("do not retry"))
    );
}

#[test]
fn handoff_and_run_control_are_allowed_at_hard_at() {
    let lines = [
        "loop run done 1 'a; b' 2>&1 >/dev/null",
        "cd run && cat >> HANDOFF.md <<E\nx\nE",
        "echo x | tee run/HANDOFF.md",
        "loop run status | tail -n 5 | head -n 1",
    ];
    let tools = [ToolCall::LowCost, ToolCall::Read("/etc/hosts".into()), ToolCall::Edit("run/HANDOFF.md".into())];
    for tool in lines.map(|line| ToolCall::Shell(line.into())).into_iter().chain(tools) {
        assert!(matches!(evaluate_tool_call(83.0, tool.clone()), GuardDecision::WindDown(_)), "{tool:?}");
    }
    for line in [
        "echo hi",
        "make run",
        "loop doctor",
        "loop run next && make",
        "loop run done \"$(make)\"",
        "loop run next > x",
    ] {
        assert!(matches!(evaluate_tool_call(83.0, ToolCall::Shell(line.into())), GuardDecision::Stop(_)), "{line}");
    }
}

#[test]
fn guard_policy_applies_at_any_usage_to_all_tools() {
    let tools = [
        ToolCall::Shell("git push -f".into()),
        ToolCall::Edit("src/../run/STATE.json".into()),
        ToolCall::Edit("~/.bashrc".into()),
        ToolCall::Read("/home/u/state/env".into()),
        ToolCall::HighCost("mcp__github__merge_pull_request".into()),
    ];
    for tool in tools {
        assert!(
            [0.0, 95.0]
                .into_iter()
                .all(|used_percent| matches!(evaluate_tool_call(used_percent, tool.clone()), GuardDecision::Deny(_))),
            "{tool:?}"
        );
    }
}
