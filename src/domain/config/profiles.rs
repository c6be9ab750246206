//! `[agent.profiles]`: variants of `[agent]`, their fallbacks, and the accounts that pay for them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentConfig, AgentKind, Billing, CommandLine, Config, ConfigDuration, TokenPrice, values};
use crate::domain::model::{AccountId, Action, ProfileName};

/// A variant of `[agent]`, from which it takes every key that it does not set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProfileConfig {
    /// If it is not `agent.kind`, then `command`, `model` and `price` are not taken from `[agent]`.
    #[serde(deserialize_with = "values::some_any_case")]
    pub kind: Option<AgentKind>,
    pub command: Option<CommandLine>,
    pub model: Option<String>,
    #[serde(deserialize_with = "values::some_any_case")]
    pub billing: Option<Billing>,
    pub price: Option<TokenPrice>,
    pub timeout: Option<ConfigDuration>,
    pub fallback: Option<ProfileName>,
    /// Selects the profile for an issue that a user with write access gave one of these labels.
    pub labels: Vec<String>,
    /// Selects the profile for these actions, unless a label selects another.
    #[schemars(with = "Vec<String>")]
    pub actions: Vec<Action>,
}

impl ProfileConfig {
    fn apply_to(&self, base: &AgentConfig) -> AgentConfig {
        let (profile, mut agent) = (self.clone(), base.clone());
        if let Some(kind) = profile.kind.filter(|kind| *kind != base.kind) {
            agent = AgentConfig { kind, command: AgentConfig::default().command, model: None, price: None, ..agent };
            agent.apply_default_command();
        }
        AgentConfig {
            command: profile.command.unwrap_or(agent.command),
            model: profile.model.or(agent.model),
            billing: profile.billing.unwrap_or(agent.billing),
            price: profile.price.or(agent.price),
            timeout: profile.timeout.unwrap_or(agent.timeout),
            fallback: profile.fallback.or(agent.fallback),
            ..agent
        }
    }
}

impl AgentConfig {
    /// Returns the settings of `name`, or `None` if there is no such profile.
    pub fn resolve_profile(&self, name: &ProfileName) -> Option<Self> {
        if name.is_default() { Some(self.clone()) } else { Some(self.profiles.get(name)?.apply_to(self)) }
    }

    /// Lists `[agent]` and then each profile, with its settings.
    pub fn list_profiles(&self) -> impl Iterator<Item = (ProfileName, Self)> {
        let profiles = self.profiles.iter().map(|(name, profile)| (name.clone(), profile.apply_to(self)));
        std::iter::once((ProfileName::default(), self.clone())).chain(profiles)
    }

    /// Lists the program of `[agent]`, and of each profile.
    pub fn list_programs(&self) -> Vec<String> {
        self.list_profiles().map(|(_, agent)| agent.command.name().to_owned()).collect()
    }

    /// Lists `first` and its fallbacks, in the order in which they are tried.
    pub fn list_fallback_chain(&self, first: &ProfileName) -> Vec<ProfileName> {
        let mut chain = Vec::new();
        let mut next = Some(first.clone());
        while let Some(name) = next.filter(|name| !chain.contains(name)) {
            next = self.profiles.get(&name).and_then(|profile| profile.fallback.clone()).or(self.fallback.clone());
            chain.push(name);
        }
        chain
    }

    /// Profiles of one kind and billing share a login. A `command` agent's is unknown, so each program has its own.
    pub fn get_account(&self, name: &ProfileName) -> AccountId {
        let Some(agent) = self.profiles.get(name).map(|profile| profile.apply_to(self)) else {
            return AccountId::default();
        };
        let is_same_account = |other: &Self| {
            (other.kind, other.billing) == (agent.kind, agent.billing)
                && (agent.kind != AgentKind::Command || other.command == agent.command)
        };
        AccountId(self.list_profiles().find(|(_, other)| is_same_account(other)).unwrap_or_default().0)
    }

    pub fn list_accounts(&self) -> impl Iterator<Item = AccountId> {
        let names = self.profiles.keys().filter(|name| self.get_account(name).0 == **name).cloned();
        std::iter::once(AccountId::default()).chain(names.map(AccountId))
    }

    /// Returns the longest `timeout` of any profile.
    pub fn get_max_timeout(&self) -> ConfigDuration {
        let timeouts = self.profiles.values().filter_map(|profile| profile.timeout);
        timeouts.chain([self.timeout]).max_by_key(|timeout| timeout.0).unwrap_or(self.timeout)
    }

    pub fn has_api_billing(&self) -> bool {
        self.billing == Billing::Api || self.profiles.values().any(|profile| profile.billing == Some(Billing::Api))
    }
}

