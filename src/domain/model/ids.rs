//! Newtypes for identifiers that are easy to confuse.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! identifier {
    ($(#[$attribute:meta])* $name:ident($inner:ty)) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

identifier!(
    #[derive(Copy)]
    IssueNumber(u64)
);
identifier!(
    #[derive(Copy)]
    PrNumber(u64)
);
identifier!(
    /// A git object id.
    Oid(String)
);
identifier!(
    /// GitHub's global node id of an issue, comment, review or other object.
    NodeId(String)
);
identifier!(LeaseId(String));

impl LeaseId {
    /// Returns the id under which the job's reply to its review thread at `index` is stored, as a summary is.
    pub fn to_thread_reply_id(&self, index: usize) -> Self {
        Self(format!("{self}-reply-{index}"))
    }

    /// An id may come from the state branch, which others can write, so it is sanitized for use in a file name.
    pub fn to_file_stem(&self) -> String {
        self.0.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
    }
}

/// The number of an issue or a pull request, which share one sequence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ItemNumber(pub u64);

impl From<IssueNumber> for ItemNumber {
    fn from(issue: IssueNumber) -> Self {
        Self(issue.0)
    }
}

impl From<PrNumber> for ItemNumber {
    fn from(pr: PrNumber) -> Self {
        Self(pr.0)
    }
}

impl fmt::Display for ItemNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for ItemNumber {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.trim().trim_start_matches('#').parse::<i32>().ok().filter(|number| *number > 0);
        number.map(|number| Self(number as u64)).ok_or("expected the number of an issue or pull request, such as 42")
    }
}

/// `OWNER/NAME`, validated to be safe in a URL and as a path.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct RepoName {
    pub owner: String,
    pub name: String,
}

impl FromStr for RepoName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_valid_name = |part: &str| {
            !matches!(part, "" | "." | "..") && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match text.trim().split_once('/') {
            Some((owner, name)) if is_valid_name(owner) && is_valid_name(name) => {
                Ok(Self { owner: owner.into(), name: name.into() })
            }
            _ => Err(format!("expected OWNER/NAME, found {text:?}")),
        }
    }
}

impl TryFrom<String> for RepoName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<RepoName> for String {
    fn from(repo: RepoName) -> Self {
        repo.to_string()
    }
}

impl fmt::Display for RepoName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}
