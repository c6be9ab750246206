//! What earlier runs of the tick workflow did, which a runner cannot remember.

use chrono::TimeDelta;
use serde::Deserialize;

use super::{GitHub, JOB_PREFIX, Result, WORKFLOW_FILE, error::IgnoreStatuses};
use crate::domain::{issues::state::Lease, model::Time};

const PAGE_SIZE: usize = 100;
/// Covers a day of runs at the shortest interval, five minutes.
const MAX_RUN_PAGES: usize = 4;
/// The step of the `work` job that starts the agent.
const AGENT_STEP_NAME: &str = "Work";

/// The jobs of all attempts of a workflow run. Empty if they cannot be listed completely.
#[derive(Default, Deserialize)]
pub struct WorkflowJobs {
    total_count: usize,
    jobs: Vec<WorkflowJob>,
}

#[derive(Deserialize)]
struct WorkflowJob {
    name: String,
    conclusion: Option<String>,
    completed_at: Option<Time>,
    #[serde(default)]
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    name: String,
    conclusion: Option<String>,
}

impl WorkflowJob {
    fn has_failed(&self) -> bool {
        matches!(self.conclusion.as_deref(), Some("failure" | "cancelled" | "timed_out"))
    }

    /// A job that got no runner has no steps.
    fn has_failed_before_agent_step(&self) -> bool {
        let mut agent_steps = self.steps.iter().filter(|step| step.name == AGENT_STEP_NAME).peekable();
        self.has_failed()
            && (self.steps.is_empty() || agent_steps.peek().is_some())
            && agent_steps.all(|step| step.conclusion.as_deref() == Some("skipped"))
    }
}

impl WorkflowJobs {
    pub fn are_all_completed(&self) -> bool {
        self.jobs.iter().all(|job| job.conclusion.is_some())
    }

    /// Returns true only on evidence, so it is false for a workflow whose jobs have other names.
    pub fn prove_agent_never_started(&self, lease: &Lease) -> bool {
        let find_jobs = |name: &str| -> Vec<_> {
            let name = format!("{JOB_PREFIX}{name}");
            // A job that ended before the reservation belongs to an earlier attempt of the run.
            let is_current = |job: &&WorkflowJob| job.completed_at.is_none_or(|time| time >= lease.started_at);
            self.jobs.iter().filter(|job| job.name == name).filter(is_current).collect()
        };
        let (decide_jobs, work_jobs) =
            (find_jobs("decide"), find_jobs(&format!("work ({} {})", lease.action, lease.issue)));
        if work_jobs.is_empty() {
            !decide_jobs.is_empty() && decide_jobs.iter().all(|job| job.has_failed())
        } else {
            work_jobs.iter().all(|job| job.has_failed_before_agent_step())
        }
    }
}

impl GitHub {
    pub fn fetch_workflow_jobs(&self, run_id: u64) -> Result<WorkflowJobs> {
        let path = format!("actions/runs/{run_id}/jobs?filter=all&per_page={PAGE_SIZE}");
        let jobs = self.get::<WorkflowJobs>(&path).ignore_statuses(&[403, 404])?;
        Ok(jobs.filter(|list| list.jobs.len() == list.total_count).unwrap_or_default())
    }

    /// Returns true if a scheduled run of the tick workflow failed at least `duration` ago, and none has succeeded since.
    pub fn has_workflow_failed_for(&self, duration: TimeDelta) -> Result<bool> {
        #[derive(Deserialize)]
        struct Workflow {
            updated_at: Time,
        }
        #[derive(Deserialize)]
        struct RunList {
            workflow_runs: Vec<Run>,
        }
        #[derive(Deserialize)]
        struct Run {
            created_at: Time,
            conclusion: Option<String>,
        }
        let workflow_path = format!("actions/workflows/{WORKFLOW_FILE}");
        let Workflow { updated_at } = self.get(&workflow_path)?;
        let since = self.server_now() - duration;
        // The workflow gets the whole `duration` again after it is enabled.
        if updated_at > since {
            return Ok(false);
        }
        for page in 1..=MAX_RUN_PAGES {
            // A run for another event can succeed without a tick.
            let path = format!("{workflow_path}/runs?event=schedule&per_page={PAGE_SIZE}&page={page}");
            let runs = self.get::<RunList>(&path)?.workflow_runs;
            for run in &runs {
                match run.conclusion.as_deref() {
                    Some("success") => return Ok(false),
                    Some("failure") if run.created_at <= since => return Ok(true),
                    _ => {}
                }
            }
            if runs.len() < PAGE_SIZE {
                break;
            }
        }
        Ok(false)
    }
}
