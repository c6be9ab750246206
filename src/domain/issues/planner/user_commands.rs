//! `loop retry` and `loop stop`, which name an issue or its pull request by `item_number`. Each returns the issue, or
//! `None` if it is unknown.

use super::work_item::{self, WorkItem};
use crate::domain::{
    issues::state::{Escalation, EscalationReason, RepoState, TickContext},
    model::{IssueNumber, ItemNumber, repo_snapshot::RepoSnapshot},
};

/// Resets the issue's attempts, cost and escalation.
pub fn retry_item(
    state: &mut RepoState,
    repo_snapshot: &RepoSnapshot,
    item_number: ItemNumber,
    context: TickContext,
) -> Option<IssueNumber> {
    let (issue, work_item) = find_item(state, repo_snapshot, item_number, context)?;
    let labeled_numbers = work_item.map(|work_item| work_item.needs_human_numbers(None)).unwrap_or_default();
    state.retry_issue(issue, labeled_numbers, context.now);
    Some(issue)
}

/// Pauses the issue, and requests the end of its job.
pub fn stop_item(
    state: &mut RepoState,
    repo_snapshot: &RepoSnapshot,
    item_number: ItemNumber,
    context: TickContext,
) -> Option<IssueNumber> {
    let (issue, work_item) = find_item(state, repo_snapshot, item_number, context)?;
    // An existing escalation already holds the issue, and its cause is still of interest.
    if state.items.get(&issue).is_none_or(|issue_state| issue_state.escalation.is_none()) {
        let item_number = work_item.map_or(issue.into(), |work_item| work_item.comment_target());
        let escalation = Escalation { cause: EscalationReason::Paused, item_number, since: context.server_now };
        state.escalate(issue, escalation, None, context);
    }
    state.request_stop(issue);
    Some(issue)
}

fn find_item<'a>(
    state: &RepoState,
    repo_snapshot: &'a RepoSnapshot,
    item_number: ItemNumber,
    context: TickContext,
) -> Option<(IssueNumber, Option<WorkItem<'a>>)> {
    let work_item = work_item::collect_work_items(repo_snapshot, state, context.config)
        .into_iter()
        .find(|work_item| [work_item.number.into(), work_item.comment_target()].contains(&item_number));
    let issue =
        work_item.as_ref().map(|work_item| work_item.number).or_else(|| state.resolve_issue_number(item_number));
    Some((issue?, work_item))
}
