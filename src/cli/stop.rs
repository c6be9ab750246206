//! `loop stop`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    app::{GlobalOptions, stop},
    domain::model::ItemNumber,
    view::{self, terminal::print_stdout},
};

/// End an issue's job with its work saved, and pause the issue
///
/// It adds `needs-human`. `loop retry` continues from the saved work.
#[derive(clap::Args)]
pub struct StopArgs {
    /// The issue, or its pull request
    #[arg(value_name = "N")]
    number: ItemNumber,
}

impl StopArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        print_stdout(view::control::render_stopped(&stop::stop_item(global, self.number)?));
        Ok(ExitCode::SUCCESS)
    }
}
