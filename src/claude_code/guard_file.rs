//! Guard files, which enable the guard for a session.

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    domain::{
        brake::{BrakePolicy, Guard},
        config::Config,
        guard::GuardPolicy,
        model::{Time, UserError, versioned::Versioned},
        text,
    },
    os::{
        binaries::{self, BINARY_NAMES},
        clock::Clock,
        environment,
        files::{self, Durability},
        log_error::LogError,
        prune,
    },
    storage::{
        LoopHome,
        account::{Account, claude_directory},
        config_files, versioned_file,
    },
};

/// A session's guard file is deleted at this age, when another guard file is written.
const GUARD_FILE_RETENTION: Duration = Duration::from_secs(60 * 86_400);
const MAX_ID_BYTES: usize = 128;

/// Creates a guard with the default autonomy that protects the loop's files, Claude Code's settings and the
/// binaries.
pub fn create_guard(home: &LoopHome, config: &Config, workspace: &Path, default_branch: &str) -> Guard {
    let claude_config_directory = claude_directory();
    let program = env::current_exe().ok();
    let project_paths = [
        config_files::REPOSITORY_CONFIG_FILE,
        ".claude/settings.json",
        ".claude/settings.local.json",
        ".claude/gates.json",
        ".claude/self/gates.json",
        ".aperture",
    ];
    let protected_paths = [
        home.path().to_owned(),
        claude_config_directory.join("settings.json"),
        claude_config_directory.join("skills/aperture"),
    ]
    .into_iter()
    .chain(project_paths.map(|name| workspace.join(name)))
    .chain(program.iter().flat_map(|program| BINARY_NAMES.map(|name| binaries::get_sibling_path(program, name))))
    .chain(environment::get_path_var("LOOP_CONFIG"));
    let guard_policy = GuardPolicy {
        workspace: workspace.to_owned(),
        default_branch: default_branch.to_owned(),
        state_branch: config.state.branch.to_string(),
        writable_paths: ["HANDOFF.md", ".aperture/runs/*/HANDOFF.md"].map(|name| workspace.join(name)).into(),
        protected_paths: protected_paths.filter_map(|path| std::path::absolute(path).ok()).collect(),
        // Claude Code tells the model to store plans and memory in these subdirectories.
        temp_directories: vec![
            env::temp_dir(),
            "/tmp".into(),
            "/var/tmp".into(),
            claude_config_directory.join("plans"),
            claude_config_directory.join("projects"),
        ],
        user_home: env::home_dir().unwrap_or_default(),
        loop_home: home.path().to_owned(),
        claude_directory: std::path::absolute(&claude_config_directory).unwrap_or_default(),
        ..GuardPolicy::default()
    };
    Guard { brake_policy: BrakePolicy::from_config(config), guard_policy, run_directory: None }
}

/// All the data that the hook needs, because a supervised agent's environment has no loop variables.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GuardFileContents {
    version: u32,
    pub guard: Guard,
    pub account: Account,
    /// The offset of the writer's clock from the system clock.
    #[serde(rename = "clock_shift")]
    clock_offset_seconds: i64,
}

impl Versioned for GuardFileContents {
    const FORMAT_VERSION: u32 = 1;

    fn version(&self) -> u32 {
        self.version
    }
}

impl GuardFileContents {
    /// Returns `LOOP_NOW` if it is set for the hook, else the system time plus `clock_offset_seconds`.
    pub fn now(&self) -> Result<Time> {
        let clock = Clock::from_environment()?;
        let offset = chrono::TimeDelta::try_seconds(if clock.is_overridden() { 0 } else { self.clock_offset_seconds });
        offset
            .and_then(|offset| clock.now().checked_add_signed(offset))
            .context("clock_shift in the guard file is out of range")
    }
}

#[derive(Debug, Clone)]
pub struct GuardFile(PathBuf);

fn is_safe_file_name(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

impl GuardFile {
    /// The guard file of a supervised job, passed to `loop hook --guard`. `path` must be outside the workspace.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// The guard file that the installed hook looks up for `session_id`.
    pub fn for_session(home: &LoopHome, session_id: &str) -> Result<Self, UserError> {
        if !is_safe_file_name(session_id) {
            return Err(UserError::new(format!("{:?} is not a session id", text::truncate_chars(session_id, 60)))
                .with_hint("/status in Claude Code shows it"));
        }
        Ok(Self(home.path().join("guards").join(format!("{}.json", session_id.to_ascii_lowercase()))))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn write(&self, guard: &Guard, account: &Account, clock: &Clock) -> Result<()> {
        let now = clock.now();
        // The hook denies all calls if the usage record is corrupt, so rewrite the record first.
        account.update_record(now, |_| ())?;
        let mut guard = guard.clone();
        guard.guard_policy.protected_paths.extend([self.0.clone(), self.warnings_directory()]);
        let clock_offset_seconds = if clock.is_overridden() { (now - Clock::default().now()).num_seconds() } else { 0 };
        let contents = GuardFileContents {
            version: GuardFileContents::FORMAT_VERSION,
            guard,
            account: account.clone(),
            clock_offset_seconds,
        };
        self.clear_warnings();
        files::write_json_atomic(&self.0, &contents, Durability::Synced)
    }

    pub fn read(&self) -> Result<Option<GuardFileContents>> {
        Ok(versioned_file::read(&self.0)?)
    }

    /// Returns `None` also if the file is corrupt. Fails if it has a newer version.
    pub fn read_unless_corrupt(&self) -> Result<Option<GuardFileContents>, UserError> {
        versioned_file::read_unless_corrupt(&self.0)
    }

    /// Returns true if the guard file existed.
    pub fn remove(&self) -> Result<bool> {
        self.clear_warnings();
        files::remove_if_present(&self.0)
    }

    /// Deletes session guard files older than `GUARD_FILE_RETENTION`.
    pub fn prune_sessions(home: &LoopHome) {
        for path in prune::list_expired_entries(&home.path().join("guards"), GUARD_FILE_RETENTION) {
            Self(path).remove().or_log("remove an expired guard file");
        }
    }

    fn warnings_directory(&self) -> PathBuf {
        self.0.with_extension("warned")
    }

    /// Returns true for exactly one of any concurrent calls. Each subagent has a separate context, so it gets a
    /// separate warning.
    pub fn try_mark_warned(&self, subagent_id: Option<&str>) -> Result<bool> {
        let name = subagent_id.map_or("main", |id| if is_safe_file_name(id) { id } else { "subagent" });
        files::try_create_marker(&self.warnings_directory().join(name))
    }

    /// Returns true if the session has received a wind-down warning.
    pub fn was_warned(&self) -> bool {
        self.warnings_directory().exists()
    }

    pub fn clear_warnings(&self) {
        files::ignore_not_found(fs::remove_dir_all(self.warnings_directory())).or_log("clear the wind-down markers");
    }
}
