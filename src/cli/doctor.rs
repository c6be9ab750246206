//! `loop doctor`.

use std::process::ExitCode;

use anyhow::Result;

use super::scope::ScopeArgs;
use crate::{
    app::{
        GlobalOptions,
        doctor::{self, DoctorOptions},
        repo_context::RepoContext,
    },
    view::{
        self,
        terminal::{print_json, print_stderr, print_stdout},
    },
};

/// Check everything that would fail unattended. It changes nothing on GitHub
///
/// Exit status: 0 when nothing needs you, 1 with a NEEDS-HUMAN, 2 for bad usage or configuration.
#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Also run agent.setup and agent.gates, in a fresh copy of this checkout
    #[arg(long)]
    gates: bool,
    /// Also send a test notification
    #[arg(long)]
    notify: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    #[arg(long, help = "Print JSON")]
    json: bool,
    /// Internal: this is a trial run in a scheduler's environment
    #[arg(long, hide = true)]
    trial: bool,
}

impl DoctorArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        let context = global.load_context()?;
        let endpoint = self.scope.resolve_endpoint(&context, global)?;
        let repo_context = endpoint.map(|endpoint| RepoContext::new(endpoint, context.clone())).transpose()?;
        if self.gates && !self.json {
            print_stderr("Running agent.setup and agent.gates in a fresh copy. This may take a while.");
        }
        let options = DoctorOptions { is_trial: self.trial, runs_gates: self.gates, sends_notification: self.notify };
        let report = doctor::run_doctor(&context, repo_context.as_ref(), options)?;
        if self.json {
            print_json(&report);
        } else {
            print_stdout(view::doctor::render_report(&report.diagnostics));
        }
        Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
