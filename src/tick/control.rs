//! User commands that change the state: arm, disarm, stop and retry.

use chrono::TimeDelta;
use tracing::{info, warn};

use super::{TickError, effects::EffectExecutor, initialize, state_store::StateStore};
use crate::domain::{
    issues::{
        planner,
        state::{Lease, RepoState, Settlement, TickContext},
    },
    model::{IssueNumber, ItemNumber, job::JobStatus, repo_snapshot::RepoSnapshot},
};

pub(super) fn arm(store: StateStore, effects: EffectExecutor, duration: TimeDelta) -> Result<RepoState, TickError> {
    let response = store.github.read_state(store.config)?;
    let mut versioned_state = initialize::load_or_create_state(store, response, duration)?;
    effects.update_state_and_deliver(&mut versioned_state, "Arm the loop", |state, context| {
        state.arm(duration, context)
    })?;
    store.host.mark_legacy_state_imported();
    Ok(versioned_state.state)
}

pub(super) fn disarm(store: StateStore, revoke: bool) -> Result<Vec<Lease>, TickError> {
    let response = store.github.read_state(store.config)?;
    let mut versioned_state = initialize::load_or_import_state(store, response, false)?;
    let leases = store.update(&mut versioned_state, "Disarm the loop", |state, context| {
        state.arming.disarmed = true;
        state.stopped_at = revoke.then_some(context.now).or(state.stopped_at);
        let leases = state.leases.clone();
        let interrupted = Settlement { job_status: Some(JobStatus::Interrupted), ..Settlement::unreported() };
        for lease in leases.iter().filter(|_| revoke) {
            state.settle_lease(&lease.id, &interrupted, context);
        }
        leases
    })?;
    if revoke {
        cancel_workflow_runs(store, &leases, "can no longer push, but is not cancelled");
    }
    Ok(leases)
}

/// A job on Actions has no token with which to poll the state, so its workflow run is cancelled. The workflow still
/// publishes the job's work, unless the lease is revoked.
pub(super) fn cancel_stopped_workflow_runs<'a>(store: StateStore, leases: impl IntoIterator<Item = &'a Lease>) {
    cancel_workflow_runs(store, leases, "is not cancelled, so its job continues");
}

fn cancel_workflow_runs<'a>(store: StateStore, leases: impl IntoIterator<Item = &'a Lease>, failure_effect: &str) {
    let mut workflow_runs: Vec<_> = leases.into_iter().filter_map(|lease| lease.workflow_run).collect();
    workflow_runs.dedup();
    for run_id in workflow_runs.into_iter().filter(|run_id| Some(*run_id) != store.host.workflow_run_id()) {
        match store.github.cancel_workflow_run(run_id) {
            Ok(()) => info!("cancelled workflow run {run_id}"),
            Err(error) => warn!("workflow run {run_id} {failure_effect}: {error}"),
        }
    }
}

pub(super) fn retry_item(
    store: StateStore,
    effects: EffectExecutor,
    item_number: ItemNumber,
) -> Result<Option<IssueNumber>, TickError> {
    Ok(update_item(store, effects, "Retry", item_number, planner::retry_item)?.map(|(issue, _)| issue))
}

pub(super) fn stop_item(
    store: StateStore,
    effects: EffectExecutor,
    item_number: ItemNumber,
) -> Result<Option<(IssueNumber, Option<Lease>)>, TickError> {
    let updated_item = update_item(store, effects, "Stop", item_number, planner::stop_item)?;
    Ok(updated_item.map(|(issue, state)| {
        let lease = state.find_lease_by_issue(issue).cloned();
        cancel_stopped_workflow_runs(store, &lease);
        (issue, lease)
    }))
}

/// Commits `update` and returns the issue and the new state. Writes nothing if `item_number` is unknown.
fn update_item(
    store: StateStore,
    effects: EffectExecutor,
    verb: &str,
    item_number: ItemNumber,
    update: fn(&mut RepoState, &RepoSnapshot, ItemNumber, TickContext) -> Option<IssueNumber>,
) -> Result<Option<(IssueNumber, RepoState)>, TickError> {
    let response = store.github.fetch_snapshot(store.config, &[])?;
    let mut versioned_state = store.parse(response.state)?.ok_or(TickError::NotArmed)?;
    let update = |state: &mut RepoState, context: TickContext| update(state, &response.snapshot, item_number, context);
    if update(&mut versioned_state.state.clone(), store.context()).is_none() {
        return Ok(None);
    }
    let issue = effects.update_state_and_deliver(&mut versioned_state, &format!("{verb} {item_number}"), update)?;
    Ok(issue.map(|issue| (issue, versioned_state.state)))
}
