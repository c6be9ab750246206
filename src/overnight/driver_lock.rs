//! The lock that makes one process the only driver of a run.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{RunHandle, registry};
use crate::{
    domain::model::UserError,
    os::{files::Lock, poll::poll_until},
};

/// How long to wait for another driver, which may be exiting, before failing.
const LOCK_CONFLICT_TIMEOUT: Duration = Duration::from_millis(500);
const DRIVER_EXIT_TIMEOUT: Duration = Duration::from_secs(30);
const DRIVER_START_TIMEOUT: Duration = Duration::from_secs(20);

/// Acquires the exclusive driver lock, retrying while status readers hold it shared.
pub(super) fn acquire_driver_lock(handle: &RunHandle) -> Result<Lock> {
    let (directory, mut first_conflict_at) = (handle.directory(), None);
    let try_lock = || match directory.try_lock_driver().transpose() {
        None if directory.is_driver_running() => {
            let conflict_duration = first_conflict_at.get_or_insert_with(Instant::now).elapsed();
            (conflict_duration >= LOCK_CONFLICT_TIMEOUT).then_some(None)
        }
        attempt => attempt.map(Some),
    };
    poll_until(DRIVER_EXIT_TIMEOUT, try_lock)
        .flatten()
        .ok_or_else(|| already_running_error(handle, "another process"))?
}

/// Releases `driver_lock` and starts the driver as a background process.
pub(super) fn detach_driver(handle: &RunHandle, driver_lock: Lock) -> Result<()> {
    drop(driver_lock);
    let directory = handle.directory();
    registry::spawn_driver(directory, &handle.run().metadata.project)?;
    let has_started = || Ok(directory.is_driver_running() || !directory.read_state()?.is_active());
    let check_started = || has_started().map(|has_started| has_started.then_some(())).transpose();
    poll_until(DRIVER_START_TIMEOUT, check_started).with_context(|| {
        format!("the run's background process did not start; see {}", directory.file("driver.log").display())
    })?
}

/// Waits up to `DRIVER_EXIT_TIMEOUT` for the driver to stop its agent and save the work, so that the next command
/// finds the run idle.
pub(super) fn wait_for_driver_exit(handle: &mut RunHandle) -> Result<()> {
    poll_until(DRIVER_EXIT_TIMEOUT, || (!handle.directory().is_driver_running()).then_some(()));
    handle.refresh()
}

pub(super) fn already_running_error(handle: &RunHandle, owner: &str) -> UserError {
    UserError::new(format!("run {} is already running in {owner}", handle.run().metadata.id))
        .with_hint("`loop run status` shows how it is going; `loop run pause` stops it, and then it can be resumed")
}
