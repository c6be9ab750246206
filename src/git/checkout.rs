//! Operations on the user's checkout. Only a session-driven overnight run may modify it.

use std::path::Path;

use anyhow::{Context, Result};

use super::{
    Git, Identity,
    command::{GitCommand, Repository},
};
use crate::domain::model::Oid;

pub(super) struct Checkout<'a> {
    pub git: &'a Git,
    pub path: &'a Path,
}

impl Repository for Checkout<'_> {
    fn git(&self, arguments: &[&str]) -> GitCommand<'_> {
        self.git.command_with_user_config(self.path, arguments)
    }
}

impl Checkout<'_> {
    /// Returns the tree of `head` with all uncommitted changes. The files, index and refs are not modified.
    fn write_tree(&self, head: &Oid) -> Result<Oid> {
        let index_directory = tempfile::tempdir()?;
        let git = |arguments: &[&str]| self.git(arguments).env("GIT_INDEX_FILE", index_directory.path().join("index"));
        git(&["read-tree", &head.0]).run()?;
        git(&["add", "--all"]).run()?;
        git(&["write-tree"]).read_oid()
    }
}

impl Git {
    /// Returns the configured URL of `origin`, which may contain a credential.
    pub fn get_origin_url(&self, checkout: &Path) -> Option<String> {
        self.command_with_user_config(checkout, &["config", "--get", "remote.origin.url"]).read_text().ok()
    }

    /// Returns the remote-tracking branches of `origin`, the one with the newest commit first.
    pub fn list_origin_branches(&self, checkout: &Path) -> Vec<String> {
        let arguments =
            ["for-each-ref", "--sort=-committerdate", "--format=%(refname:lstrip=3)", "refs/remotes/origin"];
        let output = self.command_with_user_config(checkout, &arguments).read_text().unwrap_or_default();
        output.lines().filter(|name| *name != "HEAD").map(String::from).collect()
    }

    /// Returns the full ref name of the current branch, or the commit id if detached. `None` outside a repository.
    pub fn get_head_ref(&self, checkout: &Path) -> Option<String> {
        let query_head = |subcommand| self.command_with_user_config(checkout, &[subcommand, "HEAD"]).read_text().ok();
        query_head("symbolic-ref").or_else(|| query_head("rev-parse"))
    }

    /// The files that differ between `reference` and the commit that is checked out.
    pub fn list_changed_files(&self, checkout: &Path, reference: &str) -> Result<Vec<String>> {
        let arguments = ["diff-tree", "-r", "-z", "--name-only", "--end-of-options", reference, "HEAD", "--"];
        self.command_with_user_config(checkout, &arguments).read_paths()
    }

    /// `None` outside a repository, and before its first commit.
    pub fn get_head(&self, checkout: &Path) -> Option<Oid> {
        Checkout { git: self, path: checkout }.resolve("HEAD").ok()?
    }

    pub fn has_ref(&self, checkout: &Path, reference: &str) -> bool {
        Checkout { git: self, path: checkout }.resolve(reference).is_ok_and(|oid| oid.is_some())
    }

    /// The paths with changes that are not committed, new files included.
    pub fn list_uncommitted_paths(&self, checkout: &Path) -> Result<Vec<String>> {
        let status = self.command_with_user_config(
            checkout,
            &["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"],
        );
        Ok(status.read_paths()?.iter().filter_map(|entry| entry.get(3..)).map(String::from).collect())
    }

    /// `ID subject` for each commit of `branch` since `base`, oldest first.
    pub fn list_branch_commits(&self, checkout: &Path, base: &Oid, branch: &str) -> Result<Vec<String>> {
        let range = format!("{base}..refs/heads/{branch}");
        let output =
            self.command_with_user_config(checkout, &["rev-list", "--reverse", "--oneline", &range]).read_text()?;
        Ok(output.lines().map(String::from).collect())
    }

    /// Checks out a new branch at the same commit, which changes no file.
    pub fn create_branch(&self, checkout: &Path, branch: &str) -> Result<()> {
        self.command_with_user_config(checkout, &["checkout", "--quiet", "-B", branch]).run()
    }

    /// Returns the head of `branch` or, if it is checked out with uncommitted changes, a new unreferenced commit that
    /// includes them.
    pub fn snapshot_branch(&self, checkout: &Path, branch: &str, identity: &Identity) -> Result<Oid> {
        let (repository, name) = (Checkout { git: self, path: checkout }, format!("refs/heads/{branch}"));
        let tip = repository.resolve(&name)?.with_context(|| format!("the branch {branch} is gone"))?;
        if repository.git(&["symbolic-ref", "--quiet", "HEAD"]).output_with_status()?.0.trim_ascii() != name.as_bytes()
        {
            return Ok(tip);
        }
        let tree_id = repository.write_tree(&tip)?;
        if tree_id == repository.get_tree(&tip)? {
            return Ok(tip);
        }
        identity.create_commit(self, &repository, &tree_id, &[tip], "Save what the run's tasks left uncommitted")
    }

    /// Moves the branch that is checked out, leaving the files as they are.
    pub fn reset_branch(&self, checkout: &Path, commit: &Oid) -> Result<()> {
        self.command_with_user_config(checkout, &["reset", "--quiet", &commit.0, "--"]).run()
    }
}
