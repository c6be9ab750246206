//! Selects the next step for an open pull request.

use chrono::TimeDelta;

use super::{MaintenanceAction, NextStep, PlannerInput, QueueStatus, WorkItem, checks};
use crate::domain::{
    config::Config,
    issues::state::{
        CheckAssessment, CheckStatus, EscalationReason, IssueState, MergeQueueRemoval, TickContext, WaitCause,
    },
    model::{
        Action,
        repo_snapshot::{ItemDetails, MergeQueue, Mergeability, PullRequest},
        time,
    },
};

/// How long a failed check has to report again after a job changed only the title or description.
const RECHECK_DELAY: TimeDelta = TimeDelta::minutes(10);

pub(super) fn has_council_gaps(pull_request: &PullRequest, issue_state: &IssueState, config: &Config) -> bool {
    config.council.on_prs
        && issue_state.council.as_ref().is_some_and(|verdict| verdict.head == pull_request.head && !verdict.passed)
}

pub(super) fn is_approved(pull_request: &PullRequest, issue_state: &IssueState) -> bool {
    [&issue_state.review_approval, &issue_state.merge_approval].contains(&&Some(pull_request.head.clone()))
}

/// The checks and approvals still refer to the previous commit.
pub(super) fn is_head_stale(work_item: &WorkItem, pull_request: &PullRequest) -> bool {
    work_item.branch.is_some_and(|branch| branch.head != pull_request.head)
}

pub(super) fn select_next_step(
    work_item: &WorkItem,
    pull_request: &PullRequest,
    assessment: &CheckAssessment,
    issue_state: &IssueState,
    input: &PlannerInput,
    context: TickContext,
) -> NextStep {
    let config = context.config;
    let run_step = |action, reason: &str| NextStep::Run(action, reason.into());
    let rerun = plan_rerun(work_item, pull_request, assessment, issue_state);
    let revised_at = issue_state.find_head_state(&pull_request.head).and_then(|head_state| head_state.text_revised_at);
    let awaits_recheck = revised_at.is_some_and(|revised_at| context.now < revised_at + RECHECK_DELAY);
    if is_head_stale(work_item, pull_request) {
        NextStep::waiting("GitHub has yet to show the last push on it")
    } else if issue_state.has_feedback {
        run_step(Action::Feedback, "a user with write access requested changes")
    } else if has_council_gaps(pull_request, issue_state, config) {
        run_step(Action::Feedback, "the council found gaps")
    } else if assessment.status == CheckStatus::Failed && awaits_recheck {
        NextStep::waiting("its title or description has changed, so its failed checks may report again")
    } else if assessment.status == CheckStatus::Failed && rerun.is_none() {
        run_step(Action::CiFix, &assessment.reason)
    } else if pull_request.mergeability == Mergeability::Conflicting {
        run_step(Action::Rebase, "it conflicts with its base")
    } else if issue_state.unfinished || input.unpublished_issues.contains(&work_item.number) {
        run_step(Action::Resume, "it has unfinished work")
    } else if let Some(rerun) = rerun {
        plan_maintenance(rerun, issue_state, context)
    } else if pull_request.merge_queue == MergeQueue::Queued {
        NextStep::Wait(WaitCause::MergeQueue, "it is in the merge queue".into())
    } else if let CheckStatus::Waiting(cause @ (WaitCause::PendingCheck | WaitCause::NotStarted)) = assessment.status {
        NextStep::Wait(cause, assessment.reason.clone())
    } else if pull_request.mergeability == Mergeability::Behind {
        plan_update(work_item, pull_request, issue_state, context)
    } else if config.council.on_prs
        && issue_state.council.as_ref().is_none_or(|verdict| verdict.head != pull_request.head)
    {
        run_step(Action::Review, "the council has not seen its head")
    } else {
        find_merge_blocker(pull_request, assessment, issue_state, config)
            .unwrap_or_else(|| plan_merge(work_item, pull_request, issue_state, context))
    }
}

/// Returns true if only a budget has stopped the item, and its head is approved for merging.
pub(super) fn is_approved_over_budget(
    work_item: &WorkItem,
    issue_state: &IssueState,
    details: Option<&ItemDetails>,
    config: &Config,
) -> bool {
    use EscalationReason::{Attempts, CostLimit, NonAttemptRuns};
    let (Some(pull_request), Some(escalation)) = (work_item.pull_request, &issue_state.escalation) else {
        return false;
    };
    config.merge.enabled
        && matches!(escalation.cause, Attempts | NonAttemptRuns | CostLimit)
        // A label that the escalation did not add is a user's pause.
        && work_item.needs_human_numbers(details).iter().all(|item_number| *item_number == escalation.item_number)
        && is_approved(pull_request, issue_state)
}

/// Returns the merge, or the branch update that it requires, of a pull request that can get no further job.
pub(super) fn plan_over_budget_merge(
    work_item: &WorkItem,
    pull_request: &PullRequest,
    assessment: &CheckAssessment,
    issue_state: &IssueState,
    context: TickContext,
) -> Option<NextStep> {
    if is_head_stale(work_item, pull_request)
        || issue_state.has_feedback
        || pull_request.merge_queue == MergeQueue::Queued
        || pull_request.mergeability == Mergeability::Conflicting
        || find_merge_blocker(pull_request, assessment, issue_state, context.config).is_some()
    {
        return None;
    }
    let plan_step = if pull_request.mergeability == Mergeability::Behind { plan_update } else { plan_merge };
    Some(plan_step(work_item, pull_request, issue_state, context))
        .filter(|next_step| matches!(next_step, NextStep::Maintenance(_)))
}

