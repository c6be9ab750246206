use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
};

use super::*;
use crate::support::{doctor_output::DoctorOutput, host::get_binary_path};

const USER_SETTINGS: &str = r#"{
    "theme": "dark",
    "statusLine": {
        "type": "command",
        "command": "echo \"it's $(wc -l) lines\"",
        "padding": 2
    },
    "hooks": {
        "PreToolUse": [
            {
                "matcher": "Bash",
                "hooks": [
                    {
                        "type": "command",
                        "command": "audit loop hook"
                    }
                ]
            }
        ],
        "Notification": []
    },
    "env": {}
}
"#;

fn settings_path(host: &TestHost) -> PathBuf {
    host.path("home/.claude/settings.json")
}

fn read_settings_text(host: &TestHost) -> String {
    fs::read_to_string(settings_path(host)).unwrap()
}

fn read_settings(host: &TestHost) -> Value {
    serde_json::from_str(&read_settings_text(host)).unwrap()
}

/// Runs the status line as Claude Code does.
fn run_status_line(host: &TestHost) -> String {
    let command_line =
        shlex::try_join(["sh", "-c", read_settings(host)["statusLine"]["command"].as_str().unwrap()]).unwrap();
    host.run_with_stdin(&command_line, format!("{}\n", build_status_payload(host, "live", 1, 75)))
        .assert_success()
        .stdout
}

#[test]
fn repeated_install_and_uninstall_preserve_user_settings() {
    let host = create_host();
    host.write_file(settings_path(&host), USER_SETTINGS);
    host.run("loop install").assert_success();
    let installed = read_settings_text(&host);
    host.run("loop install").assert_success();
    assert_eq!(read_settings_text(&host), installed);

    let hooks = &read_settings(&host)["hooks"];
    assert_eq!(hooks["PreToolUse"][0]["hooks"][0]["command"], "audit loop hook");
    let loop_hook_argv = shlex::split(hooks["PreToolUse"][1]["hooks"][0]["command"].as_str().unwrap()).unwrap();
    assert_eq!(loop_hook_argv, [get_binary_path("loop-hook").canonicalize().unwrap().to_str().unwrap(), "hook"]);
    assert_eq!([&hooks["Stop"][0], &hooks["SessionStart"][0]], [&hooks["PreToolUse"][1]; 2]);
    assert_eq!(run_status_line(&host).replace(' ', ""), "it's1lines\n");
    assert_eq!(get_usage(&host)["decision"], "wind-down");

    host.run("loop uninstall").assert_success();
    assert_eq!(read_settings_text(&host), USER_SETTINGS);
    assert_eq!(fs::read_to_string(host.path("home/.claude/settings.json.loop-backup")).unwrap(), USER_SETTINGS);
    assert!(!host.path("home/.claude/skills").exists());
}

#[test]
fn forced_status_line_is_restored_on_uninstall() {
    let host = create_host();
    host.write_file(settings_path(&host), USER_SETTINGS.replace('\n', "\r\n"));
    for command_line in ["loop install", "loop install --force-statusline", "loop install --force-statusline"] {
        host.run(command_line).assert_success();
    }
    assert!(run_status_line(&host).contains("75%"));
    host.run("loop uninstall").assert_success();
    assert_eq!(read_settings_text(&host), USER_SETTINGS.replace('\n', "\r\n"));
}

#[test]
fn invalid_settings_abort_install_without_changes() {
    for invalid in ["{\"a\": 1,}", "[]", "{\"hooks\": []}", "{\"hooks\": {\"Stop\": {}}}", "{\"statusLine\": \"x\"}"] {
        let host = create_host();
        host.write_file(settings_path(&host), invalid);
        let output = host.run("loop install");
        assert!(output.exit_code == Some(2) && output.stderr.contains("settings.json"), "{output:?}");
        assert_eq!(read_settings_text(&host), invalid);
        assert_eq!(fs::read_dir(host.path("home/.claude")).unwrap().count(), 1);
    }
}

