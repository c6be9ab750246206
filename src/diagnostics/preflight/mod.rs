//! The preflight: detects, while the user is present, problems that would make an overnight run fail.

mod claude_settings;
mod directory;
mod plan_commands;
mod requirements;

use anyhow::{Result, ensure};

use super::{agent, host, notifications, sandbox, sanitize_diagnostics};
use crate::{
    agent::select_backend,
    context::AppContext,
    domain::{
        config::{AgentKind, ProfileName},
        model::{Action, diagnostic::Diagnostic},
        overnight::Mode,
    },
    os::signals,
    overnight::PreflightInput,
};
use claude_settings::ClaudeSetup;

/// Large, because a remedy may list every permission rule that the plan needs.
const MAX_MESSAGE_CHARS: usize = 20_000;

pub fn run_checks(context: &AppContext, input: &PreflightInput) -> Result<Vec<Diagnostic>> {
    let mut diagnostics = vec![directory::check_directory(context, input)?];
    diagnostics.extend(host::check_lfs(context));
    diagnostics.extend(sandbox::check_support(context));
    // A session also needs the agent, for the council and to continue headless.
    let fallback_note = match input.session_id {
        Some(_) => "if this is waived, the brake estimates from the session's tokens, against brake.blind_usd",
        None => "if this is waived, the brake estimates from cost, against brake.blind_usd",
    };
    diagnostics.extend(agent::check_agent_and_usage(context, &input.guard.brake_policy, fallback_note)?);
    let config = &context.config;
    let first_profiles = [ProfileName::default(), config.select_profile(Action::Review, |_| false)];
    let profiles = first_profiles.iter().flat_map(|name| config.agent.list_fallback_chain(name));
    diagnostics.extend(agent::check_profiles(context, profiles, true)?);

    let uses_claude = input.session_id.is_some() || select_backend(context.config.agent.kind).capabilities().has_hook;
    let claude = uses_claude.then(|| ClaudeSetup::load(context, input)).transpose()?;
    diagnostics.push(match &claude {
        Some(claude) if input.session_id.is_some() => claude.check_session_hook(),
        Some(_) => agent::check_hook(context, &input.guard),
        None if config.agent.kind == AgentKind::Codex => {
            Diagnostic::pass(agent::HOOK_CHECK, "Codex needs none: its supervisor applies the brake and the ceiling")
        }
        None => Diagnostic::pass(
            agent::HOOK_CHECK,
            "a command agent has none: it is told the ceiling, and given no GitHub credential",
        ),
    });
    diagnostics.extend(input.session_id.and_then(|_| super::status_line::check_refresh_interval()));
    let permissions = claude.as_ref().map(|claude| &claude.permissions);
    diagnostics.extend(plan_commands::check_commands(context, input, permissions));
    let session_permissions = permissions.filter(|_| input.session_id.is_some());
    diagnostics.extend(requirements::check_requirements(context, input, session_permissions));
    diagnostics.extend((input.run.spec.mode == Mode::Reachable).then(|| check_reachability(context)));
    diagnostics.extend(check_session_cost_limit(context, input));
    ensure!(!signals::is_shutdown_requested(), "the preflight was interrupted");
    Ok(sanitize_diagnostics(context, diagnostics, MAX_MESSAGE_CHARS))
}

fn check_reachability(context: &AppContext) -> Diagnostic {
    notifications::check_channels(context).unwrap_or_else(|| {
        Diagnostic::needs_human(
            notifications::CHECK_NAME,
            "the mode is reachable, but no notification channel is configured",
            "set notify.command, or notify.webhook_env and its variable; or `loop run brief --mode silent`",
        )
    })
}

/// Returns a failure if the run has a cost limit, which cannot be enforced in a session.
fn check_session_cost_limit(context: &AppContext, input: &PreflightInput) -> Option<Diagnostic> {
    let limits = [input.budget.usd, context.config.budget.daily_usd, context.config.machine.daily_usd];
    let limit = limits.into_iter().flatten().min().filter(|_| input.session_id.is_some())?;
    Some(Diagnostic::needs_human(
        "dollars",
        format!("a session does not report what it spends, so only the council would count toward {limit}"),
        "go with --headless, which holds every agent to the ceiling",
    ))
}
