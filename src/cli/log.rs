//! `loop log`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    app::{
        GlobalOptions,
        history::{read_issue_log, read_recent_ticks},
        repo_context::open_local_host,
    },
    domain::model::ItemNumber,
    view::{
        history::{self, IssueLogJson},
        terminal::{print_json, print_stdout},
    },
};

/// Show recent ticks, or an issue's last job
///
/// Both are read from local files on this machine.
#[derive(clap::Args)]
pub struct LogArgs {
    /// The issue, or its pull request
    #[arg(value_name = "N")]
    number: Option<ItemNumber>,
    #[arg(long, help = "Print JSON")]
    json: bool,
}

impl LogArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        let context = global.load_context()?;
        let (host, zone) = (open_local_host(&context, global)?, context.config.budget.timezone);
        match (self.number, self.json) {
            (None, true) => print_json(&read_recent_ticks(&host)?),
            (None, false) => print_stdout(history::render_tick_log(&read_recent_ticks(&host)?, zone)),
            (Some(number), true) => print_json(&IssueLogJson::new(&read_issue_log(&host, number)?)),
            (Some(number), false) => print_stdout(history::render_issue_log(&read_issue_log(&host, number)?, zone)),
        }
        Ok(ExitCode::SUCCESS)
    }
}
