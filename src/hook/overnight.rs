//! The checks of tool calls that are specific to overnight runs.

use std::path::Path;

use anyhow::Result;

use super::{HookEvent, HookEventKind, HookResponse};
use crate::{
    claude_code::{self, GuardFile},
    domain::{brake::Guard, overnight::StopCause},
    os::log_error::LogError,
    overnight::RunDirectory,
    storage::LoopHome,
};

/// The `loop run` subcommands that a worker may call.
const READ_ONLY_SUBCOMMANDS: [&str; 5] = ["status", "report", "list", "help", "--help"];

/// Overrides `guard` with the limits in the run's `STATE.json`, so that an edit applies to the next tool call. Returns
/// true if the run is paused or aborted.
pub(super) fn apply_run_state(guard: &mut Guard) -> Result<bool> {
    let Some(run_directory) = &guard.run_directory else { return Ok(false) };
    let state = RunDirectory::new(run_directory).read_state()?;
    guard.brake_policy.brake = state.budget.override_thresholds(&guard.brake_policy.brake);
    guard.guard_policy.autonomy = state.autonomy;
    Ok(matches!(state.stop_cause, Some(StopCause::Paused | StopCause::Aborted)))
}

/// Handles an event in the session of a paused or aborted run. Its guard remains until the task's subagent has ended.
pub(super) fn handle_stopped_run(event: &HookEvent, guard_file: &GuardFile) -> Result<Option<HookResponse>> {
    Ok(match event.hook_event_name {
        HookEventKind::PreToolUse if event.agent_id.is_some() => {
            let reason =
                "The user has stopped this run. Call no more tools, and end with UNFINISHED: and what remains.";
            Some(HookResponse::Deny { reason: reason.into(), ends_job: false })
        }
        HookEventKind::Stop if !event.has_background_subagent() => {
            guard_file.remove()?;
            Some(HookResponse::None)
        }
        _ => None,
    })
}

/// Only the orchestrator may modify a run: a worker could otherwise disable its guard or reset its attempt count.
pub(super) fn is_run_mutation(event: &HookEvent, guard: &Guard, directory: &Path) -> bool {
    let Some(command_line) = event.command().filter(|command_line| command_line.contains("loop")) else { return false };
    guard.guard_policy.parse_commands(command_line, directory).unwrap_or_default().iter().any(|command| {
        let mut run_arguments = command.arguments().iter().skip_while(|word| *word != "run").skip(1);
        command.program_name() == "loop"
            && run_arguments.next().is_some_and(|subcommand| !READ_ONLY_SUBCOMMANDS.contains(&subcommand.as_str()))
    })
}

/// Records that the hook ran for `loop run preflight` or `loop run go`, in any session. Prints nothing.
pub(super) fn record_hook_call(event: &HookEvent) {
    let is_preflight_command = |command_line: &&str| {
        command_line.contains("loop") && (command_line.contains("run preflight") || command_line.contains("run go"))
    };
    if let (Some(_), Some(session_id)) = (event.command().filter(is_preflight_command), &event.session_id) {
        let permission_mode = event.permission_mode.as_str().unwrap_or("");
        LoopHome::locate()
            .and_then(|home| claude_code::write_hook_marker(&home, session_id, permission_mode))
            .or_log("write the hook marker");
    }
}
