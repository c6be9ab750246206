//! The `[pull]` table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Label;
use crate::domain::model::validated_string::validated_string;

/// How the loop's pull requests are opened.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PullConfig {
    /// Labels that are added to each new pull request.
    pub labels: Vec<Label>,
    /// Logins, or "ORG/TEAM". Their review is requested when the pull request is first ready.
    pub reviewers: Vec<Reviewer>,
    /// Open pull requests as drafts, which only a user marks ready for review.
    pub draft: bool,
}

validated_string!(
    /// A login or "ORG/TEAM", with an optional leading "@".
    Reviewer,
    "a login or \"ORG/TEAM\"",
    |name| {
        let is_valid_part =
            |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let name = name.strip_prefix('@').unwrap_or(name);
        name.trim_end_matches("[bot]").splitn(2, '/').all(is_valid_part)
    }
);

impl Reviewer {
    pub fn get_name(&self) -> &str {
        self.0.trim_start_matches('@')
    }

    /// Returns `None` for a user.
    pub fn get_team_slug(&self) -> Option<&str> {
        Some(self.0.split_once('/')?.1)
    }
}
