//! `loop sandbox`: runs one command of the user's, confined as a gate would be.

use std::{env, ffi::OsString, sync::Arc};

use anyhow::{Context, Result};

use crate::{agent::AgentRunner, context::AppContext, domain::model::UserError, sandbox};

/// The checkout is the command's workspace. Returns its exit code.
pub fn run_confined_command(context: &AppContext, argv: &[OsString]) -> Result<u8> {
    if !context.config.sandbox.enabled {
        tracing::warn!("sandbox.enabled is false, so the command is not confined");
    }
    let current_directory = env::current_dir()?;
    let workspace = [&context.checkout_root, &current_directory]
        .into_iter()
        .find(|directory| !context.config.sandbox.enabled || !sandbox::contains_home(context, directory))
        .context(
            UserError::new("the current directory contains your home directory or LOOP_HOME, which no job can access")
                .with_hint("run it in a project's directory"),
        )?;
    // Ctrl-C reaches the command too, and its temporary files are removed once it has exited.
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default())?;
    AgentRunner::new(context).run_in_foreground(workspace, argv)
}
