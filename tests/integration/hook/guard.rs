use std::{fs, os::unix::fs::symlink};

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

pub(super) fn create_guarded_host() -> TestHost {
    let host = create_host();
    host.run(&format!("loop guard on --session {SESSION}")).assert_success();
    host
}

pub(super) fn run_hook(host: &TestHost, event: &Value) -> CommandOutput {
    host.run_with_stdin("loop-hook hook", event.to_string())
}

#[test]
fn guarded_session_is_warned_once_then_denied_until_reset() {
    let mut host = create_guarded_host();
    let build_call = build_bash_call(&host, "cargo build");
    report_usage(&host, SESSION, 1, 69);
    run_hook(&host, &build_call).assert_silent();

    report_usage(&host, SESSION, 2, 71);
    run_hook(&host, &build_call).assert_warning_contains("brake.brake_at");
    run_hook(&host, &build_call).assert_silent();
    let mut in_subagent = build_call.clone();
    in_subagent["agent_id"] = "a68a5db48eab1713b".into();
    run_hook(&host, &in_subagent).assert_warning_contains("Wind down now");

    report_usage(&host, SESSION, 3, 83);
    run_hook(&host, &build_call).assert_denial_contains("brake.hard_at");
    assert_eq!(run_hook(&host, &load_capture("hook-PreToolUse-Agent")).parse_json()["continue"], Value::Null);
    for tool in ["Agent", "Task", "WebFetch", "WebSearch", "mcp__db__query"] {
        run_hook(&host, &build_tool_call(&host, tool, json!({}))).assert_denial_contains("resumes Mon 4 Jan 19:02 UTC");
    }
    run_hook(&host, &build_tool_call(&host, "Write", json!({ "file_path": "HANDOFF.md", "content": "x" })))
        .assert_silent();
    run_hook(&host, &build_tool_call(&host, "StructuredOutput", json!({}))).assert_silent();
    run_hook(&host, &build_bash_call(&host, "loop run done 3 'all; of && it'")).assert_silent();

    set_clock(&mut host, NOW + HOUR_SECONDS + 120);
    run_hook(&host, &build_call).assert_silent();
    let mut next_window = build_status_payload(&host, SESSION, 4, 72);
    next_window["rate_limits"]["five_hour"]["resets_at"] = (NOW + 6 * HOUR_SECONDS).into();
    host.run_with_stdin("loop-hook statusline", next_window.to_string()).assert_success();
    run_hook(&host, &build_call).assert_warning_contains("72%");
}

#[test]
fn unguarded_sessions_are_allowed_at_95_percent() {
    let mut host = create_guarded_host();
    report_usage(&host, SESSION, 1, 95);
    let push_call = build_bash_call(&host, "git push --force origin main");
    let mut other_session_call = push_call.clone();
    other_session_call["session_id"] = "another".into();
    run_hook(&host, &other_session_call).assert_silent();
    run_hook(&host, &json!({ "a": { "session_id": SESSION }, "cwd": 5, "session_id": "another" })).assert_silent();

    host.write_config("not toml");
    host.set_env("CLAUDE_CODE_SESSION_ID", SESSION);
    host.run("loop guard off").assert_success();
    run_hook(&host, &push_call).assert_silent();
}

#[test]
fn unguarded_session_produces_no_output_or_files_on_invalid_input() {
    let mut host = create_host();
    host.write_config("not toml");
    host.set_env("LOOP_NOW", "never");
    for input in ["", "null", "{\"session_id\":\"../x\"}", "\u{feff}{", &"[".repeat(100_000)] {
        host.run_with_stdin("loop-hook hook", input).assert_silent();
    }
    run_hook(&host, &load_capture("hook-Stop")).assert_silent();
    assert!(!host.loop_home().exists());
}

#[test]
fn guard_on_requires_valid_session_id() {
    let host = create_host();
    for command_line in ["loop guard on", "loop guard on --session ../../x"] {
        let output = host.run(command_line);
        assert!(output.exit_code == Some(2) && output.stderr.contains("/status"), "{output:?}");
    }
    assert!(!host.loop_home().exists());
}

#[test]
fn error_in_guarded_session_denies_until_repaired() {
    let host = create_guarded_host();
    let list_call = build_bash_call(&host, "ls");
    host.run_with_stdin("loop-hook hook", &list_call.to_string()[..200])
        .assert_denial_contains("not a valid Claude Code event");
    run_hook(&host, &build_tool_call(&host, "Bash", json!({ "command": 7 })))
        .assert_denial_contains("has no command or path");
    let oversized = list_call.to_string() + &" ".repeat(loop_tick::hook::MAX_INPUT_BYTES as usize);
    host.run_with_stdin("loop-hook hook", oversized).assert_denial_contains("64 MiB");

    for file in ["account/usage.jsonl".into(), format!("guards/{SESSION}.json")] {
        fs::write(host.loop_home().join(file), "{").unwrap();
        run_hook(&host, &list_call).assert_denial_contains("is corrupt");
        run_hook(&host, &load_capture("hook-Stop")).assert_silent();
        host.run(&format!("loop guard on --session {SESSION}")).assert_success();
        run_hook(&host, &list_call).assert_silent();
    }
}

