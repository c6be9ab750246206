//! `loop disarm`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    app::{GlobalOptions, stop},
    view::{self, terminal::print_stdout},
};

/// Stop starting and merging work, until `loop arm`
#[derive(clap::Args)]
pub struct DisarmArgs {
    /// Also stop running agents, revoke every lease, cancel their workflow runs and pause overnight runs
    #[arg(long)]
    now: bool,
}

impl DisarmArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        let outcome = match self.now {
            true => stop::disarm_and_stop_jobs(global, |id| print_stdout(view::control::render_run_paused(id)))?,
            false => stop::disarm_loop(global)?,
        };
        print_stdout(view::control::render_disarmed(&outcome));
        Ok(ExitCode::SUCCESS)
    }
}
