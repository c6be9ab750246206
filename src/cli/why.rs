//! `loop why`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    app::{GlobalOptions, repo_context::RepoContext, status::explain_item},
    domain::model::ItemNumber,
    view::{
        terminal::{print_json, print_stdout},
        why::{self, WhyJson},
    },
};

/// Explain the status of an issue or pull request
#[derive(clap::Args)]
pub struct WhyArgs {
    /// The issue, or its pull request
    #[arg(value_name = "N")]
    number: ItemNumber,
    #[arg(long, help = "Print JSON")]
    json: bool,
}

impl WhyArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        let repo_context = RepoContext::open(global)?;
        let (explanation, config) = (explain_item(&repo_context, self.number)?, &repo_context.context.config);
        if self.json {
            print_json(&WhyJson::new(&explanation, config));
        } else {
            print_stdout(why::render_panel(&explanation, config));
        }
        Ok(ExitCode::SUCCESS)
    }
}
