//! Retries the push of a settled job from its artifact. This starts no agent and changes no counter.

use tracing::{info, warn};

use super::{ResultSource, TickError, finish::Finisher, state_store::VersionedState};
use crate::domain::{
    issues::{
        planner::PlannerInput,
        state::{HistoryEntry, Lease, PendingPush, RepoState},
    },
    model::{Usd, job::JobResult},
};

impl Finisher<'_> {
    /// Adds to `input` the pending pushes and kept artifacts of `state` that are available to this host.
    pub fn add_unpushed_work(&self, state: &RepoState, input: &mut PlannerInput) {
        let can_download = self.publisher.can_download_artifacts();
        for PendingPush { lease, .. } in &state.pending_pushes {
            if (can_download && lease.workflow_run.is_some()) || self.publisher.can_retry_push(lease) {
                input.retriable_leases.insert(lease.id.clone());
            }
        }
        let kept_items =
            state.items.iter().filter(|(_, item)| can_download && item.unfinished && item.kept_artifact.is_some());
        input.unpublished_issues.extend(kept_items.map(|(issue, _)| *issue));
    }

    /// Retries each of `leases` whose artifact is on this host.
    pub fn retry_local_pushes(&self, versioned_state: &mut VersionedState, leases: &[Lease]) {
        for lease in leases.iter().filter(|lease| self.publisher.load_job_result(lease).is_some()) {
            let Some(pending) = versioned_state.state.find_pending_push(&lease.id).cloned() else { continue };
            info!("retrying the push of {}", lease.branch);
            match self.retry_push(versioned_state, &pending, ResultSource::Artifact) {
                Ok(Some(entry)) => info!("{} #{}: {}", entry.action, entry.issue, entry.result),
                Ok(None) => {}
                Err(error) => warn!("{error}"),
            }
        }
    }

    /// Returns the job's updated history entry. Without an artifact, the push is abandoned.
    pub(super) fn retry_push(
        &self,
        versioned_state: &mut VersionedState,
        pending: &PendingPush,
        source: ResultSource,
    ) -> Result<Option<HistoryEntry>, TickError> {
        let lease = &pending.lease;
        let commit_message = format!("Retry the push of issue {}", lease.issue);
        let artifact = self.publisher.load_job_result(lease).filter(|_| !matches!(source, ResultSource::Caller { .. }));
        let Some((title, job_result)) = artifact else {
            self.store.update(versioned_state, &commit_message, |state, _| state.take_pending_push(&lease.id))?;
            return Ok(None);
        };
        // The pull request's total adds the job's cost to that of the state, which already includes it.
        let job_result =
            JobResult { status: pending.job_status, cost: job_result.cost.and(Some(Usd::ZERO)), ..job_result };
        let settlement = self.publish_job(lease, &title, &job_result, versioned_state)?;
        self.effects.update_state_and_deliver(versioned_state, &commit_message, |state, context| {
            state.settle_push_retry(&lease.id, &settlement, context)
        })
    }
}
