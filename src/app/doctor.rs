//! `loop doctor`: detects problems that would make unattended work fail. It makes no changes on GitHub.

use anyhow::Result;

use super::repo_context::RepoContext;
use crate::{
    context::AppContext,
    diagnostics::{
        self, DoctorReport, agent, gates,
        github::{self, RemoteRepository, Workflow},
        host, notifications, sandbox, scheduler,
    },
    domain::model::diagnostic::{Diagnostic, DiagnosticLevel},
};

const MAX_MESSAGE_CHARS: usize = 1_000;

#[derive(Clone, Copy)]
pub struct DoctorOptions {
    /// This process is a trial run in a scheduler's environment. A trial sends no model requests.
    pub is_trial: bool,
    pub runs_gates: bool,
    pub sends_notification: bool,
}

/// Without `repo_context`, checks only what overnight runs need.
pub fn run_doctor(
    context: &AppContext,
    repo_context: Option<&RepoContext>,
    options: DoctorOptions,
) -> Result<DoctorReport> {
    let repo = repo_context.map(|repo_context| &repo_context.host.repo);
    let checks_actions = repo.is_some() && !options.is_trial;
    let workflows = if checks_actions { Workflow::load_all(&context.checkout_root) } else { Vec::new() };

    let mut diagnostics = vec![host::check_configuration(context)];
    diagnostics.extend(match repo_context {
        None => vec![Diagnostic::pass("github", "no repository, so only overnight runs are available")],
        Some(repo_context) => {
            let remote = RemoteRepository {
                overview: repo_context.fetch_overview(None).map_err(Into::into),
                github: &repo_context.github,
                host: &repo_context.host,
            };
            github::check_github(context, &remote, &workflows, options.is_trial)
        }
    });

    let entries = scheduler::list_installed_entries(context, repo);
    let is_actions_only = !workflows.is_empty() && entries.is_empty();
    let mut host_diagnostics = check_host(context, repo.is_some(), options)?;
    if is_actions_only {
        downgrade_host_failures(&mut host_diagnostics, options);
    }
    diagnostics.extend(host_diagnostics);
    if !options.is_trial && !is_actions_only {
        diagnostics.extend(scheduler::check_schedulers(context, repo, &entries, &diagnostics));
    }
    Ok(DoctorReport::new(diagnostics::sanitize_diagnostics(context, diagnostics, MAX_MESSAGE_CHARS)))
}

fn check_host(context: &AppContext, has_repository: bool, options: DoctorOptions) -> Result<Vec<Diagnostic>> {
    let mut diagnostics = Vec::from_iter(host::check_home_directory(context));
    diagnostics.extend(host::check_commit_creation(context));
    diagnostics.extend(host::check_lfs(context));
    diagnostics.push(sandbox::check_sandbox(context));
    diagnostics.extend(agent::check_agent_setup(context, !options.is_trial)?);
    diagnostics.push(gates::check_gates(context, options.runs_gates)?);
    diagnostics.push(notifications::check_delivery(context, has_repository, options.sends_notification));
    Ok(diagnostics)
}

/// Turns failures into warnings, for a loop that ticks only on Actions. A gate that was executed would fail there too.
fn downgrade_host_failures(diagnostics: &mut [Diagnostic], options: DoctorOptions) {
    let is_executed_gate = |diagnostic: &Diagnostic| options.runs_gates && diagnostic.name == gates::CHECK_NAME;
    for diagnostic in diagnostics.iter_mut().filter(|other| other.is_blocking() && !is_executed_gate(other)) {
        diagnostic.level = DiagnosticLevel::Warn;
        diagnostic.message += " (on this machine, which Actions does not need)";
    }
}
