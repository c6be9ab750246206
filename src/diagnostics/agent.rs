//! Checks of the agent, its login, its usage signal and its hook.

use std::{
    io::{Seek, Write},
    process::Command,
};

use anyhow::Result;
use serde_json::json;

use crate::{
    agent::{AgentRunner, is_forwarded_credential, select_backend},
    claude_code::{GuardFile, HOOK_HANDSHAKE, create_guard, is_hook_enabled},
    context::AppContext,
    domain::{
        brake::{BrakePolicy, BrakeStatus, Guard, UsageSource},
        config::{Billing, ProfileName},
        model::diagnostic::{Diagnostic, DiagnosticLevel},
        overnight::USAGE_CHECK,
    },
    os::{binaries, file_system::read_default_branch, signals},
    process::unsupervised::capture_output,
    storage::account::Account,
};

pub(super) const HOOK_CHECK: &str = "hook";
const PROFILE_CHECK: &str = "profile";
const ESTIMATE_NOTE: &str = "until then the brake estimates from cost, against brake.blind_usd";
const COMMAND_AGENT_NOTE: &str = "a command agent is never probed, but waits for a recorded Claude usage reading that \
    reaches brake.brake_at; agent.billing = \"api\" exempts it";

/// Checks the agent, billing and the hook for issue jobs. Without `may_probe`, sends no model request.
pub fn check_agent_setup(context: &AppContext, may_probe: bool) -> Result<Vec<Diagnostic>> {
    let AppContext { config, home, checkout_root, .. } = context;
    let guard = create_guard(home, config, checkout_root, &read_default_branch(checkout_root));
    if let Err(error) = load_brake_status(context, &guard.brake_policy) {
        let remedy = "no work starts until the usage record is readable";
        return Ok(vec![Diagnostic::needs_human(USAGE_CHECK, format!("{error:#}"), remedy)]);
    }
    let mut diagnostics = if may_probe && config.meters_usage() {
        let [agent, usage] = check_agent_and_usage(context, &guard.brake_policy, ESTIMATE_NOTE)?;
        if agent.is_blocking() { vec![agent] } else { vec![agent, usage] }
    } else {
        vec![check_agent(context, false)]
    };
    diagnostics.extend(check_profiles(context, config.agent.profiles.keys().cloned(), may_probe)?);
    diagnostics.push(check_billing(context));
    if config.agent.list_profiles().any(|(_, agent)| select_backend(agent.kind).capabilities().has_hook) {
        let mut hook = check_hook(context, &guard);
        if hook.level == DiagnosticLevel::Pass && !is_hook_enabled() {
            hook.message = "it answers; `loop install` adds it to your own sessions too".into();
        }
        diagnostics.push(hook);
    }
    diagnostics.extend(super::status_line::check_refresh_interval());
    Ok(diagnostics)
}

/// Checks each profile in `names` whose program or login differs from those of `[agent]` and of the earlier ones.
pub(super) fn check_profiles(
    context: &AppContext,
    names: impl IntoIterator<Item = ProfileName>,
    may_probe: bool,
) -> Result<Vec<Diagnostic>> {
    let identify_agent = |AppContext { config, .. }: &AppContext| {
        (config.agent.kind, config.agent.billing, config.agent.command.clone())
    };
    let (mut checked_agents, mut diagnostics) = (vec![identify_agent(context)], Vec::new());
    for name in names {
        let context = context.with_profile(&name)?;
        if checked_agents.contains(&identify_agent(&context)) {
            continue;
        }
        checked_agents.push(identify_agent(&context));
        let diagnostic = if may_probe && context.config.meters_usage() {
            let policy = BrakePolicy::from_config(&context.config);
            let [agent, usage] = check_agent_and_usage(&context, &policy, ESTIMATE_NOTE)?;
            if agent.is_blocking() { agent } else { usage }
        } else {
            check_agent(&context, false)
        };
        let message = format!("[{name}]: {}", diagnostic.message);
        diagnostics.push(Diagnostic { name: PROFILE_CHECK.into(), message, ..diagnostic });
    }
    Ok(diagnostics)
}

/// Probes the agent unless the brake is on, then checks the usage signal. `fallback_note` describes what happens
/// without a signal.
pub(super) fn check_agent_and_usage(
    context: &AppContext,
    policy: &BrakePolicy,
    fallback_note: &str,
) -> Result<[Diagnostic; 2]> {
    let may_probe = context.config.meters_usage() && load_brake_status(context, policy)?.decision.until().is_none();
    let agent = check_agent(context, may_probe);
    Ok([agent, check_usage_signal(context, &load_brake_status(context, policy)?, fallback_note)])
}

fn load_brake_status(context: &AppContext, policy: &BrakePolicy) -> Result<BrakeStatus> {
    context.account().load_brake_status(policy, context.clock.now())
}

