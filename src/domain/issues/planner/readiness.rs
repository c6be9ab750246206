//! Announces a finished pull request, and requests its reviewers, once its checks are green or none are expected.

use chrono::TimeDelta;

use super::{DataRequest, MaintenanceAction, NextStep, PlannerInput, WorkItem, pull_request::is_head_stale};
use crate::domain::{
    issues::{
        outbox::{Effect, OutboxMessage},
        state::{CheckAssessment, CheckStatus, PendingAnnouncement, RepoState, TickContext, WaitCause},
    },
    model::repo_snapshot::CheckState,
};

/// If no check has reported this long after a push, none is expected.
const FIRST_CHECK_TIMEOUT: TimeDelta = TimeDelta::minutes(5);

pub(super) fn announce_if_ready(
    state: &mut RepoState,
    work_item: &WorkItem,
    assessment: &CheckAssessment,
    next_step: &NextStep,
    input: &PlannerInput,
    context: TickContext,
) -> Result<(), DataRequest> {
    let (Some(pull_request), Some(issue_state)) = (work_item.pull_request, state.items.get_mut(&work_item.number))
    else {
        return Ok(());
    };
    let PendingAnnouncement { should_notify, should_request_reviewers } = issue_state.pending_announcement;
    // A job or a branch update may change the head, and a merge needs no review.
    let has_work = matches!(next_step, NextStep::Run(..) | NextStep::Maintenance(_));
    if matches!(next_step, NextStep::Maintenance(MaintenanceAction::Merge { .. })) {
        issue_state.pending_announcement = PendingAnnouncement::default();
    }
    if !(should_notify || should_request_reviewers)
        || has_work
        || issue_state.drafted
        || is_head_stale(work_item, pull_request)
    {
        return Ok(());
    }
    let has_timed_out = context.server_now - issue_state.pushed_at >= FIRST_CHECK_TIMEOUT;
    let is_ready = match assessment.status {
        CheckStatus::Passed | CheckStatus::Waiting(WaitCause::IgnoredFailure) => true,
        CheckStatus::Missing | CheckStatus::Waiting(WaitCause::CheckNeedsUser) => has_timed_out,
        // The token may not read workflow runs, so the rollup is the only evidence.
        CheckStatus::Waiting(WaitCause::UnverifiedChecks) => {
            pull_request.checks.iter().all(|check| check.state == CheckState::Passed)
                && (has_timed_out || !pull_request.checks.is_empty())
        }
        CheckStatus::Failed | CheckStatus::Waiting(_) => false,
    };
    if !is_ready {
        return Ok(());
    }
    // The rollup omits a queued workflow run. After the inspection, `assessment` includes it.
    input.get_inspected_checks(work_item)?;
    issue_state.pending_announcement = PendingAnnouncement::default();
    let pr = pull_request.number;
    for reviewer in context.config.pull.reviewers.iter().filter(|_| should_request_reviewers) {
        state.outbox.enqueue(Effect::RequestReview { pr, reviewer: reviewer.clone() }, context.now);
    }
    if should_notify {
        let check_note = Some(assessment.reason.clone()).filter(|reason| !reason.is_empty());
        let message = OutboxMessage::Ready { issue: work_item.number, pr, check_note };
        // Not `enqueue_notification`: the host that finished the job has a channel, even if this one has none.
        state.outbox.enqueue(Effect::Notify { message }, context.now);
    }
    Ok(())
}
