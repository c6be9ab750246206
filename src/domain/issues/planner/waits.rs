//! Times what a pull request waits for, other than a review, and reports a wait that exceeds `queue.max_wait`.

use super::{MaintenanceAction, NextStep, PlannerInput, QueueStatus, WorkItem, checks};
use crate::domain::{
    issues::{
        outbox::{Effect, OutboxMessage},
        state::{RepoState, TickContext, Wait, WaitCause},
    },
    model::{repo_snapshot::RepoSnapshot, time},
};

/// Returns the status of a pull request that has waited less than `queue.max_wait` for `cause`.
pub(super) fn get_initial_status(cause: WaitCause) -> QueueStatus {
    match cause {
        WaitCause::NotStarted | WaitCause::MergeQueueEjection => QueueStatus::NeedsHuman,
        WaitCause::CheckNeedsUser | WaitCause::MergeQueueRemoval | WaitCause::BranchRules => QueueStatus::Reviewable,
        _ => QueueStatus::Waiting,
    }
}

/// Returns what the item waits for if `next_step` leaves it waiting, and ends the previous wait if the step is progress.
///
/// The wait for a maintenance action starts in the write that records its attempt, so the next tick needs none.
pub(super) fn begin_step(state: &mut RepoState, work_item: &WorkItem, next_step: &NextStep) -> WaitCause {
    let (maintenance, pull_request) = match (next_step, work_item.pull_request) {
        (NextStep::Wait(cause, _), _) => return *cause,
        (NextStep::Maintenance(maintenance), Some(pull_request)) => (maintenance, pull_request),
        _ => return WaitCause::Other,
    };
    let previous_attempt =
        state.items.get(&work_item.number).and_then(|issue_state| maintenance.find_previous_attempt(issue_state));
    let is_first_attempt = previous_attempt.is_none();
    let was_rejected = previous_attempt.is_some_and(|attempt| attempt.error_message.is_some());
    state.update_head_state(work_item.number, &pull_request.head, |head_state| {
        // Putting an ejected head back in the merge queue is also progress.
        head_state.wait.take_if(|wait| is_first_attempt || wait.cause == WaitCause::MergeQueue)
    });
    match maintenance {
        MaintenanceAction::Merge { use_merge_queue: true, .. } if !was_rejected => WaitCause::MergeQueue,
        _ => WaitCause::Maintenance,
    }
}

/// Updates the wait of `work_item`, and enqueues its notice when that is due. Returns the status and reason to report.
pub(super) fn track_wait(
    state: &mut RepoState,
    work_item: &WorkItem,
    cause: WaitCause,
    (status, reason): (QueueStatus, String),
    input: &PlannerInput,
    context: TickContext,
) -> (QueueStatus, String) {
    let (issue, now) = (work_item.number, context.now);
    let Some(pull_request) = work_item.pull_request else {
        // A pull request that the state records as open may be missing only because of a stale read.
        if let Some(issue_state) = state.items.get_mut(&issue).filter(|issue_state| issue_state.pr.is_none()) {
            issue_state.head_state = None;
        }
        return (status, reason);
    };
    if status != get_initial_status(cause) {
        // Other hosts do not know of this one's unpushed work, and would record the wait again at every tick.
        if status == QueueStatus::Starting || !input.unpublished_issues.contains(&issue) {
            state.update_head_state(issue, &pull_request.head, |head_state| head_state.wait = None);
        }
        return (status, reason);
    }
    let max_wait = context.config.queue.max_wait.to_time_delta();
    // An outage affects every pull request, so the others get their notice only after `max_wait`.
    let is_urgent = status == QueueStatus::NeedsHuman
        && !(cause == WaitCause::NotStarted && is_outage_announced(state, &input.repo_snapshot));
    let (since, is_notice_due) = state.update_head_state(issue, &pull_request.head, |head_state| {
        // An unreported wait continues under a new cause, so that alternating causes cannot postpone the notice.
        let is_continued = |wait: &Wait| wait.cause == cause || !head_state.announced_waits.contains(&wait.cause);
        let since = head_state.wait.filter(is_continued).map_or(now, |wait| wait.since);
        head_state.wait = Some(Wait { cause, since });
        let is_notice_due = (is_urgent || now - since >= max_wait) && !head_state.announced_waits.contains(&cause);
        head_state.announced_waits.extend(is_notice_due.then_some(cause));
        (since, is_notice_due)
    });
    if is_notice_due {
        let can_rerun = !checks::list_rerunnable_runs(pull_request).is_empty();
        let message =
            OutboxMessage::Waiting { pr: pull_request.number, cause, reason: reason.clone(), since, can_rerun };
        state
            .outbox
            .enqueue(Effect::Comment { item_number: pull_request.number.into(), message: message.clone() }, now);
        state.enqueue_notification(message, context);
    }
    if now - since < max_wait {
        return (status, reason);
    }
    let since = time::format_local_time(since, context.config.budget.timezone);
    (QueueStatus::NeedsHuman, format!("{reason}; waiting since {since} (queue.max_wait)"))
}

fn is_outage_announced(state: &RepoState, repo_snapshot: &RepoSnapshot) -> bool {
    state.items.values().filter_map(|issue_state| issue_state.head_state.as_ref()).any(|head_state| {
        head_state.wait.is_some_and(|wait| wait.cause == WaitCause::NotStarted)
            && head_state.announced_waits.contains(&WaitCause::NotStarted)
            && repo_snapshot.branches.iter().any(|branch| branch.head == head_state.head)
    })
}
