//! Refunds reservations whose order never reached an agent.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use tracing::info;

use super::{Tick, TickError, finish::Finisher, state_store::VersionedState};
use crate::{domain::issues::state::Lease, os::log_error::LogError};

/// Until then a lease is left to its own workflow run, and costs other ticks no request.
const MIN_ABANDONED_LEASE_AGE: TimeDelta = TimeDelta::minutes(10);

impl Tick<'_> {
    /// The caller must know that no agent started for `leases`, and that none will.
    pub fn refund_leases(&self, leases: &[&Lease]) -> Result<(), TickError> {
        self.finisher.refund_leases(&mut self.store.fetch()?, leases)
    }

    /// Returns true if GitHub's record of the workflow run of `lease` proves that its agent never started.
    pub fn is_agent_unstarted(&self, lease: &Lease) -> Result<bool, TickError> {
        let Some(run_id) = lease.workflow_run else { return Ok(false) };
        Ok(self.store.github.fetch_workflow_jobs(run_id)?.prove_agent_never_started(lease))
    }
}

impl Finisher<'_> {
    fn refund_leases(&self, versioned_state: &mut VersionedState, leases: &[&Lease]) -> Result<(), TickError> {
        self.store.update(versioned_state, "Refund jobs that never started", |state, context| {
            leases.iter().for_each(|lease| state.refund_lease(&lease.id, context));
        })?;
        for lease in leases {
            info!("refunded the job on #{}, whose agent never started", lease.issue);
            self.store.ledger().cancel(&lease.id).or_log("cancel a reservation in the ledger");
            self.leases.release_lease(&lease.id);
        }
        Ok(())
    }

    /// Refunds the leases of workflow runs that ended without starting their agent and without a `finish` job. Returns
    /// true if the state changed.
    pub(super) fn refund_abandoned_leases(&self, versioned_state: &VersionedState) -> bool {
        let now = self.store.context().now;
        let old_leases =
            versioned_state.state.leases.iter().filter(|lease| now - lease.started_at >= MIN_ABANDONED_LEASE_AGE);
        let mut abandoned_leases = Vec::new();
        for run_id in old_leases.clone().filter_map(|lease| lease.workflow_run).collect::<BTreeSet<_>>() {
            let jobs = self.store.github.fetch_workflow_jobs(run_id).or_log("list the jobs of a workflow run");
            let Some(jobs) = jobs.filter(|jobs| jobs.are_all_completed()) else { continue };
            abandoned_leases.extend(
                old_leases
                    .clone()
                    .filter(|lease| lease.workflow_run == Some(run_id) && jobs.prove_agent_never_started(lease)),
            );
        }
        !abandoned_leases.is_empty()
            && self.refund_leases(&mut versioned_state.clone(), &abandoned_leases).or_log("refund a lease").is_some()
    }
}
