//! Reads the status of runs.

use anyhow::Result;

use super::RunSelector;
use crate::{
    context::AppContext,
    domain::{
        model::{Time, TimeZone},
        overnight::OvernightRun,
    },
    overnight::{self, RunHandle, RunListing},
};

/// A run at the time `now`.
pub struct RunStatus {
    pub run: OvernightRun,
    pub listing: RunListing,
    pub timezone: TimeZone,
    pub now: Time,
}

impl RunStatus {
    pub(super) fn load(handle: &RunHandle) -> Result<Self> {
        Ok(Self {
            run: handle.run().clone(),
            listing: RunListing::new(handle.directory().clone(), handle.load_state()?),
            timezone: handle.timezone(),
            now: handle.now(),
        })
    }

    /// Returns true if every failed preflight check is waived.
    pub fn has_passed_preflight(&self) -> bool {
        self.run.failing_checks().next().is_none()
    }
}

pub struct RunReport {
    pub markdown: String,
    pub status: RunStatus,
}

pub fn load_status(selector: RunSelector) -> Result<RunStatus> {
    RunStatus::load(&selector.open_run()?)
}

/// Rewrites `MORNING-REPORT.md`, and returns it.
pub fn regenerate_report(selector: RunSelector) -> Result<RunReport> {
    let mut handle = selector.open_run()?;
    Ok(RunReport { markdown: handle.regenerate_report()?, status: RunStatus::load(&handle)? })
}

/// Lists the runs that were started on this machine, newest first.
pub fn list_runs(context: &AppContext) -> Vec<RunListing> {
    overnight::list_runs(&context.home, context.clock.now())
}
