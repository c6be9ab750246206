//! The files of the workspace or of a linked worktree, and how they become a tree.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::{
    domain::model::Oid,
    git::{
        command::{GitCommand, Repository},
        raw_path::{RawPath, format_path, join_paths, split_fields, to_path_buf},
        work_tree::{WorkTree, remove_if_exists},
    },
    os::{files, log_error::LogError},
};

const STAGING_INDEX: &str = "loop-index";
const STATUS_ARGS: [&str; 7] = [
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "--untracked-files=all",
    "--ignored=matching",
    "--ignore-submodules=dirty",
];

pub struct WorkingCopy<'a> {
    pub tree: &'a WorkTree,
    pub path: PathBuf,
    pub git_dir: PathBuf,
}

/// How the files differ from the index. A directory ends with `/`.
#[derive(Default)]
pub struct FileStatus {
    pub modified: Vec<RawPath>,
    pub deleted: Vec<RawPath>,
    pub unmerged: Vec<RawPath>,
    pub untracked: Vec<RawPath>,
    pub nested_repositories: Vec<RawPath>,
    pub ignored: Vec<RawPath>,
    /// Paths that cannot be read even after a change of their mode. They are in none of the other lists.
    pub unreadable: Vec<String>,
    /// True if a tracked file or the index differs from `HEAD`.
    pub has_tracked_changes: bool,
}

impl Repository for WorkingCopy<'_> {
    fn git(&self, arguments: &[&str]) -> GitCommand<'_> {
        self.tree.git_in(&self.path, &self.git_dir, arguments)
    }
}

impl<'a> WorkingCopy<'a> {
    pub fn open_main(tree: &'a WorkTree) -> Self {
        Self { tree, path: tree.path.clone(), git_dir: tree.path.join(".git") }
    }

