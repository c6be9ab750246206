//! The workspaces that a repository's issues take turns to use. They never move, because build caches hold absolute
//! paths.
//!
//! `workspaces/1` belongs to issue 42 while it contains the empty file `issue-42`. Changing that requires the pool's lock
//! and the workspace locks of both issues.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::IssueJobRunner;
use crate::{
    domain::model::IssueNumber,
    git::IssueWorkspace,
    os::{
        files::{self, Lock},
        log_error::LogError,
    },
};

pub(super) struct Slot {
    directory: PathBuf,
    pub owner: Option<IssueNumber>,
}

/// A slot without a running job or unpublished work.
struct FreeSlot {
    slot: Slot,
    _owner_lock: Option<Lock>,
}

/// Lists the numbers of the entries of `directory` that are named `{prefix}{number}`, in ascending order.
pub(super) fn list_numbered_entries(directory: &Path, prefix: &str) -> Vec<u64> {
    let entries = files::list_entries(directory);
    let mut numbers: Vec<_> =
        entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()).collect();
    numbers.sort();
    numbers
}

impl Slot {
    fn marker_path(&self, issue: IssueNumber) -> PathBuf {
        self.directory.join(format!("issue-{issue}"))
    }
}

impl IssueJobRunner {
    /// Returns the workspace that `issue` has. Without a slot it is in the issue's own directory, as in release 0.1.0,
    /// and may not exist.
    pub(super) fn workspace(&self, issue: IssueNumber) -> IssueWorkspace {
        let directory = self.find_slot(issue).map_or_else(|| self.issue_directory(issue), |slot| slot.directory);
        IssueWorkspace::new(&self.object_cache, directory)
    }

    /// Returns the workspace of `issue`, else assigns it a free or new slot. The caller holds the lock of `issue`.
    pub(super) fn claim_workspace(&self, issue: IssueNumber) -> Result<IssueWorkspace> {
        let own_path = self.issue_directory(issue).join("tree");
        let has_own_tree = own_path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        if !has_own_tree && self.find_slot(issue).is_none() {
            self.assign_slot(issue).context("cannot assign a workspace")?;
        }
        let workspace = self.workspace(issue);
        // For users only: nothing reads the link.
        #[cfg(unix)]
        if !has_own_tree {
            files::remove_if_present(&own_path)?;
            std::os::unix::fs::symlink(workspace.path(), &own_path).or_log("link to a workspace");
        }
        Ok(workspace)
    }

    /// Removes the free slots beyond the first `retained_count`.
    pub(super) fn remove_free_slots(&self, retained_count: usize) -> Result<()> {
        let _pool_lock = self.lock_pool()?;
        for free_slot in self.lock_free_slots().skip(retained_count) {
            self.release_slot(&free_slot)?;
            IssueWorkspace::new(&self.object_cache, free_slot.slot.directory.clone()).remove()?;
        }
        Ok(())
    }

    pub(super) fn list_slots(&self) -> impl Iterator<Item = Slot> {
        list_numbered_entries(&self.pool_directory(), "").into_iter().map(|number| {
            let directory = self.pool_directory().join(number.to_string());
            Slot { owner: list_numbered_entries(&directory, "issue-").first().copied().map(IssueNumber), directory }
        })
    }

    fn find_slot(&self, issue: IssueNumber) -> Option<Slot> {
        self.list_slots().find(|slot| slot.owner == Some(issue))
    }

    fn assign_slot(&self, issue: IssueNumber) -> Result<()> {
        let _pool_lock = self.lock_pool()?;
        let released =
            self.lock_free_slots().find(|free_slot| self.release_slot(free_slot).or_log("release a slot").is_some());
        let slot = released.map(|free_slot| free_slot.slot).unwrap_or_else(|| {
            let number = list_numbered_entries(&self.pool_directory(), "").last().map_or(1, |last| last + 1);
            Slot { directory: self.pool_directory().join(number.to_string()), owner: None }
        });
        files::try_create_marker(&slot.marker_path(issue)).map(drop)
    }

    fn release_slot(&self, FreeSlot { slot, .. }: &FreeSlot) -> Result<()> {
        IssueWorkspace::new(&self.object_cache, slot.directory.clone()).mark_for_cleaning()?;
        if let Some(owner) = slot.owner {
            files::remove_if_present(&self.issue_directory(owner).join("tree"))?;
            fs::remove_file(slot.marker_path(owner))?;
        }
        Ok(())
    }

    fn lock_free_slots(&self) -> impl Iterator<Item = FreeSlot> {
        self.list_slots().filter_map(|slot| {
            let _owner_lock = match slot.owner {
                Some(owner) => Some(self.try_lock_workspace(owner).or_log("lock a workspace")??),
                None => None,
            };
            let has_work = IssueWorkspace::new(&self.object_cache, slot.directory.clone()).has_unpublished_work();
            (!has_work).then_some(FreeSlot { slot, _owner_lock })
        })
    }

    fn lock_pool(&self) -> Result<Lock> {
        Lock::acquire(&self.directory.join("locks/pool"))
    }

    fn pool_directory(&self) -> PathBuf {
        self.directory.join("workspaces")
    }
}
