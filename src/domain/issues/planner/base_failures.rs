//! Tracks which checks fail on a base branch. A failure outlasts a new commit or a re-run, until the check has a result.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::{DataRequest, PlannerInput, WorkItem, events::compute_fingerprint};
use crate::domain::{
    issues::state::{BaseFailures, RepoState},
    model::{
        Time,
        repo_snapshot::{CheckRun, CheckState, PullRequest},
    },
};

/// Bounds the size of the state. Further checks count only while the rollup lists them as failed.
const MAX_STORED_FAILURES: usize = 100;
/// A check that is absent from the base's head for this long is assumed not to run on it.
const ABSENT_CHECK_RETENTION: TimeDelta = TimeDelta::hours(1);

/// Updates the stored failures of the base of `pull_request`, and returns the fingerprints of the checks' names.
pub(super) fn update_base_failures(
    state: &mut RepoState,
    work_item: &WorkItem,
    pull_request: &PullRequest,
    input: &PlannerInput,
    now: Time,
    may_inspect: bool,
) -> Result<BTreeSet<String>, DataRequest> {
    let base = input.repo_snapshot.find_base(&pull_request.base);
    let Some((base, Some(head))) = base.map(|base| (base, &base.head)) else { return Ok(BTreeSet::new()) };
    let mut failures = state.base_failures.remove(&base.name).unwrap_or_default();
    apply_results(&mut failures, &base.checks, now);
    // A cancelled job may have exceeded its time limit, and a shadowed one may have been re-run.
    let ambiguous_jobs = base
        .checks
        .iter()
        .filter(|check| check.is_shadowed || (check.state == CheckState::Cancelled && check.workflow_run_id.is_some()));
    let job_ids: Vec<_> = ambiguous_jobs.clone().map(|job| job.job_id).collect();
    let fingerprint = (!job_ids.is_empty()).then(|| compute_fingerprint(&job_ids));
    failures.inspected_jobs.take_if(|inspected| Some(&*inspected) != fingerprint.as_ref());
    let is_red_on_head =
        |job: &CheckRun| pull_request.checks.iter().any(|check| check.name == job.name && check.state.is_red());
    if may_inspect && failures.inspected_jobs.is_none() && ambiguous_jobs.clone().any(is_red_on_head) {
        let request = || DataRequest::BaseInspection(work_item.number, head.clone(), base.checks.clone());
        apply_results(&mut failures, input.inspected_bases.get(head).ok_or_else(request)?, now);
        failures.inspected_jobs = fingerprint;
    }
    let names = failures.checks.keys().cloned().collect();
    failures.checks = failures.checks.into_iter().take(MAX_STORED_FAILURES).collect();
    if failures != BaseFailures::default() {
        state.base_failures.insert(base.name.clone(), failures);
    }
    Ok(names)
}

fn apply_results(failures: &mut BaseFailures, checks: &[CheckRun], now: Time) {
    let has_pending_job = checks.iter().any(|check| check.state.is_pending() && check.workflow_run_id.is_some());
    let results: Vec<_> = checks.iter().map(|check| (compute_fingerprint(&check.name), check.state)).collect();
    failures.checks.retain(|name, absent_since| {
        let mut states = results.iter().filter(|(other, _)| other == name).map(|(_, state)| *state).peekable();
        if states.peek().is_none() {
            // GitHub lists a job only once the jobs that it needs have finished.
            return now - *absent_since.get_or_insert(now) < ABSENT_CHECK_RETENTION || has_pending_job;
        }
        *absent_since = None;
        states.any(|state| state != CheckState::Passed)
    });
    let is_rerunning = |job: &CheckRun| checks.iter().any(|check| check.name == job.name && check.state.is_pending());
    let failed_checks =
        checks.iter().filter(|check| check.state == CheckState::Failed && (!check.is_shadowed || is_rerunning(check)));
    failures.checks.extend(failed_checks.map(|check| (compute_fingerprint(&check.name), None)));
}
