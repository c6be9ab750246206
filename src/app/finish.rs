//! Publishes and settles the job of a lease.

use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, ensure};

use super::{finish_retry::retry_transient_errors, repo_context::RepoContext};
use crate::{
    domain::{
        issues::state::HistoryEntry,
        model::{IssueNumber, ItemNumber, LeaseId, Usd},
    },
    tick::{Publisher, ResultSource, TickError},
};

pub struct FinishOptions {
    pub number: ItemNumber,
    /// Finish only this lease, and not a later one for the same issue.
    pub lease_id: Option<LeaseId>,
    pub failed: bool,
    /// The caller never passed the order on, so the reservation is refunded.
    pub is_unstarted: bool,
    /// Overrides the cost that the agent reported.
    pub cost: Option<Usd>,
    /// The artifact of a job that ran on another machine.
    pub artifact_directory: Option<PathBuf>,
}

/// Finishes a job that a [`ReserveOnly`](crate::tick::TickMode::ReserveOnly) tick dispatched. Returns `None` if its
/// lease ended in the meantime, or was refunded.
pub fn finish_job(mut repo_context: RepoContext, options: FinishOptions) -> Result<Option<HistoryEntry>> {
    let FinishOptions { number, lease_id, failed, is_unstarted, cost, artifact_directory } = options;
    repo_context.host.artifact_directory = artifact_directory;
    let host = &repo_context.host;
    let lease =
        retry_transient_errors(&repo_context, |_| repo_context.with_rate_limit(|tick| tick.find_lease(number)))?
            .filter(|lease| lease_id.is_none_or(|id| id == lease.id))
            .with_context(|| {
                format!("no matching lease for #{number}: the job was finished or revoked, or its lease expired")
            })?;
    ensure!(host.leases.try_lock(&lease.id)?, "a process on this machine is still working on #{}", lease.issue);
    let has_job_started = host.artifact_directory.is_some() || host.leases.has_started(&lease.id);
    let result_source =
        if has_job_started { ResultSource::Overridden { failed, cost } } else { ResultSource::Caller { failed, cost } };
    let has_job_result = host.load_job_result(&lease).is_some();
    ensure!(
        !is_unstarted || !(has_job_result || host.leases.has_started(&lease.id)),
        "--not-started was given, but the job on #{} has started",
        lease.issue
    );
    let may_be_unstarted = host.artifact_directory.is_some() && !has_job_result && cost.is_none();
    let result = retry_transient_errors(&repo_context, |previous_error| {
        if is_unstarted || (may_be_unstarted && repo_context.with_rate_limit(|tick| tick.is_agent_unstarted(&lease))?) {
            return repo_context.mutate_state(|tick| tick.refund_leases(&[&lease])).map(|()| None);
        }
        let history_entry = settle_lease(&repo_context, &lease.id, lease.issue, result_source)?;
        // A repeated push that fails is not an error by itself, and stays pending.
        match previous_error {
            Some(error @ TickError::PushUnreachable { .. })
                if repo_context
                    .with_rate_limit(|tick| tick.find_lease(number))?
                    .is_some_and(|other| other.id == lease.id) =>
            {
                Err(error)
            }
            _ => Ok(history_entry),
        }
    });
    result.map_err(|error| {
        // Release the lock, or the next tick would treat the lease as a crashed job.
        if !has_job_started {
            host.leases.release(&lease.id);
        }
        anyhow!("the job is not finished; try again: {error}")
    })
}

pub(super) fn settle_lease(
    repo_context: &RepoContext,
    lease_id: &LeaseId,
    issue: IssueNumber,
    result_source: ResultSource,
) -> Result<Option<HistoryEntry>, TickError> {
    let history_entry = repo_context.mutate_state(|tick| tick.finish_job(lease_id, result_source))?;
    if history_entry.is_none() {
        tracing::warn!("the lease on #{issue} has ended; its work stays here, for the next job");
    }
    Ok(history_entry)
}
