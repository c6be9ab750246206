//! The settings, reservation and settlement of each job of a run.

use anyhow::Result;

use super::{RunHandle, brake, control, profiles, reservations, run_ledger::RunLedger, transitions};
use crate::{
    context::AppContext,
    domain::{
        budget::{JobKind, Reservation},
        model::{
            Usd,
            job::{JobResult, JobStatus},
        },
        overnight::{Phase, RunEvent, StopCause},
    },
    job::{JobSpec, LogStore},
    os::signals,
    process::{self, CancellationToken},
    tick::ReservedJob,
};

/// Calls `operation` with the run's brake thresholds, a spec that has a new log and no step enabled, and a token that a
/// pause or a signal cancels. The deadline is the earlier of `agent.timeout` and the run's deadline.
pub(super) fn with_job_spec<T>(
    handle: &RunHandle,
    label: &str,
    operation: impl FnOnce(&AppContext, JobSpec, &CancellationToken) -> T,
) -> Result<T> {
    let budget = handle.load_state()?.budget;
    let mut context = handle.context.with_profile(&handle.profile)?;
    context.config.brake = brake::build_brake_policy(handle, &handle.profile, &budget).brake;
    let timeout_at = handle.now() + context.config.agent.timeout.to_time_delta();
    let job_deadline = handle.run().deadline(&budget).map_or(timeout_at, |deadline| deadline.min(timeout_at));
    let is_stopped = || control::is_run_stopped(handle.directory());
    let log = LogStore::for_overnight_run(handle.directory().file("logs")).create_log(label, &context.redactor)?;
    let task = handle.run().current_task.map(|task| ("LOOP_TASK", handle.run().plan.tasks[task].id.to_string()));
    let action = if handle.run().phase == Phase::Council { "review" } else { "task" };
    let variables: Vec<_> = [("LOOP_ACTION", action.into()), ("LOOP_RUN", handle.run().metadata.id.clone())]
        .into_iter()
        .chain(task)
        .collect();
    Ok(process::cancel_when(&signals::create_shutdown_token(), is_stopped, |cancellation| {
        operation(&context, JobSpec::new(job_deadline, &log, &variables), cancellation)
    }))
}

/// A job that has ended, and whose reservation is still open.
#[must_use]
pub(super) struct UnsettledJob {
    run_ledger: RunLedger,
    reserved_job: ReservedJob,
    /// An error means that no agent started.
    result: Result<JobResult>,
}

/// Reserves for a job, and runs it as [`with_job_spec`] does. Returns `None`, with the run asleep, if a limit allows no
/// job now.
pub(super) fn run_paid_job(
    handle: &mut RunHandle,
    label: &str,
    operation: impl FnOnce(&AppContext, JobSpec, &CancellationToken, Reservation) -> JobResult,
) -> Result<Option<UnsettledJob>> {
    let Some((run_ledger, reserved_job)) = reservations::reserve_or_sleep(handle, JobKind::RunJob)? else {
        return Ok(None);
    };
    let reservation = reserved_job.reservation;
    if reservation.cost_limit.is_some()
        && let Err(error) = handle.append_event(RunEvent::BudgetReserved(reservation.cost_limit))
    {
        return run_ledger.settle(&reserved_job.id, Some(Usd::ZERO)).and(Err(error));
    }
    let result =
        with_job_spec(handle, label, |context, spec, cancellation| operation(context, spec, cancellation, reservation));
    Ok(Some(UnsettledJob { run_ledger, reserved_job, result }))
}

impl UnsettledJob {
    /// Calls `record_result`, and then settles even if that failed. In this order a kill loses no work, and only
    /// overestimates the cost.
    pub fn settle_after(
        self,
        handle: &mut RunHandle,
        record_result: impl FnOnce(&mut RunHandle, &mut JobResult) -> Result<()>,
    ) -> Result<JobResult> {
        let Self { run_ledger, reserved_job: ReservedJob { id, reservation }, result } = self;
        let cost = result.as_ref().map_or(Some(Usd::ZERO), |result| result.cost);
        let result = result.and_then(|mut result| record_result(handle, &mut result).map(|()| result));
        // An unknown cost appends no event, so the whole reservation stays charged.
        let event = cost.filter(|cost| reservation.cost_limit.is_some() || !cost.is_zero()).map(RunEvent::CostSettled);
        let append_result = event.map_or(Ok(()), |event| handle.append_event(event));
        let settle_result = append_result.and(run_ledger.settle(&id, cost));
        result.and_then(|result| settle_result.map(|()| result))
    }
}

/// Puts the run to sleep if the agent exited because of an outage or the brake.
pub(super) fn apply_agent_exit(handle: &mut RunHandle, result: &JobResult) -> Result<()> {
    match result.status {
        JobStatus::AgentUnavailable if result.summary.trim().is_empty() => {
            transitions::fall_back_or_back_off(handle, "the agent is unavailable")
        }
        JobStatus::AgentUnavailable => transitions::fall_back_or_back_off(handle, &result.summary),
        // The thresholds may have been raised since the agent started.
        JobStatus::Braked { .. } => {
            let budget = handle.load_state()?.budget;
            let Some(until) = profiles::select_profile(handle, &budget)?.wake_at else { return Ok(()) };
            handle.append_events(|run| Ok(run.sleep(StopCause::Usage { until }, &budget)))
        }
        _ => Ok(()),
    }
}
