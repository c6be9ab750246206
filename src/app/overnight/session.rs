//! The steps of a run that a Claude Code session executes.

use anyhow::Result;

use super::RunSelector;
use crate::overnight::{Caller, SessionDriver, overview};

/// Returns the session's next instruction.
pub fn dispatch_next_task(selector: RunSelector) -> Result<String> {
    SessionDriver::new(&mut selector.open_run()?, &Caller::from_environment()).dispatch_next_task()
}

/// Records `summary` for the task in progress, and returns the session's next instruction.
pub fn record_task(selector: RunSelector, task_id: &str, summary: &str) -> Result<String> {
    let (mut handle, caller) = (selector.open_run()?, Caller::from_environment());
    let mut driver = SessionDriver::new(&mut handle, &caller);
    driver.record_task_summary(task_id, summary)?;
    driver.dispatch_next_task()
}

/// Sleeps until the wake time, runs the council if it is due, and returns the run's headline.
pub fn wait_for_tasks(selector: RunSelector) -> Result<String> {
    let mut handle = selector.open_run()?;
    SessionDriver::new(&mut handle, &Caller::from_environment()).wait_for_tasks()?;
    Ok(overview::format_headline(handle.run(), handle.timezone()))
}
