//! The `[agent]` table.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ProfileName,
    price::TokenPrice,
    profiles::ProfileConfig,
    values::{self, CommandLine, ConfigDuration, Globs},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AgentKind {
    Claude,
    Codex,
    Command,
}

impl AgentKind {
    /// Returns true if a subscription for this agent has usage windows that the controller can measure.
    pub fn has_usage_windows(self) -> bool {
        self != Self::Command
    }

    /// Returns true if the usage windows can be read without a model request.
    pub fn has_free_usage_probe(self) -> bool {
        self == Self::Codex
    }

    /// The product whose account has the usage windows. A `command` agent may wrap Claude Code.
    pub fn account_name(self) -> &'static str {
        if self == Self::Codex { "Codex" } else { "Claude Code" }
    }

    /// The default of `agent.command`. A `command` agent has none.
    pub fn default_command(self) -> Option<CommandLine> {
        let program = match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Command => return None,
        };
        Some(CommandLine(vec![program.into()]))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Billing {
    Subscription,
    Api,
}

/// The coding agent and its execution environment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    /// Claude Code, Codex, or any command that takes a prompt on standard input.
    #[serde(deserialize_with = "values::any_case")]
    pub kind: AgentKind,
    /// The program and its leading arguments. It may be a container wrapper. For Codex the default is `["codex"]`.
    pub command: CommandLine,
    /// How the agent is billed. An API key is passed to it only with "api".
    #[serde(deserialize_with = "values::any_case")]
    pub billing: Billing,
    /// Dollars per million tokens. Codex needs it with "api" billing.
    pub price: Option<TokenPrice>,
    /// The model of Claude Code or Codex. The default is the agent's own.
    pub model: Option<String>,
    /// Claude's permission mode.
    pub permission_mode: String,
    /// The tools that Claude may use without asking.
    pub allowed_tools: Vec<String>,
    /// Also load your own settings, hooks and MCP servers. Your login and endpoint always apply.
    pub user_settings: bool,
    /// Files that list the MCP servers that a job may start.
    pub mcp_config: Vec<String>,
    /// Maximum duration of a job, including setup and gates.
    pub timeout: ConfigDuration,
    /// Maximum time that the agent may produce no output.
    pub stall: ConfigDuration,
    /// Additional environment variables passed to the agent.
    pub env: Vec<String>,
    /// Shell commands that prepare a workspace.
    pub setup: Vec<String>,
    /// Shell commands that must pass before a pull request is ready.
    pub gates: Vec<String>,
    /// How often a failing gate is returned to the same conversation.
    pub gate_retries: u32,
    /// gitignore patterns. Work that changes a matching path is held.
    pub protected_paths: Globs,
    /// The profile that runs jobs while this agent is braked or unavailable.
    pub fallback: Option<ProfileName>,
    /// Variants of this table, by name.
    pub profiles: BTreeMap<ProfileName, ProfileConfig>,
}

impl AgentConfig {
    /// Replaces Claude's default command with that of `kind`.
    pub fn apply_default_command(&mut self) {
        if let Some(command) = self.kind.default_command().filter(|_| self.command == Self::default().command) {
            self.command = command;
        }
    }

    pub fn meters_usage(&self) -> bool {
        self.kind.has_usage_windows() && self.billing == Billing::Subscription
    }

    /// Returns `None` if tokens are billed, but `price` is not set.
    pub fn get_token_price(&self) -> Option<TokenPrice> {
        self.price.or((self.billing == Billing::Subscription).then_some(TokenPrice::NOMINAL))
    }

    /// Returns the key and error message of the first violated constraint between keys.
    pub(super) fn find_conflict(&self) -> Option<(&'static str, String)> {
        match self.kind {
            AgentKind::Command if self.command == Self::default().command => {
                Some(("agent.kind", "\"command\" needs agent.command, the program to run".into()))
            }
            AgentKind::Codex if self.get_token_price().is_none() => Some((
                "agent.billing",
                "Codex reports tokens but no cost, so \"api\" needs agent.price in dollars per million tokens, such as \
                 price = { input = 1.25, cached_input = 0.125, output = 10 }"
                    .into(),
            )),
            _ => None,
        }
    }
}

impl Default for AgentConfig {
    fn default() -> Self {
        Self {
            kind: AgentKind::Claude,
            command: CommandLine(vec!["claude".into()]),
            billing: Billing::Subscription,
            price: None,
            model: None,
            permission_mode: "acceptEdits".into(),
            allowed_tools: vec!["Bash".into()],
            user_settings: false,
            mcp_config: Vec::new(),
            timeout: ConfigDuration::minutes(90),
            stall: ConfigDuration::minutes(15),
            env: Vec::new(),
            setup: Vec::new(),
            gates: Vec::new(),
            gate_retries: 2,
            protected_paths: Globs::built_in(&[".github/**", ".claude/**", ".codex/**", ".mcp.json"]),
            fallback: None,
            profiles: BTreeMap::new(),
        }
    }
}
