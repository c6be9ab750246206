//! `loop finish`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use crate::{
    app::{
        GlobalOptions,
        finish::{FinishOptions, finish_job},
        repo_context::RepoContext,
    },
    domain::model::{ItemNumber, LeaseId, Usd},
    view::history,
};

/// Publish and settle the job of a --no-dispatch tick
///
/// It pushes the result of `loop work`, settles the cost and releases the lease.
#[derive(clap::Args)]
pub struct FinishArgs {
    /// The issue, or its pull request
    #[arg(value_name = "N")]
    number: ItemNumber,
    /// The work did not succeed
    #[arg(long)]
    failed: bool,
    /// No agent got the order. Refund the job's attempt, its dollars and its count toward the daily ceiling
    #[arg(long, conflicts_with_all = ["failed", "cost_usd"])]
    not_started: bool,
    /// The cost of the work [default: the cost that the agent reported, else the whole reservation]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    cost_usd: Option<Usd>,
    /// The output of `loop work --out` from another machine. If it is missing, the job counts as unreported
    #[arg(long, value_name = "DIR")]
    parcel: Option<PathBuf>,
    /// Finish only this lease, and not a later one for the same issue
    #[arg(long, value_name = "ID")]
    lease: Option<String>,
}

impl FinishArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        let options = FinishOptions {
            number: self.number,
            lease_id: self.lease.map(LeaseId),
            failed: self.failed,
            is_unstarted: self.not_started,
            cost: self.cost_usd,
            artifact_directory: self.parcel,
        };
        if let Some(entry) = finish_job(RepoContext::open(global)?, options)? {
            tracing::info!("{}", history::format_job_result(&entry));
        }
        Ok(ExitCode::SUCCESS)
    }
}
