//! What a snapshot starts from, and what it has to report.

use super::backup::Backup;
use crate::domain::model::{Oid, hold::Hold};

/// What the job was given.
pub struct Baseline<'a> {
    pub branch: &'a str,
    /// The published commit that the work goes on top of.
    pub start: &'a Oid,
    /// The commit that the agent started from: `start`, or unpublished work on top of it.
    pub head: &'a Oid,
    pub base: &'a Oid,
    /// True if the job was given a merge with conflicts to resolve.
    pub has_conflicts: bool,
    /// True if the agent exited by itself.
    pub is_finished: bool,
    pub backup: Backup<'a>,
}

/// One version of the work.
pub struct Candidate {
    /// Where the agent left it, such as "the branch `feature`".
    pub description: String,
    pub commit: Oid,
}

#[derive(Default)]
pub struct Findings {
    pub holds: Vec<Hold>,
    /// Each names work that is only in the backup.
    pub notes: Vec<String>,
}

impl Findings {
    pub fn add_hold(&mut self, path: &str, reason: String) {
        self.holds.push(Hold::fixable(path, reason));
    }

    pub fn add_omission(&mut self, candidate: &Candidate) {
        self.notes.push(format!("{} was left out; it is commit {}", candidate.description, candidate.commit));
    }
}
