//! Decides whether an issue without a pull request may start.

use super::{
    DataRequest, NextStep, PlannerInput, QueueStatus, WorkItem, blockers, closed_pull_requests,
    events::compute_fingerprint, trust,
};
use crate::domain::{
    config::Config,
    issues::state::{CachedRejection, IssueState, RejectionReason, RepoState, TickContext},
    model::{
        Action, Time,
        repo_snapshot::{Issue, IssueRef, ItemDetails, ItemState},
        timeline::EventKind,
    },
    text,
};

pub(super) const UNTRUSTED_LABEL_REASON: &str =
    "no one with write access labelled it (for a bot, see queue.trusted_bots)";

fn last_pr_closed_at(work_item: &WorkItem, issue_state: &IssueState, config: &Config) -> Option<Time> {
    closed_pull_requests::list_closed_prs(work_item, issue_state, config).map(|closed_pr| closed_pr.closed_at).max()
}

/// Covers all inputs of a rejection. Events that are truncated from the snapshot trigger a detail fetch instead.
fn compute_issue_fingerprint(issue: &Issue, config: &Config) -> String {
    let is_relevant = |event: &&_| {
        trust::is_queue_label_event(event, config) || matches!(event.kind, EventKind::Renamed | EventKind::Closed)
    };
    let last_event = issue.timeline.events.iter().rfind(is_relevant).map(|event| &event.id);
    compute_fingerprint(&(&issue.title, issue.edited_at, last_event, &config.queue.trusted_bots))
}

pub(super) fn cached_blockers<'a>(work_item: &WorkItem, issue_state: &'a IssueState) -> &'a [IssueRef] {
    match &issue_state.rejection {
        Some(CachedRejection { reason: RejectionReason::BlockedBy(blockers), .. }) if work_item.issue.is_some() => {
            blockers
        }
        _ => &[],
    }
}

/// Validates the issue against `details`, and caches a rejection in its state.
pub(super) fn validate_issue(
    state: &mut RepoState,
    work_item: &WorkItem,
    details: &ItemDetails,
    input: &PlannerInput,
    context: TickContext,
) -> Result<(), DataRequest> {
    let (Some(issue), Some(issue_details), None) = (work_item.issue, &details.issue, work_item.pull_request) else {
        return Ok(());
    };
    let issue_state = state.items.entry(work_item.number).or_default();
    let blockers = Some(blockers::parse_blockers(&issue_details.body)).filter(|blockers| !blockers.is_empty());
    let rejection_reason = trust::find_rejection_reason(
        issue_details,
        last_pr_closed_at(work_item, issue_state, context.config),
        input,
        context.config,
    )?;
    let rejection_reason = rejection_reason.or(blockers.map(RejectionReason::BlockedBy));
    issue_state.rejection = rejection_reason.map(|rejection_reason| CachedRejection {
        fingerprint: compute_issue_fingerprint(issue, context.config),
        reason: rejection_reason,
    });
    Ok(())
}

pub(super) fn select_next_step(
    work_item: &WorkItem,
    issue: &Issue,
    issue_state: &IssueState,
    input: &PlannerInput,
    config: &Config,
) -> Result<NextStep, DataRequest> {
    let Some(closing_prs) = &issue.closing_pull_requests else {
        return Ok(NextStep::waiting("too many pull requests say they close it"));
    };
    let open_pr =
        closing_prs.iter().find(|closing_pr| closing_pr.state == ItemState::Open).map(|closing_pr| closing_pr.number);
    if let Some(pr) = open_pr.or(issue_state.pr) {
        return Ok(NextStep::waiting(format!("pull request #{pr} is open for it")));
    }
    let rejection = issue_state
        .rejection
        .as_ref()
        .filter(|rejection| rejection.fingerprint == compute_issue_fingerprint(issue, config));
    if let Some(next_step) =
        rejection.map(|rejection| step_for_rejection(&rejection.reason, input, config)).transpose()?.flatten()
    {
        return Ok(next_step);
    }
    if issue.open_blockers > 0 {
        return Ok(NextStep::waiting(format!("blocked by {}", text::pluralize(issue.open_blockers, "open issue"))));
    }
    Ok(if work_item.branch.is_some() || input.unpublished_issues.contains(&work_item.number) {
        NextStep::Run(Action::Resume, "it has unfinished work".into())
    } else {
        NextStep::Run(Action::Advance, format!("it is labelled `{}`", config.queue.label))
    })
}

fn step_for_rejection(
    rejection_reason: &RejectionReason,
    input: &PlannerInput,
    config: &Config,
) -> Result<Option<NextStep>, DataRequest> {
    let reason = match rejection_reason {
        RejectionReason::LabeledWithoutWriteAccess => UNTRUSTED_LABEL_REASON,
        RejectionReason::EditedWithoutWriteAccess => {
            "someone without write access changed its text after it was labelled"
        }
        RejectionReason::ClosedSinceLabeled => "it or its pull request was closed or merged after it was labelled",
        RejectionReason::BlockedBy(blockers) => {
            input.require_item_states(blockers)?;
            return Ok(blockers.iter().find_map(|blocker| match input.get_item_state(blocker)? {
                ItemState::Open => Some(NextStep::waiting(format!("blocked by {blocker}"))),
                ItemState::Missing => {
                    Some(NextStep::waiting(format!("blocked by {blocker}, which cannot be found; edit it out")))
                }
                ItemState::Closed(_) | ItemState::Merged(_) => None,
            }));
        }
    };
    Ok(Some(build_ignored_step(reason, config)))
}

pub(super) fn build_ignored_step(reason: &str, config: &Config) -> NextStep {
    let label = &config.queue.label;
    NextStep::NoAction(QueueStatus::Ignored, format!("{reason}; to queue it, remove `{label}` and add it again"))
}
