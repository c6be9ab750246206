//! Changes a run that another process may be executing.

use std::path::Path;

use anyhow::Result;

use super::{EventLog, RunDirectory, RunHandle, driver_lock};
use crate::{
    context::AppContext,
    domain::{
        model::UserError,
        overnight::{OvernightRun, RunEvent},
    },
    storage::LoopHome,
};

/// Like [`RunHandle::open`], but accepts an invalid configuration. The handle must not start work.
pub fn open_for_stopping(home: &LoopHome, directory: RunDirectory, config: Option<&Path>) -> Result<RunHandle> {
    let event_log = EventLog::open(directory)?;
    let metadata = &event_log.run().metadata;
    let (context, _) =
        AppContext::load_project_leniently(home, &metadata.project, config.or(metadata.config.as_deref()))?;
    Ok(RunHandle::new(event_log, context))
}

pub fn pause_run(handle: &mut RunHandle) -> Result<()> {
    stop_run(handle, OvernightRun::pause)
}

pub fn abort_run(handle: &mut RunHandle) -> Result<()> {
    stop_run(handle, OvernightRun::abort)
}

fn stop_run(handle: &mut RunHandle, step: fn(&OvernightRun) -> Result<Vec<RunEvent>, UserError>) -> Result<()> {
    let was_active = handle.run().is_active();
    match handle.append_events(step) {
        Err(error) if was_active && !handle.run().is_active() => {
            Err(error.context("the run is stopped, but its files are not updated"))
        }
        result => result.and_then(|()| driver_lock::wait_for_driver_exit(handle)),
    }
}

/// Reads the event log only if `STATE.json`, which is much smaller, is invalid.
pub(super) fn is_run_stopped(directory: &RunDirectory) -> bool {
    match directory.read_state() {
        Ok(state) => state.stop_cause.is_some(),
        Err(_) => EventLog::open(directory.clone()).is_ok_and(|log| log.run().stop_cause.is_some()),
    }
}

pub fn retry_tasks(handle: &mut RunHandle, task: Option<&str>, answer: Option<&str>) -> Result<()> {
    let (budget, answer) = (handle.load_state()?.budget, answer.map(|answer| handle.redact(answer)));
    handle.append_events(|run| {
        run.retry_tasks(task.map(|id| run.find_task_index(id)).transpose()?, answer.as_deref(), &budget)
    })
}
