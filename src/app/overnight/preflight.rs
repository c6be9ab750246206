//! `loop run preflight`, and the preflight that `loop run go` repeats.

use anyhow::Result;

use crate::{
    diagnostics::preflight,
    domain::overnight::Phase,
    overnight::{self, RunHandle},
};

/// Checks the run for execution in `session_id`, or headless if that is `None`, and records the result.
pub fn run_preflight(handle: &mut RunHandle, session_id: Option<&str>) -> Result<()> {
    overnight::preflight::run_preflight(handle, session_id, preflight::run_checks)
}

/// Repeats a preflight that checked a session run if the run now starts headless, and vice versa.
pub fn refresh_preflight(handle: &mut RunHandle, session_id: Option<&str>) -> Result<()> {
    let run = handle.run();
    if run.phase == Phase::Preflight && run.is_preflight_headless != session_id.is_none() {
        run_preflight(handle, session_id)?;
    }
    Ok(())
}
