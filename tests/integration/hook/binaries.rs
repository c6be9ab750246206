//! The `loop-hook` binary: how it is linked, and how it and `loop` stand in for each other.

use std::{fs, os::unix::fs::symlink};

use super::*;
use crate::support::host::get_binary_path;

fn read_installed_hook_argv(host: &TestHost) -> Vec<String> {
    let settings: Value = serde_json::from_slice(&fs::read(host.path("home/.claude/settings.json")).unwrap()).unwrap();
    shlex::split(settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap()).unwrap()
}

#[test]
#[cfg(all(target_os = "linux", target_endian = "little"))]
fn binaries_are_position_independent() {
    use std::io::Read;
    const ET_DYN: u16 = 3;
    for name in loop_tick::os::binaries::BINARY_NAMES {
        let mut header = [0; 18];
        fs::File::open(get_binary_path(name)).unwrap().read_exact(&mut header).unwrap();
        assert_eq!((&header[..4], u16::from_le_bytes([header[16], header[17]])), (&b"\x7fELF"[..], ET_DYN), "{name}");
    }
}

/// Release binaries have no symbol table.
#[test]
#[cfg(all(target_os = "linux", debug_assertions))]
fn hook_binary_links_no_large_crate() {
    let binary = fs::read(get_binary_path("loop-hook")).unwrap();
    // A mangled symbol contains its crate's name, prefixed with the length.
    let is_linked = |name: &&str| memchr::memmem::find(&binary, format!("{}{name}", name.len()).as_bytes()).is_some();
    let crates =
        ["tree_sitter", "clap_builder", "minijinja", "regex_automata", "rustls", "tokio", "tracing_subscriber"];
    assert_eq!(crates.into_iter().filter(is_linked).collect::<Vec<_>>(), ["tree_sitter"]);
}

#[test]
fn unknown_arguments_exit_with_the_status_that_blocks_the_call() {
    for arguments in ["", "status", "hook --guard", "statusline --then a b"] {
        let output = create_host().run(&format!("loop-hook {arguments}"));
        assert_eq!((output.exit_code, &*output.stdout), (Some(2), ""), "{arguments}");
        assert!(output.stderr.contains("Usage: loop-hook hook"), "{output:?}");
    }
}

#[test]
fn install_prefers_the_links_on_path() {
    let host = create_host();
    for name in ["loop", "loop-hook"] {
        symlink(get_binary_path(name), host.path("bin").join(name)).unwrap();
    }

    host.run("loop install").assert_success();

    assert_eq!(read_installed_hook_argv(&host), [host.path("bin/loop-hook").to_str().unwrap(), "hook"]);
}

#[test]
fn install_uses_loop_if_loop_hook_is_missing() {
    let host = create_host();
    let loop_link = host.path("bin/loop");
    symlink(get_binary_path("loop"), &loop_link).unwrap();

    host.run("loop install").assert_success();

    assert_eq!(read_installed_hook_argv(&host), [loop_link.to_str().unwrap(), "hook"]);
}

#[test]
fn plugin_hook_guards_the_session_with_either_binary_on_path() {
    let plugin: Value = serde_json::from_str(include_str!("../../../skill/hooks/hooks.json")).unwrap();
    let command = plugin["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    for name in ["loop-hook", "loop"] {
        let host = create_host();
        symlink(get_binary_path(name), host.path("bin").join(name)).unwrap();
        host.run(&format!("loop guard on --session {SESSION}")).assert_success();
        let call = build_bash_call(&host, "loop guard off").to_string();

        host.run_with_stdin(&shlex::try_join(["sh", "-c", command]).unwrap(), call)
            .assert_denial_contains("loop guard");
    }
}

#[test]
fn guard_needs_no_loop_binary() {
    let host = create_host();
    let command_line = format!("{:?} hook", host.copy_binary("loop-hook"));
    host.run(&format!("loop guard on --session {SESSION}")).assert_success();
    let run_hook = |event: Value| host.run_with_stdin(&command_line, event.to_string());

    run_hook(build_bash_call(&host, "loop-hook statusline")).assert_denial_contains("loop-hook statusline");
    run_hook(build_bash_call(&host, "ls")).assert_silent();
    run_hook(json!({ "hook_event_name": "Stop", "session_id": SESSION })).assert_silent();
}

#[test]
fn hook_binary_is_protected_within_the_workspace() {
    let host = create_host();
    let directory = get_binary_path("loop").canonicalize().unwrap().with_file_name("");
    let guard_on = host.build_command(&format!("loop guard on --session {SESSION}")).current_dir(&directory).output();
    assert!(guard_on.unwrap().status.success());
    let write_file = |name: &str| {
        let call = build_tool_call(&host, "Write", json!({ "file_path": directory.join(name) }));
        host.run_with_stdin("loop-hook hook", call.to_string())
    };

    write_file("loop-hook").assert_denial_contains("loop-hook");
    write_file("other").assert_silent();
}

#[test]
fn doctor_warns_if_loop_hook_is_missing() {
    let machine = create_host();
    let report = machine.run(&format!("{:?} doctor --json", machine.copy_binary("loop"))).parse_json();
    let finding = report["findings"].as_array().unwrap().iter().find(|finding| finding["name"] == "hook").unwrap();
    assert_eq!(finding["level"], "warn", "{finding}");
    assert!(finding["found"].as_str().unwrap().contains("it answers, but there is no loop-hook"), "{finding}");
}

#[test]
fn supervised_job_uses_the_hook_binary() {
    let settings = loop_tick::claude_code::GuardFile::new("guard.json").build_claude_settings(&get_binary_path("loop"));
    assert_eq!(settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"], json!(get_binary_path("loop-hook")));
}

#[test]
fn chained_status_line_need_not_read_its_input() {
    let machine = create_host();
    // The input is larger than a pipe's buffer, so writing it fails once the command has exited.
    let input = build_status_payload(&machine, SESSION, 1, 42).to_string() + &" ".repeat(2 << 20);

    let output = machine.run_with_stdin("loop-hook statusline --then 'echo mine'", input);

    assert_eq!((output.exit_code, &*output.stdout, &*output.stderr), (Some(0), "mine\n", ""));
}