/// Checks that the agent can run. With `may_probe`, sends a minimal request, which also records usage.
fn check_agent(context: &AppContext, may_probe: bool) -> Diagnostic {
    let name = context.config.agent.command.name();
    let runner = AgentRunner::new(context);
    match runner
        .check_availability()
        .and_then(|()| if may_probe { runner.probe_usage(&signals::create_shutdown_token()) } else { Ok(()) })
    {
        Ok(()) if may_probe => Diagnostic::pass("agent", format!("{name} answers")),
        Ok(()) => Diagnostic::pass("agent", format!("{name} is installed")),
        Err(error) => Diagnostic::needs_human("agent", "it cannot run", error.0),
    }
}

fn check_usage_signal(context: &AppContext, usage: &BrakeStatus, fallback_note: &str) -> Diagnostic {
    let pass = |message: String| Diagnostic::pass(USAGE_CHECK, message);
    match (usage.source, usage.five_hour) {
        _ if usage.decision.until().is_some() => pass(format!("work would wait for the usage brake. {usage}")),
        _ if context.config.agent.billing == Billing::Api => pass("not probed: agent.billing is \"api\"".into()),
        _ if !context.config.meters_usage() => pass(COMMAND_AGENT_NOTE.into()),
        (UsageSource::Measured, Some(window)) => {
            let week = usage.seven_day.map(|week| format!(", seven-day {}", week.reading.percent)).unwrap_or_default();
            pass(format!("five-hour window {}{week}", window.reading.percent))
        }
        _ if context.config.agent.kind.has_free_usage_probe()
            && usage.source == UsageSource::Unknown
            && let Some(week) = usage.seven_day =>
        {
            pass(format!("seven-day window {}; the plan has no five-hour window", week.reading.percent))
        }
        _ => {
            let remedy = format!("log in to a subscription, or set agent.billing = \"api\"; {fallback_note}");
            Diagnostic::warn(USAGE_CHECK, "the probe gave no usage signal", remedy)
        }
    }
}

/// Invokes the hook as Claude Code does at the start of a supervised job.
pub(super) fn check_hook(context: &AppContext, guard: &Guard) -> Diagnostic {
    let hook_binary = binaries::find_hook_binary(&context.loop_binary);
    let invoke_hook = || -> Result<()> {
        let temp_directory = tempfile::tempdir()?;
        let file = GuardFile::new(temp_directory.path().join("guard.json"));
        file.write(guard, &Account::for_claude(&context.home, &context.variables), &context.clock)?;
        let mut input = tempfile::tempfile()?;
        write!(input, "{}", json!({ "hook_event_name": "SessionStart" }))?;
        input.rewind()?;
        let output =
            capture_output(Command::new(&hook_binary).args(["hook", "--guard"]).arg(file.path()).stdin(input))?;
        anyhow::ensure!(
            String::from_utf8_lossy(&output.stderr).contains(HOOK_HANDSHAKE),
            "{}",
            String::from_utf8_lossy(&output.stdout)
        );
        Ok(())
    };
    match invoke_hook() {
        Ok(()) if hook_binary == context.loop_binary => Diagnostic::warn(
            HOOK_CHECK,
            "it answers, but there is no loop-hook next to loop, so every tool call is slower",
            "copy loop-hook into the directory of loop, then run `loop install`",
        ),
        Ok(()) => Diagnostic::pass(HOOK_CHECK, "it answers, and is verified again at the start of each job"),
        Err(error) => {
            let remedy = "check that LOOP_HOME is readable and writable, and reinstall `loop`";
            Diagnostic::needs_human(HOOK_CHECK, format!("it does not answer: {error:#}"), remedy)
        }
    }
}

fn check_billing(context: &AppContext) -> Diagnostic {
    let AppContext { config, variables, .. } = context;
    let credentials = select_backend(config.agent.kind).credentials();
    let is_unused_key = |name: &&str| credentials.is_api_key(name) && !is_forwarded_credential(&config.agent, name);
    let key = variables.iter().map(|(name, _)| name).find(is_unused_key);
    match (config.agent.billing, key, config.budget.daily_usd) {
        (Billing::Api, _, Some(daily_limit)) => {
            Diagnostic::pass("billing", format!("per token, up to {daily_limit} a day (budget.daily_usd)"))
        }
        (_, Some(key), _) => Diagnostic::warn(
            "billing",
            format!("{key} is set, but agent.billing is \"subscription\", so the loop will not pay with it"),
            "unset it; or to pay with it under dollar ceilings, set agent.billing = \"api\"",
        ),
        _ if config.meters_usage() && config.agent.has_api_billing() => {
            Diagnostic::pass("billing", "a subscription; only the profiles with billing = \"api\" pay per token")
        }
        _ if config.meters_usage() => Diagnostic::pass("billing", "a subscription, and no API key is set"),
        _ => Diagnostic::pass("billing", COMMAND_AGENT_NOTE),
    }
}
