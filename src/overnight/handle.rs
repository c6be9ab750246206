//! A handle to one run: its event log, and the files that derive from it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::Result;

use super::{EventLog, RunDirectory, RunStatusFile, documents, guard, journal, notifications, registry, report};
use crate::{
    context::AppContext,
    domain::{
        config::{AccountId, Config, ProfileName},
        model::{Time, TimeZone, UserError},
        overnight::{OvernightRun, RunEvent, StopCause},
        text,
    },
    git::Git,
    notify,
    os::clock::Clock,
    storage::{LoopHome, config_files, env_file},
};

const MAX_LOGGED_ENTRY_CHARS: usize = 160;
const STATE_READ_RETRY_DELAY: Duration = Duration::from_millis(250);

/// An open run. Several processes may hold a handle to the same run.
pub struct RunHandle {
    event_log: EventLog,
    pub(super) context: AppContext,
    /// Whether journal entries are also logged for the user.
    pub(super) logs_journal: bool,
    /// The profile of the current job.
    pub(super) profile: ProfileName,
    /// When each account was found unavailable, while a fallback replaces it.
    pub(super) unavailable_accounts: BTreeMap<AccountId, Time>,
}

impl RunHandle {
    /// Loads the configuration of the run's project, regardless of the current directory.
    pub fn open(home: &LoopHome, directory: RunDirectory, config: Option<&Path>) -> Result<Self> {
        let event_log = EventLog::open(directory)?;
        let metadata = &event_log.run().metadata;
        let config = config_files::load_config(home, &metadata.project, config.or(metadata.config.as_deref()))?.config;
        Self::with_config(home, event_log, &config)
    }

    pub(super) fn with_config(home: &LoopHome, event_log: EventLog, config: &Config) -> Result<Self> {
        let project = &event_log.run().metadata.project;
        let context =
            AppContext::new(config, home, &env_file::load_environment(home)?, Clock::from_environment()?, project);
        Ok(Self::new(event_log, context))
    }

    pub(super) fn new(event_log: EventLog, context: AppContext) -> Self {
        Self {
            event_log,
            context,
            logs_journal: false,
            profile: ProfileName::default(),
            unavailable_accounts: BTreeMap::new(),
        }
    }

    pub fn run(&self) -> &OvernightRun {
        self.event_log.run()
    }

    pub fn context(&self) -> &AppContext {
        &self.context
    }

    /// Applies the events that other processes appended.
    pub(super) fn refresh(&mut self) -> Result<()> {
        self.event_log.refresh()
    }

    pub fn directory(&self) -> &RunDirectory {
        &self.event_log.directory
    }

    pub fn timezone(&self) -> TimeZone {
        self.context.config.budget.timezone
    }

    pub fn now(&self) -> Time {
        self.context.clock.now()
    }

    /// Returns the run's current state, with `budget` and `autonomy` read from `STATE.json`.
    pub fn load_state(&self) -> Result<RunStatusFile> {
        // Retry once, because an editor may be in the middle of saving the file.
        let RunStatusFile { budget, autonomy, .. } = self.directory().read_state().or_else(|_| {
            thread::sleep(STATE_READ_RETRY_DELAY);
            self.directory().read_state()
        })?;
        Ok(RunStatusFile::from_run(self.run(), budget, autonomy))
    }

    pub(super) fn git(&self) -> Git {
        Git::new(&self.context.variables)
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.context.redactor.redact(text)
    }

    pub(super) fn workspace_path(&self) -> PathBuf {
        registry::run_home_directory(&self.context.home, self.run()).join("workspace")
    }

    /// Calls `step` on the latest state and appends its events. The event log is written first, because all other files
    /// derive from it.
    pub(super) fn append_events(
        &mut self,
        step: impl FnOnce(&OvernightRun) -> Result<Vec<RunEvent>, UserError>,
    ) -> Result<()> {
        let log_lock = self.event_log.lock()?;
        self.refresh()?;
        let events = step(self.run())?;
        if events.is_empty() {
            return Ok(());
        }
        // If `STATE.json` is unreadable no new work starts, but results that have already been paid for, and a
        // user's stop, are still recorded.
        let is_essential = |event: &RunEvent| {
            matches!(
                event,
                RunEvent::TaskEnded { .. }
                    | RunEvent::ReviewerFinished { .. }
                    | RunEvent::ReviewFinished(_)
                    | RunEvent::Stopped(StopCause::Paused | StopCause::Aborted)
            )
        };
        if !events.iter().any(is_essential) {
            self.load_state()?;
        }
        self.event_log.append(&log_lock, self.now(), &events)?;
        self.write_journal(
            events.iter().filter_map(|event| journal::format_entry(self.run(), event, self.timezone())).collect(),
        )?;
        let ends_task = |event: &RunEvent| matches!(event, RunEvent::TaskEnded { .. } | RunEvent::Stopped(_));
        if self.run().has_had_session && events.iter().any(ends_task) {
            // While a task is in progress its subagent may be running, and only the guard can stop it.
            if !self.run().is_active() && self.run().current_task.is_none() {
                guard::remove_session_guard(self)?;
            }
            super::reservations::release_session_task(self);
        }
        documents::update_documents(self, &events, &self.load_state()?)?;
        // Reload the file, so that a concurrent edit is not overwritten.
        self.directory().write_state(&self.load_state()?)?;
        drop(log_lock);
        let AppContext { config, variables, .. } = &self.context;
        for message in events
            .iter()
            .filter_map(|event| notifications::build_notification(self.run(), event, self.directory(), self.timezone()))
        {
            if let Err(error) = notify::send_notification(&config.notify, variables, &message) {
                self.write_journal(vec![self.redact(&error.to_string())])?;
            }
        }
        Ok(())
    }

    pub(super) fn append_event(&mut self, event: RunEvent) -> Result<()> {
        self.append_events(|_| Ok(vec![event]))
    }

    pub(super) fn write_journal(&self, entries: Vec<String>) -> Result<()> {
        for entry in entries.iter().filter(|_| self.logs_journal) {
            tracing::info!("{}", text::truncate_chars(entry, MAX_LOGGED_ENTRY_CHARS));
        }
        journal::append_entries(self.directory(), self.now(), &entries)
    }

    /// Regenerates the report, the handoff file and `STATE.json`, which also repairs a partial update after a kill.
    pub fn regenerate_report(&mut self) -> Result<String> {
        let _log_lock = self.event_log.lock()?;
        self.refresh()?;
        let report = report::write_report(self, &self.load_state()?)?;
        let state = self.load_state()?;
        if self.directory().read_state()? != state {
            self.directory().write_state(&state)?;
        }
        Ok(report)
    }
}
