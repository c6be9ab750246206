//! Copies credentials from the current environment to `LOOP_HOME/env` for scheduled ticks.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use secrecy::{ExposeSecret, SecretString};

use crate::{
    agent,
    context::AppContext,
    domain::credentials::APP_PRIVATE_KEY_VAR,
    os::files::{self, Durability},
    storage::env_file,
};

const GITHUB_TOKEN_ENV_VAR: &str = "GH_TOKEN";
/// A schedule entry omits a proxy URL that contains a password, so it is saved as a secret.
const PROXY_ENV_VARS: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

/// Returns the secrets in the current environment that a tick needs. `token` is the GitHub token in use, or `None` for
/// a GitHub App.
pub fn collect_secrets(context: &AppContext, token: Option<&SecretString>) -> BTreeMap<String, String> {
    let (agent, notify) = (&context.config.agent, &context.config.notify);
    let is_required = |name: &str, value: &str| {
        ["LOOP_APP_ID", APP_PRIVATE_KEY_VAR].contains(&name)
            || notify.webhook_env.as_deref() == Some(name)
            || agent::is_forwarded_credential(agent, name)
            || agent::matches_any_pattern(name, agent.env.iter().map(String::as_str))
            || (agent::matches_any_pattern(name, PROXY_ENV_VARS) && context.redactor.redact(value) != value)
    };
    let required_variables = context.variables.iter().filter(|(name, value)| is_required(name, value));
    let mut secrets: BTreeMap<_, _> =
        required_variables.map(|(name, value)| (name.to_owned(), value.trim().to_owned())).collect();
    // The tick may run in another directory.
    if let Some(key) = secrets.get_mut(APP_PRIVATE_KEY_VAR)
        && let Ok(file) = Path::new(key).canonicalize()
    {
        *key = file.display().to_string();
    }
    secrets.extend(token.map(|token| (GITHUB_TOKEN_ENV_VAR.into(), token.expose_secret().into())));
    secrets
}

/// Returns the `secrets` that are not in `LOOP_HOME/env`. Existing values are never replaced, because they may
/// intentionally belong to another account.
pub fn filter_unsaved(context: &AppContext, mut secrets: BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
    let stored = env_file::read_env_file(&context.home)?;
    secrets.retain(|name, _| {
        !(stored.contains_key(name) || name == GITHUB_TOKEN_ENV_VAR && stored.contains_key("GITHUB_TOKEN"))
    });
    Ok(secrets)
}

pub fn append_secrets(file: &Path, secrets: &BTreeMap<String, String>) -> Result<()> {
    let mut text = files::read_text(file)?.unwrap_or_default();
    text.extend((!text.is_empty() && !text.ends_with('\n')).then_some('\n'));
    for (name, value) in secrets {
        let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$").replace('\n', "\\n");
        text += &format!("{name}=\"{escaped}\"\n");
    }
    files::write_atomic(file, text.as_bytes(), Durability::Synced)
}
