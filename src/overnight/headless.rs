//! The headless driver: runs each task with a new agent, in a workspace dedicated to the run.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::{Result, bail};

use super::{
    EventLog, RunDirectory, RunHandle, caller, council_round, driver_lock, guard, jobs, preflight, registry,
    remote_stop, sleep, task, transitions,
    workspace::{self, RunWorkspace},
};
use crate::{
    domain::{
        model::{UserError, job::JobStatus},
        overnight::{Driver, OvernightRun, Phase, StopCause},
        text,
    },
    job::{self, JobSpec},
    os::{files::Lock, log_error::LogError, signals},
    process::inhibit_sleep,
    sandbox,
    storage::{LoopHome, config_files},
};

/// Why the headless driver is starting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StartReason {
    Go,
    /// Requested by the user. Also ends a pause.
    Resume,
    /// Requested by a tick, or the driver is moving to the background.
    Wake,
}

/// Holds the run's driver lock.
pub struct HeadlessDriver {
    handle: RunHandle,
    driver_lock: Lock,
}

impl HeadlessDriver {
    /// Starts or resumes the run. No task starts until [`Self::run_in_foreground`] or [`Self::detach`] is called.
    pub fn start(mut handle: RunHandle, reason: StartReason) -> Result<Self> {
        if reason != StartReason::Wake {
            check_sandbox(&handle)?;
        }
        if reason == StartReason::Go {
            preflight::ensure_preflight_passed(&handle, None)?;
            if handle.git().get_head(&handle.run().metadata.project).is_none() {
                let error = UserError::new("a headless run needs a git repository with a commit");
                bail!(error.with_hint("git init && git add -A && git commit -m Start"));
            }
        }
        let driver_lock = driver_lock::acquire_driver_lock(&handle)?;
        handle.refresh()?;
        if reason == StartReason::Go {
            registry::register_run(&handle)?;
            handle.append_events(|run| run.start(Driver::Headless))?;
            return Ok(Self { handle, driver_lock });
        }
        if caller::is_session_active(&handle.load_state()?) {
            bail!(driver_lock::already_running_error(&handle, "a session of Claude Code"));
        }
        if handle.directory().read_state()? != handle.load_state()? {
            handle.regenerate_report()?;
        }
        handle.run().ensure_allowed(reason == StartReason::Resume || handle.run().is_active(), "continue by itself")?;
        handle.run().resume(Driver::Headless, &handle.load_state()?.budget, handle.now())?;
        if reason == StartReason::Resume {
            registry::register_run(&handle)?;
        }
        guard::remove_session_guard(&handle)?;
        transitions::wake(&mut handle, Driver::Headless)?;
        Ok(Self { handle, driver_lock })
    }

    pub fn handle(&self) -> &RunHandle {
        &self.handle
    }

    /// Continues the run in a background process.
    pub fn detach(self) -> Result<()> {
        driver_lock::detach_driver(&self.handle, self.driver_lock)
    }

    /// Blocks until the run stops, and logs each journal entry for the user.
    pub fn run_in_foreground(mut self) -> Result<RunHandle> {
        self.handle.logs_journal = true;
        run_until_stopped(&mut self.handle).map(|()| self.handle)
    }

    /// Resumes the run without a user present. Backs off if the checkout's configuration is unreadable or untrusted.
    pub fn run_unattended(home: &LoopHome, directory: RunDirectory) -> Result<()> {
        let verify_trust = |handle| Ok(registry::verify_trusted_checkout(&handle).map(|()| handle)?);
        match RunHandle::open(home, directory.clone(), None).and_then(verify_trust) {
            Ok(handle) => {
                let mut driver = Self::start(handle, StartReason::Wake)?;
                remote_stop::check_for_remote_stop(&mut driver.handle)?;
                run_until_stopped(&mut driver.handle)
            }
            Err(error) => {
                let handle = RunHandle::with_config(
                    home,
                    EventLog::open(directory)?,
                    &config_files::load_machine_config(home)?,
                )?;
                let mut driver = Self::start(handle, StartReason::Wake)?;
                transitions::back_off(&mut driver.handle, &format!("{error:#}"))
            }
        }
    }
}

/// Runs until the run finishes, is paused or needs user input. SIGINT pauses the run. Any other signal leaves it
/// active, so that the next tick resumes it after a reboot.
fn run_until_stopped(handle: &mut RunHandle) -> Result<()> {
    let received_sigint = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGINT, received_sigint.clone())?;
    let _remote_stop_watcher = remote_stop::watch_for_remote_stop(handle);
    let mut workspace = None;
    while !signals::is_shutdown_requested() {
        let sleep_inhibitor = inhibit_sleep(&handle.context.variables);
        while handle.run().phase.is_working() && !signals::is_shutdown_requested() {
            match run_step(handle, &mut workspace) {
                Err(error) if !signals::is_shutdown_requested() => {
                    transitions::back_off(handle, &format!("{error:#}"))?;
                    workspace = None;
                }
                _ => {}
            }
        }
        drop(sleep_inhibitor);
        if !sleep::sleep_until_wake(handle)? {
            break;
        }
        transitions::wake_if_asleep(handle, Driver::Headless)?;
        remote_stop::check_for_remote_stop(handle)?;
    }
    if received_sigint.load(Ordering::Relaxed) && handle.run().is_active() {
        handle.append_events(OvernightRun::pause)?;
    }
    if let Some(RunWorkspace { repository, .. }) = workspace
        && matches!(handle.run().stop_cause, Some(StopCause::Met | StopCause::Aborted))
        && repository.export_branch().or_log("export the branch").is_some()
    {
        repository.remove()?;
    }
    handle.regenerate_report().map(drop)
}

fn check_sandbox(handle: &RunHandle) -> Result<(), UserError> {
    sandbox::check_support(&handle.context)
        .map_err(|error| UserError::new(format!("{error:#}; {}", sandbox::UNSUPPORTED_REMEDY)))
}

fn run_step(handle: &mut RunHandle, workspace: &mut Option<RunWorkspace>) -> Result<()> {
    check_sandbox(handle)?;
    let workspace = match workspace {
        Some(workspace) => workspace,
        None => workspace.insert(workspace::open_workspace(handle)?),
    };
    if !workspace.is_set_up {
        let result = jobs::with_job_spec(handle, "setup", |context, spec, cancellation| {
            job::run_job(context, &JobSpec { runs_setup: true, ..spec }, workspace, cancellation)
        })?;
        match (result.status, result.failed_setup_command) {
            (JobStatus::Done, _) => workspace.is_set_up = true,
            (JobStatus::Interrupted, _) => return handle.refresh(),
            (_, Some(failed)) => {
                bail!("agent.setup: {} failed: {}", failed.command, text::tail_bytes(&failed.output_tail, 300))
            }
            (_, None) => bail!(result.summary),
        }
    }
    transitions::advance(handle)?;
    match (handle.run().phase, handle.run().current_task) {
        (Phase::Work, Some(task)) => task::run_task(handle, task, workspace),
        (Phase::Council, _) => {
            let head = workspace.repository.head()?;
            council_round::run_council_round(handle, workspace, Some(head))?;
            // Discard the files that the gates created.
            workspace.repository.discard_changes()?;
            workspace.is_set_up = handle.context.config.agent.setup.is_empty();
            handle.refresh()
        }
        _ => Ok(()),
    }
}
