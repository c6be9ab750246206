//! Runs a council round within the run's limits.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{RunHandle, documents, jobs, profiles, transitions};
use crate::{
    council::{self, ReviewRequest, ReviewerLauncher, ReviewerPrompt, ReviewerRunner},
    domain::{
        council::{roles, verdict::ReviewerResult},
        model::{Oid, hold, job::JobStatus},
        overnight::{Phase, RunEvent},
    },
    job::{self, JobSpec, JobWorkspace},
    os::signals,
};

/// Runs one council round on `workspace`. The brake can end it early.
pub(super) fn run_council_round(
    handle: &mut RunHandle,
    workspace: &mut dyn JobWorkspace,
    head: Option<Oid>,
) -> Result<()> {
    let mut result = jobs::with_job_spec(handle, "gates", |context, spec, cancellation| {
        // The snapshot lists the ignored files, without which the gates must pass.
        job::run_job(context, &JobSpec { takes_snapshot: true, runs_gates: true, ..spec }, workspace, cancellation)
    })?;
    workspace.sanitize()?;
    let (work_directory, path_list) = (workspace.path(), result.format_ignored_paths());
    if let Some(gate) = result.gates.last_mut().filter(|_| result.gates_need_ignored_paths) {
        gate.passed = false;
        gate.output_tail = format!("The gates pass only with ignored files, which are not committed:\n{path_list}");
    }
    ensure!(result.holds.is_empty(), "the gates cannot run: {}", hold::format_holds(&result.holds));
    if result.status == JobStatus::Interrupted {
        return Ok(());
    }
    let (run, objective) = (handle.run(), documents::render_review_objective(handle.run()));
    let (base, panel, cached_results) =
        (run.base.clone(), roles::with_domain_roles(&run.spec.roles), run.reviewer_results_for(head.as_ref()));
    let request =
        ReviewRequest { objective: &objective, base: base.as_ref(), gates: &result.gates, panel, cached_results };
    match council::run_review(&request, &mut CouncilRound { handle, work_directory, head }) {
        Ok(verdict) => handle.append_events(|run| Ok(run.record_verdict(verdict))),
        Err(ReviewError::Stopped) => Ok(()),
        Err(ReviewError::Failed(error)) => Err(error),
    }
}

struct CouncilRound<'a> {
    handle: &'a mut RunHandle,
    work_directory: &'a Path,
    head: Option<Oid>,
}

enum ReviewError {
    Stopped,
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for ReviewError {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl CouncilRound<'_> {
    fn ensure_active(&self) -> Result<(), ReviewError> {
        (self.handle.run().phase == Phase::Council && !signals::is_shutdown_requested())
            .then_some(())
            .ok_or(ReviewError::Stopped)
    }
}

impl ReviewerRunner for CouncilRound<'_> {
    type Error = ReviewError;

    fn run_prompt(&mut self, reviewer_prompt: &ReviewerPrompt) -> Result<Option<Value>, ReviewError> {
        loop {
            transitions::advance(self.handle)?;
            self.ensure_active()?;
            let work_directory = self.work_directory;
            let job =
                jobs::run_paid_job(self.handle, reviewer_prompt.role, |context, spec, cancellation, reservation| {
                    ReviewerLauncher { context, spec, work_directory, cancellation }
                        .run_reviewer(reviewer_prompt, reservation)
                })?;
            let result = job.ok_or(ReviewError::Stopped)?.settle_after(self.handle, |_, _| Ok(()))?;
            if result.structured_output.is_some() {
                return Ok(result.structured_output);
            }
            jobs::apply_agent_exit(self.handle, &result)?;
            self.handle.refresh()?;
            self.ensure_active()?;
            // Switching to a fallback does not consume the retry, which is for an invalid answer.
            let is_account_held = matches!(result.status, JobStatus::AgentUnavailable | JobStatus::Braked { .. });
            let next_profile = profiles::select_profile(self.handle, &self.handle.load_state()?.budget)?.profile;
            if !is_account_held || next_profile == self.handle.profile {
                return Ok(None);
            }
        }
    }

    fn record_result(&mut self, result: &ReviewerResult) -> Result<(), ReviewError> {
        Ok(self.handle.append_event(RunEvent::ReviewerFinished { head: self.head.clone(), result: result.clone() })?)
    }
}
