//! Merges configuration files into one [`Config`], or returns an error with the file, key and line.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Config;
use crate::domain::model::UserError;

/// The keys that loop-tick reads in a gates.json. Its `budget` object also holds other tools' keys.
const BUDGET_KEYS: [&str; 7] = [
    "stop_after_days",
    "per_issue_attempts",
    "daily_action_ceiling",
    "timezone",
    "per_run_usd",
    "per_issue_usd",
    "daily_usd",
];
const MAX_EDIT_DISTANCE: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConfigFormat {
    Toml,
    /// The legacy shell loop's gates.json. Only `budget` is read.
    Gates,
}

#[derive(Debug, Clone)]
pub struct ConfigSource {
    pub name: String,
    pub format: ConfigFormat,
    pub text: String,
}

/// Merges `sources` over the defaults. Later sources take precedence.
pub fn parse(sources: &[ConfigSource]) -> Result<Config, UserError> {
    let Some(last_source) = sources.last() else { return Ok(Config::default()) };
    let config = if sources.len() == 1 && last_source.format == ConfigFormat::Toml {
        // The usual case has nothing to merge, and the status line parses it on every call.
        last_source.parse_toml()?
    } else {
        let mut merged = json!({});
        for source in sources {
            merge_layer(&mut merged, source.parse_layer()?);
        }
        Config::deserialize(merged).map_err(|error| last_source.build_error(None, "", error))?
    };
    let mut config = config.with_default_api_limits();
    config.agent.apply_default_command();
    match config.find_conflict() {
        None => Ok(config),
        Some((key, message)) => {
            let defining_source =
                sources.iter().rfind(|source| source.find_key_line(key).is_some()).unwrap_or(last_source);
            Err(defining_source.build_error(defining_source.find_key_line(key), key, message))
        }
    }
}

pub(super) fn merge_layer(base: &mut Value, overrides: Value) {
    match (base, overrides) {
        (Value::Object(base), Value::Object(overrides)) => {
            overrides.into_iter().for_each(|(key, value)| merge_layer(base.entry(key).or_insert(Value::Null), value));
        }
        (base, overrides) => *base = overrides,
    }
}

impl ConfigSource {
    /// Fails if this source, which is a project's, sets a `[machine]` limit. `machine_file` is where those belong.
    pub fn reject_machine_limits(&self, machine_file: &str) -> Result<(), UserError> {
        let may_have_limits = self.format == ConfigFormat::Toml && self.text.contains("machine");
        if !may_have_limits || !self.parse_toml()?.machine.has_limits() {
            return Ok(());
        }
        let is_header = |line: &str| line.trim_start_matches(['[', ' ', '\t']).starts_with("machine");
        let line = self.text.lines().position(is_header).map(|index| index + 1);
        let error =
            self.build_error(line, "machine", "these limits apply to every repository, so a project cannot set them");
        Err(error.with_hint(format!("move the [machine] table to {machine_file}")))
    }

    /// Validates this source, and returns only the keys that it sets.
    pub(super) fn parse_layer(&self) -> Result<Value, UserError> {
        match self.format {
            ConfigFormat::Toml => {
                self.parse_toml()?;
                toml::from_str(&self.text).map_err(|error| self.build_error(None, "", error.message()))
            }
            ConfigFormat::Gates => self.parse_gates(),
        }
    }

    fn parse_toml(&self) -> Result<Config, UserError> {
        let to_located_error = |key: &str, error: toml::de::Error| {
            let line = error
                .span()
                .map(|span| self.text.as_bytes()[..span.start].iter().filter(|byte| **byte == b'\n').count() + 1);
            // A syntax error has no path, so take the key from its line.
            let assignment = line.and_then(|line| self.text.lines().nth(line - 1)?.split_once('='));
            match assignment {
                _ if !key.is_empty() => self.build_error(line, key, error.message()),
                Some((key, value)) if error.message().contains("boolean") => {
                    let message = format!("{} is neither a number, true, false nor text in quotes", value.trim());
                    self.build_error(line, key.trim(), message)
                }
                _ => self.build_error(line, assignment.map_or("", |(key, _)| key.trim()), error.message()),
            }
        };
        let document = toml::Deserializer::parse(&self.text).map_err(|error| to_located_error("", error))?;
        serde_path_to_error::deserialize(document)
            .map_err(|error| to_located_error(&error.path().to_string(), error.into_inner()))
    }

    fn parse_gates(&self) -> Result<Value, UserError> {
        #[derive(Deserialize)]
        struct Gates {
            budget: Option<Map<String, Value>>,
        }
        let gates: Gates =
            serde_json::from_str(&self.text).map_err(|error| self.build_error(Some(error.line()), "", error))?;
        let mut budget = gates.budget.unwrap_or_default();
        for key in budget.keys().filter(|key| !BUDGET_KEYS.contains(&key.as_str()) && !key.starts_with('_')) {
            let is_similar = |known_key: &&str| {
                strsim::damerau_levenshtein(known_key, &key.trim().to_lowercase()) <= MAX_EDIT_DISTANCE
            };
            if let Some(suggestion) = BUDGET_KEYS.into_iter().find(is_similar) {
                let message = format!("unknown key; did you mean `{suggestion}`?");
                return Err(self.build_error(self.find_key_line(key), &format!("budget.{key}"), message));
            }
        }
        budget.retain(|key, value| BUDGET_KEYS.contains(&key.as_str()) && !value.is_null());
        // JSON has a single number type, so accept 7.0 as the integer 7.
        let to_integer =
            |value: &Value| value.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as i64);
        budget.values_mut().for_each(|value| *value = to_integer(value).map_or(value.clone(), Value::from));
        let layer = json!({ "budget": budget, "queue": { "branch_prefix": "feat/issue-" } });
        serde_path_to_error::deserialize::<_, Config>(&layer).map_err(|error| {
            let key = error.path().to_string();
            self.build_error(self.find_key_line(&key), &key, error.into_inner())
        })?;
        Ok(layer)
    }

    fn find_key_line(&self, key: &str) -> Option<usize> {
        let name = key.rsplit('.').next()?;
        let quoted = format!("\"{name}\"");
        let is_assignment = |line: &str| match self.format {
            ConfigFormat::Toml => line.split_once('=').is_some_and(|(left, _)| [name, key].contains(&left.trim())),
            ConfigFormat::Gates => line.contains(&quoted),
        };
        self.text.lines().position(is_assignment).map(|index| index + 1)
    }

    fn build_error(&self, line: Option<usize>, key: &str, message: impl ToString) -> UserError {
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        let key = if key.is_empty() { String::new() } else { format!(" {key}:") };
        let message = message
            .to_string()
            .replace("expected u32", "expected a whole number, 0 or more")
            .replace("f64", "a number");
        UserError::new(format!("{}{line}:{key} {}", self.name, message.trim()))
            .with_hint("nothing was done; `loop init --print` lists every key with its default")
    }
}
