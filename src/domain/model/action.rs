//! The kinds of job that a tick can dispatch.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Feedback,
    CiFix,
    Rebase,
    Review,
    Resume,
    Plan,
    Advance,
}

impl Action {
    /// Jobs with a lower value start first: open pull requests are completed before new work begins.
    pub fn priority(self) -> u8 {
        match self {
            Self::Feedback => 0,
            Self::CiFix => 1,
            Self::Rebase => 2,
            Self::Review => 3,
            Self::Resume => 4,
            Self::Plan => 5,
            Self::Advance => 6,
        }
    }

    /// Returns true if the job publishes no file.
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::Review | Self::Plan)
    }

    /// Returns true if the job is identified by its pull request's number instead of its issue's.
    pub fn targets_pull_request(self) -> bool {
        matches!(self, Self::Feedback | Self::CiFix | Self::Rebase | Self::Review)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
