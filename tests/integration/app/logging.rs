//! `--verbose`, `LOOP_LOG`, and redaction of what is logged.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::support::{
    cli_fixture::CliFixture,
    github::{LOOP_LOGIN, token_for},
};

#[test]
fn verbose_tick_logs_requests_git_conflicts_and_discarded_errors_without_token() {
    let fixture = CliFixture::with_queued_issue("[agent]\nkind = 'command'\ncommand = ['true']");
    fs::create_dir_all(fixture.host.loop_home().join("repos/acme/widgets/overview.json")).unwrap();
    fixture.before_next_request("CreateCommitOnBranch", |github| {
        github.update_state(|_| {});
        None
    });

    // The fake does not serve git, so the job fails at the fetch.
    let output = fixture.run("loop-tick --verbose").assert_success();

    assert_eq!(output.stdout, "action=advance issue=42\n");
    for (target, message) in [
        ("loop_tick::github", "GitHub POST"),
        ("loop_tick::git::", "fetch"),
        ("loop_tick::tick", "lost the compare-and-swap"),
        ("loop_tick::os", "failed to cache the overview"),
    ] {
        let is_match = |line: &str| line.contains(&format!("DEBUG {target}")) && line.contains(message);
        assert!(output.stderr.lines().any(is_match), "{message}: {}", output.stderr);
    }
    assert!(output.stderr.contains("\nwarning: #42: cannot fetch the repository"), "{}", output.stderr);
    assert!(!output.stderr.contains(&token_for(LOOP_LOGIN)), "{}", output.stderr);
}

#[test]
fn diagnostics_appear_only_for_selected_modules_of_this_crate() {
    let mut fixture = CliFixture::with_queued_issue("");
    let quiet_output = fixture.run("loop status --json").assert_success();
    assert_eq!(quiet_output.stderr, "");

    fixture.host.set_env("LOOP_LOG", "loop_tick::tick::finish=trace");
    assert_eq!(fixture.run("loop status --json").assert_success().stderr, "");

    fixture.host.set_env("LOOP_LOG", "trace");
    let output = fixture.run("loop status --json").assert_success();
    assert_eq!(output.parse_json()["issues"], quiet_output.parse_json()["issues"]);
    assert!(output.stderr.contains("GitHub POST"), "{}", output.stderr);
    assert!(output.stderr.lines().all(|line| line.contains(" loop_tick::")), "{}", output.stderr);
}

#[test]
fn invalid_filter_is_usage_error_and_sends_no_request() {
    let mut fixture = CliFixture::with_queued_issue("");
    for (filter, command) in [("loop_tick=loud", "loop-tick"), ("debgu", "loop status"), ("a=b=c", "loop arm")] {
        fixture.host.set_env("LOOP_LOG", filter);
        let output = fixture.run(command);
        assert_eq!((output.exit_code, output.stdout.as_str()), (Some(2), ""));
        assert!(output.stderr.starts_with(&format!("error: invalid LOOP_LOG {filter:?}")), "{}", output.stderr);
    }
    assert_eq!(fixture.take_request_names(), [""; 0]);
}

#[test]
fn invalid_filter_does_not_fail_hook_or_status_line() {
    let mut fixture = CliFixture::new("");
    fixture.host.set_env("LOOP_LOG", "debgu");
    for command in ["loop hook", "loop statusline"] {
        let output = fixture.host.run_with_stdin(command, "{}");
        assert_eq!((output.exit_code, output.stderr.as_str()), (Some(0), ""), "{command}");
    }
}

#[test]
fn secrets_of_environment_and_env_file_are_redacted_from_errors() {
    let mut fixture = CliFixture::with_queued_issue("");
    fixture.host.set_env("DEPLOY_PASSWORD", "from-the-environment");
    let env_file = fixture.host.write_file(fixture.host.loop_home().join("env"), "NPM_TOKEN=from-the-env-file\n");
    fs::set_permissions(env_file, fs::Permissions::from_mode(0o600)).unwrap();
    let body = json!({ "message": "echo from-the-environment from-the-env-file \u{1b}[2J" });
    fixture.repo().stubbed_responses.insert("CreateCommitOnBranch".into(), (422, body));

    let stderr = fixture.run("loop disarm --verbose").stderr;

    assert!(stderr.contains("echo [redacted] [redacted]"), "{stderr}");
    assert!(!stderr.contains("from-the") && !stderr.contains('\u{1b}'), "{stderr}");
}

#[test]
fn verbose_watch_forwards_diagnostics_of_its_ticks() {
    let fixture = CliFixture::new("");
    let watch_process = fixture.host.spawn_command("loop watch --verbose");

    watch_process.wait_for_output("not-armed");

    let output = watch_process.interrupt();
    assert!(output.contains("DEBUG loop_tick::github"), "{output}");
    assert!(!output.contains("\"kind\""), "{output}");
}
