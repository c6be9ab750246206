//! Gets a usage reading for the hook of a guarded session.

use anyhow::{Result, anyhow};

use crate::{
    agent::AgentRunner,
    context::AppContext,
    os::{environment, signals},
    process::unsupervised,
};

/// Uses the default configuration: the session is Claude Code whatever `agent.command` is, and the checkout may be an
/// untrusted branch.
pub fn probe_session_usage() -> Result<()> {
    let mut context = AppContext::with_default_config()?;
    // The probe has no tools, and the session that it serves is not confined either.
    context.config.sandbox.enabled = false;
    if let Some(executable) = find_session_executable() {
        context.config.agent.command = vec![executable].try_into().map_err(anyhow::Error::msg)?;
    }
    AgentRunner::new(&context).probe_usage(&signals::create_shutdown_token()).map_err(|error| anyhow!(error.0))
}

/// An IDE extension bundles Claude Code, so there may be no `claude` on `PATH`. Returns `None` for an interpreter.
fn find_session_executable() -> Option<String> {
    let path = unsupervised::get_process_executable(environment::get_var("CLAUDE_PID")?.parse().ok()?)?;
    // The native installer names the file after its version, in `claude/versions`.
    let is_claude = path.file_stem()? == "claude" || path.parent()?.ends_with("claude/versions");
    path.to_str().filter(|_| is_claude && path.is_file()).map(String::from)
}
