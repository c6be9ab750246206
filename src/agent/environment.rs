//! Filters the controller's environment for the agent, setup commands and gates.

use std::{collections::BTreeMap, ffi::OsString, path::Path};

use crate::{
    domain::{
        config::{self, Billing},
        credentials::{self, CLAUDE_CREDENTIALS, CredentialSet},
        text::redact::{is_secret_variable, strip_url_credentials},
    },
    os::environment::Environment,
};

/// Case-insensitive variable names. A trailing `*` matches any suffix.
const ALLOWED_ENV_VARS: &str =
    concat!(include_str!("allowed-variables.txt"), include_str!("../domain/shared-variables.txt"));
/// These disable Claude's hooks, make it sleep through a usage limit, or give git another repository or credentials.
const DENIED_ENV_VARS: &str = "CLAUDE_CODE_SAFE_MODE CLAUDE_CODE_SIMPLE CLAUDE_CODE_RETRY_WATCHDOG \
    GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_CONFIG_*";
/// URLs of package registries, which lose their credentials unless `agent.env` lists them.
const REGISTRY_ENV_VARS: &str = "CARGO_* RUSTUP_* GOPROXY NPM_CONFIG_* COREPACK_* YARN_* PIP_* UV_* MVNW_*";
const MIN_CREDENTIAL_BYTES: usize = 8;

pub fn matches_any_pattern<'a>(name: &str, patterns: impl IntoIterator<Item = &'a str>) -> bool {
    patterns.into_iter().map(str::trim).any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => name.get(..prefix.len()).is_some_and(|name_prefix| name_prefix.eq_ignore_ascii_case(prefix)),
        None => name.eq_ignore_ascii_case(pattern),
    })
}

fn matches_list(name: &str, list: &str) -> bool {
    matches_any_pattern(name, list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace))
}

fn is_github_credential(name: &str) -> bool {
    matches_any_pattern(name, credentials::list_github_credential_vars())
}

/// Builds a child process's environment. `scratch_directory` is empty, and replaces the user's git and `gh`
/// configuration.
pub fn build_environment(
    agent: &config::AgentConfig,
    variables: &Environment,
    model_credentials: CredentialSet,
    scratch_directory: &Path,
) -> BTreeMap<String, OsString> {
    let github_secrets: Vec<&str> = variables
        .iter()
        .filter(|(name, value)| is_github_credential(name) && value.trim().len() >= MIN_CREDENTIAL_BYTES)
        .map(|(_, value)| value.trim())
        .collect();
    let is_allowed = |(name, value): &(&str, &str)| {
        let is_denied = is_github_credential(name)
            || github_secrets.iter().any(|secret| value.contains(secret))
            || matches_list(name, DENIED_ENV_VARS)
            || (CLAUDE_CREDENTIALS.is_api_key(name) && agent.billing != Billing::Api);
        !is_denied
            && (matches_any_pattern(name, agent.env.iter().map(String::as_str))
                || model_credentials.is_forwarded(name, agent.billing)
                || (matches_list(name, ALLOWED_ENV_VARS) && !is_secret_variable(name)))
    };

    let isolation_variables: [(&str, OsString); 5] = [
        ("GH_CONFIG_DIR", scratch_directory.join("gh").into()),
        ("GIT_CONFIG_GLOBAL", scratch_directory.join("gitconfig").into()),
        ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ("GIT_SSH_COMMAND", "false".into()),
        ("GIT_TERMINAL_PROMPT", "0".into()),
    ];
    let allowed = variables.iter().filter(is_allowed).map(|(name, value)| {
        let hides_credentials =
            matches_list(name, REGISTRY_ENV_VARS) && !matches_any_pattern(name, agent.env.iter().map(String::as_str));
        (name, if hides_credentials { strip_url_credentials(value).into() } else { value.into() })
    });
    isolation_variables.into_iter().chain(allowed).map(|(name, value)| (name.to_owned(), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const VARIABLE_NAMES: [&str; 10] = [
        "PATH",
        "https_proxy",
        "CARGO_HOME",
        "CARGO_REGISTRY_TOKEN",
        "GH_TOKEN",
        "AWS_SECRET_ACCESS_KEY",
        "ANTHROPIC_API_KEY",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CODE_SAFE_MODE",
        "SSH_AUTH_SOCK",
    ];

    fn list_visible_variables(agent: &config::AgentConfig, model_credentials: CredentialSet) -> String {
        let pairs = VARIABLE_NAMES.map(|name| (name, format!("value of {name}")));
        let variables = pairs.into_iter().chain([("COPY", "x:value of GH_TOKEN".into())]).collect();
        let environment = build_environment(agent, &variables, model_credentials, Path::new("scratch"));
        VARIABLE_NAMES
            .into_iter()
            .chain(["COPY"])
            .filter(|name| environment.contains_key(*name))
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn model_credentials_depend_on_credential_set_and_billing() {
        let mut agent = config::AgentConfig::default();
        assert_eq!(
            list_visible_variables(&agent, CLAUDE_CREDENTIALS),
            "PATH https_proxy CARGO_HOME CLAUDE_CODE_OAUTH_TOKEN"
        );
        agent.billing = Billing::Api;
        assert!(list_visible_variables(&agent, CLAUDE_CREDENTIALS).contains("ANTHROPIC_API_KEY"));
        assert_eq!(list_visible_variables(&agent, CredentialSet::NONE), "PATH https_proxy CARGO_HOME");
    }

    #[test]
    fn agent_env_cannot_override_denied_variables() {
        let env = ["AWS_*", "GH_TOKEN", "COPY", "ANTHROPIC_API_KEY", "CLAUDE_CODE_SAFE_MODE"].map(String::from).into();
        let agent = config::AgentConfig { env, ..Default::default() };
        assert_eq!(
            list_visible_variables(&agent, CredentialSet::NONE),
            "PATH https_proxy CARGO_HOME AWS_SECRET_ACCESS_KEY"
        );
    }
}
