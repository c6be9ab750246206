//! Starts or resumes a run: in the calling Claude Code session, in this process, or in a background process.

use anyhow::{Result, bail};

use super::{RunSelector, preflight, status::RunStatus};
use crate::{
    domain::{
        model::UserError,
        overnight::{ClaudeSession, Driver, Phase},
    },
    overnight::{self, Caller, HeadlessDriver, RunHandle, SessionDriver, StartReason},
    process::unsupervised,
    storage::LoopHome,
};

/// Where the caller wants the run to execute.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExecutionMode {
    Session,
    Foreground,
    Background,
}

impl ExecutionMode {
    fn select_session(self, caller: &Caller) -> Option<ClaudeSession> {
        (self == Self::Session).then(|| caller.identify_session()).flatten()
    }
}

pub enum StartedRun {
    InSession { instruction: String },
    InBackground(Box<RunStatus>),
    InForeground(Box<ForegroundRun>),
}

/// A run whose driver lock this process holds. No task starts until [`Self::execute`] is called.
pub struct ForegroundRun {
    pub initial_status: RunStatus,
    driver: HeadlessDriver,
}

impl ForegroundRun {
    /// Blocks until the run finishes, is paused or needs user input.
    pub fn execute(self) -> Result<RunStatus> {
        RunStatus::load(&self.driver.run_in_foreground()?)
    }
}

pub fn start_run(selector: RunSelector, mode: ExecutionMode, waived_checks: &[String]) -> Result<StartedRun> {
    let (mut handle, caller) = (selector.open_run()?, Caller::from_environment());
    handle.run().ensure_allowed(handle.run().phase == Phase::Preflight, "go")?;
    overnight::preflight::waive_checks(&mut handle, waived_checks)?;
    let session = mode.select_session(&caller);
    if mode == ExecutionMode::Session && session.is_none() {
        bail!(
            UserError::new("no Claude Code session to execute the run: CLAUDE_CODE_SESSION_ID is not set")
                .with_hint("`loop run go --headless`, or /aperture in Claude Code")
        );
    }
    preflight::refresh_preflight(&mut handle, session.as_ref().map(|session| session.id.as_str()))?;
    let Some(session) = session else { return start_headless(handle, &caller, StartReason::Go, mode) };
    let mut driver = SessionDriver::new(&mut handle, &caller);
    driver.start(session)?;
    Ok(StartedRun::InSession { instruction: driver.dispatch_next_task()? })
}

/// Resumes headless if there is no calling session.
pub fn resume_run(selector: RunSelector, mode: ExecutionMode) -> Result<StartedRun> {
    let (mut handle, caller) = (selector.open_run()?, Caller::from_environment());
    // A headless run stays headless, because its work is in a workspace that no session uses.
    let Some(session) = mode.select_session(&caller).filter(|_| handle.run().driver != Some(Driver::Headless)) else {
        return start_headless(handle, &caller, StartReason::Resume, mode);
    };
    let mut driver = SessionDriver::new(&mut handle, &caller);
    driver.resume(session)?;
    Ok(StartedRun::InSession { instruction: driver.dispatch_next_task()? })
}

/// The entry point of a run's background process.
pub fn execute_in_background_process(selector: RunSelector) -> Result<()> {
    unsupervised::start_new_session();
    HeadlessDriver::run_unattended(&LoopHome::locate()?, selector.find_directory()?)
}

fn start_headless(handle: RunHandle, caller: &Caller, reason: StartReason, mode: ExecutionMode) -> Result<StartedRun> {
    let driver = HeadlessDriver::start(handle, reason)?;
    let initial_status = RunStatus::load(driver.handle())?;
    // Detach inside Claude Code too, which would kill a long-running foreground command.
    if mode == ExecutionMode::Background || caller.session_id.is_some() {
        driver.detach()?;
        return Ok(StartedRun::InBackground(Box::new(initial_status)));
    }
    Ok(StartedRun::InForeground(Box::new(ForegroundRun { initial_status, driver })))
}
