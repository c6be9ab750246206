//! `loop schedule`.

mod actions;
mod local;

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    app::{GlobalOptions, tick::wake_overnight_runs},
    context::AppContext,
    scheduler::Scheduler,
};

#[derive(clap::Subcommand)]
pub enum ScheduleCommand {
    /// Tick from your crontab
    Cron(local::LocalSchedulerArgs),
    /// Tick from a systemd user timer (Linux)
    Systemd(local::LocalSchedulerArgs),
    /// Tick from a launch agent (macOS)
    Launchd(local::LocalSchedulerArgs),
    Actions(actions::ActionsArgs),
    /// Internal: continue the overnight runs that are due. Scheduled when there is no GitHub repository
    #[command(hide = true)]
    Wake,
}

impl ScheduleCommand {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        match self {
            Self::Cron(options) => options.run(Scheduler::Cron, global),
            Self::Systemd(options) => options.run(Scheduler::Systemd, global),
            Self::Launchd(options) => options.run(Scheduler::Launchd, global),
            Self::Actions(command) => command.run(global),
            Self::Wake => {
                wake_overnight_runs(&AppContext::with_default_config()?);
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}
