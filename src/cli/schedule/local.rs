//! `loop schedule cron`, `systemd` and `launchd`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    app::{
        GlobalOptions,
        schedule::local::{self, EntryOptions, EntrySelector},
    },
    cli::scope::ScopeArgs,
    scheduler::{IntervalMinutes, Scheduler},
    view::{
        schedule::local as view,
        terminal::{print_stderr, print_stdout},
    },
};

#[derive(clap::Args)]
pub struct LocalSchedulerArgs {
    /// Install or update the entry. Without this it is only printed
    #[arg(long)]
    install: bool,
    /// Remove the entry
    #[arg(long, conflicts_with_all = ["install", "every", "save_secrets", "no_check"])]
    remove: bool,
    /// How often to tick, from 1m to 1h
    #[arg(long, value_name = "TIME", default_value = "5m")]
    every: IntervalMinutes,
    /// First copy this shell's GitHub token and agent login to LOOP_HOME/env, which only you can read
    #[arg(long)]
    save_secrets: bool,
    /// Skip the trial tick in the scheduler's environment
    #[arg(long)]
    no_check: bool,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl LocalSchedulerArgs {
    pub fn run(self, scheduler: Scheduler, global: &GlobalOptions) -> Result<ExitCode> {
        let selector = EntrySelector { scheduler, overnight_only: self.scope.no_github };
        if self.remove {
            print_stdout(view::render_removal(scheduler, &local::remove_entry(global, selector)?));
            return Ok(ExitCode::SUCCESS);
        }
        let entry_options =
            EntryOptions { interval: self.every, save_secrets: self.save_secrets, run_trial: !self.no_check };
        let prepared = local::prepare_entry(global, selector, &entry_options)?;
        if let Some(saved_secrets) = &prepared.saved_secrets {
            print_stderr(view::render_saved_secrets(saved_secrets));
        }
        if !self.install {
            print_stdout(scheduler.render_entry(&prepared.entry));
        }
        if let Some(trial) = &prepared.trial {
            print_stderr(view::render_trial(scheduler, trial));
        }
        if self.install {
            local::install_entry(&prepared)?;
            print_stdout(view::render_installed_schedule(scheduler, &prepared.entry));
        } else {
            print_stderr(view::render_install_hint(scheduler, &prepared.entry));
        }
        Ok(ExitCode::SUCCESS)
    }
}
