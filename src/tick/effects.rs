//! Executes the maintenance actions and outbox deliveries of a committed plan, then records their results in one write.

use tracing::{info, warn};

use super::{
    LeaseStore, TickError,
    deliver::Deliverer,
    state_store::{StateStore, VersionedState},
};
use crate::{
    domain::issues::{
        outbox::{Claim, DeliveryResult, Effect},
        planner::MaintenanceAction,
        state::{RepoState, TickContext},
    },
    domain::model::PrNumber,
    github::{self, GitHub, RepoMetadata},
    os::log_error::LogError,
};

#[derive(Clone, Copy)]
pub(super) struct EffectExecutor<'a> {
    pub store: StateStore<'a>,
    pub leases: &'a dyn LeaseStore,
}

impl EffectExecutor<'_> {
    /// Like [`StateStore::update`], and then delivers the outbox entries that are due.
    pub fn update_state_and_deliver<T>(
        &self,
        versioned_state: &mut VersionedState,
        commit_message: &str,
        mut update: impl FnMut(&mut RepoState, TickContext) -> T,
    ) -> Result<T, TickError> {
        let login = versioned_state.repo_metadata.login.clone();
        let update_and_claim = |state: &mut RepoState, context: TickContext| -> (T, Vec<Claim>) {
            (update(state, context), state.outbox.claim_due_entries(&login, context))
        };
        let (result, claims) = self.store.update(versioned_state, commit_message, update_and_claim)?;
        self.execute(versioned_state, &[], &claims);
        Ok(result)
    }

    /// Returns the pull requests that it merged.
    pub fn execute(
        &self,
        versioned_state: &mut VersionedState,
        maintenance_actions: &[MaintenanceAction],
        claims: &[Claim],
    ) -> Vec<PrNumber> {
        let mut is_aborted = false;
        let (mut rejections, mut merged_prs) = (Vec::new(), Vec::new());
        for maintenance in maintenance_actions {
            match execute_maintenance(self.store.github, maintenance, &versioned_state.repo_metadata) {
                Ok(()) => match maintenance {
                    MaintenanceAction::Merge { pr, use_merge_queue: false, .. } => {
                        info!("merged #{pr}");
                        merged_prs.push(*pr);
                    }
                    _ => info!("done: {maintenance}"),
                },
                Err(error) => {
                    warn!("could not {maintenance}: {error}");
                    if error.status().is_some() || !maintenance.is_retried() {
                        rejections.push((maintenance, error.to_string()));
                    }
                    is_aborted = error.is_fatal();
                }
            }
            if is_aborted {
                break;
            }
        }
        let deliverer = Deliverer { store: self.store, leases: self.leases, versioned_state };
        let delivery_results: Vec<_> =
            claims.iter().map(|claim| deliverer.try_deliver(claim, &mut is_aborted)).collect();
        if claims.is_empty() && rejections.is_empty() {
            return merged_prs;
        }
        let record_results = |state: &mut RepoState, context: TickContext| {
            rejections
                .iter()
                .for_each(|(maintenance, reason)| maintenance.record_rejection(state, reason, context.now));
            for (claim, result) in claims.iter().zip(&delivery_results) {
                state.record_delivery(claim, result, context);
                // If the issue was escalated again in the meantime, this may have removed the newer label.
                if let Effect::RemoveLabel { issue, .. } = claim.entry.effect
                    && *result != DeliveryResult::NotAttempted
                {
                    state.reapply_escalation_label(issue, context);
                }
            }
        };
        if let Err(error) = self.store.update(versioned_state, "Record what was delivered", record_results) {
            warn!("{error}");
        }
        merged_prs
    }
}

fn execute_maintenance(
    github: &GitHub,
    maintenance: &MaintenanceAction,
    repo_metadata: &RepoMetadata,
) -> github::Result<()> {
    match maintenance {
        MaintenanceAction::Merge { id, head, use_merge_queue: true, .. } => github.add_to_merge_queue(id, head),
        MaintenanceAction::Merge { pr, head, branch, .. } => {
            github.merge_pull_request(repo_metadata, *pr, head)?;
            // The repository may have deleted the branch already. On other errors, the next tick retries.
            github.delete_branch(repo_metadata, branch, head).or_log("delete the merged branch");
            Ok(())
        }
        MaintenanceAction::Rerun { runs, .. } => github.rerun_failed_jobs(runs.iter().map(|run| run.run_id)),
        MaintenanceAction::RequestedRerun { run_ids, .. } => github.rerun_failed_jobs(run_ids.iter().copied()),
        MaintenanceAction::Update { pr, head, .. } => github.update_branch(*pr, head),
        MaintenanceAction::Delete { branch, head, .. } => github.delete_branch(repo_metadata, branch, head),
    }
}