impl Config {
    /// Returns this configuration with the profile `name` in place of `[agent]`.
    pub fn with_profile(&self, name: &ProfileName) -> Option<Self> {
        Some(Self { agent: self.agent.resolve_profile(name)?, ..self.clone() })
    }

    /// Returns the profile for `action` on an issue whose trusted labels are those that satisfy `has_label`.
    pub fn select_profile(&self, action: Action, has_label: impl Fn(&str) -> bool) -> ProfileName {
        let find = |is_selected: &dyn Fn(&ProfileConfig) -> bool| {
            self.agent.profiles.iter().find(|(_, profile)| is_selected(profile)).map(|(name, _)| name.clone())
        };
        let council_profile = self.council.profile.clone().filter(|_| action == Action::Review);
        council_profile
            .or_else(|| find(&|profile| profile.labels.iter().any(|label| has_label(label.trim()))))
            .or_else(|| find(&|profile| profile.actions.contains(&action)))
            .unwrap_or_default()
    }

    /// Returns the key and error message of the first invalid profile, or reference to one.
    pub(super) fn find_profile_conflict(&self) -> Option<(&'static str, String)> {
        let profiles = &self.agent.profiles;
        let fallbacks = profiles.values().map(|profile| ("agent.profiles", &profile.fallback));
        let mut references = [("agent.fallback", &self.agent.fallback), ("council.profile", &self.council.profile)]
            .into_iter()
            .chain(fallbacks);
        let unknown_reference = references.find_map(|(key, name)| {
            let name = name.as_ref().filter(|name| !profiles.contains_key(name))?;
            Some((key, format!("there is no table [{name}]")))
        });
        unknown_reference.or_else(|| {
            profiles.iter().find_map(|(name, profile)| {
                let (_, message) = profile.apply_to(&self.agent).find_conflict()?;
                Some(("agent.profiles", format!("in [{name}], {message}")))
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::config::{ConfigFormat, ConfigSource, parse};

    fn parse_toml(text: &str) -> Result<Config, String> {
        let source = ConfigSource { name: "loop.toml".into(), format: ConfigFormat::Toml, text: text.into() };
        parse(&[source]).map_err(|error| error.message)
    }

    fn to_name(name: &str) -> ProfileName {
        name.to_owned().try_into().unwrap_or_default()
    }

    #[test]
    fn profile_of_another_kind_inherits_neither_command_nor_model() {
        let config =
            parse_toml("[agent]\nmodel = 'opus'\ncommand = ['wrapper']\ntimeout = '1h'\nprofiles.B.kind = 'Codex'");
        let agent = config.unwrap().agent.resolve_profile(&to_name("b")).unwrap();
        assert_eq!(
            (agent.command.name(), agent.model.as_ref(), agent.timeout),
            ("codex", None, ConfigDuration::minutes(60))
        );
    }

    #[test]
    fn profiles_of_one_kind_and_billing_share_an_account() {
        let config =
            parse_toml("[agent.profiles]\na.model = 'haiku'\nb.kind = 'codex'\nc.kind = 'codex'\nd.billing = 'api'");
        let agent = config.unwrap().agent;
        let accounts = ["a", "b", "c", "d"].map(|name| agent.get_account(&to_name(name)).0);
        assert_eq!(accounts, ["", "b", "b", "d"].map(to_name));
    }

    #[test]
    fn fallback_chain_ends_at_a_cycle() {
        let agent = parse_toml("[agent]\nfallback = 'a'\n[agent.profiles]\na.fallback = 'b'\nb = {}").unwrap().agent;
        assert_eq!(agent.list_fallback_chain(&ProfileName::default()), ["", "a", "b"].map(to_name));
    }

    #[test]
    fn api_billed_profile_enables_the_default_cost_limits() {
        assert!(parse_toml("agent.profiles.a.billing = 'api'").unwrap().budget.daily_usd.is_some());
        assert!(parse_toml("agent.profiles.a.model = 'haiku'").unwrap().budget.daily_usd.is_none());
    }

    #[test]
    fn invalid_profiles_are_named() {
        for (text, expected) in [
            ("agent.fallback = 'a'", "agent.fallback: there is no table [agent.profiles.a]"),
            ("council.profile = 'a'", "council.profile: there is no table [agent.profiles.a]"),
            ("agent.profiles.a.kind = 'command'", "in [agent.profiles.a], \"command\" needs"),
            ("agent.profiles.a = { kind = 'codex', billing = 'api' }", "in [agent.profiles.a], Codex reports"),
            ("agent.profiles.a.gates = []", "unknown field `gates`"),
        ] {
            let message = parse_toml(text).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
