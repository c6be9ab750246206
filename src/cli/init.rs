//! `loop init`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    app::{GlobalOptions, init},
    domain::config::COMMENTED_DEFAULTS,
    view::{self, terminal::print_stdout},
};

/// Write a commented configuration with the project's gates. An existing file is never changed
#[derive(clap::Args)]
pub struct InitArgs {
    /// Print every key with its default, and write nothing
    #[arg(long)]
    print: bool,
}

impl InitArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        if self.print {
            print_stdout(COMMENTED_DEFAULTS.trim_end());
        } else {
            print_stdout(view::init::render_result(&init::create_config(global)?));
        }
        Ok(ExitCode::SUCCESS)
    }
}
