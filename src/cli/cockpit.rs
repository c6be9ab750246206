//! `loop cockpit`.

use std::{fs, path::PathBuf, process::ExitCode};

use anyhow::{Context as _, Result};

use crate::{
    app::{
        GlobalOptions,
        dashboard::{self, DEFAULT_REPORT_PERIOD, DashboardLoader},
    },
    cockpit::{
        Server,
        page::{self, PageMode},
    },
    view::terminal::{print_stderr, print_stdout},
};

/// Serve a page of what needs you, health, usage and spend
#[derive(clap::Args)]
pub struct CockpitArgs {
    /// Write the page to one self-contained file instead of serving it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The port on 127.0.0.1; 0 picks a free one [default: 7411, or a free one if that is in use]
    #[arg(long, value_name = "N", conflicts_with = "out")]
    port: Option<u16>,
}

impl CockpitArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        match self.out {
            Some(path) => {
                let html = page::render(&dashboard::load_dashboard(global, DEFAULT_REPORT_PERIOD)?, PageMode::Snapshot);
                fs::write(&path, html).with_context(|| format!("cannot write {}", path.display()))?;
                print_stderr(format_args!("Wrote {}", path.display()));
            }
            None => {
                let (loader, server) = (DashboardLoader::open(global)?, Server::bind(self.port)?);
                print_stdout(server.get_url()?);
                print_stderr("The cockpit is read-only, and reachable from this machine alone. Ctrl-C ends it.");
                server.serve(loader)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
