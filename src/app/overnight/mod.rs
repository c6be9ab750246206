//! The use cases of overnight runs.

pub mod control;
pub mod intake;
mod preflight;
pub mod session;
pub mod start;
pub mod status;

use std::env;

use anyhow::{Context as _, Result};

use super::GlobalOptions;
use crate::{
    os::file_system::find_project_root,
    overnight::{Caller, RunDirectory, RunHandle},
    storage::LoopHome,
};

/// Identifies the run that a use case operates on.
#[derive(Clone, Copy)]
pub struct RunSelector<'a> {
    pub options: &'a GlobalOptions,
    /// A run's id or directory. `None` selects the default of [`RunDirectory::find`].
    pub run_id: Option<&'a str>,
}

impl RunSelector<'_> {
    fn find_directory(self) -> Result<RunDirectory> {
        let current_directory = env::current_dir().context("cannot find the current directory")?;
        let project_root = find_project_root(&current_directory);
        RunDirectory::find(
            &RunDirectory::locate_runs_root(project_root)?,
            project_root,
            self.run_id,
            Caller::from_environment().session_id.as_deref(),
        )
    }

    fn open_run(self) -> Result<RunHandle> {
        RunHandle::open(&LoopHome::locate()?, self.find_directory()?, self.options.config.as_deref())
    }
}
