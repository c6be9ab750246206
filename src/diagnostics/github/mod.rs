//! Checks of the GitHub repository: fetches its settings and passes them to the token, ruleset and workflow checks.

mod arming;
mod repository;
mod rules;
mod tick_account;
mod token;
mod workflow;

pub use workflow::Workflow;

use crate::{
    context::AppContext,
    domain::{
        issues::planner::{StopCode, StopReason},
        model::{RepoName, diagnostic::Diagnostic},
    },
    github::{self, GitHub, StateResponse},
    tick::{Host, LocalHost, Overview},
};
use rules::BranchRules;
use tick_account::TickAccount;
use token::TokenCheck;

const RETRY_REMEDY: &str = "check the network, and try again later";

/// The GitHub repository to check.
pub struct RemoteRepository<'a> {
    pub github: &'a GitHub,
    pub host: &'a LocalHost,
    /// What a tick would do now.
    pub overview: Result<Overview, StopReason>,
}

/// `is_trial` means that this process has a scheduler's environment, where only `LOOP_HOME/env` supplies a token.
pub fn check_github(
    context: &AppContext,
    remote: &RemoteRepository,
    workflows: &[Workflow],
    is_trial: bool,
) -> Vec<Diagnostic> {
    if let Err(stop) = &remote.overview
        && matches!(stop.code, StopCode::RateLimited | StopCode::GithubUnavailable)
    {
        return vec![Diagnostic::needs_human("github", stop.cause(), RETRY_REMEDY)];
    }
    let mut diagnostics = Vec::new();
    if let Err(error) = run_checks(context, remote, workflows, is_trial, &mut diagnostics) {
        diagnostics.push(diagnose_api_error(context, &remote.host.repo, &error, is_trial));
    }
    diagnostics
}

fn diagnose_api_error(context: &AppContext, repo: &RepoName, error: &github::Error, is_trial: bool) -> Diagnostic {
    let (name, remedy) = match error {
        github::Error::NoCredentials(_) => {
            let remedy =
                if is_trial { "put GH_TOKEN in LOOP_HOME/env" } else { "run `gh auth login`, or set GH_TOKEN" };
            let remedy = format!("{remedy}; for overnight runs alone, add --no-github");
            return Diagnostic::needs_human("token", "there is no GitHub token", remedy);
        }
        github::Error::Client(401, _) if is_trial => ("token", "replace it in LOOP_HOME/env".into()),
        github::Error::Client(401, _) => ("token", "it has expired or been revoked: make a new one".into()),
        github::Error::Client(..) => {
            let state_repo = context.config.state.repo.as_ref().map(|repo| format!(" and {repo} (state.repo)"));
            let repos = format!("{repo}{}", state_repo.unwrap_or_default());
            ("token", format!("check the name of {repos}, and that the token or App has access"))
        }
        github::Error::ApiVersionRetired(_) => ("github", "upgrade loop-tick".into()),
        _ => ("github", RETRY_REMEDY.into()),
    };
    Diagnostic::needs_human(name, error.to_string(), remedy)
}

/// Appends to `diagnostics`, so that a failed request does not discard the earlier results.
fn run_checks(
    context: &AppContext,
    remote: &RemoteRepository,
    workflows: &[Workflow],
    is_trial: bool,
    diagnostics: &mut Vec<Diagnostic>,
) -> github::Result<()> {
    let (github, config, now) = (remote.github, &context.config, context.clock.now());
    let StateResponse { metadata, blob: state_blob } = github.read_state(config)?;
    let access = github.fetch_access()?;
    let arming = remote.overview.as_ref().ok().map(|overview| &overview.state.arming);
    let armed_until = arming.filter(|arming| arming.is_armed(now)).map(|arming| arming.expires_at);
    let token_check = TokenCheck {
        access: &access,
        metadata: &metadata,
        config,
        deadline: armed_until.unwrap_or(now + config.budget.stop_after_days.to_time_delta()),
        can_read_actions: github.can_read_actions()?,
    };
    diagnostics.extend(token_check.run_checks());
    diagnostics.extend(token_check.check_keychain(&context.variables).filter(|_| is_trial));

    let (repo, settings) = (github.repo(), &access.repository);
    let work_branch = format!("{}0", config.queue.branch_prefix);
    let secret_names = if workflows.is_empty() { None } else { github.fetch_secret_names()? };
    let tick_account = match metadata.login == tick_account::ACTIONS_BOT_LOGIN {
        true => TickAccount::WorkflowToken,
        // Inside a workflow, this process has the credentials of the ticks.
        false if workflows.is_empty() || remote.host.workflow_run_id().is_some() => TickAccount::Current,
        false => TickAccount::for_workflow(secret_names.as_ref()),
    };
    let base = config.queue.base.as_deref().unwrap_or(&settings.default_branch);
    let base_rules = BranchRules::fetch(github, &repo, base, tick_account)?;
    let work_rules = BranchRules::fetch(github, &repo, &work_branch, tick_account)?;
    diagnostics.push(repository::check_repository(&remote.host.repo, settings, &metadata, &base_rules));
    diagnostics.push(repository::check_push_access(
        context,
        remote.host,
        &metadata,
        &github.get_token()?,
        &work_branch,
    ));
    diagnostics.push(repository::check_labels(context, github, state_blob.is_some())?);

    let triggered_checks = match state_blob {
        Some(blob) => github.fetch_check_names(&metadata.state_repo, &blob.oid)?,
        None => Default::default(),
    };
    let state_rules = BranchRules::fetch(github, &metadata.state_repo, &config.state.branch, tick_account)?;
    diagnostics.push(rules::check_state_branch(&state_rules, &triggered_checks, config));
    let name_conflict = rules::find_branch_name_conflict(github, config)?;
    diagnostics.push(name_conflict.unwrap_or_else(|| rules::check_work_branches(&work_rules, config)));
    let signoff_source = repository::find_signoff_requirement(context, settings);
    diagnostics.extend(rules::check_signing(&work_rules, &base_rules, signoff_source, config));
    diagnostics.extend(tick_account.check_merge_queue(&base_rules, config));

    diagnostics.push(arming::check_arming(context, &remote.overview));
    for workflow in workflows {
        diagnostics.extend(workflow.run_checks(github, &metadata, secret_names.as_ref(), armed_until.is_some())?);
    }
    Ok(())
}