    /// Opens the linked worktrees whose directories exist.
    pub fn open_linked(tree: &'a WorkTree) -> Result<Vec<Self>> {
        let mut copies = Vec::new();
        if !tree.git_path("worktrees").symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            return Ok(copies);
        }
        let workspace_path = tree.path.canonicalize()?;
        for entry in fs::read_dir(tree.git_path("worktrees"))? {
            let entry = entry?;
            let git_dir = entry.path();
            if let Some(path) = find_worktree_path(&git_dir).filter(|path| !workspace_path.starts_with(path))
                && entry.file_type()?.is_dir()
            {
                // `commondir` could select another repository's configuration.
                for name in ["commondir", "index.lock", "HEAD.lock"] {
                    remove_if_exists(&git_dir.join(name))?;
                }
                fs::write(git_dir.join("commondir"), "../..\n")?;
                copies.push(Self { tree, path, git_dir });
            }
        }
        copies.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(copies)
    }

    pub fn join_path(&self, path: &[u8]) -> PathBuf {
        self.path.join(to_path_buf(path))
    }

    /// Scans the files. This is the only step of a snapshot that reads every directory.
    pub fn read_status(&self) -> Result<FileStatus> {
        let list_denials = |stderr: &[u8]| -> Vec<String> {
            let lines = format_path(stderr);
            let denials = lines.lines().filter_map(|line| line.strip_suffix(": Permission denied"));
            denials.map(|line| line.split('\'').nth(1).unwrap_or(line).to_owned()).collect()
        };
        let mut output = self.git(&STATUS_ARGS).output()?;
        if !list_denials(&output.stderr).is_empty() {
            grant_owner_access(&self.path);
            output = self.git(&STATUS_ARGS).output()?;
        }
        ensure!(output.status.success(), "git status failed: {}", format_path(output.stderr.trim_ascii()));
        let mut status = FileStatus { unreadable: list_denials(&output.stderr), ..FileStatus::default() };
        for entry in split_fields(&output.stdout).filter(|entry| entry.len() > 3) {
            let (code, path) = (&entry[..2], &entry[3..]);
            status.has_tracked_changes |= !matches!(code, b"??" | b"!!");
            let paths = match code {
                b"!!" => &mut status.ignored,
                b"??" if path.ends_with(b"/") => &mut status.nested_repositories,
                [b'U', _] | [_, b'U'] | b"AA" | b"DD" => &mut status.unmerged,
                [_, b' '] => continue,
                [_, b'D'] => &mut status.deleted,
                _ if !make_readable(&self.join_path(path)) => {
                    status.unreadable.push(format_path(path));
                    continue;
                }
                b"??" => &mut status.untracked,
                _ => &mut status.modified,
            };
            paths.push(path.to_vec());
        }
        Ok(status)
    }

    /// Returns the tree of the index with the changes in `status`. The index itself is not modified.
    pub fn write_tree(&self, status: &FileStatus) -> Result<Oid> {
        let (index_path, copy_path) = (self.git_dir.join("index"), self.git_dir.join(STAGING_INDEX));
        remove_if_exists(&copy_path.with_extension("lock"))?;
        remove_if_exists(&copy_path)?;
        fs::copy(&index_path, &copy_path).context("cannot copy the workspace's index")?;
        // Git rechecks entries that are as new as the index file, so the copy must keep the modification time.
        File::options().write(true).open(&copy_path)?.set_modified(fs::metadata(&index_path)?.modified()?)?;
        let git = |arguments: &[&str]| self.git(arguments).env("GIT_INDEX_FILE", &copy_path);
        let run_on_paths = |arguments: &[&str], paths: Vec<u8>| {
            if paths.is_empty() { Ok(()) } else { git(arguments).input(paths).run() }
        };
        // An unmerged directory, such as a submodule that is not checked out, has no content to stage.
        let is_plain_directory = |path: &&RawPath| {
            let path = self.join_path(path);
            path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) && !path.join(".git").exists()
        };
        let (directories, unmerged): (Vec<_>, Vec<_>) = status.unmerged.iter().partition(is_plain_directory);
        run_on_paths(&["reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"], join_paths(directories))?;
        run_on_paths(&["update-index", "--force-remove", "-z", "--stdin"], join_paths(&status.deleted))?;
        let changed = join_paths(status.modified.iter().chain(unmerged).chain(&status.untracked));
        run_on_paths(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], changed)?;
        git(&["write-tree"]).read_oid()
    }

    /// Replaces the files that the last `write_tree` read with those of `commit`, and puts `branch` and `HEAD` there.
    pub fn check_out(&self, branch: &str, commit: &Oid) -> Result<()> {
        let copy_path = self.git_dir.join(STAGING_INDEX);
        self.git(&["read-tree", "--reset", "-u", &commit.0]).env("GIT_INDEX_FILE", &copy_path).run()?;
        fs::rename(copy_path, self.git_dir.join("index"))?;
        self.tree.reset_branch(branch, commit)
    }
}

/// Returns the directory of the linked worktree with `git_dir`. The agent can write any path to `gitdir`, so the
/// directory must also link back.
fn find_worktree_path(git_dir: &Path) -> Option<PathBuf> {
    let link_path = git_dir.join(fs::read_to_string(git_dir.join("gitdir")).ok()?.trim_end());
    let path = link_path.parent()?.canonicalize().ok()?;
    let link_file = Some(path.join(".git")).filter(|file| file.is_file() && !file.is_symlink())?;
    let target = path.join(fs::read_to_string(link_file).ok()?.strip_prefix("gitdir: ")?.trim_end());
    (target.canonicalize().ok()? == git_dir.canonicalize().ok()?).then_some(path)
}

/// Returns false if `path` is a regular file that cannot be opened, even after a change of its mode.
fn make_readable(path: &Path) -> bool {
    let is_readable = || !path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) || File::open(path).is_ok();
    is_readable() || {
        grant_owner_access(path);
        is_readable()
    }
}

/// Lets the owner read `path` and everything below it. Symlinks are not followed.
fn grant_owner_access(path: &Path) {
    let Some(metadata) = path.symlink_metadata().or_log("read a file's mode") else { return };
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let (mode, required_bits) = (metadata.permissions().mode(), if metadata.is_dir() { 0o700 } else { 0o400 });
        if mode & required_bits != required_bits && !metadata.is_symlink() {
            fs::set_permissions(path, fs::Permissions::from_mode(mode | required_bits)).or_log("change a file's mode");
        }
    }
    if metadata.is_dir() {
        files::list_entries(path).for_each(|entry| grant_owner_access(&entry.path()));
    }
}
