//! What the job pipeline needs from the directory that a job runs in.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{
    agent::CommandResults,
    domain::model::{hold::Hold, job::JobResult},
};

pub trait JobWorkspace {
    fn path(&self) -> &Path;

    /// Lists the directories of git objects that the job must be able to read, besides the repository's object cache.
    fn list_borrowed_objects(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Calls `setup`, and records its changes so that the snapshot excludes them.
    fn track_setup(&self, setup: &dyn Fn() -> CommandResults) -> Result<CommandResults>;

    /// Captures and checks the files. The workspace retains the snapshot, which its owner commits once the job has ended.
    fn take_snapshot(&mut self, result: &JobResult) -> Result<SnapshotStatus>;

    /// Called before the gates. Persists the snapshot, so that recovery from a kill excludes the files that they write.
    fn save_checkpoint(&self, _result: &JobResult) -> Result<()> {
        Ok(())
    }

    /// Makes `.git` safe to read after the gates, which could write to it.
    fn sanitize(&self) -> Result<()> {
        Ok(())
    }

    /// Removes the installed packages that the agent changed, and returns true if there were any.
    fn remove_modified_packages(&self) -> Result<bool> {
        Ok(false)
    }

    /// Called after a failed gate, before the agent continues. Discards what the gates changed.
    fn resume_after_gates(&mut self) -> Result<()> {
        anyhow::bail!("the workspace cannot continue after its gates")
    }
}

#[derive(Debug, Clone, Default)]
pub struct SnapshotStatus {
    /// Each names work that is only in the backup repository.
    pub backup_notes: Vec<String>,
    /// True if there is no work for the gates to check.
    pub is_empty: bool,
    pub unresolved_conflicts: Vec<String>,
    /// Those of the snapshot and of the content check.
    pub holds: Vec<Hold>,
    pub ignored_new_paths: Vec<String>,
}

/// A directory whose changes are never read back, such as a reviewer's temporary copy.
pub struct UntrackedWorkspace<'a>(pub &'a Path);

impl JobWorkspace for UntrackedWorkspace<'_> {
    fn path(&self) -> &Path {
        self.0
    }

    fn list_borrowed_objects(&self) -> Vec<PathBuf> {
        crate::sandbox::read_alternates(self.0)
    }

    fn track_setup(&self, setup: &dyn Fn() -> CommandResults) -> Result<CommandResults> {
        Ok(setup())
    }

    fn take_snapshot(&mut self, _result: &JobResult) -> Result<SnapshotStatus> {
        Ok(SnapshotStatus::default())
    }
}
