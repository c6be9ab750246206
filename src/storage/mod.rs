//! `LOOP_HOME`: the state, caches and locks that belong to this machine.

pub mod account;
pub mod build_output;
pub mod claude_login;
pub mod config_files;
pub mod disk;
pub mod env_file;
pub mod leases;
pub mod legacy_state;
pub mod pending_stops;
pub mod repo_cache;
pub mod versioned_file;

use std::path::{Path, PathBuf};

use anyhow::Result;
use etcetera::BaseStrategy;

use crate::{domain::model::UserError, os::environment};

/// The directory of machine-local state. Deleting it resets no limit that a loop state holds.
#[derive(Debug, Clone)]
pub struct LoopHome(PathBuf);

impl LoopHome {
    /// `LOOP_HOME`, else `loop-tick` in the platform's state directory. The directory is created on first write.
    pub fn locate() -> Result<Self> {
        if let Some(path) = environment::get_path_var("LOOP_HOME") {
            return Ok(Self(std::path::absolute(path)?));
        }
        let base_directories = etcetera::choose_base_strategy()
            .map_err(|_| UserError::new("there is no home directory").with_hint("set HOME or LOOP_HOME"))?;
        Ok(Self(base_directories.state_dir().unwrap_or_else(|| base_directories.data_dir()).join("loop-tick")))
    }

    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}
