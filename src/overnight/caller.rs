//! The process that invoked a command, and whether a run's Claude Code session is alive.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::RunStatusFile;
use crate::{
    domain::overnight::{ClaudeSession, Driver},
    os::environment,
    process::unsupervised,
};

/// What the environment says about the invoker of this process.
pub struct Caller {
    /// `None` outside a Claude Code session.
    pub session_id: Option<String>,
    pub(super) session_pid: Option<u32>,
    working_directory: PathBuf,
}

impl Caller {
    pub fn from_environment() -> Self {
        Self {
            session_id: environment::get_var("CLAUDE_CODE_SESSION_ID"),
            session_pid: environment::get_var("CLAUDE_PID").and_then(|pid| pid.parse().ok()),
            working_directory: env::current_dir().unwrap_or_default(),
        }
    }

    pub fn identify_session(&self) -> Option<ClaudeSession> {
        let id = self.session_id.clone()?;
        let process = self.session_pid.and_then(|pid| Some((pid, unsupervised::get_process_name(pid)?)));
        Some(ClaudeSession { id, process })
    }

    pub(super) fn format_relative_path(&self, path: &Path) -> String {
        path.strip_prefix(&self.working_directory).unwrap_or(path).display().to_string()
    }
}

/// A session whose process is unknown is assumed to be alive.
pub(super) fn is_alive(session: &ClaudeSession) -> bool {
    session.process.as_ref().is_none_or(|(pid, name)| unsupervised::get_process_name(*pid).as_ref() == Some(name))
}

/// Returns true if a live session is working on the run. A sleeping run is held only by `loop run wait`.
pub(super) fn is_session_active(state: &RunStatusFile) -> bool {
    state.phase.is_working() && state.driver.as_ref().and_then(Driver::session).is_some_and(is_alive)
}