#[test]
fn symlinked_settings_keep_link_and_permissions() {
    let mut host = create_host();
    let (target_file, link) = (host.write_file("dotfiles/claude.json", "\u{feff}{}"), host.path("tmp/settings.json"));
    fs::set_permissions(&target_file, fs::Permissions::from_mode(0o644)).unwrap();
    symlink(&target_file, &link).unwrap();
    host.set_env("CLAUDE_CONFIG_DIR", host.path("tmp"));
    host.run("loop install").assert_success();
    assert!(link.is_symlink() && fs::read_to_string(&target_file).unwrap().contains("statusline"));
    assert_eq!(target_file.metadata().unwrap().permissions().mode() & 0o777, 0o644);
    assert!(!host.path("home/.claude").exists());
}

#[test]
fn install_updates_stale_binary_path() {
    let host = create_host();
    let old_settings =
        json!({ "hooks": { "Stop": [{ "hooks": [{ "type": "command", "command": "'/old place/loop' hook" }] }] } });
    host.write_file(settings_path(&host), old_settings.to_string());
    host.run("loop install").assert_success();
    assert_eq!(read_settings(&host)["hooks"]["Stop"].as_array().unwrap().len(), 1);
    assert!(!read_settings_text(&host).contains("old place"));
}

#[test]
fn no_wire_installs_skill_and_prints_settings() {
    let host = create_host();
    let printed_settings = host.run("loop install --no-wire").assert_success().parse_json();
    assert!(printed_settings["statusLine"]["command"].as_str().unwrap().ends_with("statusline"));
    assert!(!settings_path(&host).exists());
    let skill = "skills/aperture/SKILL.md";
    let source = fs::read(format!("{}/skill/{skill}", env!("CARGO_MANIFEST_DIR"))).ok();
    assert_eq!(fs::read(host.path("home/.claude").join(skill)).ok(), source);
    assert!(host.run("loop guard on --session s").assert_success().stderr.contains("run `loop install`"));
}

#[test]
fn uninstall_backs_up_edited_skill_file() {
    let host = create_host();
    host.run("loop install").assert_success();
    let skill = host.write_file(host.path("home/.claude/skills/aperture/SKILL.md"), "My own words");
    host.run("loop uninstall").assert_success();
    assert_eq!(fs::read_to_string(skill.with_added_extension("loop-backup")).unwrap(), "My own words");
    assert!(!skill.exists() && !skill.with_file_name("references").exists());
}

#[test]
fn install_sets_a_short_refresh_interval_and_uninstall_restores_the_users() {
    for (user_interval, expected_interval) in [(None, 2), (Some(60), 2), (Some(2), 2), (Some(1), 1)] {
        let host = create_host();
        let mut settings = json!({ "statusLine": { "type": "command", "command": "echo mine" } });
        user_interval.inspect(|seconds| settings["statusLine"]["refreshInterval"] = json!(seconds));
        host.write_file(settings_path(&host), settings.to_string());

        for _ in 0..2 {
            host.run("loop install").assert_success();
            assert_eq!(read_settings(&host)["statusLine"]["refreshInterval"], expected_interval);
        }
        host.run("loop uninstall").assert_success();
        assert_eq!(read_settings(&host), settings);
    }
}

#[test]
fn doctor_and_preflight_name_an_installation_without_a_refresh_interval() {
    let mut host = create_host();
    host.write_config("[agent]\nkind = 'command'\ncommand = ['true']");
    host.write_file(settings_path(&host), json!({ "statusLine": { "command": "loop statusline" } }).to_string());
    host.set_env("CLAUDE_CODE_SESSION_ID", SESSION);
    host.run_with_stdin("loop run new Objective --tasks -", "- [ ] T1 Write one").assert_success();
    DoctorOutput::run_doctor(&host, "").assert_finding("status-line warn", "loop install");
    assert!(host.run("loop run preflight").stdout.contains("refreshInterval"));

    host.run("loop install").assert_success();

    DoctorOutput::run_doctor(&host, "").assert_absent("refreshInterval");
    assert!(!host.run("loop run preflight").stdout.contains("refreshInterval"));
}
