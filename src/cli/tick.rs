//! `loop-tick`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Parser;

use super::GlobalArgs;
use crate::{
    app::{
        github_actions,
        tick::{DecidedTick, TickOptions, decide_tick},
        verdict::{VerdictJson, format_explanation},
    },
    tick::{TickMode, format_verdict_lines},
    view::{
        self,
        logging::LogFormat,
        terminal::{print_json, print_stderr, print_stdout},
    },
};

/// Run one tick: check the ceilings, pick the next action, and execute it.
///
/// Standard output is the verdict and nothing else. Exit status: 0 with a verdict, 1 when GitHub, the state or this
/// machine could not be used, 2 for bad usage or configuration.
#[derive(Parser)]
#[command(name = "loop-tick", version)]
pub struct LoopTickCli {
    /// Decide, and write nothing on GitHub
    #[arg(long)]
    dry_run: bool,
    /// Reserve and print the verdict, and leave the work to `loop work` or to you
    #[arg(long)]
    no_dispatch: bool,
    /// With --no-dispatch: also write each order to DIR/N.json, for `loop work --order` on another machine
    #[arg(long, value_name = "DIR", requires = "no_dispatch")]
    orders: Option<PathBuf>,
    /// On GitHub Actions: the workflow downloads the earlier artifacts that the outputs `runs` and `retries` name
    #[arg(long, requires = "orders")]
    reuse_artifacts: bool,
    /// On GitHub Actions: disable the workflow loop-tick.yml until `loop arm`, once the loop is no longer armed or has
    /// had a bad configuration for a day
    #[arg(long, conflicts_with = "dry_run")]
    disable_workflow: bool,
    /// Do not tick on a branch whose configuration matches neither REF's nor the default branch's. Schedulers pass this
    #[arg(long, value_name = "REF")]
    trusted_ref: Option<String>,
    /// Print the verdict as JSON, with every item's reason
    #[arg(long)]
    json: bool,
    /// Internal, for `loop watch`: print the verdict on stdout and log records on stderr, each as one line of JSON
    #[arg(long, hide = true)]
    json_lines: bool,
    #[command(flatten)]
    global: GlobalArgs,
}

impl LoopTickCli {
    pub fn run(self) -> Result<ExitCode> {
        let global = self.global.initialize(if self.json_lines { LogFormat::Json } else { LogFormat::Text })?;
        let mut tick = decide_tick(&global, self.to_options())?;
        write_step_files(&tick).and_then(|()| self.print_verdict(&tick)).inspect_err(|_| tick.withdraw_orders())?;
        let is_success = tick.execute(|entry| tracing::info!("{}", view::history::format_job_result(entry)))?;
        Ok(if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn to_options(&self) -> TickOptions {
        TickOptions {
            mode: match (self.dry_run, self.no_dispatch) {
                (true, _) => TickMode::DryRun(None),
                (false, true) => TickMode::ReserveOnly,
                (false, false) => TickMode::Execute,
            },
            order_directory: self.orders.clone(),
            can_download_artifacts: self.reuse_artifacts,
            disable_workflow: self.disable_workflow,
            trusted_ref: self.trusted_ref.clone(),
        }
    }

    fn print_verdict(&self, tick: &DecidedTick) -> Result<()> {
        let (verdict, statuses) = (&tick.verdict, tick.item_statuses());
        if self.json_lines {
            print_stdout(serde_json::to_string(&VerdictJson::new(verdict, statuses))?);
            return Ok(());
        }
        if self.json {
            print_json(&VerdictJson::new(verdict, statuses));
        } else {
            print_stdout(format_verdict_lines(verdict).join("\n"));
        }
        print_stderr(view::layout::wrap_with_indent("", format_explanation(verdict, statuses, tick.timezone)));
        if self.dry_run && !self.json && !statuses.is_empty() {
            print_stderr(format_args!("\n{}", view::status::render_queue(statuses, None)));
        }
        Ok(())
    }
}

fn write_step_files(tick: &DecidedTick) -> Result<()> {
    let Some(repo_context) = &tick.repo_context else { return Ok(()) };
    let context = &repo_context.context;
    github_actions::write_step_outputs(context, || view::github_actions::render_step_outputs(tick))?;
    github_actions::write_step_summary(context, || view::github_actions::render_step_summary(tick, &context.config));
    Ok(())
}
