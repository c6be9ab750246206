//! Commands for the Claude Code integration on this machine.

mod guard;
mod install;
mod usage;

use std::{path::PathBuf, process::ExitCode};

use crate::{
    app::{self, GlobalOptions},
    hook,
};

#[derive(clap::Subcommand)]
pub enum AccountCommand {
    /// Show both usage windows and the brake
    Usage(usage::UsageArgs),
    /// Turn the brake and the guard on or off for one Claude Code session
    Guard(guard::GuardArgs),
    /// Add the skill, the hook and the status line to Claude Code
    Install(install::InstallArgs),
    /// Remove the skill, the hook and the status line from Claude Code
    Uninstall,
    /// Handle a hook event (Claude Code calls this)
    Hook {
        /// The guard file of a job that the loop supervises
        #[arg(long, value_name = "FILE")]
        guard: Option<PathBuf>,
    },
    /// Record usage and print a status line (Claude Code calls this)
    Statusline {
        /// Print this shell command's output instead, passing it the same input
        #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
        then: Option<String>,
    },
    /// Internal: get a usage reading for a guarded session
    #[command(hide = true)]
    Probe,
}

impl AccountCommand {
    pub fn run(self, global: &GlobalOptions) -> anyhow::Result<ExitCode> {
        match self {
            Self::Usage(command) => command.run(global)?,
            Self::Guard(command) => command.run(global)?,
            Self::Install(command) => command.run()?,
            Self::Uninstall => install::uninstall()?,
            Self::Probe => app::guard::probe_session_usage()?,
            Self::Hook { guard } => return Ok(hook::run_hook(guard)),
            Self::Statusline { then: None } => return Ok(hook::status_line::run_status_line()),
            Self::Statusline { then: Some(user_command) } => return Ok(hook::status_line::run_chained(&user_command)),
        }
        Ok(ExitCode::SUCCESS)
    }
}
