//! Keeps the fake's branches equal to those of a bare git repository, so that real pushes are visible through the API.

use std::{collections::BTreeMap, path::Path, process::Command};

use super::{FakeGitHub, FakeRepo, LOOP_LOGIN};

fn run_git(git_directory: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new(which::which("git").unwrap());
    let output = command.env_clear().env("GIT_DIR", git_directory).args(arguments).output().unwrap();
    assert!(output.status.success(), "git {arguments:?} failed: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

impl FakeGitHub {
    /// From now on, every request sees the branch heads of the bare repository at `git_directory`.
    pub fn attach_git_remote(&self, git_directory: &Path) {
        let mut repo = self.repo();
        repo.git_directory = Some(git_directory.into());
        repo.sync_branches();
    }
}

impl FakeRepo {
    /// Applies the pushes to the attached git remote, if any.
    pub fn sync_branches(&mut self) {
        let Some(git_directory) = &self.git_directory else { return };
        let listing = run_git(git_directory, &["branch", "--format=%(refname:short) %(objectname)"]);
        let heads: BTreeMap<_, _> = listing.lines().filter_map(|line| line.split_once(' ')).collect();
        for branch in self.branches.clone().keys().filter(|branch| !heads.contains_key(branch.as_str())) {
            self.delete_branch(LOOP_LOGIN, branch);
        }
        for (branch, head) in heads {
            if self.branches.get(branch).is_none_or(|known_head| known_head != head) {
                self.set_branch_head(LOOP_LOGIN, branch, head);
            }
        }
    }

    pub(super) fn delete_git_branch(&self, branch: &str) {
        if let Some(git_directory) = &self.git_directory {
            run_git(git_directory, &["update-ref", "-d", &format!("refs/heads/{branch}")]);
        }
    }
}
