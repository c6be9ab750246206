//! Classifies the checks of a pull request's head, and decides when its workflow runs must be inspected.

use std::collections::BTreeSet;

use super::{DataRequest, PlannerInput, WorkItem, base_failures, events::compute_fingerprint};
use crate::domain::{
    budget::BackoffPolicy,
    config::Config,
    issues::state::{CachedInspection, CheckAssessment, CheckStatus, IssueState, RepoState, TickContext, WaitCause},
    model::{
        check::WorkflowRunAttempt,
        repo_snapshot::{CheckRun, CheckState, PullRequest},
    },
    text,
};

const MAX_RERUNS_PER_REQUEST: usize = 20;
/// Bounds the size of the state.
pub(super) const MAX_FAILED_CHECKS: usize = 100;

/// Decides which checks of a pull request count.
struct CheckFilter {
    /// `None` if `queue.ignore_checks` is empty.
    ignore_matcher: Option<globset::GlobSet>,
    /// The fingerprints of the checks' names.
    base_failures: BTreeSet<String>,
}

impl CheckFilter {
    fn new(base_failures: BTreeSet<String>, config: &Config) -> Self {
        let ignored = &config.queue.ignore_checks;
        Self { ignore_matcher: (!ignored.patterns().is_empty()).then(|| ignored.build_matcher()), base_failures }
    }

    /// A workflow run without jobs is never ignored, because the names of its jobs are unknown.
    fn is_ignored(&self, check: &CheckRun) -> bool {
        !is_workflow_run(check) && self.ignore_matcher.as_ref().is_some_and(|matcher| matcher.is_match(&check.name))
    }

    /// Returns true if a failure of `check` is attributed to the pull request.
    fn is_actionable(&self, check: &CheckRun) -> bool {
        !self.is_ignored(check) && !self.base_failures.contains(&compute_fingerprint(&check.name))
    }

    fn needs_fix(&self, check: &CheckRun) -> bool {
        check.state == CheckState::Failed && self.is_actionable(check)
    }
}

fn is_workflow_run(check: &CheckRun) -> bool {
    check.workflow_run_id.is_some() && check.job_id.is_none()
}

/// Returns the assessment of the head from the best available data: this tick's inspection, a cached one, or the rollup
/// alone. If `may_inspect` is true, it requests an inspection where the rollup is inconclusive.
pub(super) fn assess_head(
    state: &mut RepoState,
    work_item: &WorkItem,
    pull_request: &PullRequest,
    input: &PlannerInput,
    context: TickContext,
    may_inspect: bool,
) -> Result<CheckAssessment, DataRequest> {
    let config = context.config;
    let base_failures =
        base_failures::update_base_failures(state, work_item, pull_request, input, context.now, may_inspect)?;
    let filter = CheckFilter::new(base_failures, config);
    let compute_rollup_fingerprint = || {
        let checks: Vec<_> = pull_request.checks.iter().map(|check| (&check.name, check.job_id, check.state)).collect();
        compute_fingerprint(&(checks, &filter.base_failures, config.queue.ignore_checks.patterns(), config.ci.reruns))
    };
    let issue_state = state.items.get(&work_item.number);
    let cached = issue_state
        .and_then(|issue_state| issue_state.find_head_state(&pull_request.head)?.inspection.as_ref())
        .filter(|cached| cached.fingerprint == compute_rollup_fingerprint());
    if let Some(checks) = input.inspected_checks.get(&work_item.number) {
        let (assessment, decisive_check) = assess_checks(checks, &filter, config);
        let refresh_backoff = decisive_check.filter(|check| !is_in_rollup(check, pull_request)).map(|_| {
            let mut backoff = cached.and_then(|cached| cached.refresh_backoff).unwrap_or_default();
            backoff.record_failure(BackoffPolicy::ISSUE_LOOP, context.now);
            backoff
        });
        let inspection = CachedInspection {
            fingerprint: compute_rollup_fingerprint(),
            assessment: assessment.clone(),
            refresh_backoff,
        };
        state.update_head_state(work_item.number, &pull_request.head, |head_state| {
            head_state.inspection = Some(inspection)
        });
        return Ok(assessment);
    }
    let needs_inspection = match cached {
        Some(cached) if !may_inspect || cached.refresh_backoff.is_none_or(|backoff| backoff.is_active(context.now)) => {
            return Ok(cached.assessment.clone());
        }
        Some(_) => true,
        None => pull_request.checks.iter().any(|check| {
            let is_red_job = check.state.is_red() && check.workflow_run_id.is_some();
            check.state == CheckState::Unknown || (is_red_job && !filter.is_ignored(check))
        }),
    };
    let (assessment, _) = assess_checks(&pull_request.checks, &filter, config);
    // A workflow run that awaits approval is the usual reason why an approved head has no checks.
    let lacks_checks = assessment.status == CheckStatus::Missing
        && config.merge.enabled
        && issue_state.is_some_and(|issue_state| super::pull_request::is_approved(pull_request, issue_state));
    if may_inspect && (needs_inspection || lacks_checks) {
        input.get_inspected_checks(work_item)?;
    }
    Ok(assessment)
}

/// Returns the checks that a ci-fix is given: those that this tick's inspection of the head was assessed to have.
pub(super) fn list_failed_checks(
    work_item: &WorkItem,
    issue_state: &IssueState,
    input: &PlannerInput,
) -> Result<Vec<CheckRun>, DataRequest> {
    let checks = input.get_inspected_checks(work_item)?;
    let inspection = issue_state.head_state.as_ref().and_then(|head_state| head_state.inspection.as_ref());
    let needs_fix = |check: &&CheckRun| {
        check.state == CheckState::Failed
            && inspection
                .is_some_and(|cached| cached.assessment.failed_checks.contains(&compute_fingerprint(&check.name)))
    };
    Ok(checks.iter().filter(needs_fix).cloned().collect())
}

