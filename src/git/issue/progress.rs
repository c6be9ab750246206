//! progress.json: the state of a workspace, stored next to its work tree.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    domain::model::{Oid, hold::Hold, versioned::Versioned},
    os::files::{self, Durability},
    storage::versioned_file,
};

pub const PROGRESS_FILE: &str = "progress.json";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WorkspaceProgress {
    pub version: u32,
    /// The commit with the unpushed work. Its parents are on the remote.
    #[serde(rename = "kept")]
    pub unpushed_commit: Option<Oid>,
    /// Why `unpushed_commit` must not be pushed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
    #[serde(rename = "held_back")]
    pub push_failure: Option<String>,
    /// Present from before an agent starts until its files have been saved.
    #[serde(rename = "run")]
    pub active_job: Option<ActiveJob>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ActiveJob {
    pub branch: String,
    /// The published commit that the work goes on top of.
    pub start: Oid,
    pub base: Oid,
    /// The commit that the agent started from.
    pub head: Oid,
    #[serde(rename = "given")]
    pub initial_tree: Oid,
    pub conflicts: Vec<String>,
    pub conflicts_are_local: bool,
}

impl Versioned for WorkspaceProgress {
    const FORMAT_VERSION: u32 = 1;

    fn version(&self) -> u32 {
        self.version
    }
}

impl WorkspaceProgress {
    /// Returns the progress of a workspace without work.
    pub fn new() -> Self {
        Self {
            version: Self::FORMAT_VERSION,
            unpushed_commit: None,
            holds: Vec::new(),
            push_failure: None,
            active_job: None,
        }
    }

    pub fn read(directory: &Path) -> Result<Self> {
        Ok(versioned_file::read(&directory.join(PROGRESS_FILE))?.unwrap_or_else(Self::new))
    }

    /// Fails if the file has a newer version.
    pub fn is_corrupt(directory: &Path) -> Result<bool> {
        let path = directory.join(PROGRESS_FILE);
        Ok(versioned_file::read_unless_corrupt::<Self>(&path)?.is_none() && path.exists())
    }

    pub fn write(&self, directory: &Path) -> Result<()> {
        files::write_json_atomic(&directory.join(PROGRESS_FILE), self, Durability::Synced)
    }
}
