//! The environment variables that hold credentials.

use super::config::Billing;

/// In order of precedence.
pub const GITHUB_TOKEN_VARS: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
pub const APP_PRIVATE_KEY_VAR: &str = "LOOP_APP_PRIVATE_KEY";

/// Lists every variable that grants access to GitHub.
pub fn list_github_credential_vars() -> impl Iterator<Item = &'static str> {
    GITHUB_TOKEN_VARS.into_iter().chain([
        APP_PRIVATE_KEY_VAR,
        "GH_ENTERPRISE_TOKEN",
        "GITHUB_ENTERPRISE_TOKEN",
        "ACTIONS_RUNTIME_TOKEN",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    ])
}

/// A variable with which an agent authenticates to its model provider.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ModelCredential {
    pub variable: &'static str,
    /// How requests made with it are billed.
    pub billing: Billing,
    /// True if a generated Actions workflow passes the repository secret of this name.
    pub is_workflow_secret: bool,
}

impl ModelCredential {
    const fn api_key(variable: &'static str) -> Self {
        Self { variable, billing: Billing::Api, is_workflow_secret: true }
    }

    /// Compares case-insensitively, as Windows does.
    pub fn has_name(&self, name: &str) -> bool {
        self.variable.eq_ignore_ascii_case(name)
    }
}

pub const CLAUDE_OAUTH_TOKEN: ModelCredential =
    ModelCredential { variable: "CLAUDE_CODE_OAUTH_TOKEN", billing: Billing::Subscription, is_workflow_secret: true };
pub const ANTHROPIC_API_KEY: ModelCredential = ModelCredential::api_key("ANTHROPIC_API_KEY");
const ANTHROPIC_AUTH_TOKEN: ModelCredential =
    ModelCredential { is_workflow_secret: false, ..ModelCredential::api_key("ANTHROPIC_AUTH_TOKEN") };

/// With an API key set, Claude Code bills the API instead of the subscription, and reports no usage.
pub const CLAUDE_CREDENTIALS: CredentialSet =
    CredentialSet(&[CLAUDE_OAUTH_TOKEN, ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN]);
pub const CODEX_API_KEY: ModelCredential = ModelCredential::api_key("CODEX_API_KEY");
/// In order of precedence. A ChatGPT login has no variable.
pub const CODEX_CREDENTIALS: CredentialSet = CredentialSet(&[
    CODEX_API_KEY,
    ModelCredential { is_workflow_secret: false, ..ModelCredential::api_key("OPENAI_API_KEY") },
]);
/// The API keys of all known providers.
pub const API_KEYS: CredentialSet = CredentialSet(&[
    ANTHROPIC_API_KEY,
    ANTHROPIC_AUTH_TOKEN,
    ModelCredential::api_key("OPENAI_API_KEY"),
    CODEX_API_KEY,
    ModelCredential::api_key("GEMINI_API_KEY"),
]);

/// The credentials that one kind of agent accepts.
#[derive(Debug, Clone, Copy)]
pub struct CredentialSet(&'static [ModelCredential]);

impl CredentialSet {
    pub const NONE: Self = Self(&[]);

    pub fn list_variables(self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|credential| credential.variable)
    }

    /// Returns true if the agent would use the variable `name` as an API key.
    pub fn is_api_key(self, name: &str) -> bool {
        self.0.iter().any(|credential| credential.has_name(name) && credential.billing == Billing::Api)
    }

    /// Returns true if the agent is given the variable `name` under `billing`. An API key requires API billing.
    pub fn is_forwarded(self, name: &str, billing: Billing) -> bool {
        self.0.iter().any(|credential| credential.has_name(name)) && (billing == Billing::Api || !self.is_api_key(name))
    }

    /// Lists the secrets that a workflow passes under `billing`, so that no other credential reaches its runner.
    pub fn list_workflow_secrets(self, billing: Billing) -> impl Iterator<Item = &'static str> {
        self.0
            .iter()
            .filter(move |secret| secret.is_workflow_secret && secret.billing == billing)
            .map(|secret| secret.variable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn api_key_is_forwarded_only_under_api_billing() {
        assert!(API_KEYS.is_forwarded("openai_api_key", Billing::Api));
        assert!(!API_KEYS.is_forwarded("OPENAI_API_KEY", Billing::Subscription));
    }

    #[test]
    fn credential_of_another_agent_is_not_forwarded() {
        assert!(!CLAUDE_CREDENTIALS.is_forwarded("OPENAI_API_KEY", Billing::Api));
        assert!(!API_KEYS.is_forwarded("CLAUDE_CODE_OAUTH_TOKEN", Billing::Api));
    }
}