/// Returns true if a change to `check` also changes the rollup.
fn is_in_rollup(check: &CheckRun, pull_request: &PullRequest) -> bool {
    let get_identity = |check: &CheckRun| (check.job_id, check.state.is_pending(), check.state.is_red());
    pull_request.checks.iter().any(|listed| listed.name == check.name && get_identity(listed) == get_identity(check))
}

/// Also returns the check that determines the status.
fn assess_checks<'a>(
    checks: &'a [CheckRun],
    filter: &CheckFilter,
    config: &Config,
) -> (CheckAssessment, Option<&'a CheckRun>) {
    let checks: Vec<_> =
        checks.iter().filter(|check| !(check.state.is_pending() && filter.is_ignored(check))).collect();
    let find_check = |predicate: &dyn Fn(&CheckRun) -> bool| checks.iter().copied().find(|check| predicate(check));
    let is_outage = |check: &CheckRun| check.state == CheckState::NotStarted && !filter.is_ignored(check);
    let failures = || checks.iter().filter(|check| filter.needs_fix(check) || is_outage(check));
    let mut due_reruns: Vec<_> = failures()
        .filter_map(|check| Some(WorkflowRunAttempt { run_id: check.workflow_run_id?, attempt: check.run_attempt? }))
        .filter(|run| run.attempt <= config.ci.reruns)
        .collect();
    due_reruns.sort();
    due_reruns.dedup();
    // GitHub re-runs only a finished run, and a ci-fix must not start before the result of a re-run is known.
    let unfinished_job = find_check(&|check| {
        let is_rerun_due = due_reruns.iter().any(|run| check.workflow_run_id == Some(run.run_id));
        check.state == CheckState::Running && (is_rerun_due || check.run_attempt > Some(1))
    });
    due_reruns.retain(|run| {
        find_check(&|check| check.state == CheckState::Running && check.workflow_run_id == Some(run.run_id)).is_none()
    });
    due_reruns.truncate(MAX_RERUNS_PER_REQUEST);
    let decisive_check = unfinished_job
        .or_else(|| find_check(&|check| filter.needs_fix(check)))
        .or_else(|| find_check(&is_outage))
        .or_else(|| find_check(&|check| check.state == CheckState::Running))
        .or_else(|| find_check(&|check| check.state == CheckState::Failed))
        .or_else(|| find_check(&|check| !matches!(check.state, CheckState::Passed | CheckState::Unknown)))
        .or_else(|| find_check(&|check| check.state == CheckState::Unknown));
    let (status, reason) = match decisive_check {
        Some(check) => describe_check(check, filter),
        None if checks.is_empty() => (CheckStatus::Missing, String::new()),
        None => (CheckStatus::Passed, String::new()),
    };
    let failed_checks = checks.iter().filter(|check| filter.needs_fix(check));
    let failed_checks: BTreeSet<_> = failed_checks.map(|check| compute_fingerprint(&check.name)).collect();
    let failed_checks = failed_checks.into_iter().take(MAX_FAILED_CHECKS).collect();
    (CheckAssessment { status, reason, due_reruns, failed_checks }, decisive_check)
}

fn describe_check(check: &CheckRun, filter: &CheckFilter) -> (CheckStatus, String) {
    let kind = if is_workflow_run(check) { "workflow" } else { "check" };
    let subject = format!("{kind} {}", text::to_code_span(&text::truncate_chars(&check.name, 60)));
    let (cause, reason) = match check.state {
        CheckState::Passed => return (CheckStatus::Passed, String::new()),
        CheckState::Failed if filter.is_actionable(check) => return (CheckStatus::Failed, format!("{subject} failed")),
        CheckState::Failed | CheckState::NotStarted if filter.is_ignored(check) => {
            (WaitCause::IgnoredFailure, format!("{subject} failed, and is in queue.ignore_checks"))
        }
        CheckState::Failed => {
            (WaitCause::RedBase, format!("{subject} also fails on the base branch, so there is no ci-fix"))
        }
        CheckState::NotStarted => (WaitCause::NotStarted, format!("{subject} never started, so there is no ci-fix")),
        CheckState::Running => (WaitCause::PendingCheck, format!("{subject} has not finished")),
        CheckState::AwaitingEnvironment => {
            (WaitCause::CheckNeedsUser, format!("{subject} awaits the approval of its environment"))
        }
        CheckState::Cancelled | CheckState::ActionRequired => (
            WaitCause::CheckNeedsUser,
            format!("{subject} awaits approval to run or was cancelled, so there is no ci-fix"),
        ),
        CheckState::Unknown => (WaitCause::UnverifiedChecks, check.summary.clone()),
    };
    (CheckStatus::Waiting(cause), reason)
}

/// Returns the workflow runs in the rollup that have a job which `/loop rerun` repeats.
pub(super) fn list_rerunnable_runs(pull_request: &PullRequest) -> Vec<u64> {
    let red_jobs = pull_request.checks.iter().filter(|check| check.state.is_red() && check.job_id.is_some());
    // A shadowed job has usually been re-run already, and GitHub rejects the re-run of a run that has passed.
    let are_all_shadowed = red_jobs.clone().all(|check| check.is_shadowed);
    let red_jobs = red_jobs.filter(|check| are_all_shadowed || !check.is_shadowed);
    let mut run_ids: Vec<_> = red_jobs.filter_map(|check| check.workflow_run_id).collect();
    run_ids.sort();
    run_ids.dedup();
    run_ids.truncate(MAX_RERUNS_PER_REQUEST);
    run_ids
}
