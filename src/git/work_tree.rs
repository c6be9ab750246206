//! The directory that an agent works in.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    command::{Git, GitCommand, Repository},
    ignore_rules::read_user_ignore_rules,
    index::repair_index,
};
use crate::{domain::model::Oid, os::files};

/// The file in `.git` with the tree ids before and after setup, or only the first while setup runs.
pub(super) const SETUP_RECORD: &str = "loop-setup";
/// The file in `.git` that is the workspace's `core.excludesFile`.
pub(super) const IGNORE_RULES: &str = "loop-exclude";

#[derive(Clone)]
pub(super) struct WorkTree {
    pub git: Git,
    pub path: PathBuf,
}

impl Repository for WorkTree {
    fn git(&self, arguments: &[&str]) -> GitCommand<'_> {
        self.git_in(&self.path, &self.git_path(""), arguments)
    }
}

impl WorkTree {
    /// Builds a command for the work tree in `directory`, which is this one or a linked worktree of it.
    pub fn git_in(&self, directory: &Path, git_dir: &Path, arguments: &[&str]) -> GitCommand<'_> {
        // Explicit paths stop git from discovering a repository in a parent directory.
        self.git
            .with_lfs_filter(self.git.isolated_command(directory, arguments))
            .env("GIT_DIR", git_dir)
            .env("GIT_WORK_TREE", directory)
            .env("GIT_ATTR_NOSYSTEM", "1")
            .with_config("core.attributesFile", "/dev/null")
            .with_config("core.excludesFile", &self.git_path(IGNORE_RULES).to_string_lossy())
            .with_config("core.splitIndex", "false")
    }

    /// Clones `source` without a checkout, copies its ignore rules, and removes the remote so that it cannot be
    /// pushed to.
    pub fn clone_repository(git: &Git, source: &Path, directory: &Path, flags: &[&str]) -> Result<Self> {
        let clone_args = [&["clone", "--quiet", "--no-checkout", "--template=", "--origin=origin"], flags].concat();
        git.command_with_user_config(source, &clone_args).arg(source).arg(directory).run()?;
        let tree = Self { git: git.clone(), path: directory.to_owned() };
        tree.git(&["config", "--remove-section", "remote.origin"]).run()?;
        tree.copy_ignore_rules(source)?;
        Ok(tree)
    }

    /// Applies the ignore rules that git has in `checkout` outside its files.
    pub fn copy_ignore_rules(&self, checkout: &Path) -> Result<()> {
        self.write_git_file(IGNORE_RULES, &read_user_ignore_rules(&self.git, checkout))
    }

    /// Replaces a file in `.git`, without following a symlink that the agent left in its place.
    pub fn write_git_file(&self, name: &str, contents: &[u8]) -> Result<()> {
        files::write_atomic(&self.git_path(name), contents, files::Durability::Cache)
    }

    pub fn git_path(&self, name: &str) -> PathBuf {
        self.path.join(".git").join(name)
    }

    /// Removes lock files left by a killed git process.
    pub fn remove_stale_locks(&self, branch: &str) -> Result<()> {
        let locks = [
            "index",
            "HEAD",
            "packed-refs",
            "config",
            "refs/loop/tip",
            "refs/loop/parcel",
            &format!("refs/heads/{branch}"),
        ];
        locks.into_iter().try_for_each(|name| remove_if_exists(&self.git_path(&format!("{name}.lock"))))
    }

    /// Puts `branch` at `commit` and checks it out, leaving the files as they are.
    pub fn reset_branch(&self, branch: &str, commit: &Oid) -> Result<()> {
        fs::write(self.git_path("HEAD"), format!("ref: refs/heads/{branch}\n"))?;
        self.git(&["reset", "--quiet", &commit.0, "--"]).run()
    }

    /// Repairs the index, if there is one. A damaged index is rebuilt from `commit`.
    pub fn repair_index(&self, commit: &Oid) -> Result<()> {
        if self.git_path("index").exists() {
            repair_index(self, &self.git_path(""), &self.path, commit)?;
        }
        Ok(())
    }

    /// Drops every change and every file that is not ignored. Ignored files stay, since they are caches.
    pub fn restore(&self, branch: &str, commit: &Oid) -> Result<()> {
        remove_if_exists(&self.git_path(SETUP_RECORD))?;
        self.repair_index(commit)?;
        self.git(&["checkout", "--quiet", "--force", "-B", branch, &commit.0, "--"]).run()?;
        self.git(&["clean", "--quiet", "-ffd"]).run()
    }
}

/// Removes a file, symlink or directory, if it exists.
pub(super) fn remove_if_exists(path: &Path) -> Result<()> {
    let result = fs::symlink_metadata(path)
        .and_then(|metadata| if metadata.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) });
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
        other => other.with_context(|| format!("cannot remove {}", path.display())),
    }
}