/// Returns the re-run that `/loop rerun` requested, once its workflow runs have finished.
pub(super) fn plan_requested_rerun(work_item: &WorkItem, issue_state: &IssueState) -> Option<MaintenanceAction> {
    let pull_request = work_item.pull_request?;
    issue_state.find_head_state(&pull_request.head).filter(|head_state| head_state.is_rerun_requested)?;
    let run_ids = checks::list_rerunnable_runs(pull_request);
    let is_unfinished = pull_request
        .checks
        .iter()
        .any(|check| check.state.is_pending() && check.workflow_run_id.is_some_and(|id| run_ids.contains(&id)));
    (!run_ids.is_empty() && !is_unfinished).then(|| MaintenanceAction::RequestedRerun {
        issue: work_item.number,
        pr: pull_request.number,
        head: pull_request.head.clone(),
        run_ids,
    })
}

/// Returns the due re-run, unless GitHub has rejected it, as it does for a token without write access to Actions.
pub(super) fn plan_rerun(
    work_item: &WorkItem,
    pull_request: &PullRequest,
    assessment: &CheckAssessment,
    issue_state: &IssueState,
) -> Option<MaintenanceAction> {
    let runs = Some(assessment.due_reruns.clone()).filter(|runs| !runs.is_empty())?;
    let rerun = MaintenanceAction::Rerun { issue: work_item.number, pr: pull_request.number, runs };
    rerun.find_previous_attempt(issue_state).is_none_or(|attempt| attempt.error_message.is_none()).then_some(rerun)
}

fn find_merge_blocker(
    pull_request: &PullRequest,
    assessment: &CheckAssessment,
    issue_state: &IssueState,
    config: &Config,
) -> Option<NextStep> {
    let awaiting_review = |reason: &str| Some(NextStep::NoAction(QueueStatus::Reviewable, reason.into()));
    let waiting_for = |cause, reason: &str| Some(NextStep::Wait(cause, reason.into()));
    match assessment.status {
        CheckStatus::Waiting(cause) => return waiting_for(cause, &assessment.reason),
        CheckStatus::Failed => return waiting_for(WaitCause::Other, &assessment.reason),
        CheckStatus::Passed | CheckStatus::Missing => {}
    }
    let removal = issue_state
        .find_head_state(&pull_request.head)
        .and_then(|head_state| head_state.merge_queue_removal)
        .filter(|_| pull_request.merge_queue == MergeQueue::Required);
    if pull_request.is_draft && config.pull.draft && !issue_state.drafted {
        awaiting_review("it is a draft (pull.draft), and awaits a user who marks it ready for review")
    } else if pull_request.is_draft {
        waiting_for(WaitCause::Draft, "it is a draft")
    } else if issue_state.has_changes_requested {
        awaiting_review("a request for changes was answered, and awaits its reviewer")
    } else if !config.merge.enabled {
        awaiting_review("it awaits a user's review and merge (merge.enabled is off)")
    } else if !is_approved(pull_request, issue_state) {
        awaiting_review("it awaits approval of its head from a user with write access, by review or `/loop merge`")
    } else if assessment.status == CheckStatus::Missing {
        waiting_for(WaitCause::NoChecks, "it is approved, but no check has reported on its head")
    } else if removal == Some(MergeQueueRemoval::ByUser) {
        waiting_for(WaitCause::MergeQueueRemoval, "a user removed it from the merge queue; `/loop merge` puts it back")
    } else if removal == Some(MergeQueueRemoval::Repeated) {
        waiting_for(WaitCause::MergeQueueEjection, "the merge queue ejected its head twice; `/loop merge` puts it back")
    } else if pull_request.mergeability == Mergeability::Unknown {
        Some(NextStep::waiting("GitHub has not yet computed whether it can be merged"))
    } else if pull_request.mergeability == Mergeability::Blocked && pull_request.merge_queue == MergeQueue::None {
        waiting_for(WaitCause::BranchRules, "it is approved, but the repository's rules require more reviews or checks")
    } else {
        None
    }
}

fn plan_update(
    work_item: &WorkItem,
    pull_request: &PullRequest,
    issue_state: &IssueState,
    context: TickContext,
) -> NextStep {
    let update =
        MaintenanceAction::Update { issue: work_item.number, pr: pull_request.number, head: pull_request.head.clone() };
    plan_maintenance(update, issue_state, context)
}

fn plan_merge(
    work_item: &WorkItem,
    pull_request: &PullRequest,
    issue_state: &IssueState,
    context: TickContext,
) -> NextStep {
    let merge = MaintenanceAction::Merge {
        issue: work_item.number,
        pr: pull_request.number,
        id: pull_request.id.clone(),
        branch: work_item.branch_name(issue_state, context.config),
        head: pull_request.head.clone(),
        use_merge_queue: pull_request.merge_queue == MergeQueue::Required,
    };
    plan_maintenance(merge, issue_state, context)
}

pub(super) fn plan_maintenance(
    maintenance: MaintenanceAction,
    issue_state: &IssueState,
    context: TickContext,
) -> NextStep {
    let Some(attempt) = maintenance.find_recent_attempt(issue_state, context.now) else {
        return NextStep::Maintenance(maintenance);
    };
    let failure_suffix = attempt
        .error_message
        .as_ref()
        .map(|error_message| format!(", which failed ({error_message})"))
        .unwrap_or_default();
    let retry_time = time::format_local_time(attempt.backoff.until, context.config.budget.timezone);
    let reason = format!("the loop tried to {maintenance}{failure_suffix}; next try {retry_time}");
    NextStep::Wait(WaitCause::Maintenance, reason)
}
