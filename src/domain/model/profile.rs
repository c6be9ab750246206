//! The names of agent profiles and of their accounts.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_NAME_CHARS: usize = 40;

/// The name of a table in `agent.profiles`.
// The default value, which no table can have, stands for `[agent]` itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ProfileName(String);

/// Identifies an account by the first profile that uses it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AccountId(pub ProfileName);

impl ProfileName {
    pub fn is_default(&self) -> bool {
        self.0.is_empty()
    }
}

impl TryFrom<String> for ProfileName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = text.trim().to_lowercase();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        match (1..=MAX_NAME_CHARS).contains(&name.len()) && name.chars().all(is_allowed) {
            true => Ok(Self(name)),
            false => {
                Err(format!("expected a name of up to {MAX_NAME_CHARS} letters, digits, -, _ and ., found {text:?}"))
            }
        }
    }
}

/// Formats the profile's table, as in `agent.profiles.small`.
impl fmt::Display for ProfileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_default() { f.write_str("agent") } else { write!(f, "agent.profiles.{}", self.0) }
    }
}
