//! File system queries for the guard policy. Reads git's files directly, because spawning git would triple the hook's
//! run time.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::domain::guard::FileSystem;

pub struct OsFileSystem;

impl FileSystem for OsFileSystem {
    fn read_current_branch(&self, directory: &Path) -> Option<String> {
        // A repository with the reftable backend has this placeholder in `HEAD`.
        read_pointer_file(&find_git_directory(directory).join("HEAD"), "ref: refs/heads/")
            .filter(|name| name != ".invalid")
    }

    fn read_link(&self, path: &Path) -> Option<PathBuf> {
        fs::read_link(path).ok()
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn is_directory(&self, path: &Path) -> bool {
        path.is_dir()
    }
}

/// Returns the branch that `origin/HEAD` points to in the checkout that contains `directory`, else `main`.
pub fn read_default_branch(directory: &Path) -> String {
    let common_directory = find_common_git_directory(directory);
    read_pointer_file(&common_directory.join("refs/remotes/origin/HEAD"), "ref: refs/remotes/origin/")
        .unwrap_or_else(|| "main".into())
}

/// Returns the root of the checkout that contains `directory`, or `directory` if it is not in a checkout.
pub fn find_project_root(directory: &Path) -> &Path {
    directory.ancestors().find(|ancestor| ancestor.join(".git").exists()).unwrap_or(directory)
}

/// Returns the git directory that all worktrees of the checkout that contains `directory` share.
pub fn find_common_git_directory(directory: &Path) -> PathBuf {
    let git_directory = find_git_directory(directory);
    git_directory.join(read_pointer_file(&git_directory.join("commondir"), "").unwrap_or_default())
}

fn find_git_directory(directory: &Path) -> PathBuf {
    let root = find_project_root(directory);
    root.join(read_pointer_file(&root.join(".git"), "gitdir: ").unwrap_or_else(|| ".git".into()))
}

fn read_pointer_file(file: &Path, prefix: &str) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.trim_end().strip_prefix(prefix)?.to_owned())
}
