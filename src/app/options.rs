//! The options that all use cases share.

use std::path::PathBuf;

use anyhow::Result;

use crate::{context::AppContext, domain::model::RepoName};

#[derive(Debug, Clone, Default)]
pub struct GlobalOptions {
    /// Overrides the repository of the environment and of the checkout's origin.
    pub repo: Option<RepoName>,
    /// Overrides the project's configuration file.
    pub config: Option<PathBuf>,
    /// Whether the diagnostic log is on. Passed on to child ticks.
    pub verbose: bool,
}

impl GlobalOptions {
    pub fn load_context(&self) -> Result<AppContext> {
        AppContext::load(self.config.as_deref())
    }
}
