//! Request errors, classified mainly by whether a write may have been applied.

use chrono::TimeDelta;

use crate::domain::model::time;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No response. A write may have been applied.
    #[error("no answer from GitHub: {0}")]
    Transport(String),
    /// A server error or a malformed response. A write may have been applied.
    #[error("GitHub failed: {0}")]
    Server(String),
    #[error("GitHub's rate limit is reached for {}", time::format_duration(*.0))]
    RateLimited(TimeDelta),
    /// Nothing was written. GraphQL error types are mapped to the equivalent REST status.
    #[error("GitHub answered {0}: {1}")]
    Client(u16, String),
    /// A client error that callers handle specially.
    #[error("GitHub answered {status}: {message}")]
    Rejected { reason: RejectionReason, status: u16, message: String },
    /// The server's GraphQL schema has no issue dependencies.
    #[error("GitHub failed: {0}")]
    DependenciesUnsupported(String),
    /// A 410 that concerns the whole REST API, and not the requested resource.
    #[error("GitHub has retired the API version that this loop-tick uses: {0}")]
    ApiVersionRetired(String),
    #[error("{0}")]
    NoCredentials(String),
}

/// Client errors that GitHub distinguishes only by their message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RejectionReason {
    /// The reference, or an open pull request for the branch, exists.
    AlreadyExists,
    /// The head branch has no commit that the base branch lacks.
    NoCommits,
    /// Not every GitHub plan supports draft pull requests.
    DraftsUnsupported,
    MergeMethodNotAllowed,
}

/// The status and lowercase message fragment of each reason. The first match wins, so `draft`, which can also be part
/// of a quoted branch name, follows the messages that quote one.
const REJECTION_PATTERNS: [(u16, &str, RejectionReason); 4] = [
    (422, "already exists", RejectionReason::AlreadyExists),
    (422, "no commits", RejectionReason::NoCommits),
    (422, "draft", RejectionReason::DraftsUnsupported),
    (405, "not allowed", RejectionReason::MergeMethodNotAllowed),
];

impl Error {
    /// Classifies a REST response with a 4xx `status`.
    pub(super) fn from_client_response(status: u16, message: String) -> Self {
        let lowercase_message = message.to_lowercase();
        let matching_pattern = REJECTION_PATTERNS
            .into_iter()
            .find(|(pattern_status, fragment, _)| *pattern_status == status && lowercase_message.contains(fragment));
        match matching_pattern {
            Some((_, _, reason)) => Self::Rejected { reason, status, message },
            None => Self::Client(status, message),
        }
    }

    pub fn is_rejection(&self, expected_reason: RejectionReason) -> bool {
        matches!(self, Self::Rejected { reason, .. } if *reason == expected_reason)
    }

    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Client(status, _) | Self::Rejected { status, .. } => Some(*status),
            _ => None,
        }
    }

    pub fn may_have_written(&self) -> bool {
        self.is_transient()
    }

    /// Returns true if the same request may succeed a moment later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Transport(_) | Self::Server(_))
    }

    /// Returns true if the tick should stop, because further requests would waste time or risk a ban.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Transport(_) | Self::RateLimited(_) | Self::ApiVersionRetired(_) | Self::NoCredentials(_))
    }

    /// Returns true if the tick may skip the item that failed, and continue. A second timeout indicates an outage.
    pub fn is_skippable<'a>(&self, earlier_errors: impl IntoIterator<Item = &'a Self>) -> bool {
        let is_timeout = |error: &Self| matches!(error, Self::Transport(_));
        !self.is_fatal() || (is_timeout(self) && !earlier_errors.into_iter().any(is_timeout))
    }
}

pub(super) trait IgnoreStatuses<T> {
    /// Converts a client error with one of `statuses` to `Ok(None)`.
    fn ignore_statuses(self, statuses: &[u16]) -> Result<Option<T>>;
}

impl<T> IgnoreStatuses<T> for Result<T> {
    fn ignore_statuses(self, statuses: &[u16]) -> Result<Option<T>> {
        match self {
            Err(error) if error.status().is_some_and(|status| statuses.contains(&status)) => Ok(None),
            other => other.map(Some),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Error, RejectionReason::*};

    #[test]
    fn client_errors_are_classified_by_status_and_message() {
        let classify = |status, message: &str| Error::from_client_response(status, message.into());
        assert!(
            classify(422, "Draft pull requests are not supported in this repository.").is_rejection(DraftsUnsupported)
        );
        assert!(classify(422, "A pull request already exists for o:draft/issue-1.").is_rejection(AlreadyExists));
        assert!(classify(422, "No commits between main and draft/issue-1").is_rejection(NoCommits));
        assert!(classify(405, "Squash merges are not allowed on this repository.").is_rejection(MergeMethodNotAllowed));
        assert_eq!(classify(403, "not allowed"), Error::Client(403, "not allowed".into()));
    }
}
