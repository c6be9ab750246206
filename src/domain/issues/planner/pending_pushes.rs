//! Decides which pending pushes are retried or abandoned. An abandoned push's work stays where it is, for the next job.

use chrono::TimeDelta;

use super::{PlannerInput, StopCode, StopReason, WorkItem};
use crate::domain::{
    issues::state::{EscalationReason, Lease, PendingPush, RepoState},
    model::Time,
};

/// A host without the job's artifact abandons a retry that is overdue by this much: the job's host may be gone.
const OVERDUE_TIMEOUT: TimeDelta = TimeDelta::hours(1);

/// Removes the obsolete pending pushes from `state`, and returns the leases of those that this host retries now.
pub(super) fn plan_retries(
    state: &mut RepoState,
    work_items: &[WorkItem],
    input: &PlannerInput,
    now: Time,
) -> Vec<Lease> {
    let is_retriable = |pending: &PendingPush| input.retriable_leases.contains(&pending.lease.id);
    state.pending_pushes.retain(|pending| {
        let escalation = state.items.get(&pending.lease.issue).and_then(|issue_state| issue_state.escalation.as_ref());
        work_items.iter().any(|work_item| is_target_open(work_item, &pending.lease))
            && escalation.is_none_or(|escalation| escalation.cause != EscalationReason::Paused)
            && (is_retriable(pending) || now < pending.backoff.until + OVERDUE_TIMEOUT)
    });
    let due = state.pending_pushes.iter().filter(|pending| is_retriable(pending) && !pending.backoff.is_active(now));
    due.map(|pending| pending.lease.clone()).collect()
}

/// Returns true if `work_item` has the pull request of `lease`, or for a lease without one, is still queued.
fn is_target_open(work_item: &WorkItem, lease: &Lease) -> bool {
    work_item.number == lease.issue
        && match lease.pr {
            Some(pr) => work_item.pull_request.is_some_and(|pull_request| pull_request.number == pr),
            None => work_item.issue.is_some(),
        }
}

pub(super) fn check_pending_pushes(state: &RepoState, now: Time) -> Option<StopReason> {
    let PendingPush { lease, backoff, .. } = state.pending_pushes.iter().min_by_key(|pending| pending.backoff.until)?;
    let message = format!("the push of {} failed, and is retried without an agent", lease.branch);
    let stop = StopReason::new(StopCode::PushRefused, message)
        .with_remedy("see `loop doctor`, and after a fix `loop arm` ends the wait");
    Some(if backoff.is_active(now) { stop.with_until(backoff.until) } else { stop })
}
