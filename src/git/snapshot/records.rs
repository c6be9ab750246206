//! Lists that the controller stores in a workspace's `.git` from one snapshot to the next.

use std::{collections::BTreeSet, fs};

use anyhow::Result;

use crate::git::{
    raw_path::{join_paths, split_fields},
    work_tree::WorkTree,
};

#[derive(Clone, Copy)]
pub enum Record {
    /// The commits of the refs that the workspace was created with.
    InitialRefs,
    /// Commits that an earlier snapshot has backed up, and either used or reported.
    BackedUpCommits,
    /// The notes of this job's earlier snapshots.
    BackupNotes,
    /// Ignored paths and nested repositories that no agent created. A directory ends with `/`.
    BuildOutput,
    /// Ignored paths that an agent created.
    IgnoredNewPaths,
    /// The commit that is being checked out, so that the next snapshot can finish after a kill.
    PendingCheckout,
}

impl Record {
    pub const fn file_name(self) -> &'static str {
        match self {
            Self::InitialRefs => "loop-initial-refs",
            Self::BackedUpCommits => "loop-backed-up",
            Self::BackupNotes => "loop-backup-notes",
            Self::BuildOutput => "loop-build-output",
            Self::IgnoredNewPaths => "loop-ignored-new-paths",
            Self::PendingCheckout => "loop-pending-checkout",
        }
    }

    pub fn read(self, tree: &WorkTree) -> BTreeSet<Vec<u8>> {
        split_fields(&fs::read(tree.git_path(self.file_name())).unwrap_or_default()).map(Vec::from).collect()
    }

    pub fn write<'a>(self, tree: &WorkTree, entries: impl IntoIterator<Item = &'a Vec<u8>>) -> Result<()> {
        tree.write_git_file(self.file_name(), &join_paths(entries))
    }
}
