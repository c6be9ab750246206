//! What is in the workspace but is not the agent's work: the output of setup and of earlier gates.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
};

use anyhow::Result;

use super::{
    records::Record,
    trees::{TreeChange, diff_trees, revert_changes},
    working_copy::{FileStatus, WorkingCopy},
};
use crate::{
    domain::model::Oid,
    git::{
        command::Repository,
        raw_path::{RawPath, format_path, to_path_buf},
        work_tree::{SETUP_RECORD, WorkTree},
    },
    storage::build_output::is_cache_directory,
};

/// The trees of the workspace before and after setup.
enum SetupRecord {
    NotRun,
    /// The controller was killed during setup, so the agent has not run since.
    Unfinished {
        before: Oid,
    },
    Finished {
        before: Oid,
        after: Oid,
    },
}

pub struct Exclusions<'a> {
    tree: &'a WorkTree,
    setup: SetupRecord,
    build_output: BTreeSet<RawPath>,
}

/// Runs `setup` and records its changes, so that snapshots exclude them.
pub fn track_setup<T>(tree: &WorkTree, setup: impl FnOnce() -> Result<T>) -> Result<T> {
    let (copy, exclusions) = (WorkingCopy::open_main(tree), Exclusions::read(tree));
    let before = exclusions.revert_setup_changes(&exclusions.write_tree(&copy, copy.read_status()?)?)?;
    tree.write_git_file(SETUP_RECORD, before.0.as_bytes())?;
    let result = setup()?;
    let status = copy.read_status()?;
    save_build_output(tree, &status)?;
    let after = Exclusions::read(tree).write_tree(&copy, status)?;
    tree.write_git_file(SETUP_RECORD, format!("{before} {after}").as_bytes())?;
    Ok(result)
}

/// Records the ignored paths that no snapshot has attributed to an agent. Call it only while no agent runs.
pub fn record_build_output(tree: &WorkTree) -> Result<()> {
    save_build_output(tree, &WorkingCopy::open_main(tree).read_status()?)
}

fn save_build_output(tree: &WorkTree, status: &FileStatus) -> Result<()> {
    let (agent_paths, mut paths) = (Record::IgnoredNewPaths.read(tree), Record::BuildOutput.read(tree));
    paths.retain(|path| tree.path.join(to_path_buf(path)).exists());
    let found_paths = status.ignored.iter().chain(&status.nested_repositories);
    paths.extend(found_paths.filter(|path| !agent_paths.contains(*path)).cloned());
    Record::BuildOutput.write(tree, &paths)
}

impl<'a> Exclusions<'a> {
    pub fn read(tree: &'a WorkTree) -> Self {
        let contents = fs::read_to_string(tree.git_path(SETUP_RECORD)).unwrap_or_default();
        let setup = match contents.split_once(' ') {
            Some((before, after)) => SetupRecord::Finished { before: Oid(before.into()), after: Oid(after.into()) },
            None if contents.is_empty() => SetupRecord::NotRun,
            None => SetupRecord::Unfinished { before: Oid(contents) },
        };
        Self { tree, setup, build_output: Record::BuildOutput.read(tree) }
    }

    /// Returns the tree of the files in `copy`, without untracked build output.
    pub fn write_tree(&self, copy: &WorkingCopy, mut status: FileStatus) -> Result<Oid> {
        self.skip_build_output(&mut status);
        copy.write_tree(&status)
    }

    /// Treats untracked build output as ignored, whatever `.gitignore` now says.
    pub fn skip_build_output(&self, status: &mut FileStatus) {
        let skipped = status.untracked.extract_if(.., |path| self.find_build_output(path).is_some());
        status.ignored.extend(skipped);
    }

    /// Returns the entry of the build output that is `path` or contains it.
    fn find_build_output(&self, path: &[u8]) -> Option<&RawPath> {
        let directories = memchr::memchr_iter(b'/', path).map(|index| &path[..=index]);
        let entry = directories.chain([path]).find_map(|prefix| self.build_output.get(prefix));
        entry.or_else(|| self.build_output.get(&[path, b"/"].concat()))
    }

    fn is_modified_since_setup(&self, path: &[u8]) -> bool {
        let read_time =
            |path: std::path::PathBuf| path.symlink_metadata().and_then(|metadata| metadata.modified()).ok();
        read_time(self.tree.path.join(to_path_buf(path)))
            > read_time(self.tree.git_path(Record::BuildOutput.file_name()))
    }

    /// Returns true if `change` adds build output that the agent staged but did not write.
    pub fn adds_build_output(&self, change: &TreeChange) -> bool {
        change.is_addition()
            && self.find_build_output(&change.path).is_some()
            && !self.is_modified_since_setup(&change.path)
    }

    pub fn is_setup_repository(&self, directory: &[u8]) -> Result<bool> {
        Ok(match &self.setup {
            _ if self.build_output.contains(directory) => true,
            SetupRecord::NotRun => false,
            SetupRecord::Unfinished { .. } => true,
            // Release 0.1.0 recorded such a repository as a gitlink.
            SetupRecord::Finished { after, .. } => {
                let name = format_path(directory);
                let entry = self.tree.git(&["ls-tree", &after.0, "--", name.trim_end_matches('/')]).read_bytes()?;
                entry.starts_with(b"160000")
            }
        })
    }

    /// Reverts each change of setup in `tree_id` whose path has not changed since.
    pub fn revert_setup_changes(&self, tree_id: &Oid) -> Result<Oid> {
        match &self.setup {
            SetupRecord::Unfinished { before } => Ok(before.clone()),
            SetupRecord::Finished { before, after } if before != after => {
                let later_paths: HashSet<RawPath> =
                    diff_trees(self.tree, after, tree_id)?.into_iter().map(|change| change.path).collect();
                let mut changes = diff_trees(self.tree, before, after)?;
                changes.retain(|change| !later_paths.contains(&change.path));
                revert_changes(self.tree, tree_id, &changes)
            }
            _ => Ok(tree_id.clone()),
        }
    }

    /// Returns those of `ignored_paths` that an agent created, and records them for later jobs.
    pub fn record_ignored_new_paths(&self, ignored_paths: &[RawPath]) -> Result<Vec<String>> {
        let mut new_paths = BTreeSet::new();
        for path in ignored_paths {
            let full_path = self.tree.path.join(to_path_buf(path));
            match self.find_build_output(path) {
                None if !is_cache_directory(&full_path) && full_path.symlink_metadata().is_ok() => {
                    new_paths.insert(path)
                }
                // A file is listed by itself only if its directory is no longer ignored.
                Some(directory) if directory != path && self.is_modified_since_setup(path) => {
                    new_paths.insert(directory)
                }
                _ => false,
            };
        }
        Record::IgnoredNewPaths.write(self.tree, new_paths.iter().copied())?;
        Ok(new_paths.into_iter().map(|path| format_path(path)).collect())
    }
}
