//! Prevents a job whose input an earlier job had, if that one ended cleanly without a change. The pull request is
//! escalated instead, and continues without a user once its input changes.

use std::collections::BTreeSet;

use super::{
    DataRequest, Dispatch, NextStep, Planner, WorkItem, checks::MAX_FAILED_CHECKS, events::compute_fingerprint,
    pull_request,
};
use crate::domain::{
    issues::{
        outbox::Effect,
        state::{CheckStatus, Escalation, EscalationReason, IssueState, JobInput, Lease, RepoState, TickContext},
    },
    model::{
        Action,
        repo_snapshot::{CheckRun, CheckState, Mergeability, PullRequest},
    },
};

#[derive(Debug, PartialEq, Eq)]
enum InputComparison {
    Same,
    /// GitHub is computing the result again, as during a re-run.
    Pending,
    Different,
}

fn to_failed_check_input(check: &CheckRun) -> JobInput {
    JobInput::FailedCheck(compute_fingerprint(&check.name))
}

/// Returns the inputs of the job of `dispatch`. There are none for a user's feedback, which is given to one job only.
pub(super) fn list_job_inputs(
    dispatch: &Dispatch,
    work_item: &WorkItem,
    issue_state: &IssueState,
) -> BTreeSet<JobInput> {
    let Some(pull_request) = work_item.pull_request else { return BTreeSet::new() };
    match dispatch.lease.action {
        Action::CiFix => dispatch.failures.iter().map(to_failed_check_input).collect(),
        Action::Rebase => [JobInput::Conflict(pull_request.base_head.clone())].into(),
        Action::Feedback if issue_state.has_feedback => BTreeSet::new(),
        Action::Feedback | Action::Review => [JobInput::CouncilGaps].into(),
        Action::Resume | Action::Plan | Action::Advance => BTreeSet::new(),
    }
}

impl Planner<'_> {
    /// Compares the input of the next job with those of the unchanged jobs on the same head, in the order of the
    /// verdicts. The failed checks come from the assessment, as those of a ci-fix do.
    fn compare_inputs(
        &mut self,
        work_item: &WorkItem,
        pull_request: &PullRequest,
    ) -> Result<InputComparison, DataRequest> {
        let (issue_state, config) = (self.get_issue_state(work_item), self.context.config);
        let jobs = issue_state.unchanged_jobs.as_ref().filter(|jobs| jobs.head == pull_request.head);
        let has_new_text =
            issue_state.has_feedback || pull_request::has_council_gaps(pull_request, issue_state, config);
        let Some(inputs) = jobs.filter(|_| !has_new_text).map(|jobs| jobs.inputs.clone()) else {
            return Ok(InputComparison::Different);
        };
        let assessment = self.assess_head(work_item, pull_request)?;
        let issue_state = self.get_issue_state(work_item);
        let to_comparison = |is_same| if is_same { InputComparison::Same } else { InputComparison::Different };
        if !assessment.failed_checks.is_empty() {
            let is_known = |name: &String| inputs.contains(&JobInput::FailedCheck(name.clone()));
            let is_same = assessment.failed_checks.iter().all(is_known) || inputs.len() >= MAX_FAILED_CHECKS;
            let awaits_rerun = assessment.status != CheckStatus::Failed
                || pull_request::plan_rerun(work_item, pull_request, &assessment, issue_state).is_some();
            // If the re-run of the new failure passes, only the known ones remain.
            let is_pending = !is_same && awaits_rerun && assessment.failed_checks.iter().any(is_known);
            return Ok(if is_pending { InputComparison::Pending } else { to_comparison(is_same) });
        }
        let is_undecided = |check: &CheckRun| {
            check.state == CheckState::Unknown
                || (check.state == CheckState::Running && inputs.contains(&to_failed_check_input(check)))
        };
        let is_same_conflict = inputs.contains(&JobInput::Conflict(pull_request.base_head.clone()));
        Ok(match pull_request.mergeability {
            _ if pull_request.checks.iter().any(is_undecided) => InputComparison::Pending,
            Mergeability::Unknown if is_same_conflict => InputComparison::Pending,
            Mergeability::Conflicting => to_comparison(is_same_conflict),
            Mergeability::Behind => InputComparison::Different,
            _ => to_comparison(
                config.council.on_prs && !issue_state.unfinished && inputs.contains(&JobInput::CouncilGaps),
            ),
        })
    }

    /// Ends a `NoChange` escalation if the pull request's input has changed. Unlike a retry, this resets no counter.
    /// Returns the re-run that decides whether it has, if one is due.
    pub(super) fn resume_if_input_changed(&mut self, work_item: &WorkItem) -> Result<Option<NextStep>, DataRequest> {
        let (Some(pull_request), &Some(Escalation { cause: EscalationReason::NoChange, item_number, .. })) =
            (work_item.pull_request, &self.get_issue_state(work_item).escalation)
        else {
            return Ok(None);
        };
        let (issue, now) = (work_item.number, self.context.now);
        match self.compare_inputs(work_item, pull_request)? {
            InputComparison::Same => Ok(None),
            InputComparison::Pending => {
                let assessment = self.assess_head(work_item, pull_request)?;
                let issue_state = self.get_issue_state(work_item);
                Ok(pull_request::plan_rerun(work_item, pull_request, &assessment, issue_state)
                    .map(|rerun| pull_request::plan_maintenance(rerun, issue_state, self.context))
                    .filter(|next_step| matches!(next_step, NextStep::Maintenance(_))))
            }
            InputComparison::Different => {
                self.state.get_or_insert_item(issue, now).escalation = None;
                self.state.outbox.enqueue(Effect::RemoveLabel { issue, item_number }, now);
                Ok(None)
            }
        }
    }

    /// Escalates the pull request, and returns the escalation, if its next job would be a repeat.
    pub(super) fn escalate_if_repeat(&mut self, work_item: &WorkItem) -> Result<Option<Escalation>, DataRequest> {
        let Some(pull_request) = work_item.pull_request else { return Ok(None) };
        let is_head_current = work_item.branch.is_some_and(|branch| branch.head == pull_request.head);
        let is_repeat = is_head_current && self.compare_inputs(work_item, pull_request)? == InputComparison::Same;
        Ok(is_repeat.then(|| escalate_repeat(&mut self.state, work_item, self.context)))
    }
}

/// Like `escalate_if_repeat`, for a job that is due while the comparison is pending, such as a rebase during a re-run.
pub(super) fn escalate_if_lease_repeats(
    state: &mut RepoState,
    work_item: &WorkItem,
    lease: &Lease,
    context: TickContext,
) -> Option<Escalation> {
    let jobs = state.items.get(&lease.issue)?.unchanged_jobs.as_ref()?;
    let is_repeat = lease.head.as_ref() == Some(&jobs.head)
        && matches!(lease.action, Action::CiFix | Action::Rebase | Action::Review)
        && lease.inputs.is_subset(&jobs.inputs);
    is_repeat.then(|| escalate_repeat(state, work_item, context))
}

fn escalate_repeat(state: &mut RepoState, work_item: &WorkItem, context: TickContext) -> Escalation {
    let summary_lease_id = state.items[&work_item.number].unchanged_jobs.as_ref().map(|jobs| jobs.lease.clone());
    let escalation = Escalation {
        cause: EscalationReason::NoChange,
        item_number: work_item.comment_target(),
        since: context.server_now,
    };
    state.escalate(work_item.number, escalation.clone(), summary_lease_id, context);
    escalation
}
