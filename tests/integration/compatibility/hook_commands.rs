//! The hook and status line commands that `loop install` of release 0.1.0 wrote to settings.json.

use serde_json::{Value, json};

use super::upgrade_fixture::{SESSION_ID, restore_released_host};
use crate::support::{cli_fixture::CliFixture, host::CommandOutput};

const SETTINGS_PATH: &str = "../home/.claude/settings.json";
const HOOK_EVENTS: [&str; 4] = ["PreToolUse", "SessionStart", "Stop", "StopFailure"];

/// Runs the command at `pointer` in settings.json through a shell, as Claude Code does.
fn run_installed_command(fixture: &CliFixture, pointer: &str, input: &Value) -> CommandOutput {
    let settings = fixture.host.read_json(SETTINGS_PATH);
    let command = shlex::try_quote(settings.pointer(pointer).unwrap().as_str().unwrap()).unwrap();
    fixture.host.run_with_stdin(&format!("sh -c {command}"), input.to_string()).assert_success()
}

fn run_hook(fixture: &CliFixture, shell_command: &str) -> CommandOutput {
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": SESSION_ID, "cwd": fixture.host.path("project"),
        "tool_name": "Bash", "tool_input": { "command": shell_command },
    });
    run_installed_command(fixture, "/hooks/PreToolUse/0/hooks/0/command", &event)
}

fn run_status_line(fixture: &CliFixture, used_percent: u32) -> CommandOutput {
    let window = json!({ "used_percentage": used_percent, "resets_at": fixture.now().timestamp() + 3000 });
    let input = json!({ "session_id": "other", "rate_limits": { "five_hour": window } });
    run_installed_command(fixture, "/statusLine/command", &input)
}

#[test]
fn released_hook_command_enforces_the_released_guard_file() {
    let output = run_hook(&restore_released_host(), "git push --force origin main");
    assert_eq!(output.parse_json()["hookSpecificOutput"]["permissionDecision"], "deny");
}

#[test]
fn released_hook_command_allows_an_unrestricted_command() {
    assert_eq!(run_hook(&restore_released_host(), "ls").stdout, "");
}

#[test]
fn released_status_line_command_records_usage() {
    let fixture = restore_released_host();

    run_status_line(&fixture, 55);

    assert_eq!(fixture.run("loop usage --json").assert_success().parse_json()["five_hour"]["percent"], 55.0);
}

#[test]
fn released_status_line_command_runs_the_chained_command() {
    assert_eq!(run_status_line(&restore_released_host(), 55).stdout.trim_end(), "user status");
}

#[test]
fn install_does_not_duplicate_the_released_commands() {
    let fixture = restore_released_host();

    fixture.run("loop install").assert_success();

    let settings = fixture.host.read_json(SETTINGS_PATH);
    for event in HOOK_EVENTS {
        let groups = settings["hooks"][event].as_array().unwrap();
        let hook_count: usize = groups.iter().map(|group| group["hooks"].as_array().unwrap().len()).sum();
        assert_eq!(hook_count, 1, "hooks.{event}");
    }
    let words = shlex::split(settings["statusLine"]["command"].as_str().unwrap()).unwrap();
    assert_eq!(words.last().unwrap(), "echo 'user status'");
}

#[test]
fn install_upgrades_the_released_commands_to_the_hook_binary() {
    let fixture = restore_released_host();

    fixture.run("loop install").assert_success();

    let settings = fixture.host.read_json(SETTINGS_PATH);
    let hook_entries = HOOK_EVENTS.map(|event| &settings["hooks"][event][0]["hooks"][0]);
    for entry in hook_entries.into_iter().chain([&settings["statusLine"]]) {
        assert!(shlex::split(entry["command"].as_str().unwrap()).unwrap()[0].ends_with("/loop-hook"), "{entry}");
    }
    assert!(run_hook(&fixture, "git push --force origin main").stdout.contains("deny"));
    assert_eq!(run_status_line(&fixture, 55).stdout.trim_end(), "user status");
}

#[test]
fn uninstall_restores_the_settings_from_before_the_released_installation() {
    let fixture = restore_released_host();

    fixture.run("loop uninstall").assert_success();

    let expected = json!({ "statusLine": { "type": "command", "command": "echo 'user status'" } });
    assert_eq!(fixture.host.read_json(SETTINGS_PATH), expected);
}

#[test]
fn uninstall_removes_the_released_skill() {
    let fixture = restore_released_host();
    let skill_path = fixture.host.path("home/.claude/skills/aperture/SKILL.md");
    assert!(skill_path.exists());

    fixture.run("loop uninstall").assert_success();

    assert!(!skill_path.exists());
}
