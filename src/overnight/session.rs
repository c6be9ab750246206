//! The session driver: a Claude Code session requests the next task and delegates it to a subagent.

use anyhow::{Result, bail};

use super::{
    Caller, RunDirectory, RunHandle, RunStatusFile, caller, council_round, documents, driver_lock, guard, overview,
    preflight, profiles, remote_stop, report::REPORT_FILE, sleep, transitions, workspace,
};
use crate::{
    claude_code::GuardFile,
    domain::{
        guard::FileSystem,
        model::UserError,
        overnight::{
            ClaudeSession, DIRECTORY_CHECK, Driver, Phase, RunEvent, StopCause, TaskOutcome, TaskStatus, TaskSummary,
        },
    },
    job::UntrackedWorkspace,
    os::{file_system::OsFileSystem, signals},
    process::inhibit_sleep,
};

const TASK_FILE: &str = "TASK.md";

pub struct SessionDriver<'a> {
    handle: &'a mut RunHandle,
    caller: &'a Caller,
}

impl<'a> SessionDriver<'a> {
    pub fn new(handle: &'a mut RunHandle, caller: &'a Caller) -> Self {
        Self { handle, caller }
    }

    pub fn start(&mut self, session: ClaudeSession) -> Result<()> {
        preflight::ensure_preflight_passed(self.handle, Some(&session.id))?;
        guard::write_session_guard(self.handle, &session)?;
        let (git, project, branch) =
            (self.handle.git(), &self.handle.run().metadata.project, workspace::format_branch_name(self.handle.run()));
        let base = git.get_head(project);
        if base.is_some() || project.join(".git").exists() {
            git.create_branch(project, &branch)?;
        }
        let branch_event = base.map(|base| RunEvent::BranchSet { branch, base });
        self.handle
            .append_events(|run| Ok(branch_event.into_iter().chain(run.start(Driver::Session(session))?).collect()))
    }

    pub fn resume(&mut self, session: ClaudeSession) -> Result<()> {
        let _driver_lock = driver_lock::acquire_driver_lock(self.handle)?;
        self.handle.refresh()?;
        // After /clear, the same process has a new session id.
        let is_same =
            |old: &ClaudeSession| old.id == session.id || (old.process.is_some() && old.process == session.process);
        if caller::is_session_active(&self.handle.load_state()?) && !self.handle.run().session().is_some_and(is_same) {
            bail!(driver_lock::already_running_error(self.handle, "another session of Claude Code"));
        }
        self.handle.run().resume(
            Driver::Session(session.clone()),
            &self.handle.load_state()?.budget,
            self.handle.now(),
        )?;
        ensure_run_branch_checked_out(self.handle)?;
        guard::remove_session_guard(self.handle)?;
        guard::write_session_guard(self.handle, &session)?;
        transitions::wake(self.handle, Driver::Session(session))
    }

    /// Only the run's own session may advance it, or a caller outside any session, such as a user at a terminal.
    fn ensure_caller_is_driver(&self) -> Result<(), UserError> {
        let run = self.handle.run();
        run.ensure_allowed(run.driver.is_some(), "work on a task")?;
        match (run.session(), &self.caller.session_id) {
            (Some(session), caller_id) if caller_id.as_ref().is_none_or(|caller_id| *caller_id == session.id) => Ok(()),
            _ => Err(UserError::new(format!("run {} does not belong to this session", run.metadata.id))
                .with_hint("stop working on it; `loop run status` shows how it is going")),
        }
    }

    /// Updates the recorded process, since a session that was closed and resumed has a new one and would appear dead.
    pub fn update_session_process(&mut self) -> Result<()> {
        let Caller { session_id, session_pid, .. } = self.caller;
        let is_outdated = |recorded: &ClaudeSession| {
            let recorded_pid = recorded.process.as_ref().map(|(pid, _)| *pid);
            session_id.as_ref() == Some(&recorded.id) && session_pid.is_some() && *session_pid != recorded_pid
        };
        let Some(recorded) = self.handle.run().session().cloned().filter(is_outdated) else { return Ok(()) };
        let Some(updated) = self.caller.identify_session() else { return Ok(()) };
        self.handle.append_events(|run| {
            let has_changed = run.session() == Some(&recorded) && updated != recorded;
            Ok(has_changed.then_some(RunEvent::DriverAssigned(Driver::Session(updated))).into_iter().collect())
        })
    }

    /// Records a subagent's summary. Call [`Self::dispatch_next_task`] next.
    pub fn record_task_summary(&mut self, task: &str, message: &str) -> Result<()> {
        self.ensure_caller_is_driver()?;
        let (task, summary) =
            (self.handle.run().find_task_index(task)?, TaskSummary::parse(&self.handle.redact(message)));
        let Some(reported) = summary.outcome else {
            let error = UserError::new("a task summary begins with DONE:, UNFINISHED: or NEEDS-HUMAN:");
            bail!(error.with_hint("if the subagent gave none of these, record UNFINISHED: and what happened"));
        };
        let was_stopped = || -> Result<bool> {
            Ok(self.handle.run().stop_cause.is_some()
                || profiles::assess_usage(self.handle, &self.handle.load_state()?.budget)?.decision.until().is_some())
        };
        let outcome =
            if reported == TaskOutcome::Failed && was_stopped()? { TaskOutcome::Interrupted } else { reported };
        transitions::end_task(self.handle, task, outcome, &summary)
    }

