//! A run's directory and its event log: one JSON line per step, from which all other files derive.

use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use super::RunStatusFile;
use crate::{
    domain::{
        model::{
            Time, UserError,
            versioned::{self, DecodeError, Versioned},
        },
        overnight::{OvernightRun, RunEvent},
    },
    os::{
        environment,
        files::{self, Durability, Lock},
    },
    storage::versioned_file,
};

const EVENT_LOG_FILE: &str = "record.jsonl";
const STATE_FILE: &str = "STATE.json";
const DRIVER_LOCK_FILE: &str = ".driver.lock";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct RunDirectory(PathBuf);

impl RunDirectory {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Returns the directory that contains the runs of `project`, which `APERTURE_OUT` overrides.
    pub fn locate_runs_root(project: &Path) -> Result<PathBuf> {
        Ok(environment::get_path_var("APERTURE_OUT")
            .map_or_else(|| Ok(project.join(".aperture/runs")), std::path::absolute)?)
    }

    /// Finds the run whose id or directory is `run_id`. Without one, prefers the run that `session` drives, then the
    /// newest unfinished run, then the newest run. A run that has not started counts as unfinished only if it is the
    /// newest.
    pub fn find(runs_root: &Path, project: &Path, run_id: Option<&str>, session: Option<&str>) -> Result<Self> {
        if let Some(run_id) = run_id.map(str::trim) {
            let run_path =
                [runs_root.join(run_id), run_id.into()].into_iter().find(|path| path.join(EVENT_LOG_FILE).exists());
            let not_found_error = || UserError::new(format!("there is no run {run_id:?} in {}", runs_root.display()));
            return Ok(Self(std::path::absolute(
                run_path.ok_or_else(|| not_found_error().with_hint("`loop run list` shows the runs"))?,
            )?));
        }
        let directories = fs::read_dir(runs_root).into_iter().flatten().flatten().map(|entry| Self(entry.path()));
        // An unreadable run is still a candidate, so that its error is reported.
        let mut runs: Vec<_> =
            directories.filter(|run| run.event_log_path().exists()).map(|run| (run.read_state().ok(), run)).collect();
        runs.retain(|(state, run)| {
            run.0.starts_with(project) || state.as_ref().is_none_or(|state| state.project == project)
        });
        let newest = runs.iter().map(|(_, run)| run).max();
        let ranked = runs.iter().map(|(state, run)| {
            let Some(state) = state else { return (false, Some(run) == newest, run) };
            let driver = state.driver.as_ref().and_then(|driver| Some(driver.session()?.id.as_str()));
            let is_superseded_draft = state.phase.is_before_go() && Some(run) != newest;
            (
                session.is_some() && driver == session && state.is_active(),
                !state.phase.is_finished() && !is_superseded_draft,
                run,
            )
        });
        let no_runs_error = || {
            UserError::new(format!("there is no run in {}", runs_root.display()))
                .with_hint("loop run new \"OBJECTIVE\"")
        };
        Ok(ranked.max().ok_or_else(no_runs_error)?.2.clone())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(super) fn event_log_path(&self) -> PathBuf {
        self.file(EVENT_LOG_FILE)
    }

    pub fn read_state(&self) -> Result<RunStatusFile, UserError> {
        RunStatusFile::read(&self.file(STATE_FILE))
    }

    pub(super) fn write_state(&self, state: &RunStatusFile) -> Result<()> {
        files::write_atomic(
            &self.file(STATE_FILE),
            (serde_json::to_string_pretty(state)? + "\n").as_bytes(),
            Durability::Synced,
        )
    }

    /// Tries to acquire the lock that a headless driver, or a session's `loop run wait`, holds until it exits.
    pub(super) fn try_lock_driver(&self) -> Result<Option<Lock>> {
        Lock::try_acquire(&self.file(DRIVER_LOCK_FILE))
    }

    pub fn is_driver_running(&self) -> bool {
        Lock::is_held(&self.file(DRIVER_LOCK_FILE))
    }
}

#[derive(Serialize, Deserialize)]
struct EventBatch {
    version: u32,
    #[serde(rename = "at")]
    timestamp: Time,
    events: Vec<RunEvent>,
}

impl Versioned for EventBatch {
    /// Version 2 adds `StopCause::Ceiling`, and jobs that count toward the daily limits. Version 1 is a subset.
    const FORMAT_VERSION: u32 = 2;

    fn version(&self) -> u32 {
        self.version
    }
}

pub struct EventLog {
    pub directory: RunDirectory,
    run: OvernightRun,
    /// The number of bytes of the log that have been applied to `run`.
    applied_bytes: u64,
}

impl EventLog {
    pub(super) fn empty(directory: RunDirectory) -> Self {
        Self { directory, run: OvernightRun::default(), applied_bytes: 0 }
    }

    pub fn open(directory: RunDirectory) -> Result<Self> {
        let mut event_log = Self::empty(directory);
        event_log.refresh()?;
        Ok(event_log)
    }

    pub fn run(&self) -> &OvernightRun {
        &self.run
    }

    /// Applies the events that other processes appended. An incomplete last line, left by a kill, is ignored.
    pub(super) fn refresh(&mut self) -> Result<()> {
        let path = self.directory.event_log_path();
        let mut new_bytes = Vec::new();
        let mut read_new_bytes = || {
            let mut file = File::open(&path)?;
            file.seek(SeekFrom::Start(self.applied_bytes))?;
            file.read_to_end(&mut new_bytes)
        };
        read_new_bytes().with_context(|| format!("cannot read {}", path.display()))?;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &new_bytes) {
            let json = &new_bytes[start..=end];
            let line = match versioned::decode::<EventBatch>(json) {
                Err(error @ DecodeError::NewerVersion { .. }) => bail!(versioned_file::to_user_error(&path, &error)),
                line => line.map_err(|error| error.to_string()),
            };
            line.and_then(|line| {
                line.events.into_iter().try_for_each(|event| self.run.apply_event(line.timestamp, event))
            })
            .map_err(|reason| anyhow!("{} is damaged at byte {}: {reason}", path.display(), self.applied_bytes))?;
            self.applied_bytes += json.len() as u64;
            start = end + 1;
        }
        Ok(())
    }

    /// Acquires the exclusive lock for appending to the log.
    pub(super) fn lock(&self) -> Result<Lock> {
        Lock::acquire(&self.directory.file(".record.lock"))
    }

    /// Appends `events` and syncs them to disk. The caller must have called `refresh` while holding `_log_lock`.
    pub(super) fn append(&mut self, _log_lock: &Lock, timestamp: Time, events: &[RunEvent]) -> Result<()> {
        let line = serde_json::to_string(&EventBatch {
            version: EventBatch::FORMAT_VERSION,
            timestamp,
            events: events.to_vec(),
        })? + "\n";
        let path = self.directory.event_log_path();
        let write = || -> Result<()> {
            let mut file = files::open_append(&path)?;
            if file.metadata()?.len() > self.applied_bytes {
                File::options().write(true).open(&path)?.set_len(self.applied_bytes)?;
            }
            file.write_all(line.as_bytes())?;
            Ok(file.sync_data()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        self.refresh()
    }
}
