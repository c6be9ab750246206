//! The user's Claude Code settings, and which credential they and the environment select.

use std::path::PathBuf;

use serde_json::Value;

use crate::{
    domain::credentials::CLAUDE_CREDENTIALS,
    os::{environment::Environment, files, log_error::LogError},
};

/// Each selects a cloud provider, which bills by token.
const PROVIDER_VARS: [&str; 6] = [
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
];

/// Has no `Debug`, because the settings can contain secrets.
pub struct ClaudeUserSettings {
    /// The configuration directory.
    pub directory: PathBuf,
    /// `Null` if `settings.json` is missing or invalid. Claude Code ignores such a file too.
    pub values: Value,
}

impl ClaudeUserSettings {
    /// Reads the settings of a Claude Code that is started with `variables`.
    pub fn read(variables: &Environment) -> Self {
        let get_home = || variables.get("HOME").map(PathBuf::from).or_else(std::env::home_dir).unwrap_or_default();
        let directory = variables.get("CLAUDE_CONFIG_DIR").map_or_else(|| get_home().join(".claude"), PathBuf::from);
        let values = files::read_json(&directory.join("settings.json")).or_log("read Claude Code's settings");
        Self { directory, values: values.flatten().unwrap_or_default() }
    }

    /// Lists the `env` table. Claude Code accepts numbers and booleans as values.
    pub fn list_variables(&self) -> impl Iterator<Item = (&str, String)> {
        let entries = self.values["env"].as_object().into_iter().flatten();
        entries.map(|(name, value)| (name.as_str(), value.as_str().map_or_else(|| value.to_string(), String::from)))
    }
}

/// Returns true if a Claude Code that is started with `variables` pays by token instead of using a subscription.
pub fn uses_api_credential(variables: &Environment) -> bool {
    let settings = ClaudeUserSettings::read(variables);
    let inherited = variables.iter().map(|(name, value)| (name, value.to_owned()));
    let variables: Environment = inherited.chain(settings.list_variables()).collect();
    let is_enabled = |value: &str| ["1", "true", "yes", "on"].iter().any(|word| value.eq_ignore_ascii_case(word));
    settings.values["apiKeyHelper"].as_str().is_some_and(|command| !command.is_empty())
        || variables.iter().any(|(name, value)| CLAUDE_CREDENTIALS.is_api_key(name) && !value.trim().is_empty())
        || PROVIDER_VARS.iter().any(|name| variables.get(name).is_some_and(is_enabled))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_api_credential_is_detected() {
        let directory = tempfile::tempdir().unwrap();
        for (variable, settings, expected) in [
            (("CLAUDE_CODE_OAUTH_TOKEN", "dummy"), "{}", false),
            (("CLAUDE_CODE_USE_BEDROCK", "0"), "not JSON", false),
            (("ANTHROPIC_API_KEY", "dummy"), r#"{"env": {"ANTHROPIC_API_KEY": ""}}"#, false),
            (("ANTHROPIC_API_KEY", "dummy"), "{}", true),
            (("ANTHROPIC_AUTH_TOKEN", "dummy"), "{}", true),
            (("CLAUDE_CODE_USE_VERTEX", "1"), "{}", true),
            (("LANG", "C"), "\u{feff}{\"apiKeyHelper\": \"print-key\"}", true),
            (("LANG", "C"), r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}"#, true),
        ] {
            std::fs::write(directory.path().join("settings.json"), settings).unwrap();
            let variables = [variable, ("CLAUDE_CONFIG_DIR", directory.path().to_str().unwrap())].into_iter().collect();
            assert_eq!(uses_api_credential(&variables), expected, "{variable:?}, {settings}");
        }
    }
}
