//! The guard that the hook enforces on a run's agents and on its session.

use std::path::Path;

use anyhow::{Result, bail};

use super::{RunDirectory, RunHandle, RunStatusFile, brake, registry, report::HANDOFF_FILE};
use crate::{
    claude_code::{self, GuardFile, GuardFileContents},
    domain::{brake::Guard, config::ProfileName, model::UserError, overnight::ClaudeSession},
    os::{file_system, log_error::LogError},
};

/// The hook overlays `STATE.json` on this guard at each call.
pub(super) fn build_guard(handle: &RunHandle, profile: &ProfileName, workspace: &Path, state: &RunStatusFile) -> Guard {
    let default_branch = file_system::read_default_branch(&handle.run().metadata.project);
    let mut guard = claude_code::create_guard(&handle.context.home, &handle.context.config, workspace, &default_branch);
    guard.guard_policy.protected_paths.push(handle.directory().path().into());
    guard.guard_policy.writable_paths.push(handle.directory().file(HANDOFF_FILE));
    guard.guard_policy.autonomy = state.autonomy;
    Guard {
        brake_policy: brake::build_brake_policy(handle, profile, &state.budget),
        run_directory: Some(handle.directory().path().into()),
        ..guard
    }
}

pub(super) fn write_session_guard(handle: &RunHandle, session: &ClaudeSession) -> Result<()> {
    let home = &handle.context.home;
    let guard = build_guard(handle, &ProfileName::default(), &handle.run().metadata.project, &handle.load_state()?);
    let file = GuardFile::for_session(home, &session.id)?;
    let other_run = file
        .read()
        .or_log("read the session's guard")
        .flatten()
        .and_then(|contents| contents.guard.run_directory)
        .filter(|run| run != handle.directory().path());
    if let Some(other_run) =
        other_run.and_then(|run| RunDirectory::new(run).read_state().ok()).filter(RunStatusFile::is_active)
    {
        let error = UserError::new(format!("this session is already working on run {}", other_run.id));
        bail!(error.with_hint(format!("`loop run pause {}` first, or go with --headless", other_run.id)));
    }
    registry::register_run(handle)?;
    file.write(&guard, &brake::get_session_account(handle), &handle.context.clock)
}

pub(super) fn remove_session_guard(handle: &RunHandle) -> Result<()> {
    let Some(session) = handle.run().session() else { return Ok(()) };
    let file = GuardFile::for_session(&handle.context.home, &session.id)?;
    // The session may now be driving another run.
    let is_for_this_run =
        |contents: GuardFileContents| contents.guard.run_directory.as_deref() == Some(handle.directory().path());
    if file.read().or_log("read the session's guard").flatten().is_none_or(is_for_this_run) {
        file.remove()?;
    }
    Ok(())
}
