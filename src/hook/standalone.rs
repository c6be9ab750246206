//! The entry point of `loop-hook`, which runs before every tool call and for every status line.
//!
//! Its run time is mostly relocations and page faults, so the code that is reachable from here must stay small: no
//! argument parser, template engine, regex engine, TLS or async runtime. A test enforces this.

use std::{
    env,
    ffi::OsString,
    process::{Command, ExitCode, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use super::{DriverEvent, HookResponse, child_process, respond_to_input, status_line};

const USAGE: &str = "\
Claude Code runs this program; `loop install` sets that up.

Usage: loop-hook hook [--guard FILE]
       loop-hook statusline [--then COMMAND]";
/// Claude Code blocks the tool call if a hook exits with this status.
const USAGE_ERROR_STATUS: u8 = 2;
/// With the time to terminate `loop`, this is below the hook's timeout, after which Claude Code ignores the hook.
const DELEGATION_TIMEOUT: Duration = Duration::from_secs(20);

/// Returns the exit status.
pub fn loop_hook_main() -> u8 {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let words: Vec<Option<&str>> = arguments.iter().map(|argument| argument.to_str()).collect();
    let exit_code = match words.as_slice() {
        [Some("hook")] => respond_to_input(None, delegate_to_loop),
        [Some("hook"), Some("--guard"), _] => respond_to_input(Some((&arguments[2]).into()), delegate_to_loop),
        [Some("statusline")] => status_line::run_status_line(),
        [Some("statusline"), Some("--then"), Some(user_command)] => status_line::run_chained(user_command),
        [Some("confine"), _, _, ..] => return super::confine::run_launcher(arguments[1].as_ref(), &arguments[2..]),
        [Some("-h" | "--help")] => print_and_succeed(USAGE),
        [Some("-V" | "--version")] => print_and_succeed(concat!("loop-hook ", env!("CARGO_PKG_VERSION"))),
        _ => {
            eprintln!("error: unexpected arguments {arguments:?}\n\n{USAGE}");
            return USAGE_ERROR_STATUS;
        }
    };
    u8::from(exit_code != ExitCode::SUCCESS)
}

fn print_and_succeed(text: &str) -> ExitCode {
    super::print_line(text);
    ExitCode::SUCCESS
}

/// Fails closed: a run cannot proceed without `loop`, so its session is stopped.
fn delegate_to_loop(driver_event: &DriverEvent) -> Result<HookResponse> {
    Ok(run_loop_hook(driver_event.input).unwrap_or_else(|error| {
        HookResponse::Halt(format!(
            "The overnight run cannot continue: {error:#}. Reinstall loop-tick if this repeats."
        ))
    }))
}

fn run_loop_hook(input: &[u8]) -> Result<HookResponse> {
    let loop_binary = child_process::find_loop_binary()?;
    let mut command = Command::new(&loop_binary);
    let output = child_process::run_with_input(command.arg("hook").stdout(Stdio::piped()), input, DELEGATION_TIMEOUT)
        .with_context(|| format!("cannot run {}", loop_binary.display()))?;
    ensure!(output.status.success(), "{} failed with {}", loop_binary.display(), output.status);
    if output.stdout.is_empty() {
        return Ok(HookResponse::None);
    }
    let response = serde_json::from_slice(&output.stdout);
    response.map(HookResponse::Relayed).with_context(|| format!("{} printed invalid JSON", loop_binary.display()))
}
