//! `loop retry`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    app::{GlobalOptions, control, repo_context::RepoContext},
    domain::model::ItemNumber,
    view::terminal::print_stdout,
};

/// Reset an issue's attempts and dollar budget
///
/// It also removes `needs-human`.
#[derive(clap::Args)]
pub struct RetryArgs {
    /// The issue, or its pull request
    #[arg(value_name = "N")]
    number: ItemNumber,
}

impl RetryArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        let issue = control::retry_item(&RepoContext::open(global)?, self.number)?;
        print_stdout(format_args!("#{issue} has fresh attempts. `loop why {issue}` says what happens next."));
        Ok(ExitCode::SUCCESS)
    }
}
