//! Detects the settings for a new configuration file, and renders that file.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    base_branch,
    stack::{self, Stack},
};
use crate::{
    agent::AgentRunner,
    context::AppContext,
    domain::{
        config::{AgentConfig, AgentKind, Billing, COMMENTED_DEFAULTS},
        credentials::{CLAUDE_CREDENTIALS, CLAUDE_OAUTH_TOKEN},
    },
    os::files,
};

const CLOUD_PROVIDER_ENV_VARS: [&str; 3] =
    ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];

/// A configuration value to write, and the source that it was detected from.
pub struct DetectedSetting {
    pub key: String,
    pub value: toml::Value,
    pub source: String,
}

fn build_setting(key: &str, value: impl serde::Serialize, source: &str) -> Result<DetectedSetting> {
    Ok(DetectedSetting { key: key.into(), value: toml::Value::try_from(value)?, source: source.into() })
}

/// Detects the settings to write. `gates_file` is the active gates.json, which the new file replaces. Keys that the
/// machine's configuration already sets are skipped.
pub fn detect_settings(context: &AppContext, gates_file: Option<&Path>) -> Result<Vec<DetectedSetting>> {
    let (config, mut settings, mut stacks) = (&context.config, Vec::new(), Vec::new());
    if let Some(file) = gates_file {
        let name = file.strip_prefix(&context.checkout_root).unwrap_or(file).display().to_string();
        let (gates_json, effective_budget) =
            (files::read_json::<Value>(file)?.unwrap_or_default(), json!(config.budget));
        for (key, _) in
            effective_budget.as_object().into_iter().flatten().filter(|(key, _)| !gates_json["budget"][key].is_null())
        {
            settings.push(build_setting(&format!("budget.{key}"), &gates_json["budget"][key], &name)?);
        }
        settings.push(build_setting("queue.branch_prefix", &config.queue.branch_prefix, &name)?);
        stacks.extend(stack::from_gates_file(&gates_json["gates"], &name));
    }
    if let Some((base, source)) = base_branch::detect_base(context).filter(|_| config.queue.base.is_none()) {
        settings.push(build_setting("queue.base", base, &source)?);
    }
    if has_only_codex(context) {
        settings.push(build_setting("agent.kind", AgentKind::Codex, "PATH, which has codex but not claude")?);
    } else if let Some(variable) = find_api_billing_variable(context) {
        settings.push(build_setting(
            "agent.billing",
            Billing::Api,
            &format!("{variable}, with no subscription login"),
        )?);
    }
    if stacks.is_empty() {
        stacks = stack::detect_stacks(&context.checkout_root);
    }
    let setup: fn(&Stack) -> &Vec<String> = |stack| &stack.setup;
    let lists =
        [("agent.setup", &config.agent.setup, setup), ("agent.gates", &config.agent.gates, |stack| &stack.gates)];
    for (key, configured, get_commands) in lists {
        let sources: Vec<_> =
            stacks.iter().filter(|stack| !get_commands(stack).is_empty()).map(|stack| &*stack.source).collect();
        if configured.is_empty() && !sources.is_empty() {
            settings.push(build_setting(
                key,
                stacks.iter().flat_map(get_commands).collect::<Vec<_>>(),
                &sources.join(", "),
            )?);
        }
    }
    Ok(settings)
}

/// Returns true if no agent is configured, and Codex is the only one that is installed.
fn has_only_codex(context: &AppContext) -> bool {
    let is_installed =
        |program| which::which_in(program, context.variables.get("PATH"), &context.checkout_root).is_ok();
    let AgentConfig { command, billing, .. } = &context.config.agent;
    // With API billing, the configuration would be invalid without a price, which cannot be detected.
    *command == AgentConfig::default().command
        && *billing == Billing::Subscription
        && !is_installed("claude")
        && is_installed("codex")
}

/// Returns the variable that implies API billing. An API key counts only if there is no subscription login, so that a
/// subscriber is never switched to per-token billing by accident.
fn find_api_billing_variable(context: &AppContext) -> Option<&str> {
    let variables = &context.variables;
    let cloud_variable = CLOUD_PROVIDER_ENV_VARS
        .into_iter()
        .find(|name| variables.get(name).is_some_and(|value| ["1", "true"].contains(&value)));
    let find_api_key = || {
        let (name, _) = variables.iter().find(|(name, _)| CLAUDE_CREDENTIALS.is_api_key(name))?;
        (variables.get(CLAUDE_OAUTH_TOKEN.variable).is_none()
            && AgentRunner::new(context).check_availability().is_err())
        .then_some(name)
    };
    (context.config.meters_usage() && context.config.agent.kind == AgentKind::Claude)
        .then(|| cloud_variable.or_else(find_api_key))?
}

/// Renders the commented default configuration, with the line of each of `settings` uncommented and set.
pub fn render_config(settings: &[DetectedSetting]) -> String {
    let mut section = "";
    let mut text = String::new();
    for line in COMMENTED_DEFAULTS.lines() {
        section = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(section);
        let name = line.strip_prefix("# ").and_then(|rest| rest.split_once(" = ")).map_or("", |(name, _)| name);
        text += &match settings.iter().find(|setting| setting.key == format!("{section}.{name}")) {
            Some(DetectedSetting { value, .. }) => {
                let comment = line.rsplit_once(" # ").map(|(_, comment)| format!(" # {comment}")).unwrap_or_default();
                format!("{:30}{comment}", format!("{name} = {value}")).trim_end().to_owned()
            }
            None => line.to_owned(),
        };
        text.push('\n');
    }
    text
}
