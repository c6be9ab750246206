//! Changes a run that another process may be executing.

use anyhow::Result;

use super::{RunSelector, status::RunStatus};
use crate::{
    overnight::{RunHandle, control},
    storage::LoopHome,
};

pub fn pause_run(selector: RunSelector) -> Result<RunStatus> {
    stop_run(selector, control::pause_run)
}

pub fn abort_run(selector: RunSelector) -> Result<RunStatus> {
    stop_run(selector, control::abort_run)
}

fn stop_run(selector: RunSelector, stop: fn(&mut RunHandle) -> Result<()>) -> Result<RunStatus> {
    let config = selector.options.config.as_deref();
    let mut handle = control::open_for_stopping(&LoopHome::locate()?, selector.find_directory()?, config)?;
    stop(&mut handle)?;
    RunStatus::load(&handle)
}

/// Resets the attempts of the task `task_id`, or of every task that needs input or is out of attempts.
pub fn retry_tasks(selector: RunSelector, task_id: Option<&str>, answer: Option<&str>) -> Result<RunStatus> {
    update_run(selector, |handle| control::retry_tasks(handle, task_id, answer))
}

pub(super) fn update_run(
    selector: RunSelector,
    update: impl FnOnce(&mut RunHandle) -> Result<()>,
) -> Result<RunStatus> {
    let mut handle = selector.open_run()?;
    update(&mut handle)?;
    RunStatus::load(&handle)
}
