//! Configuration value types that validate during deserialization, so that errors include the line number.

use std::{fmt, str::FromStr, time::Duration};

use chrono::TimeDelta;
use globset::{Glob, GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::IntoDeserializer};

use crate::domain::model::validated_string::validated_string;

const MAX_DAYS: f64 = 3650.0;
/// These two limits keep a list of globs within the size and nesting limits of the regex compiler.
const MAX_GLOB_LIST_BYTES: usize = 32 << 10;
const MAX_GLOB_BRACE_GROUPS: usize = 50;
const MAX_DURATION: Duration = Duration::from_secs(7 * 86_400);

pub(super) fn any_case<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    T::deserialize(String::deserialize(input)?.trim().to_lowercase().into_deserializer())
}

pub(super) fn some_any_case<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    Option::<String>::deserialize(input)?.map(|text| any_case(text.into_deserializer())).transpose()
}

/// A number of days. Fractions are allowed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Days(f64);

impl Days {
    pub fn from_integer(days: u8) -> Self {
        Self(days.into())
    }

    pub fn to_time_delta(self) -> TimeDelta {
        TimeDelta::seconds((self.0 * 86_400.0).round() as i64)
    }
}

impl TryFrom<f64> for Days {
    type Error = String;

    fn try_from(days: f64) -> Result<Self, String> {
        let expected = || format!("expected days from 0 to {MAX_DAYS}, found {days}");
        (0.0..=MAX_DAYS).contains(&days).then_some(Self(days)).ok_or_else(expected)
    }
}

impl FromStr for Days {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim().parse::<f64>().map_err(|_| "expected a number of days, such as 7 or 0.5")?.try_into()
    }
}

/// A duration, such as "90m" or "1h 30m".
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct ConfigDuration(pub Duration);

impl ConfigDuration {
    pub const fn minutes(minutes: u64) -> Self {
        Self(Duration::from_secs(minutes * 60))
    }

    pub fn to_time_delta(self) -> TimeDelta {
        TimeDelta::milliseconds(self.0.as_millis() as i64)
    }
}

impl TryFrom<String> for ConfigDuration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Convert to lower case, because humantime parses "90M" as ninety months.
        match humantime::parse_duration(&text.trim().to_lowercase()) {
            Ok(duration) if !duration.is_zero() && duration <= MAX_DURATION => Ok(Self(duration)),
            _ => Err(format!("expected a length of time such as \"90m\", above zero and up to 7 days, found {text:?}")),
        }
    }
}

impl From<ConfigDuration> for String {
    fn from(duration: ConfigDuration) -> Self {
        duration.to_string()
    }
}

impl fmt::Display for ConfigDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

validated_string!(
    /// The name of a label.
    Label,
    "a label of up to 50 characters, other than \"backlog\" and \"needs-human\"",
    |name| name.chars().count() <= 50 && !["backlog", "needs-human"].contains(&name.to_lowercase().as_str())
);
validated_string!(
    /// A branch name or branch name prefix.
    BranchName,
    "a branch name of letters, digits, \"-\", \"_\", \".\" and \"/\"",
    |name| {
        name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
            && !name.starts_with(['-', '/', '.'])
            && !["..", "//", "/."].iter().any(|part| name.contains(part))
    }
);
/// A program and its arguments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
pub struct CommandLine(pub(super) Vec<String>);

impl CommandLine {
    pub fn name(&self) -> &str {
        &self.0[0]
    }

    pub fn arguments(&self) -> &[String] {
        &self.0[1..]
    }
}

impl TryFrom<Vec<String>> for CommandLine {
    type Error = &'static str;

    fn try_from(argv: Vec<String>) -> Result<Self, Self::Error> {
        match argv.first() {
            Some(name) if !name.trim().is_empty() => Ok(Self(argv)),
            _ => Err("expected a program and its arguments, such as [\"claude\"]"),
        }
    }
}

/// Glob patterns. Letter case is ignored, and "*" also matches "/".
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
pub struct Globs(Vec<String>);

impl Globs {
    pub(super) fn built_in(patterns: &[&str]) -> Self {
        Self(patterns.iter().map(|pattern| pattern.to_string()).collect())
    }

    pub fn patterns(&self) -> &[String] {
        &self.0
    }

    pub fn build_matcher(&self) -> GlobSet {
        let globs = self.0.iter().map(|pattern| parse_glob(pattern).expect("patterns are validated on construction"));
        GlobSet::new(globs).expect("patterns within the limits compile")
    }
}

fn parse_glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern.trim()).case_insensitive(true).build()
}

/// Checks syntax and limits without compiling: the status line loads the configuration and must not link a regex engine.
impl TryFrom<Vec<String>> for Globs {
    type Error = String;

    fn try_from(patterns: Vec<String>) -> Result<Self, String> {
        if patterns.iter().map(|pattern| pattern.len() + 1).sum::<usize>() > MAX_GLOB_LIST_BYTES {
            return Err(format!("expected at most {} KiB of patterns", MAX_GLOB_LIST_BYTES >> 10));
        }
        for pattern in &patterns {
            if pattern.matches('{').count() > MAX_GLOB_BRACE_GROUPS {
                return Err(format!("expected at most {MAX_GLOB_BRACE_GROUPS} {{...}} groups in a pattern"));
            }
            parse_glob(pattern).map_err(|error| error.to_string())?;
        }
        Ok(Self(patterns))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_at_the_limits_compile_and_larger_ones_are_rejected() {
        let repeat_pattern = |pattern: &str, extra_count| {
            vec![pattern.to_owned(); MAX_GLOB_LIST_BYTES / (pattern.len() + 1) + extra_count]
        };
        let nest_groups = |depth| vec!["{a,b*".repeat(depth) + &"}".repeat(depth)];
        for patterns in
            [repeat_pattern("a", 0), repeat_pattern(&"*a".repeat(500), 0), nest_groups(MAX_GLOB_BRACE_GROUPS)]
        {
            assert!(!Globs::try_from(patterns).unwrap().build_matcher().is_empty());
        }
        assert!(Globs::try_from(repeat_pattern("a", 1)).unwrap_err().contains("KiB"));
        assert!(Globs::try_from(nest_groups(MAX_GLOB_BRACE_GROUPS + 1)).unwrap_err().contains("groups"));
    }
}
