//! Cleans a workspace whose work has been published, so that the next issue finds only the output of setup and gates.

use std::{fs, path::PathBuf};

use anyhow::{Result, ensure};

use super::{IssueWorkspace, progress::PROGRESS_FILE};
use crate::{
    domain::config::Author,
    git::{
        BranchHeads, Branches,
        command::Repository,
        raw_path::{split_fields, to_path_buf},
        work_tree::remove_if_exists,
    },
    os::{files, log_error::LogError},
    storage::build_output::{self, BuildIntervals, ClassifiedPaths},
};

/// Present in the workspace's directory from `mark_for_cleaning` until the cleaning is complete.
const CLEANING_MARKER_FILE: &str = "needs-cleaning";
const IGNORED_ARGS: &[&str] = &["--ignored", "--exclude-standard"];

impl IssueWorkspace {
    /// Makes the next `clean_if_marked` remove what earlier jobs left. The workspace must have no unpublished work.
    pub fn mark_for_cleaning(&self) -> Result<()> {
        files::try_create_marker(&self.directory.join(CLEANING_MARKER_FILE))?;
        files::remove_if_present(&self.directory.join(PROGRESS_FILE)).map(drop)
    }

    pub fn clean_if_marked(&self, branches: Branches, heads: &BranchHeads, author: &Author) -> Result<()> {
        let marker = self.directory.join(CLEANING_MARKER_FILE);
        if marker.exists() {
            if self.path().is_dir() && self.clean(branches, heads, author).or_log("clean a workspace").is_none() {
                self.discard_work_tree()?;
            }
            fs::remove_file(marker)?;
        }
        build_output::enable_recording(self.path())
    }

    /// Retains only the ignored output of setup and gates, and the index, so that unchanged files keep their timestamps.
    fn clean(&self, branches: Branches, heads: &BranchHeads, author: &Author) -> Result<()> {
        ensure!(self.path().join(".git").symlink_metadata()?.is_dir(), ".git is not a directory");
        for entry in fs::read_dir(self.tree.git_path(""))? {
            let entry = entry?;
            if entry.file_name() != "index" {
                remove_if_exists(&entry.path())?;
            }
        }
        self.check_out(branches, heads, author)?;
        // The checkout moves the files of submodules there, including the ignored ones.
        remove_if_exists(&self.tree.git_path("modules"))?;
        self.classify_untracked_paths(&[])?.other.iter().try_for_each(|path| remove_if_exists(path))?;
        build_output::accept_existing_files(self.path())
    }

    /// Removes the ignored output of setup and gates. Returns true if there was any.
    pub fn remove_build_output(&self) -> Result<bool> {
        let paths = self.classify_untracked_paths(IGNORED_ARGS)?.build_output;
        paths.iter().try_for_each(|path| remove_if_exists(path))?;
        Ok(!paths.is_empty())
    }

    /// Removes each directory of installed packages that the agent changed. Returns true if there was any.
    pub fn remove_modified_packages(&self) -> Result<bool> {
        let intervals = BuildIntervals::read(self.path());
        let mut paths = self.list_untracked_paths(IGNORED_ARGS)?;
        paths.retain(|path| intervals.has_modified_packages(path));
        paths.iter().try_for_each(|path| remove_if_exists(path))?;
        Ok(!paths.is_empty())
    }

    fn classify_untracked_paths(&self, flags: &[&str]) -> Result<ClassifiedPaths> {
        Ok(BuildIntervals::read(self.path()).classify(self.list_untracked_paths(flags)?))
    }

    fn list_untracked_paths(&self, flags: &[&str]) -> Result<Vec<PathBuf>> {
        let output = self.tree.git(&[&["ls-files", "-z", "--others", "--directory"], flags].concat()).read_bytes()?;
        Ok(split_fields(&output)
            .map(|name| self.path().join(to_path_buf(name.strip_suffix(b"/").unwrap_or(name))))
            .collect())
    }

    /// Renames the work tree first, so that a file that cannot be removed does not block every later job.
    fn discard_work_tree(&self) -> Result<()> {
        let discarded = tempfile::tempdir_in(&self.directory)?;
        Ok(fs::rename(self.path(), discarded.path().join("tree"))?)
    }
}