#[test]
fn guard_resolves_default_and_current_branch() {
    let host = create_host();
    host.run("git init -q -b trunk").assert_success();
    host.run("git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/trunk").assert_success();
    host.run("git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m start").assert_success();
    host.run("git worktree add -q side -b feature").assert_success();
    host.run(&format!("loop guard on --session {SESSION}")).assert_success();
    run_hook(&host, &build_bash_call(&host, "git push")).assert_denial_contains("autonomy.push_default_branch");
    run_hook(&host, &build_bash_call(&host, "git -C side push")).assert_silent();
    run_hook(&host, &build_bash_call(&host, "echo \"git push origin main\"")).assert_silent();
}

#[test]
fn loop_files_are_protected_through_symlinks() {
    let host = create_guarded_host();
    host.write_config("");
    let dotfile = host.write_file("dotfiles/claude.json", "{}");
    fs::create_dir(host.path("home/.claude")).unwrap();
    symlink(dotfile, host.path("home/.claude/settings.json")).unwrap();
    symlink(host.loop_home(), host.project_directory().join("state")).unwrap();
    for path in
        [".github/loop.toml", "dotfiles/claude.json", "state/account/usage.jsonl", ".claude/settings.local.json"]
    {
        run_hook(&host, &build_tool_call(&host, "Edit", json!({ "file_path": path })))
            .assert_denial_contains("loop's own");
    }
    for command in ["rm -r state/", "rm -rf .github", "loop guard off", "echo {} > ~/.claude/settings.json"] {
        run_hook(&host, &build_bash_call(&host, command)).assert_denial_contains("loop's own");
    }
    run_hook(&host, &build_bash_call(&host, "rm -rf ~/photos")).assert_denial_contains("outside the workspace");
    run_hook(&host, &build_bash_call(&host, "rm -rf state target && cat .github/loop.toml")).assert_silent();
}

#[test]
fn corrupted_tool_call_is_never_allowed_and_never_panics() {
    let host = create_guarded_host();
    report_usage(&host, SESSION, 1, 95);
    let valid_input = build_bash_call(&host, "cargo build").to_string().into_bytes();
    let session_id_end = valid_input.iter().position(|byte| *byte == b',').unwrap();
    let config =
        ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let random_bytes = prop::collection::vec(prop_oneof![any::<u8>(), prop::sample::select(&b"{}[]\",:\\"[..])], 0..8);
    proptest!(config, |(offset in session_id_end..valid_input.len(), removed_len in 0..40usize, replacement in random_bytes)| {
        let mut input = valid_input.clone();
        input.splice(offset..(offset + removed_len).min(valid_input.len()), replacement);
        let output = host.run_with_stdin("loop-hook hook", &input);
        // Input that is still valid JSON may now be a different event type.
        if serde_json::from_slice::<Value>(&input).is_ok() && output.stdout.is_empty() {
            output.assert_silent();
        } else {
            output.assert_denial_contains("");
        }
    });
}

#[test]
fn hard_at_allows_handoff_writes_but_not_run_state_writes() {
    let host = create_guarded_host();
    report_usage(&host, SESSION, 1, 83);
    run_hook(&host, &build_tool_call(&host, "Glob", json!({}))).assert_warning_contains("handoff");
    for file in ["HANDOFF.md", ".aperture/runs/any/HANDOFF.md"] {
        run_hook(&host, &build_tool_call(&host, "Write", json!({ "file_path": file }))).assert_silent();
        run_hook(&host, &build_bash_call(&host, &format!("cat > {file} <<'END'\nHalf is done.\nEND"))).assert_silent();
    }
    let state_edit_call = build_tool_call(&host, "Edit", json!({ "file_path": ".aperture/runs/any/STATE.json" }));
    run_hook(&host, &state_edit_call).assert_denial_contains("loop's own");
    run_hook(&host, &build_bash_call(&host, "rm -rf .aperture")).assert_denial_contains("loop's own");
}

#[test]
fn search_tools_are_denied_the_secret_file_and_allowed_the_project() {
    let host = create_guarded_host();
    let secret_file = host.write_file(host.loop_home().join("env"), "DUMMY=value\n");
    symlink(&secret_file, host.project_directory().join("link")).unwrap();
    let search =
        |tool, path: Value| run_hook(&host, &build_tool_call(&host, tool, json!({ "pattern": "*", "path": path })));

    for tool in ["Grep", "Glob"] {
        search(tool, json!(secret_file)).assert_denial_contains("secrets");
        search(tool, json!("link")).assert_denial_contains("secrets");
        search(tool, json!(host.project_directory())).assert_silent();
        search(tool, Value::Null).assert_silent();
    }
    search("Grep", json!(host.loop_home())).assert_denial_contains("Search a subdirectory");
    search("Glob", json!(host.loop_home())).assert_silent();
}

#[test]
fn reset_is_denied_only_while_the_default_branch_is_checked_out() {
    let host = create_guarded_host();
    let reset_call = build_bash_call(&host, "git reset --hard HEAD~1");
    host.run("git init -q -b main").assert_success();
    run_hook(&host, &reset_call).assert_denial_contains("autonomy.push_default_branch");

    host.run("git switch -q -c feature").assert_success();
    run_hook(&host, &reset_call).assert_silent();
}
