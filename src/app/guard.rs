//! Turns the brake and the guard on or off for one Claude Code session.

mod probe;

use anyhow::Result;
pub use probe::probe_session_usage;

use crate::{
    claude_code::{self, GuardFile},
    context::AppContext,
    domain::{brake::Guard, model::UserError},
    os::file_system,
    overnight::Caller,
    storage::{LoopHome, account::Account},
};

/// Returns `explicit_id`, or else the id of the session that started this process.
pub fn resolve_session_id(explicit_id: Option<String>) -> Result<String, UserError> {
    explicit_id.or_else(|| Caller::from_environment().session_id).map(|id| id.trim().to_owned()).ok_or_else(|| {
        UserError::new("no session id: CLAUDE_CODE_SESSION_ID is not set and --session was not given").with_hint(
            "type `! loop guard on` or `off` in Claude Code, or pass --session with the id that /status shows",
        )
    })
}

/// Returns the guard that is in effect. Warns if Claude Code would not call the hook that enforces it.
pub fn enable_guard(context: &AppContext, session_id: &str) -> Result<Guard> {
    let AppContext { home, checkout_root: root, config, config_file, variables, clock, .. } = context;
    let guard_file = GuardFile::for_session(home, session_id)?;
    let mut guard = claude_code::create_guard(home, config, root, &file_system::read_default_branch(root));
    guard.guard_policy.protected_paths.extend(config_file.iter().map(|file| root.join(file)));
    // The agent can run this command too, so it must not move or weaken an existing guard. A guard whose run directory
    // was deleted denies every tool call, so in that case the caller is the user and the guard is replaced.
    let guard = match guard_file.read_unless_corrupt()? {
        Some(existing) if existing.guard.run_directory.as_ref().is_none_or(|run| run.exists()) => existing.guard,
        _ => guard,
    };
    GuardFile::prune_sessions(home);
    guard_file.write(&guard, &Account::for_claude(home, variables), clock)?;
    if !claude_code::is_hook_enabled() {
        tracing::warn!("the hook is not in your Claude Code settings; run `loop install`");
    }
    Ok(guard)
}

/// Returns true if the session was guarded. Loads no configuration, so that it works while that is invalid.
pub fn disable_guard(session_id: &str) -> Result<bool> {
    GuardFile::for_session(&LoopHome::locate()?, session_id)?.remove()
}
