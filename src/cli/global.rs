//! The options that all commands share.

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    app::GlobalOptions,
    domain::model::RepoName,
    view::logging::{self, LogFormat},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalArgs {
    /// The repository [default: GITHUB_REPOSITORY, else the checkout's origin]
    #[arg(long, global = true, value_name = "OWNER/NAME")]
    repo: Option<RepoName>,
    /// The configuration file [default: LOOP_CONFIG, else .github/loop.toml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Write a diagnostic log to standard error, with secrets redacted. LOOP_LOG=FILTER selects modules and levels
    #[arg(long, global = true)]
    verbose: bool,
}

impl GlobalArgs {
    /// Starts the log, and returns the options for the use cases.
    pub fn initialize(&self, log_format: LogFormat) -> Result<GlobalOptions> {
        logging::install_subscriber(self.verbose, log_format)?;
        Ok(GlobalOptions { repo: self.repo.clone(), config: self.config.clone(), verbose: self.verbose })
    }
}
