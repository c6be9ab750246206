//! Tracks closed, merged and reopened pull requests.

use super::{PlannerInput, WorkItem, trust, work_item::parse_branch_issue};
use crate::domain::{
    config::Config,
    issues::{
        outbox::Effect,
        state::{ClosedPrFlags, ClosedPullRequestRef, IssueState, MergeRecord, RepoState, TickContext},
    },
    model::{
        PrNumber, Time,
        repo_snapshot::{IssueRef, ItemState},
        timeline::EventKind,
    },
};

/// Returns the pull request that `issue_state` records as open, if the snapshot lists it as neither open nor closed.
pub(super) fn find_missing_pr(work_item: &WorkItem, issue_state: &IssueState) -> Option<PrNumber> {
    issue_state.pr.filter(|pr| find_pr_state(work_item, *pr).is_none())
}

fn find_pr_state(work_item: &WorkItem, pr: PrNumber) -> Option<ItemState> {
    work_item.branches.iter().find_map(|branch| {
        let open =
            branch.open_pull_request.as_ref().filter(|pull_request| pull_request.number == pr).map(|_| ItemState::Open);
        open.or(branch
            .closed_pull_request
            .as_ref()
            .filter(|closed_pr| closed_pr.number == pr)
            .map(|closed_pr| closed_pr.state))
    })
}

/// Records that the item's pull request was merged, closed or reopened, by any user.
pub(super) fn record_pr_transition(
    state: &mut RepoState,
    work_item: &WorkItem,
    input: &PlannerInput,
    context: TickContext,
) {
    let now = context.now;
    // Skip items with a lease: the running job may still report on the pull request.
    let Some(issue_state) =
        state.items.get(&work_item.number).filter(|_| state.find_lease_by_issue(work_item.number).is_none())
    else {
        return;
    };
    let Some(pr) = issue_state.pr else {
        let reopened = issue_state
            .last_closed_pr
            .map(|closed_pr| closed_pr.pr)
            .filter(|pr| find_pr_state(work_item, *pr) == Some(ItemState::Open));
        if let Some(pr) = reopened.filter(|_| issue_state.closed_pr_flags != ClosedPrFlags::default()) {
            let issue_state = state.get_or_insert_item(work_item.number, now);
            let ClosedPrFlags { unfinished, drafted, has_feedback } = std::mem::take(&mut issue_state.closed_pr_flags);
            (issue_state.pr, issue_state.unfinished, issue_state.drafted, issue_state.has_feedback) =
                (Some(pr), unfinished, drafted, has_feedback);
        }
        return;
    };
    let item_state = find_pr_state(work_item, pr).or_else(|| input.get_item_state(&IssueRef::in_current_repo(pr)));
    let closed_at = match item_state {
        Some(ItemState::Closed(timestamp) | ItemState::Merged(timestamp)) => timestamp,
        // While the branch exists, a missing pull request is more likely a stale read.
        Some(ItemState::Missing) if work_item.branch.is_none() => state.items[&work_item.number].pushed_at,
        _ => return,
    };
    let issue_state = state.get_or_insert_item(work_item.number, now);
    (issue_state.pr, issue_state.last_closed_pr) = (None, Some(ClosedPullRequestRef { pr, closed_at }));
    issue_state.closed_pr_flags = ClosedPrFlags {
        unfinished: issue_state.unfinished,
        drafted: issue_state.drafted,
        has_feedback: issue_state.has_feedback,
    };
    (issue_state.unfinished, issue_state.drafted, issue_state.council) = (false, false, None);
    (issue_state.merge_approval, issue_state.review_approval, issue_state.reviews_fingerprint) =
        (None, None, String::new());
    (issue_state.has_feedback, issue_state.has_changes_requested) = (false, false);
    issue_state.pending_announcement = Default::default();
    if matches!(item_state, Some(ItemState::Merged(_))) {
        // GitHub applies closing keywords only on the default branch.
        let should_close_issue =
            issue_state.non_default_base.is_some() && !has_changed_since_merge(work_item, closed_at, context.config);
        issue_state.closed_pr_flags = ClosedPrFlags::default();
        // Merging resolves an escalation on the pull request.
        issue_state.escalation.take_if(|escalation| escalation.item_number == pr.into());
        let usd = std::mem::take(&mut issue_state.total_usd);
        state.history.record_merge(MergeRecord { merged_at: closed_at, issue: work_item.number, pr, usd });
        if should_close_issue {
            state.outbox.enqueue(Effect::CloseIssue { issue: work_item.number, pr }, now);
        }
    }
}

/// Returns true if the issue was queued again, or closed and reopened, after `merged_at`.
fn has_changed_since_merge(work_item: &WorkItem, merged_at: Time, config: &Config) -> bool {
    let events = work_item.issue.into_iter().flat_map(|issue| &issue.timeline.events);
    events
        .filter(|event| event.created_at > merged_at)
        .any(|event| event.kind == EventKind::Closed || trust::is_queue_label_event(event, config))
}

/// Returns the loop's closed or merged pull requests, and any merged pull request that closes the issue.
pub(super) fn list_closed_prs(
    work_item: &WorkItem,
    issue_state: &IssueState,
    config: &Config,
) -> impl Iterator<Item = ClosedPullRequestRef> {
    let loop_prs = work_item
        .branches
        .iter()
        .filter_map(|branch| branch.closed_pull_request.as_ref())
        .map(|closed_pr| (closed_pr.number, closed_pr.state));
    let is_loop_branch = |branch: &Option<String>| {
        branch.as_ref().and_then(|name| parse_branch_issue(name, config)) == Some(work_item.number)
    };
    let closing_prs = work_item.issue.into_iter().flat_map(|issue| issue.closing_pull_requests.iter().flatten());
    let closing_prs = closing_prs.filter(move |closing_pr| {
        matches!(closing_pr.state, ItemState::Merged(_)) || is_loop_branch(&closing_pr.branch)
    });
    let closed_prs = loop_prs.chain(closing_prs.map(|closing_pr| (closing_pr.number, closing_pr.state))).filter_map(
        |(pr, item_state)| match item_state {
            ItemState::Closed(closed_at) | ItemState::Merged(closed_at) => Some(ClosedPullRequestRef { pr, closed_at }),
            ItemState::Open | ItemState::Missing => None,
        },
    );
    closed_prs.chain(issue_state.last_closed_pr)
}
