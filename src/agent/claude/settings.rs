//! The configuration of a job's Claude Code: the loop's own, with the user's login but not their personal set-up.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    monitor::format_billing_error,
    rules::{anchor_deny_rules, format_path_pattern},
};
use crate::{
    agent::{environment::matches_any_pattern, process_builder::ProcessBuilder},
    context::AppContext,
    domain::{
        config::Billing,
        credentials::{self, CLAUDE_CREDENTIALS},
    },
    storage::claude_login::ClaudeUserSettings,
};

/// The keys of the user's settings that select their login and endpoint.
const LOGIN_KEYS: &str = "apiKeyHelper awsAuthRefresh awsCredentialExport gcpAuthRefresh customHeadersHelper \
    proxyAuthHelper forceLoginMethod forceLoginOrgUUID modelOverrides";
/// The variables of the user's settings that do so. Commands do not see them.
const LOGIN_VARS: &str = "ANTHROPIC_* AWS_* AZURE_* GOOGLE_* GCLOUD_PROJECT CLOUD_ML_REGION VERTEX_REGION_* \
    CLAUDE_CODE_OAUTH_* CLAUDE_CODE_USE_* CLAUDE_CODE_SKIP_* CLAUDE_CODE_CLIENT_* CLAUDE_CODE_API_KEY_HELPER_TTL_MS";
/// The variables of the user's settings for their network, and their privacy opt-outs.
const NETWORK_VARS: &str = "HTTP_PROXY HTTPS_PROXY NO_PROXY NODE_EXTRA_CA_CERTS SSL_CERT_FILE CLAUDE_CODE_CERT_STORE \
    API_TIMEOUT_MS DO_NOT_TRACK DISABLE_* CLAUDE_CODE_DISABLE_*";
/// With these, a command could send messages to the session.
const MESSAGING_VARS: [&str; 2] = ["CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN"];
/// What `agent.user_settings` loads from the configuration directory, which also holds the login and transcripts.
const PERSONAL_ENTRIES: [&str; 8] =
    ["CLAUDE.md", "rules", "skills", "commands", "agents", "hooks", "plugins", "output-styles"];
/// Claude Code loads these from every ancestor of its working directory, and so from the user's home directory.
const INSTRUCTION_PATTERNS: [&str; 5] =
    ["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/**"];

/// Sets a variable in `settings` too, which take precedence over every other source.
pub fn enforce_variable(process: &mut ProcessBuilder, settings: &mut Value, name: &str, value: &str) {
    process.set_env(name, value);
    settings["env"][name] = value.into();
}

/// Disables whatever outlives a job or reaches another session. Memory is keyed by the workspace's path, which the
/// next issue reuses.
pub fn isolate_session(process: &mut ProcessBuilder, settings: &mut Value) {
    process.add_args(["--no-session-persistence"]);
    enforce_variable(process, settings, "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
    enforce_variable(process, settings, "CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
    settings["crossSessionInbound"] = "refuse".into();
    MESSAGING_VARS.into_iter().for_each(|name| process.hide_from_commands(name));
}

/// Applies the user's login, endpoint and deny rules, and the rest of `user_settings` if `agent.user_settings` is set.
pub fn apply_user_settings(
    app: &AppContext,
    user_settings: &ClaudeUserSettings,
    workspace: &Path,
    process: &mut ProcessBuilder,
    settings: &mut Value,
) -> Result<()> {
    for (name, value) in user_settings.list_variables() {
        let is_unmetered = CLAUDE_CREDENTIALS.is_api_key(name) && app.config.agent.billing != Billing::Api;
        ensure!(!is_unmetered || value.is_empty(), format_billing_error(&format!("{name} in its settings")));
        let is_login = matches_any_pattern(name, LOGIN_VARS.split_whitespace());
        if is_login || matches_any_pattern(name, NETWORK_VARS.split_whitespace()) {
            process.set_env(name, value);
        }
        if is_login {
            process.hide_from_commands(name);
        } else if matches_any_pattern(name, credentials::list_github_credential_vars()) {
            settings["env"][name] = "".into();
        }
    }
    if app.config.agent.user_settings {
        process.add_args(["--setting-sources", "user,project"]);
        PERSONAL_ENTRIES.into_iter().for_each(|name| process.allow_read(user_settings.directory.join(name)));
        return Ok(());
    }
    process.add_args(["--setting-sources", "project", "--strict-mcp-config"]);
    for key in LOGIN_KEYS.split_whitespace().filter(|key| !user_settings.values[key].is_null()) {
        settings[key] = user_settings.values[key].clone();
    }
    let list_patterns = |directory: &Path| {
        let directory = format_path_pattern(directory);
        INSTRUCTION_PATTERNS.map(|pattern| format!("{}/{pattern}", directory.trim_end_matches('/')))
    };
    settings["claudeMdExcludes"] = workspace.ancestors().skip(1).flat_map(list_patterns).collect();
    settings["permissions"] = json!({ "deny": anchor_deny_rules(&user_settings.values, &user_settings.directory) });
    settings["disableClaudeAiConnectors"] = true.into();
    settings["syncClaudeAiSkills"] = false.into();
    settings["syncClaudeAiPlugins"] = false.into();
    Ok(())
}
