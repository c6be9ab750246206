//! `loop run go` and `loop run resume`, which execute a run.

use std::process::ExitCode;

use anyhow::Result;

use super::RunArg;
use crate::{
    app::{
        GlobalOptions,
        overnight::start::{self, ExecutionMode, StartedRun},
    },
    domain::overnight::StopCause,
    view::{
        overnight as view,
        terminal::{print_stderr, print_stdout},
    },
};

#[derive(clap::Args)]
struct ExecutionArgs {
    #[command(flatten)]
    target: RunArg,
    /// Run without a Claude Code session, in a separate workspace; exits 1 unless it ends met or paused
    #[arg(long)]
    headless: bool,
    /// Run headless in the background
    #[arg(long)]
    detach: bool,
}

impl ExecutionArgs {
    fn get_mode(&self) -> ExecutionMode {
        match (self.detach, self.headless) {
            (true, _) => ExecutionMode::Background,
            (false, true) => ExecutionMode::Foreground,
            (false, false) => ExecutionMode::Session,
        }
    }
}

#[derive(clap::Args)]
pub struct GoArgs {
    #[command(flatten)]
    execution: ExecutionArgs,
    /// Waive a NEEDS-HUMAN check of the preflight; may be repeated
    #[arg(long, value_name = "NAME")]
    waive: Vec<String>,
}

impl GoArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        follow_run(start::start_run(self.execution.target.select(global), self.execution.get_mode(), &self.waive)?)
    }
}

#[derive(clap::Args)]
pub struct ResumeArgs {
    #[command(flatten)]
    execution: ExecutionArgs,
}

impl ResumeArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        follow_run(start::resume_run(self.execution.target.select(global), self.execution.get_mode())?)
    }
}

/// Prints how the run was started and, for a foreground run, its progress until it stops.
fn follow_run(started_run: StartedRun) -> Result<ExitCode> {
    match started_run {
        StartedRun::InSession { instruction } => print_stdout(instruction),
        StartedRun::InBackground(status) => print_stdout(view::render_background_start(&status)),
        StartedRun::InForeground(foreground_run) => {
            print_stderr(view::render_foreground_start(&foreground_run.initial_status));
            let status = foreground_run.execute()?;
            print_stderr("");
            print_stdout(view::render_status(&status));
            if !matches!(status.run.stop_cause, Some(StopCause::Met | StopCause::Paused)) {
                return Ok(ExitCode::FAILURE);
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
