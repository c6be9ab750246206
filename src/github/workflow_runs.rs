//! Inspects and re-runs a commit's workflow runs. The rollup omits a run that has no jobs, and does not say which
//! attempt a job belongs to or whether it started.

use std::{cmp::Reverse, collections::BTreeMap};

use http::Method;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    GitHub, Result, WORKFLOW_FILE,
    checks::{build_placeholder_check, is_own_check, is_skipped, parse_check_state},
    error::IgnoreStatuses,
    graphql::{MAX_PAGES, page_limit_error},
};
use crate::domain::model::{
    Oid,
    repo_snapshot::{CheckRun, CheckState},
};

const PAGE_SIZE: usize = 100;
/// Each cancelled job costs a request. Further ones remain `Cancelled`.
const MAX_INSPECTED_CANCELLED_JOBS: usize = 10;
/// Lowercase fragments of the annotations that distinguish GitHub's cancellations from a user's.
const TIMEOUT_ANNOTATION: &str = "maximum execution time";
const NOT_STARTED_ANNOTATIONS: [&str; 3] = ["was not started", "was not acquired", "awaiting a runner"];

#[derive(Deserialize)]
struct ListPage<T> {
    #[serde(alias = "workflow_runs", alias = "jobs")]
    entries: Vec<T>,
}

#[derive(Deserialize)]
struct WorkflowRun {
    id: u64,
    name: Option<String>,
    path: String,
    workflow_id: u64,
    event: String,
    run_attempt: Option<u32>,
    status: Option<String>,
    conclusion: Option<String>,
}

#[derive(Clone, Deserialize)]
struct Job {
    id: u64,
    name: String,
    status: String,
    conclusion: Option<String>,
    steps: Option<Vec<Step>>,
}

#[derive(Clone, Deserialize)]
struct Step {
    name: String,
    conclusion: Option<String>,
}

impl Job {
    fn is_skipped(&self) -> bool {
        is_skipped(self.conclusion.as_deref())
    }
}

/// Returns `name` without matrix values or the job of a called workflow, which a skipped job's name lacks.
fn strip_name_suffix(name: &str) -> &str {
    [" (", " / "].into_iter().fold(name, |name, separator| name.split(separator).next().unwrap_or(name))
}

/// Returns true if `later_jobs` include a skipped job for `name`, and no executed one.
fn is_only_skipped(name: &str, later_jobs: &[Job]) -> bool {
    later_jobs.iter().any(|job| job.is_skipped() && strip_name_suffix(&job.name) == strip_name_suffix(name))
        && !later_jobs.iter().any(|job| !job.is_skipped() && job.name == name)
}

impl WorkflowRun {
    fn get_state(&self) -> CheckState {
        parse_check_state(self.status.as_deref(), self.conclusion.as_deref())
    }

    /// `path` can end with `@ref`.
    fn is_own_workflow(&self) -> bool {
        self.path.split('@').next().and_then(|path| path.rsplit('/').next()) == Some(WORKFLOW_FILE)
    }

    /// Returns a check that represents the run, unless it has passed or one of `jobs` accounts for its state.
    fn to_check(&self, jobs: &[CheckRun]) -> Option<CheckRun> {
        let run_state = self.get_state();
        let is_explained = jobs.iter().any(|job| {
            (run_state.is_pending() && job.state.is_pending()) || (run_state.is_red() && job.state.is_red())
        });
        (run_state != CheckState::Passed && !is_explained).then(|| CheckRun {
            name: self.name.clone().unwrap_or_else(|| self.path.clone()),
            // A run fails without a failed job if GitHub cannot create the job, as with an invalid workflow file.
            state: if run_state == CheckState::Failed { CheckState::NotStarted } else { run_state },
            workflow_run_id: Some(self.id),
            // Identifies a re-run that has no new jobs yet. A run without a failed job has nothing to re-run.
            run_attempt: self.run_attempt.filter(|_| run_state.is_pending()),
            ..CheckRun::default()
        })
    }
}

impl GitHub {
    /// Returns `checks`, the rollup of `commit`, corrected and completed from the commit's workflow runs.
    pub fn inspect_checks(&self, commit: &Oid, mut checks: Vec<CheckRun>) -> Result<Vec<CheckRun>> {
        let mut runs = match self.fetch_list::<WorkflowRun>(&format!("actions/runs?head_sha={commit}")) {
            Err(error) if error.status() == Some(403) => {
                let summary = "the token may not read its workflow runs; give it read access to Actions";
                checks.push(build_placeholder_check(CheckState::Unknown, summary));
                return Ok(checks);
            }
            // An Enterprise Server without Actions responds with 404.
            result => result.ignore_statuses(&[404])?.unwrap_or_default(),
        };
        runs.sort_by_key(|run| Reverse(run.id));
        let mut runs_by_trigger = BTreeMap::<_, Vec<_>>::new();
        // A skipped run supersedes no earlier one.
        for run in runs.iter().filter(|run| !run.is_own_workflow() && !is_skipped(run.conclusion.as_deref())) {
            runs_by_trigger.entry((run.workflow_id, &run.event)).or_default().push(run);
        }
        let mut remaining_annotation_fetches = MAX_INSPECTED_CANCELLED_JOBS;
        for runs in runs_by_trigger.into_values() {
            self.inspect_runs(&runs, &mut checks, &mut remaining_annotation_fetches)?;
        }
        checks.retain(|check| !is_own_check(check));
        Ok(checks)
    }

