//! `loop watch`.

use std::process::ExitCode;

use anyhow::Result;

use super::scope::ScopeArgs;
use crate::{
    app::{
        GlobalOptions,
        watch::{WatchOptions, WatchOutcome, run_watch},
    },
    domain::config::ConfigDuration,
    os::signals,
    view::{self, terminal::print_stdout},
};

/// Tick in the foreground until Ctrl-C: immediately after work, less often while idle, and not before a known reset
#[derive(clap::Args)]
pub struct WatchArgs {
    /// The interval between ticks while work is pending. An idle loop backs off to five times this
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = |text: &str| ConfigDuration::try_from(text.to_owned()))]
    every: ConfigDuration,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl WatchArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        let shutdown = signals::create_shutdown_token();
        let context = global.load_context()?;
        let repo = self.scope.resolve_endpoint(&context, global)?.map(|endpoint| endpoint.repo);
        print_stdout(view::watch::render_heading(repo.as_ref()));
        let options = WatchOptions { repo, base_interval: self.every.to_time_delta() };
        Ok(match run_watch(global, context, options, &shutdown, &view::watch::print_event)? {
            WatchOutcome::Stopped => ExitCode::SUCCESS,
            WatchOutcome::StartupFailed => ExitCode::from(2),
        })
    }
}
