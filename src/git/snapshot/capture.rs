//! Turns a working copy into a commit, whatever state the agent left it in.

use std::path::PathBuf;

use anyhow::Result;

use super::{
    exclusions::Exclusions,
    findings::{Baseline, Findings},
    markers,
    trees::create_commit,
    working_copy::{FileStatus, WorkingCopy},
};
use crate::{
    domain::model::Oid,
    git::{
        command::Repository,
        index::repair_index,
        raw_path::{RawPath, format_path, join_paths},
        work_tree::remove_if_exists,
    },
    os::log_error::LogError,
};

const REBASE_DIRECTORIES: [&str; 2] = ["rebase-merge", "rebase-apply"];

pub struct Capture {
    /// Has the files. Its parents are `head` and, during a merge, `MERGE_HEAD`.
    pub commit: Oid,
    pub tree_id: Oid,
    pub head: Option<Oid>,
    pub status: FileStatus,
}

pub struct Capturer<'a> {
    pub baseline: &'a Baseline<'a>,
    pub exclusions: &'a Exclusions<'a>,
    pub worktree_paths: Vec<PathBuf>,
}

impl Capturer<'_> {
    /// Captures `copy`. An unfinished rebase, or a merge that the agent began and did not resolve, is first backed up
    /// and aborted: its files lack commits of one side.
    pub fn capture_and_abort(&self, copy: &WorkingCopy, findings: &mut Findings) -> Result<Capture> {
        let capture = self.capture(copy)?;
        let is_rebasing = REBASE_DIRECTORIES.iter().any(|name| copy.git_dir.join(name).join("onto").exists());
        if !is_rebasing && !self.has_unresolved_merge(copy, &capture)? {
            return Ok(capture);
        }
        let operation = if is_rebasing { "rebase" } else { "merge" };
        self.baseline.backup.save_commits(copy.tree, std::slice::from_ref(&capture.commit))?;
        if copy.git(&[operation, "--abort"]).run().or_log("abort the agent's operation").is_none() {
            copy.git(&["reset", "--quiet", "--hard"]).run()?;
            REBASE_DIRECTORIES.iter().try_for_each(|name| remove_if_exists(&copy.git_dir.join(name)))?;
        }
        let commit = &capture.commit;
        let reason = format!("an unfinished `git {operation}` was aborted; its files are in commit {commit}");
        if self.baseline.is_finished {
            findings.add_hold("", format!("{reason}; redo the changes that are still needed"));
        }
        findings.notes.push(reason);
        self.capture(copy)
    }

    /// An agent that finished may have resolved a conflict without staging the file.
    fn has_unresolved_merge(&self, copy: &WorkingCopy, capture: &Capture) -> Result<bool> {
        let unmerged = &capture.status.unmerged;
        if unmerged.is_empty() || self.baseline.has_conflicts || !copy.git_dir.join("MERGE_HEAD").exists() {
            return Ok(false);
        }
        let marked_paths = markers::find_new_markers(copy.tree, self.baseline, &capture.tree_id)?;
        Ok(!self.baseline.is_finished || unmerged.iter().any(|path| marked_paths.contains(path)))
    }

    pub fn capture(&self, copy: &WorkingCopy) -> Result<Capture> {
        let head = copy.resolve("HEAD^{commit}")?;
        let gitlinks = repair_index(copy, &copy.git_dir, &copy.path, head.as_ref().unwrap_or(self.baseline.head))?;
        let stray_gitlinks = find_stray_gitlinks(copy, self.baseline, gitlinks)?;
        if !stray_gitlinks.is_empty() {
            copy.git(&["update-index", "--force-remove", "-z", "--stdin"]).input(join_paths(&stray_gitlinks)).run()?;
        }
        let mut status = copy.read_status()?;
        // Removing one `.git` can reveal another below it.
        while self.flatten_nested_repositories(copy, &status)? {
            status = copy.read_status()?;
        }
        self.exclusions.skip_build_output(&mut status);
        let tree_id = copy.write_tree(&status)?;
        let merge_head = copy.git_dir.join("MERGE_HEAD").exists().then(|| copy.resolve("MERGE_HEAD^{commit}"));
        let parents: Vec<Oid> = head.iter().cloned().chain(merge_head.transpose()?.flatten()).collect();
        Ok(Capture { commit: create_commit(copy.tree, &tree_id, &parents)?, tree_id, head, status })
    }

    /// Returns true if there was a nested repository, other than a linked worktree or one that setup created.
    fn flatten_nested_repositories(&self, copy: &WorkingCopy, status: &FileStatus) -> Result<bool> {
        let mut is_changed = false;
        for path in &status.nested_repositories {
            let directory = copy.join_path(path).canonicalize()?;
            if !self.worktree_paths.contains(&directory)
                && !self.exclusions.is_setup_repository(path)?
                && directory.join(".git").symlink_metadata().is_ok()
            {
                self.baseline.backup.move_nested_repository(&directory)?;
                is_changed = true;
            }
        }
        Ok(is_changed)
    }
}

/// Returns those of `gitlinks` that are not in `.gitmodules` and that the agent added. Nobody could fetch their commits.
pub fn find_stray_gitlinks(copy: &WorkingCopy, baseline: &Baseline, gitlinks: Vec<RawPath>) -> Result<Vec<RawPath>> {
    if gitlinks.is_empty() {
        return Ok(gitlinks);
    }
    let query = ["config", "--file=.gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$"];
    let settings = copy.git(&query).read_paths().unwrap_or_default();
    let mut stray_gitlinks = Vec::new();
    for path in gitlinks {
        let name = format_path(&path);
        let is_gitlink_in = |commit: &Oid| -> Result<bool> {
            Ok(copy.git(&["ls-tree", &commit.0, "--", &name]).read_bytes()?.starts_with(b"160000"))
        };
        let is_registered = settings.iter().any(|setting| setting.split_once('\n').is_some_and(|pair| pair.1 == name));
        if !is_registered && !is_gitlink_in(baseline.start)? && !is_gitlink_in(baseline.base)? {
            stray_gitlinks.push(path);
        }
    }
    Ok(stray_gitlinks)
}
