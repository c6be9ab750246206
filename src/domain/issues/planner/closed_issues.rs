//! A pull request whose issue is closed gets one notice, and no job.

use super::{NextStep, PlannerInput, QueueStatus, WorkItem};
use crate::domain::{
    issues::{
        outbox::{Effect, OutboxMessage},
        state::{RepoState, TickContext},
    },
    model::repo_snapshot::{IssueRef, ItemState},
};

/// Returns the issue of an open pull request if it is not in the queue, because the snapshot then lacks its state.
pub(super) fn find_unlisted_issue(work_item: &WorkItem) -> Option<IssueRef> {
    (work_item.pull_request.is_some() && work_item.issue.is_none()).then(|| IssueRef::in_current_repo(work_item.number))
}

pub(super) fn is_issue_closed(work_item: &WorkItem, input: &PlannerInput) -> bool {
    find_unlisted_issue(work_item)
        .is_some_and(|issue| matches!(input.get_item_state(&issue), Some(ItemState::Closed(_))))
}

/// Enqueues one notice each time that the issue of an open pull request is closed.
pub(super) fn announce_closure(
    state: &mut RepoState,
    work_item: &WorkItem,
    input: &PlannerInput,
    context: TickContext,
) {
    let (Some(pull_request), issue) = (work_item.pull_request, work_item.number) else { return };
    // The state of an unreadable issue is a placeholder, and not a reopening.
    if input.repo_snapshot.unreadable_items.contains(&issue.into()) {
        return;
    }
    let notice_pr = is_issue_closed(work_item, input).then_some(pull_request.number);
    if state.items.get(&issue).and_then(|issue_state| issue_state.closure_notice_pr) == notice_pr {
        return;
    }
    state.get_or_insert_item(issue, context.now).closure_notice_pr = notice_pr;
    if let Some(pr) = notice_pr {
        let message = OutboxMessage::IssueClosed { issue, branch: None };
        state.outbox.enqueue(Effect::Comment { item_number: pr.into(), message }, context.now);
    }
}

/// Returns the step that replaces a job for a closed issue.
pub(super) fn build_blocked_step(work_item: &WorkItem) -> NextStep {
    let (issue, pr) = (work_item.number, work_item.comment_target());
    NextStep::NoAction(
        QueueStatus::NeedsHuman,
        format!("#{issue} is closed, so no job starts; reopen it, or close #{pr}"),
    )
}
