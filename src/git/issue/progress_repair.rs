//! Rebuilds a corrupt progress.json from the workspace's git directory.

use anyhow::{Context, Result};

use super::{
    IssueWorkspace, JOB_TRAILER, git_dir,
    progress::{ActiveJob, WorkspaceProgress},
};
use crate::git::{BranchHeads, Branches, command::Repository, index::repair_index};

impl IssueWorkspace {
    /// If progress.json is corrupt, records whatever differs from the remote branch as unpublished work.
    pub fn repair_progress(&self, branches: Branches, heads: &BranchHeads) -> Result<()> {
        if !WorkspaceProgress::is_corrupt(&self.directory)? {
            return Ok(());
        }
        let mut progress = WorkspaceProgress::new();
        if !self.path().is_dir() {
            return progress.write(&self.directory);
        }
        let (tree, branch) = (&self.tree, branches.work_branch);
        git_dir::sanitize_git_dir(tree, &self.object_cache, branch)?;
        // A guessed start commit would revert whatever has been pushed since the real one.
        let unknown_start =
            || format!("progress.json is corrupt, and {} has no commit of {branch}", self.path().display());
        let head =
            tree.resolve(&format!("refs/heads/{branch}"))?.or(tree.resolve("HEAD")?).with_context(unknown_start)?;
        let start =
            tree.git(&["merge-base", &head.0, &heads.start().0]).read_optional_oid()?.with_context(unknown_start)?;
        repair_index(tree, &tree.git_path(""), &tree.path, &head)?;
        let is_saved = tree.get_parents(&head)?.first() == Some(&start)
            && tree.get_message(&head)?.contains(JOB_TRAILER)
            && tree.resolve("HEAD")?.as_ref() == Some(&head)
            && tree.git(&["status", "--porcelain"]).read_bytes()?.is_empty();
        if is_saved {
            progress.unpushed_commit = Some(head);
        } else {
            // The files are then saved like those of a job that was killed.
            progress.active_job = Some(ActiveJob {
                branch: branch.into(),
                base: heads.base.clone(),
                head: start.clone(),
                initial_tree: tree.get_tree(&start)?,
                start,
                conflicts: tree.git(&["diff", "--name-only", "--diff-filter=U", "-z"]).read_paths()?,
                conflicts_are_local: tree.resolve("MERGE_HEAD")?.is_none(),
            });
        }
        progress.write(&self.directory)
    }
}