    /// Checks the brake, starts the next task and returns the session's instruction.
    pub fn dispatch_next_task(&mut self) -> Result<String> {
        self.ensure_caller_is_driver()?;
        self.update_session_process()?;
        if let Some(task) = self.handle.run().current_task
            && profiles::assess_usage(self.handle, &self.handle.load_state()?.budget)?.decision.is_stop()
        {
            // The hook would deny its subagent.
            self.handle
                .append_events(|run| run.end_task(task, TaskOutcome::Interrupted, "The usage brake stopped it."))?;
        }
        if self.handle.run().phase == Phase::Work {
            transitions::advance(self.handle)?;
        }
        let (run, state) = (self.handle.run(), self.handle.load_state()?);
        if let Some(task) = run.current_task {
            ensure_run_branch_checked_out(self.handle)?;
            let prompt = documents::render_task_prompt(self.handle, task, &state)?;
            documents::write_document(self.handle, TASK_FILE, &prompt)?;
        }
        let status_prefix = match &run.stop_cause {
            Some(_) => format!("{}. ", overview::format_headline(run, self.handle.timezone())),
            None if run.phase == Phase::Council => "The council is due. ".into(),
            None => String::new(),
        };
        Ok(status_prefix + &format_instruction(&state, self.handle.directory(), self.caller))
    }

    /// Performs the long steps that do not need the session's model: sleeping and council rounds. If the session has
    /// exited when tasks are ready again, the run continues headless.
    pub fn wait_for_tasks(&mut self) -> Result<()> {
        self.ensure_caller_is_driver()?;
        let driver_lock = driver_lock::acquire_driver_lock(self.handle)?;
        let Some(session) = self.handle.run().session().cloned() else { return Ok(()) };
        while !signals::is_shutdown_requested() {
            if self.handle.run().phase == Phase::Council {
                let _sleep_inhibitor = inhibit_sleep(&self.handle.context.variables);
                run_council_in_checkout(self.handle)
                    .or_else(|error| transitions::back_off(self.handle, &format!("{error:#}")))?;
                self.handle.refresh()?;
            } else if self.handle.run().phase != Phase::Work && sleep::sleep_until_wake(self.handle)? {
                transitions::wake_if_asleep(self.handle, Driver::Session(session.clone()))?;
                remote_stop::check_for_remote_stop(self.handle)?;
                GuardFile::for_session(&self.handle.context.home, &session.id)?.clear_warnings();
                if self.handle.run().count_tasks(TaskStatus::Done) == self.handle.run().progress.len() {
                    transitions::advance(self.handle)?;
                }
            } else {
                break;
            }
        }
        if self.handle.run().phase == Phase::Work && !signals::is_shutdown_requested() && !caller::is_alive(&session) {
            guard::remove_session_guard(self.handle)?;
            transitions::wake(self.handle, Driver::Headless)?;
            driver_lock::detach_driver(self.handle, driver_lock)?;
        }
        Ok(())
    }
}

/// Returns the session's next instruction. It enters the session's context once per task, so it is kept short.
pub fn format_instruction(state: &RunStatusFile, directory: &RunDirectory, caller: &Caller) -> String {
    match (&state.task, &state.stop_cause) {
        (Some(task), None) => {
            format!(
                "{task}: subagent on {}, then loop run record {task} 'DIGEST'",
                caller.format_relative_path(&directory.file(TASK_FILE))
            )
        }
        (_, None) if state.phase == Phase::Work => "Run `loop run next`.".into(),
        _ if !state.is_active() => {
            format!("Stop. The report is {}.", caller.format_relative_path(&directory.file(REPORT_FILE)))
        }
        _ if directory.is_driver_running() => "`loop run wait` is running. End your turn.".into(),
        // Claude Code stops a background command after ten minutes, or at most two hours, and then starts a turn.
        _ => "Run `loop run wait` in the background with timeout 7200000, and end your turn.".into(),
    }
}

/// Winds down the run for a session that a usage limit or an outage terminated.
pub fn handle_session_failure(handle: &mut RunHandle, reason: &str) -> Result<()> {
    let budget = handle.load_state()?.budget;
    if handle.run().phase != Phase::Work {
        return Ok(());
    }
    if let Some(task) = handle.run().current_task {
        handle.append_events(|run| run.end_task(task, TaskOutcome::Interrupted, reason))?;
    }
    match profiles::assess_usage(handle, &budget)?.decision.until() {
        Some(until) => handle.append_events(|run| Ok(run.sleep(StopCause::Usage { until }, &budget))),
        None => transitions::back_off(handle, reason),
    }
}

fn ensure_run_branch_checked_out(handle: &RunHandle) -> Result<(), UserError> {
    match (&handle.run().branch, OsFileSystem.read_current_branch(&handle.run().metadata.project)) {
        (Some(expected), Some(actual)) if *expected != actual => {
            Err(UserError::new(format!("the run works on {expected}, but {actual} is checked out"))
                .with_hint(format!("git switch {expected}")))
        }
        _ => Ok(()),
    }
}

fn run_council_in_checkout(handle: &mut RunHandle) -> Result<()> {
    ensure_run_branch_checked_out(handle)?;
    let (git, run) = (handle.git(), handle.run());
    let project = run.metadata.project.clone();
    // Commit pending changes, so that the branch contains everything reviewed. Skipped if the directory check was
    // waived, since some changes are then the user's.
    if let Some(branch) = run.branch.as_ref().filter(|_| !run.has_waived(DIRECTORY_CHECK)) {
        git.reset_branch(
            &project,
            &git.snapshot_branch(&project, branch, &workspace::resolve_commit_identity(handle))?,
        )?;
    }
    council_round::run_council_round(handle, &mut UntrackedWorkspace(&project), git.get_head(&project))
}
