//! Preflight checks, and when they block a run.

use std::{fs, net::TcpListener};

use serde_json::{Value, json};

use crate::support::{
    assertions::{assert_contains_all, assert_user_error},
    overnight_fixture::{OvernightFixture, THREE_TASKS},
};

/// Returns the names and the remedies of the checks that need user action.
fn get_failed_checks(fixture: &OvernightFixture) -> (String, String) {
    let result = fixture.run("loop run preflight --json").parse_json();
    let failed_checks: Vec<&Value> =
        result["checks"].as_array().unwrap().iter().filter(|check| !check["fix"].is_null()).collect();
    let join_field =
        |key: &str| failed_checks.iter().map(|check| check[key].as_str().unwrap()).collect::<Vec<_>>().join(" ");
    (join_field("name"), join_field("fix"))
}

#[test]
fn failed_check_blocks_start_until_waived() {
    let mut fixture = OvernightFixture::new();
    fixture.write_file("draft.txt", "mine");
    let preflight_output = fixture.create_run(THREE_TASKS, "").run("loop run preflight");
    assert_eq!(preflight_output.exit_code, Some(1));
    assert_contains_all(&preflight_output.stdout, &["NEEDS-HUMAN", "draft.txt", "PASS"]);
    assert_contains_all(&fixture.read_run_file("PREFLIGHT.md"), &["**NEEDS-HUMAN** `directory`", "**PASS** `agent`"]);
    assert_user_error(fixture.run_headless(), &["NEEDS-HUMAN directory", "--waive directory"]);
    assert_user_error(fixture.run("loop run go --headless --waive dirt"), &["no check \"dirt\""]);
    assert_eq!(fixture.read_scratch_file("calls"), "");

    fixture.run("loop run go --headless --waive directory").assert_success();
    assert_eq!(fixture.run_git("status --porcelain"), "?? draft.txt");
    assert_contains_all(&fixture.read_report(), &["Waived in the preflight"]);
}

#[test]
fn new_plan_requires_new_preflight() {
    let mut fixture = OvernightFixture::new();
    fixture.prepare_run(THREE_TASKS, "").run_with_stdin("loop run plan -", "- [ ] Something else").assert_success();
    assert_user_error(fixture.run_headless(), &["loop run preflight"]);
}

#[test]
fn headless_run_requires_git() {
    let mut fixture = OvernightFixture::new();
    fs::remove_dir_all(fixture.project_directory().join(".git")).unwrap();
    assert_eq!(get_failed_checks(fixture.create_run(THREE_TASKS, "")).0, "directory");
    assert_user_error(fixture.run("loop run go --headless --waive directory"), &["git init"]);
}

#[test]
fn plan_requirements_are_checked_in_agent_environment() {
    let mut fixture = OvernightFixture::new();
    let database = TcpListener::bind("127.0.0.1:0").unwrap();
    let web = crate::support::http_stub::HttpStub::start(503);
    let (reachable_address, failing_url) = (database.local_addr().unwrap(), web.get_url());
    fixture.set_env("PASSED_ON", "yes");
    fixture.set_env("HELD_BACK", "yes");
    fixture.configure_agent("env = [\"PASSED_ON\"]");
    let plan = format!(
        "- [ ] T1 Edit `src/a b.rs`, run `sh -n x && no-such-tool`\n- [ ] T2 Ship with `git push origin HEAD:main`\n\n## Needs\n\
         - env: PASSED_ON, HELD_BACK\n- login: true\n- login: `false`\n- endpoint: {reachable_address}\n- endpoint: {failing_url}/\n"
    );
    let expected = format!("ceiling:T2 command:no-such-tool env:HELD_BACK login:false endpoint:{failing_url}/");
    assert_eq!(get_failed_checks(fixture.create_run(&plan, "")).0, expected);
}

