//! `loop report`.

use std::process::ExitCode;

use anyhow::Result;
use chrono::TimeDelta;

use crate::{
    app::{
        GlobalOptions,
        dashboard::{self, DEFAULT_REPORT_PERIOD},
    },
    view::{
        dashboard::report::{self, ReportJson},
        terminal::{print_json, print_stdout},
    },
};

/// Print a Markdown report of recent activity
#[derive(clap::Args)]
pub struct ReportArgs {
    /// The period to report on, in hours [default: 24]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    hours: Option<u16>,
    #[arg(long, help = "Print JSON")]
    json: bool,
}

impl ReportArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        let report_period = self.hours.map_or(DEFAULT_REPORT_PERIOD, |hours| TimeDelta::hours(hours.into()));
        let data = dashboard::load_dashboard(global, report_period)?;
        if self.json {
            print_json(&ReportJson::new(&data));
        } else {
            print_stdout(report::render_markdown(&data));
        }
        Ok(ExitCode::SUCCESS)
    }
}
