//! Registry of the runs started on this machine, so that any tick can resume a run whose driver has exited.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use chrono::TimeDelta;
use serde::Serialize;
use serde_json::{Value, json};

use super::{EventLog, RunDirectory, RunHandle, RunStatusFile, caller};
use crate::{
    context::AppContext,
    domain::{
        model::{RepoName, Time, UserError},
        overnight::OvernightRun,
    },
    git::Git,
    github::Origin,
    os::{
        binaries,
        files::{self, Durability},
        log_error::LogError,
    },
    process::unsupervised,
    scheduler::trust,
    storage::LoopHome,
};

const RUNS_DIRECTORY: &str = "overnight";
const POINTER_FILE: &str = "run.json";
const START_TIME_FILE: &str = "started-at.json";
const TRUSTED_REF_FILE: &str = "trusted-ref.json";
/// How long a finished run stays in the registry. Its run directory is not removed.
const FINISHED_RUN_RETENTION: TimeDelta = TimeDelta::days(14);

#[derive(Debug, Clone, Serialize)]
pub struct RunListing {
    pub directory: RunDirectory,
    #[serde(flatten)]
    pub state: RunStatusFile,
    /// Whether a background process or a session is driving the run.
    #[serde(rename = "is_driven")]
    pub has_driver: bool,
}

impl RunListing {
    pub fn new(directory: RunDirectory, state: RunStatusFile) -> Self {
        let has_driver = state.is_active() && (directory.is_driver_running() || caller::is_session_active(&state));
        Self { directory, state, has_driver }
    }

    /// The time at which the run next needs a tick. May be in the past.
    pub fn needs_tick_at(&self) -> Option<Time> {
        (self.state.is_active() && !self.has_driver).then(|| self.state.wake_at.unwrap_or(self.state.updated_at))
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.needs_tick_at().is_some() && self.state.wake_at.is_none_or(|wake| wake <= now)
    }
}

pub(super) fn run_home_directory(home: &LoopHome, run: &OvernightRun) -> PathBuf {
    home.path().join(RUNS_DIRECTORY).join(&run.metadata.key)
}

/// Registers the run and trusts the current checkout. Called when the user starts or resumes the run.
pub(super) fn register_run(handle: &RunHandle) -> Result<()> {
    let run_home = run_home_directory(&handle.context.home, handle.run());
    write_if_changed(
        &run_home.join(TRUSTED_REF_FILE),
        json!(handle.git().get_head_ref(&handle.run().metadata.project)),
    )?;
    write_if_changed(&run_home.join(START_TIME_FILE), json!(handle.now()))?;
    write_if_changed(&run_home.join(POINTER_FILE), serde_json::to_value(handle.directory())?)
}

/// Returns when the user last started or resumed the run, by this machine's clock.
pub(super) fn read_start_time(handle: &RunHandle) -> Option<Time> {
    let path = run_home_directory(&handle.context.home, handle.run()).join(START_TIME_FILE);
    files::read_json(&path).or_log("read the run's start time").flatten()
}

/// Prevents an unattended run from loading configuration from a pull request that was checked out after it started.
pub(super) fn verify_trusted_checkout(handle: &RunHandle) -> Result<(), UserError> {
    let trusted_ref: Option<Option<String>> =
        files::read_json(&run_home_directory(&handle.context.home, handle.run()).join(TRUSTED_REF_FILE))?;
    let check = |trusted_ref: String| {
        trust::check_trusted_config(&handle.context, handle.run().metadata.config.as_deref(), &trusted_ref)
    };
    trusted_ref.flatten().map_or(Ok(()), check)
}

fn write_if_changed(path: &Path, value: Value) -> Result<()> {
    if files::read_json::<Value>(path).is_ok_and(|existing| existing.as_ref() == Some(&value)) {
        return Ok(());
    }
    files::write_json_atomic(path, &value, Durability::Synced)
}

