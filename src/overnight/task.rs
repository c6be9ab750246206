//! Runs one task of a headless run as a job.

use anyhow::Result;

use super::{
    RunHandle, brake, documents, guard, jobs, transitions,
    workspace::{self, RunWorkspace},
};
use crate::{
    agent::{AgentRequest, select_backend},
    context::AppContext,
    domain::{
        brake::BrakePolicy,
        budget::Reservation,
        model::{
            Time,
            job::{JobResult, JobStatus},
        },
        overnight::TaskSummary,
    },
    job::{self, JobSpec},
    os::log_error::LogError,
    process::CancellationToken,
};

pub(super) fn run_task(handle: &mut RunHandle, task: usize, workspace: &mut RunWorkspace) -> Result<()> {
    let state = handle.load_state()?;
    let prompt = documents::render_task_prompt(handle, task, &state)?;
    let guard = guard::build_guard(handle, &handle.profile, workspace.repository.path(), &state);
    let label = handle.run().plan.tasks[task].id.to_string();
    let run_agent = |context: &AppContext,
                     spec: JobSpec,
                     cancellation: &CancellationToken,
                     reservation: Reservation| {
        let request = AgentRequest {
            prompt: &prompt,
            cost_limit: reservation.cost_limit,
            guard: Some(&guard),
            ..AgentRequest::default()
        };
        job::run_job(context, &JobSpec { agent: Some(request), takes_snapshot: true, ..spec }, workspace, cancellation)
    };
    let Some(job) = jobs::run_paid_job(handle, &label, run_agent)? else { return Ok(()) };
    let result =
        job.settle_after(handle, |handle, result| record_result(handle, task, result, &guard.brake_policy, workspace))?;
    jobs::apply_agent_exit(handle, &result)
}

fn record_result(
    handle: &mut RunHandle,
    task: usize,
    result: &mut JobResult,
    initial_policy: &BrakePolicy,
    workspace: &mut RunWorkspace,
) -> Result<()> {
    if let (JobStatus::Done | JobStatus::Failed, Some(until)) =
        (result.status, check_edited_thresholds(handle, initial_policy))
    {
        result.status = JobStatus::Braked { until };
    }
    let (mut outcome, mut summary) = TaskSummary::from_job_result(result);
    if !result.holds.is_empty() {
        outcome = summary.record_holds(outcome, &result.holds, &workspace::find_held_directory(handle));
        summary.note = handle.context.redactor.redact(&summary.note);
    }
    transitions::end_task(handle, task, outcome, &summary)?;
    if !result.ignored_new_paths.is_empty() {
        let entry =
            format!("Not committed, because git ignores them: {}", result.format_ignored_paths().replace('\n', ", "));
        handle.write_journal(vec![handle.context.redactor.redact(&entry)])?;
    }
    workspace::commit_and_export(handle, workspace)
}

/// Returns the wake time if the thresholds were edited during the job and now engage the brake. The hook sees an
/// edit immediately, while the supervisor keeps `initial_policy`.
fn check_edited_thresholds(handle: &RunHandle, initial_policy: &BrakePolicy) -> Option<Time> {
    let budget = handle.load_state().or_log("read STATE.json")?.budget;
    let (profile, agent) = (&handle.profile, handle.context.config.agent.resolve_profile(&handle.profile)?);
    let has_hook = select_backend(agent.kind).capabilities().has_hook;
    brake::assess_profile_usage(handle, profile, &budget)
        .or_log("read the usage record")?
        .decision
        .until()
        .filter(|_| has_hook && brake::build_brake_policy(handle, profile, &budget) != *initial_policy)
}
