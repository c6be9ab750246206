//! `loop status`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    app::{
        GlobalOptions,
        repo_context::RepoContext,
        status::{LoopStatus, fetch_status},
        totals,
    },
    view::{
        status::{self, StatusJson},
        terminal::{print_json, print_stdout},
    },
};

/// Show the loop's health and its queue
///
/// Shows the deadline, today's usage of the ceilings, the last and the next verdict, and every item with its reason.
#[derive(clap::Args)]
pub struct StatusArgs {
    /// List every item, not only the first 20
    #[arg(long)]
    all: bool,
    #[arg(long, help = "Print JSON")]
    json: bool,
}

impl StatusArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        let repo_context = RepoContext::open(global)?;
        let LoopStatus { overview, last_tick } = fetch_status(&repo_context)?;
        let (config, now) = (&repo_context.context.config, repo_context.context.clock.now());
        let totals = totals::compute_totals(
            &repo_context.context,
            &repo_context.host,
            overview.as_ref().map(|overview| &overview.state),
        );
        match &overview {
            _ if self.json => print_json(&StatusJson::new(overview.as_ref(), last_tick.as_ref(), &totals, config)),
            Some(overview) => {
                print_stdout(status::render_panel(overview, &totals, last_tick.as_ref(), now, config, self.all))
            }
            None => print_stdout(status::render_not_armed(&repo_context.github.repo(), &totals, config)),
        }
        Ok(ExitCode::SUCCESS)
    }
}
