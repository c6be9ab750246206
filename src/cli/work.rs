//! `loop work`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use crate::{
    app::{
        GlobalOptions,
        work::{self, RemoteJobOptions},
    },
    domain::model::{
        ItemNumber,
        job::{JobOrder, JobResult},
    },
    view::history,
};

/// Run the agent for a --no-dispatch tick
///
/// It needs no token. `loop finish` publishes the result.
#[derive(clap::Args)]
pub struct WorkArgs {
    /// Only this issue or pull request [default: every order stored on this machine]
    #[arg(value_name = "N", conflicts_with = "order")]
    number: Option<ItemNumber>,
    /// An order that `loop-tick --orders` wrote on another machine
    #[arg(long, value_name = "FILE")]
    order: Option<PathBuf>,
    /// Also copy the result here, for `loop finish --parcel` on another machine
    #[arg(long, value_name = "DIR", requires = "order")]
    out: Option<PathBuf>,
    /// Also copy the job's log to this file
    #[arg(long, value_name = "FILE", requires = "order")]
    log: Option<PathBuf>,
    /// Continue from the unpushed work in this output of an earlier `loop work --out`, if it has any
    #[arg(long, value_name = "DIR", requires = "order")]
    continue_from: Option<PathBuf>,
    /// Run nothing, and report that this machine's setup failed. This does not count as an attempt
    #[arg(long, requires = "out")]
    setup_failed: bool,
}

impl WorkArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        match (self.order, self.out) {
            (None, _) => work::run_stored_jobs(global, self.number, log_job_result)?,
            (Some(order_file), Some(directory)) if self.setup_failed => {
                work::report_setup_failure(&order_file, &directory)?
            }
            (Some(order_file), artifact_directory) => {
                let options = RemoteJobOptions {
                    order_file,
                    artifact_directory,
                    log_file: self.log,
                    previous_artifact_directory: self.continue_from,
                };
                work::run_remote_job(global, options, log_job_result)?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn log_job_result(order: &JobOrder, job_result: JobResult) {
    tracing::info!("{}", history::format_unsettled_job_result(order, &job_result));
}