    /// Corrects `checks` from `runs`, which have one workflow and one event and are ordered newest first.
    fn inspect_runs(
        &self,
        runs: &[&WorkflowRun],
        checks: &mut Vec<CheckRun>,
        remaining_annotation_fetches: &mut usize,
    ) -> Result<()> {
        let is_unsuccessful = |run: &&WorkflowRun| {
            run.get_state() != CheckState::Passed
                || checks.iter().any(|check| check.workflow_run_id == Some(run.id) && check.state != CheckState::Passed)
        };
        let run_count = runs.iter().rposition(is_unsuccessful).map_or(0, |index| index + 1);
        let mut later_jobs: Vec<Job> = Vec::new();
        for (index, run) in runs[..run_count].iter().enumerate() {
            let jobs: Vec<Job> = self.fetch_list(&format!("actions/runs/{}/jobs?filter=latest", run.id))?;
            let listed_checks: Vec<_> = checks.extract_if(.., |check| check.workflow_run_id == Some(run.id)).collect();
            let is_latest = index == 0;
            let mut run_checks = Vec::new();
            for job in jobs.iter().filter(|job| is_latest || is_only_skipped(&job.name, &later_jobs)) {
                let listed_check = listed_checks.iter().find(|check| check.job_id == Some(job.id));
                run_checks.push(self.classify_job(job.clone(), run, listed_check, remaining_annotation_fetches)?);
            }
            // An unfinished run may still start a job that the later runs skipped.
            if is_latest || (run.get_state().is_pending() && later_jobs.iter().any(Job::is_skipped)) {
                run_checks.extend(run.to_check(&run_checks));
            }
            // A concurrency group or a re-run replaces cancelled jobs, possibly by jobs with other names.
            let remaining_checks = listed_checks.into_iter().filter(|check| {
                check.job_id.is_some()
                    && !check.is_shadowed
                    && check.state != CheckState::Cancelled
                    && run_checks.iter().all(|other| other.name != check.name || other.job_id.is_none())
            });
            for check in remaining_checks {
                // A step can attach a check run that is not a job, such as a test report.
                let is_job = jobs.iter().any(|job| job.name == check.name);
                checks.push(CheckRun { workflow_run_id: check.workflow_run_id.filter(|_| is_job), ..check });
            }
            checks.extend(run_checks);
            later_jobs.extend(jobs);
        }
        Ok(())
    }

    /// `listed_check` is the rollup's entry for `job`.
    fn classify_job(
        &self,
        job: Job,
        run: &WorkflowRun,
        listed_check: Option<&CheckRun>,
        remaining_annotation_fetches: &mut usize,
    ) -> Result<CheckRun> {
        let steps = job.steps.unwrap_or_default();
        let mut state = parse_check_state(Some(&job.status), job.conclusion.as_deref());
        let summary = listed_check.map(|check| check.summary.clone()).unwrap_or_default();
        // A job that never started fails its run and has no title. So this is a check run that a step attached.
        if state == CheckState::Failed
            && steps.is_empty()
            && (run.get_state() == CheckState::Passed || !summary.is_empty())
        {
            return Ok(CheckRun { name: job.name, state, job_id: Some(job.id), summary, ..CheckRun::default() });
        }
        if state == CheckState::Cancelled && *remaining_annotation_fetches > 0 {
            *remaining_annotation_fetches -= 1;
            let annotations = self.fetch_check_annotations(job.id)?.into_iter();
            let messages = annotations.filter_map(|annotation| annotation.message).collect::<String>().to_lowercase();
            if steps.is_empty() && NOT_STARTED_ANNOTATIONS.iter().any(|fragment| messages.contains(fragment)) {
                state = CheckState::NotStarted;
            } else if messages.contains(TIMEOUT_ANNOTATION) {
                state = CheckState::Failed;
            }
        }
        let is_red_step = |step: &&Step| parse_check_state(None, step.conclusion.as_deref()).is_red();
        Ok(CheckRun {
            name: job.name,
            state: if state == CheckState::Failed && steps.is_empty() { CheckState::NotStarted } else { state },
            job_id: Some(job.id),
            workflow_run_id: Some(run.id),
            run_attempt: Some(run.run_attempt.unwrap_or(1)),
            failed_step: steps.iter().find(is_red_step).map(|step| step.name.clone()).unwrap_or_default(),
            ..CheckRun::default()
        })
    }

    /// `path` must have a query string.
    fn fetch_list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let mut entries = Vec::new();
        for page in 1..=MAX_PAGES {
            entries.extend(self.get::<ListPage<T>>(&format!("{path}&per_page={PAGE_SIZE}&page={page}"))?.entries);
            if entries.len() < page * PAGE_SIZE {
                return Ok(entries);
            }
        }
        Err(page_limit_error())
    }

    /// Re-runs the failed and cancelled jobs of each run. A rejected run does not prevent the others.
    pub fn rerun_failed_jobs(&self, run_ids: impl IntoIterator<Item = u64>) -> Result<()> {
        let mut result = Ok(());
        for run_id in run_ids {
            let path = format!("actions/runs/{run_id}/rerun-failed-jobs");
            match self.send_without_response(Method::POST, &path, Value::Null) {
                Err(error) if error.status().is_some() => result = Err(error),
                other => other?,
            }
        }
        result
    }
}
