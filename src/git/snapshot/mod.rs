//! Reads an agent's work back as a git tree, for every kind of workspace.
//!
//! Every place where the agent can leave work becomes a commit. The work branch and whatever is checked out, in the
//! workspace or in a linked worktree, are merged. A stash or another branch was set aside, so it is used only if it is
//! the only work. Every commit is backed up before any file changes, and whatever is ambiguous is held.

mod backup;
mod capture;
mod combine;
mod exclusions;
mod findings;
mod history;
mod line_endings;
mod markers;
mod records;
mod recovery;
mod trees;
mod working_copy;

pub(super) use backup::{BACKUP_DIRECTORY_NAME, Backup};
pub(super) use exclusions::{record_build_output, track_setup};
pub(super) use findings::Baseline;
pub(super) use history::record_initial_refs;
pub(super) use records::Record;
pub(super) use recovery::{Snapshot, restore_files, take_snapshot, write_workspace_tree};