/// Lists each run's directory under `home`, and its run directory.
fn list_registered_runs(home: &LoopHome) -> impl Iterator<Item = (PathBuf, RunDirectory)> {
    let entries = fs::read_dir(home.path().join(RUNS_DIRECTORY)).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let directory = files::read_json::<PathBuf>(&entry.path().join(POINTER_FILE)).ok()??;
        Some((entry.path(), RunDirectory::new(directory)))
    })
}

/// Reads only the event logs, so that it also finds a run whose `STATE.json` is invalid.
pub fn list_active_runs(home: &LoopHome) -> Vec<(OvernightRun, RunDirectory)> {
    let directories = list_registered_runs(home).map(|(_, directory)| directory);
    let load_run = |directory: RunDirectory| {
        let event_log = EventLog::open(directory.clone()).inspect_err(|error| tracing::warn!("{error:#}")).ok()?;
        event_log.run().is_active().then(|| (event_log.run().clone(), directory))
    };
    directories.filter(|directory| directory.event_log_path().exists()).filter_map(load_run).collect()
}

/// Returns true if `run` belongs to `repo`. If either has no repository, compares the run's project with the checkout.
pub fn is_run_of_repository(run: &OvernightRun, repo: Option<&RepoName>, context: &AppContext) -> bool {
    let project = &run.metadata.project;
    let read_origin_repo = || Some(Origin::parse(&Git::new(&context.variables).get_origin_url(project)?)?.repo);
    match run.metadata.repository.clone().or_else(read_origin_repo).zip(repo) {
        Some((run_repo, repo)) => run_repo.to_string().eq_ignore_ascii_case(&repo.to_string()),
        None => *project == context.checkout_root,
    }
}

/// Lists runs, newest first. Unreadable runs are skipped; `loop run status` in the project shows the error.
pub fn list_runs(home: &LoopHome, now: Time) -> Vec<RunListing> {
    let mut runs: Vec<_> = list_registered_runs(home)
        .filter_map(|(run_home, directory)| {
            let state = directory.read_state().or_log("read a registered run")?;
            if state.phase.is_finished() && now - state.updated_at > FINISHED_RUN_RETENTION {
                // `remove_dir` fails if a workspace remains, which preserves its work.
                for name in [POINTER_FILE, START_TIME_FILE, TRUSTED_REF_FILE] {
                    fs::remove_file(run_home.join(name)).or_log("unregister a finished run");
                }
                fs::remove_dir(run_home).or_log("remove a finished run's home directory");
                return None;
            }
            Some(RunListing::new(directory, state))
        })
        .collect();
    runs.sort_by(|a, b| b.state.id.cmp(&a.state.id));
    runs
}

/// Starts a headless background process for each run that is due and has no driver. With no runs, it costs one failed
/// `open` call.
pub fn wake_due_runs(home: &LoopHome, now: Time) -> Vec<(RunListing, Result<()>)> {
    let due = list_runs(home, now).into_iter().filter(|run| run.is_due(now));
    due.map(|run| {
        let result = spawn_driver(&run.directory, &run.state.project);
        (run, result)
    })
    .collect()
}

pub(super) fn spawn_driver(directory: &RunDirectory, project: &Path) -> Result<()> {
    let log = fs::File::create(directory.file("driver.log"))?;
    let mut command = Command::new(binaries::get_sibling_path(&env::current_exe()?, "loop"));
    command.args(["run", "drive"]).arg(directory.path()).current_dir(project).stdout(log.try_clone()?).stderr(log);
    // These variables describe the calling tick's project or the calling session, not this run.
    for name in ["LOOP_CONFIG", "GATES_FILE", "GITHUB_REPOSITORY", "CLAUDE_CODE_SESSION_ID", "CLAUDE_PID", "CLAUDECODE"]
    {
        command.env_remove(name);
    }
    unsupervised::spawn_detached(&mut command)
}
