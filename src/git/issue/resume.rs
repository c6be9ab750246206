//! Reopens a job whose snapshot was committed for the gates, so that the same agent can continue.

use anyhow::Result;

use super::{
    IssueSnapshot, IssueWorkspace, git_dir,
    progress::{ActiveJob, WorkspaceProgress},
};
use crate::git::snapshot;

impl IssueWorkspace {
    /// Restores the files of the committed `snapshot`, so that no later gate passes on an unpublished change of an
    /// earlier one. Ignored files stay, as build output.
    pub fn resume_job(&self, snapshot: &IssueSnapshot) -> Result<()> {
        let progress = WorkspaceProgress::read(&self.directory)?;
        let head = progress.unpushed_commit.clone().unwrap_or_else(|| snapshot.job.start.clone());
        let job = ActiveJob { head, conflicts: Vec::new(), conflicts_are_local: false, ..snapshot.job.clone() };
        git_dir::sanitize_git_dir(&self.tree, &self.object_cache, &job.branch)?;
        snapshot::record_build_output(&self.tree)?;
        snapshot::restore_files(&self.tree, &job.branch, &snapshot.commit)?;
        self.tree.reset_branch(&job.branch, &job.head)?;
        WorkspaceProgress { active_job: Some(job), ..progress }.write(&self.directory)
    }
}