#[test]
fn session_preflight_prints_missing_settings() {
    let mut fixture = OvernightFixture::new();
    fixture.set_env("CLAUDE_CODE_SESSION_ID", "abc");
    fixture.write_file(
        "../home/.claude/settings.json",
        json!({ "permissions": { "allow": ["Bash(git *)"] } }).to_string(),
    );
    let (names, fixes) = get_failed_checks(fixture.create_run("- [ ] Run `sh check.sh | sort`", ""));
    assert_eq!(names, "hook permissions");
    let settings_to_add = r#"{"permissions":{"allow":["Bash(loop run *)","Bash(sh *)","Bash(sort *)","Edit"]}}"#;
    assert_contains_all(&fixes, &["loop install", settings_to_add]);

    fixture.run("loop install").assert_success();
    fixture.write_file(".git/info/exclude", ".claude\n");
    fixture.write_file(".claude/settings.local.json", settings_to_add);
    assert_eq!(get_failed_checks(&fixture).0, "");
    fixture
        .write_file(".claude/settings.json", r#"{"disableAllHooks": true, "permissions": {"ask": ["Bash(sort:*)"]}}"#);
    assert_contains_all(&get_failed_checks(&fixture).1, &["remove it", "Bash(sort:*)"]);
}

#[test]
fn preflight_inside_claude_code_requires_observed_hook_call() {
    let mut fixture = OvernightFixture::new();
    fixture.set_env("CLAUDE_CODE_SESSION_ID", "abc");
    fixture.set_env("CLAUDECODE", "1");
    fixture.create_run(THREE_TASKS, "").run("loop install").assert_success();
    assert_eq!(get_failed_checks(&fixture).0, "hook permissions");
    let call = json!({ "session_id": "abc", "hook_event_name": "PreToolUse", "permission_mode": "bypassPermissions",
        "tool_name": "Bash", "tool_input": { "command": "loop run preflight" } });
    assert_eq!(fixture.run_with_stdin("loop-hook hook", call.to_string()).assert_success().stdout, "");
    assert_eq!(get_failed_checks(&fixture).0, "");
}

#[test]
fn preflight_requires_notify_channel_and_installed_agent() {
    let mut fixture = OvernightFixture::new();
    fixture.write_file(
        fixture.loop_home().join("config.toml"),
        "[agent]\nkind = \"command\"\ncommand = [\"no-such-agent\"]",
    );
    assert_eq!(get_failed_checks(fixture.create_run(THREE_TASKS, "--mode Reachable")).0, "agent notify");
}

#[test]
fn spec_kit_plan_is_selected_by_current_feature() {
    let mut fixture = OvernightFixture::new();
    fixture.write_file("specs/001-login/tasks.md", "- [x] T001 Set up\n- [ ] T002 [P] Log in\n");
    fixture.write_file("specs/002-export/tasks.md", "- [ ] T001 Export\n");
    fixture.commit_all();
    assert_contains_all(
        &fixture.run("loop run new Export").assert_success().stderr,
        &["1 task from specs/002-export/tasks.md"],
    );
    fixture.run_git("checkout -q -b 001-login");
    fixture.run_directory = fixture.run("loop run new Login").assert_success().stdout.trim().into();
    fixture.run("loop run preflight").assert_success();
    fixture.run_headless().assert_success();
    assert_eq!(fixture.get_called_tasks(), "T002");
}

#[test]
fn session_start_repeats_a_headless_preflight() {
    let mut fixture = OvernightFixture::new();
    fixture.prepare_run(THREE_TASKS, "");
    fixture.set_env("CLAUDE_CODE_SESSION_ID", "abc");
    assert_user_error(fixture.run("loop run go"), &["NEEDS-HUMAN hook"]);
    assert_eq!(fixture.run_git("branch --list aperture/*"), "");
}

#[test]
fn reachable_run_requires_installed_notify_command() {
    let mut fixture = OvernightFixture::new();
    fixture.write_file(
        fixture.loop_home().join("config.toml"),
        "[agent]\nkind = \"command\"\ncommand = [\"true\"]\n[notify]\ncommand = [\"no-such-notifier\"]",
    );
    let (names, remedies) = get_failed_checks(fixture.create_run(THREE_TASKS, "--mode reachable"));
    assert_eq!((names.as_str(), remedies.as_str()), ("notify", "install it, or correct notify.command"));
}
