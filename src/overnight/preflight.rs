//! Starts a preflight and records its result. The checks themselves are in `diagnostics::preflight`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{RunHandle, guard, ledger_check};
use crate::{
    context::AppContext,
    domain::{
        brake::Guard,
        model::{UserError, diagnostic::Diagnostic},
        overnight::{Driver, OvernightRun, Phase, RunBudget, TaskPlan},
    },
};

/// The run that a preflight checks.
pub struct PreflightInput<'a> {
    pub run: &'a OvernightRun,
    pub run_directory: PathBuf,
    pub budget: RunBudget,
    /// The guard that the run would have in its project directory.
    pub guard: Guard,
    /// The Claude Code session that would execute the run. `None` means headless.
    pub session_id: Option<&'a str>,
}

/// Records the diagnostics that `run_checks` returns. With no plan, the objective becomes the only task.
pub fn run_preflight(
    handle: &mut RunHandle,
    session_id: Option<&str>,
    run_checks: impl FnOnce(&AppContext, &PreflightInput) -> Result<Vec<Diagnostic>>,
) -> Result<()> {
    handle.run().ensure_allowed(handle.run().phase.is_before_go(), "run the preflight")?;
    if handle.run().phase == Phase::Intake {
        handle.append_events(|run| run.set_plan(TaskPlan::from_objective(&run.spec.objective)))?;
    }
    let (run, state) = (handle.run(), handle.load_state()?);
    let input = PreflightInput {
        run,
        run_directory: handle.directory().path().into(),
        guard: guard::build_guard(handle, &handle.profile, &run.metadata.project, &state),
        budget: state.budget,
        session_id,
    };
    let mut diagnostics = run_checks(&handle.context, &input)?;
    diagnostics.push(ledger_check::check_ledger(handle, &input.budget));
    handle.append_events(|run| run.record_preflight(session_id.is_none(), diagnostics.into()))
}

pub fn waive_checks(handle: &mut RunHandle, names: &[String]) -> Result<()> {
    handle.append_events(|run| run.waive_checks(names))
}

/// Fails unless the preflight has passed for `session_id`, where `None` means headless.
pub(super) fn ensure_preflight_passed(handle: &RunHandle, session_id: Option<&str>) -> Result<()> {
    handle.run().start(Driver::Headless)?;
    let (expected, flag) = if session_id.is_some() { ("in a session", "") } else { ("headless", " --headless") };
    ensure!(
        handle.run().is_preflight_headless == session_id.is_none(),
        UserError::new(format!("the preflight has not checked that the run works {expected}"))
            .with_hint(format!("`loop run preflight{flag}`"))
    );
    Ok(())
}
