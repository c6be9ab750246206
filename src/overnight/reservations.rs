//! Reserves for a run's next job, and puts the run to sleep while a shared limit allows none.

use anyhow::Result;
use chrono::TimeDelta;

use super::{
    RunHandle,
    run_ledger::{self, RunLedger},
};
use crate::{
    domain::{
        budget::{JobKind, JobRequest, Refusal, Release},
        config::Config,
        issues::state::Lease,
        model::{LeaseId, Time},
        overnight::{RunEvent, StopCause, TaskOutcome},
    },
    ledger::{FileLedgerStore, Ledger},
    os::log_error::LogError,
    tick::ReservedJob,
};

/// How often a run checks whether the jobs that have reserved the rest of a limit have left any of it.
const SETTLEMENT_POLL_INTERVAL: TimeDelta = TimeDelta::minutes(5);
/// Prevents a busy loop at midnight if this machine's clock is seconds ahead of GitHub's.
const MIN_SLEEP_DURATION: TimeDelta = TimeDelta::minutes(1);

/// Returns `None`, with the run asleep, if no job can be reserved. The task in progress then ends at no attempt.
pub(super) fn reserve_or_sleep(handle: &mut RunHandle, kind: JobKind) -> Result<Option<(RunLedger, ReservedJob)>> {
    let budget = handle.load_state()?.budget;
    let is_session_task = kind == JobKind::SessionTask;
    let request = JobRequest {
        id: if is_session_task { get_session_job_id(handle) } else { generate_job_id() },
        kind,
        timeout: Lease::compute_duration(&handle.context.config),
        is_detached: is_session_task,
        account: handle.run().build_account(&budget),
        shared_day: None,
    };
    let result = RunLedger::open(&handle.context, handle.run())
        .and_then(|run_ledger| Ok(run_ledger.reserve(&request)?.map(|job| (run_ledger, job))));
    let refusal = match result {
        Ok(Ok(reserved)) => return Ok(Some(reserved)),
        Ok(Err(refusal)) => Ok(refusal),
        Err(error) => Err(handle.redact(&format!("{error:#}"))),
    };
    let now = handle.now();
    handle.append_events(|run| {
        let task_end = run.current_task.map(|task| RunEvent::TaskEnded {
            task,
            outcome: TaskOutcome::Outage,
            note: String::new(),
        });
        let sleep_events = match refusal {
            Ok(refusal) => run.sleep(build_stop_cause(refusal, now), &budget),
            Err(reason) => run.back_off(&reason, &budget, now),
        };
        Ok(task_end.into_iter().chain(sleep_events).collect())
    })?;
    Ok(None)
}

/// Subjects the task that a session has just been given to the shared limits, if there are any.
pub(super) fn reserve_session_task(handle: &mut RunHandle) -> Result<()> {
    let Config { budget, machine, .. } = run_ledger::reload_machine_limits(&handle.context);
    if machine.has_limits() || budget.daily_usd.or(budget.per_run_usd).is_some() {
        reserve_or_sleep(handle, JobKind::SessionTask)?;
    }
    Ok(())
}

fn build_stop_cause(Refusal { limit, message, release }: Refusal, now: Time) -> StopCause {
    let until = match release {
        Release::OnSettlement => Some(now + SETTLEMENT_POLL_INTERVAL),
        Release::At(until) => Some(until.max(now + MIN_SLEEP_DURATION)),
        Release::Never => None,
    };
    StopCause::Ceiling { limit, message, until }
}

fn generate_job_id() -> LeaseId {
    LeaseId(format!("run-{:012x}", fastrand::u64(..1 << 48)))
}

/// A session works on one task at a time, and another process ends it.
fn get_session_job_id(handle: &RunHandle) -> LeaseId {
    LeaseId(format!("session-{}", handle.run().metadata.key))
}

/// Calls `operation` with the ledger, for what does not depend on the repository. Starts no process.
fn with_machine_ledger<T>(handle: &RunHandle, operation: impl FnOnce(&Ledger) -> T) -> T {
    let (store, config) = (FileLedgerStore::new(&handle.context), run_ledger::reload_machine_limits(&handle.context));
    operation(&Ledger::new(&store, run_ledger::get_local_key(&handle.context), &config))
}

/// Frees the slot that a session's task has in `machine.max_parallel`.
pub(super) fn release_session_task(handle: &RunHandle) {
    with_machine_ledger(handle, |ledger| ledger.cancel(&get_session_job_id(handle))).or_log("release a session's task");
}

/// Returns true if the run sleeps for a `[machine]` limit that now allows a job.
pub(super) fn is_machine_limit_released(handle: &RunHandle) -> Result<bool> {
    if !matches!(handle.run().stop_cause, Some(StopCause::Ceiling { limit, .. }) if limit.is_machine_wide()) {
        return Ok(false);
    }
    with_machine_ledger(handle, |ledger| ledger.has_machine_capacity())
}
