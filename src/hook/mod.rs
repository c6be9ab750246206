//! The commands that Claude Code calls: `hook` and `statusline`, of both `loop` and the small `loop-hook` binary.

mod child_process;
pub mod confine;
mod driver_session;
mod event;
mod overnight;
mod response;
mod session_usage;
pub mod standalone;
pub mod status_line;
mod user_status_line;

use std::{
    fmt::Display,
    io::{self, Read, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result};

use crate::{
    claude_code::{GuardFile, GuardFileContents, HOOK_HANDSHAKE},
    domain::brake::{BrakeStatus, GuardDecision},
    os::{file_system::OsFileSystem, log_error::LogError},
    storage::LoopHome,
};
use driver_session::DriverEvent;
use event::{HookEvent, HookEventKind};
use response::HookResponse;

/// In a guarded session, a call with a larger input is denied.
pub const MAX_INPUT_BYTES: u64 = 64 << 20;

/// Handles an event of the session that drives the overnight run.
///
/// It is a parameter so that `loop-hook` does not link the implementation in [`driver_session`].
type DriverEventHandler = fn(&DriverEvent) -> Result<HookResponse>;

/// Reads at most `MAX_INPUT_BYTES + 1` bytes from stdin.
fn read_input() -> Vec<u8> {
    let mut input = Vec::with_capacity(4096);
    // A read error leaves incomplete input, which fails to parse.
    io::stdin().lock().take(MAX_INPUT_BYTES + 1).read_to_end(&mut input).or_log("read stdin");
    input
}

fn print_line(line: impl Display) {
    io::stdout().write_all(format!("{line}\n").as_bytes()).or_log("write to stdout");
}

/// `loop hook`. `guard_path` is the guard file of a supervised job. If it is `None`, the session's guard file is used.
pub fn run_hook(guard_path: Option<PathBuf>) -> ExitCode {
    respond_to_input(guard_path, driver_session::handle_event)
}

fn respond_to_input(guard_path: Option<PathBuf>, handle_driver_event: DriverEventHandler) -> ExitCode {
    let input = read_input();
    let event = HookEvent::parse(&input);
    let is_supervised = guard_path.is_some();
    event.iter().filter(|_| !is_supervised).for_each(overnight::record_hook_call);
    let Some(guard_file) =
        guard_path.map(GuardFile::new).or_else(|| find_session_guard_file(event.as_ref().ok(), &input))
    else {
        return ExitCode::SUCCESS;
    };
    let kind = event.as_ref().map_or(HookEventKind::PreToolUse, |event| event.hook_event_name);
    let report_failure = move |reason: &str| HookResponse::from_failure(kind, reason, is_supervised).write_to_stdout();
    // Claude Code allows the call if the hook crashes, so a panic must produce a denial.
    std::panic::set_hook(Box::new(move |panic| {
        report_failure(&panic.to_string());
        std::process::exit(0);
    }));
    match event.and_then(|event| handle_event(&event, &input, &guard_file, is_supervised, handle_driver_event)) {
        Ok(response) => response.write_to_stdout(),
        Err(error) => report_failure(&format!("{error:#}")),
    }
    ExitCode::SUCCESS
}

/// Returns the guard file of the calling session, if it exists.
fn find_session_guard_file(event: Option<&HookEvent>, input: &[u8]) -> Option<GuardFile> {
    let session_id = event.and_then(|event| event.session_id.clone()).or_else(|| event::recover_session_id(input))?;
    GuardFile::for_session(&LoopHome::locate().ok()?, &session_id).ok().filter(|guard_file| guard_file.path().exists())
}

fn handle_event(
    event: &HookEvent,
    input: &[u8],
    guard_file: &GuardFile,
    is_supervised: bool,
    handle_driver_event: DriverEventHandler,
) -> Result<HookResponse> {
    // A job must always be able to submit its result.
    if event.is_result_submission() {
        return Ok(HookResponse::None);
    }
    let mut contents = guard_file.read()?.with_context(|| format!("{} is missing", guard_file.path().display()))?;
    let is_run_stopped = overnight::apply_run_state(&mut contents.guard)?;
    if is_run_stopped
        && !is_supervised
        && let Some(response) = overnight::handle_stopped_run(event, guard_file)?
    {
        return Ok(response);
    }
    let brake_status = if event.hook_event_name == HookEventKind::PreToolUse && !is_supervised {
        session_usage::evaluate_session_brake(event, guard_file, &contents)?
    } else {
        let record = contents.account.read_record_strict()?;
        contents.account.evaluate_record(record, &contents.guard.brake_policy, contents.now()?)
    };
    match (event.hook_event_name, is_supervised) {
        (HookEventKind::PreToolUse, _) => {
            handle_pre_tool_use(event, guard_file, &contents, &brake_status, is_supervised)
        }
        (HookEventKind::SessionStart, true) => {
            writeln!(io::stderr(), "{HOOK_HANDSHAKE}")?;
            Ok(HookResponse::None)
        }
        // Tools start before the usage reading of their response arrives. `PostToolBatch` is the first event guaranteed
        // to follow it.
        (HookEventKind::PostToolBatch, true) if brake_status.decision.is_stop() => {
            Ok(HookResponse::Halt(brake_status.to_string()))
        }
        (HookEventKind::SessionStart | HookEventKind::Stop | HookEventKind::StopFailure, false) => {
            let driver_event = DriverEvent::match_active_run(event, input, &contents.guard)?;
            driver_event.as_ref().map_or(Ok(HookResponse::None), handle_driver_event)
        }
        _ => Ok(HookResponse::None),
    }
}

fn handle_pre_tool_use(
    event: &HookEvent,
    guard_file: &GuardFile,
    contents: &GuardFileContents,
    brake_status: &BrakeStatus,
    is_supervised: bool,
) -> Result<HookResponse> {
    let directory = event.cwd.as_deref().unwrap_or(&contents.guard.guard_policy.workspace);
    let is_worker = is_supervised || (event.agent_id.is_some() && contents.guard.run_directory.is_some());
    if is_worker && overnight::is_run_mutation(event, &contents.guard, directory) {
        let reason =
            "A worker may not start or modify a run. Report the result of your task in your last message.".into();
        return Ok(HookResponse::Deny { reason, ends_job: false });
    }
    Ok(match contents.guard.evaluate_tool_call(&event.to_tool_call()?, directory, brake_status, &OsFileSystem) {
        GuardDecision::Pass => {
            guard_file.clear_warnings();
            HookResponse::None
        }
        GuardDecision::WindDown(warning) if guard_file.try_mark_warned(event.agent_id.as_deref())? => {
            HookResponse::AddContext(HookEventKind::PreToolUse, warning)
        }
        GuardDecision::WindDown(_) => HookResponse::None,
        GuardDecision::Deny(denial) => HookResponse::Deny { reason: denial.to_string(), ends_job: false },
        GuardDecision::Stop(reason) => HookResponse::Deny { reason, ends_job: is_supervised },
    })
}
