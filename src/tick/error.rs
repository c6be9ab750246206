//! The errors that prevent a tick from reaching a verdict, or a command from updating the state.

use std::fmt;

use super::state_store::{MAX_CAS_ATTEMPTS, MAX_STATE_BYTES};
use crate::{
    domain::{
        issues::{
            planner::{StopCode, StopReason},
            state::StateError,
        },
        model::{RepoName, Time, versioned::DecodeError},
    },
    github,
};

/// Displayed as its cause followed by its remedy. Convert it to a [`StopReason`] to print it as a verdict.
#[derive(Debug, Clone)]
pub enum TickError {
    /// The state branch does not exist.
    NotArmed,
    GitHub(github::Error),
    StateUnreadable {
        state_repo: RepoName,
        branch: String,
        source: StateError,
    },
    LegacyStateUnreadable(String),
    /// This machine's ledger cannot be read or written.
    LedgerUnavailable(String),
    StateTooLarge {
        queue_label: String,
    },
    StateWriteFailed {
        branch: String,
        source: github::Error,
    },
    /// The job is settled, and its push is pending.
    PushUnreachable {
        branch: String,
    },
    /// Every compare-and-swap attempt conflicted with another writer.
    Contention,
    /// `source` was caused by a GitHub rate limit that ends at `until`, by the local clock.
    RateLimited {
        until: Time,
        source: Box<Self>,
    },
}

impl TickError {
    /// The error for a request that is not sent, because an earlier rate limit is in effect from `now` to `until`.
    pub fn rate_limited(now: Time, until: Time) -> Self {
        Self::from(github::Error::RateLimited(until - now)).with_rate_limit_end(Some(until))
    }

    /// Records `until` as the end of the rate limit, if a rate limit caused this error.
    pub fn with_rate_limit_end(self, until: Option<Time>) -> Self {
        match until.filter(|_| self.code() == StopCode::RateLimited) {
            Some(until) => Self::RateLimited { until, source: Box::new(self) },
            None => self,
        }
    }

    pub fn code(&self) -> StopCode {
        match self {
            Self::NotArmed => StopCode::NotArmed,
            Self::GitHub(source) | Self::StateWriteFailed { source, .. } => match (source, source.status()) {
                (github::Error::RateLimited(_), _) => StopCode::RateLimited,
                (github::Error::NoCredentials(_), _) | (_, Some(401 | 403 | 404)) => StopCode::Unauthorized,
                _ => StopCode::GithubUnavailable,
            },
            Self::StateUnreadable { .. } | Self::LegacyStateUnreadable(_) | Self::StateTooLarge { .. } => {
                StopCode::StateUnreadable
            }
            Self::LedgerUnavailable(_) => StopCode::HostUnavailable,
            Self::PushUnreachable { .. } | Self::Contention => StopCode::GithubUnavailable,
            Self::RateLimited { .. } => StopCode::RateLimited,
        }
    }

    /// Describes what failed, without the remedy.
    pub fn cause(&self) -> String {
        match self {
            Self::NotArmed => "this repository has no loop state (state.branch)".into(),
            Self::GitHub(source) => source.to_string(),
            Self::StateUnreadable { state_repo, branch, source } => {
                format!("state.json on {branch} of {state_repo} cannot be used, since {source}")
            }
            Self::LegacyStateUnreadable(reason) => format!("the shell loop's state cannot be adopted: {reason}"),
            Self::LedgerUnavailable(reason) => format!("this machine's ledger is unavailable: {reason}"),
            Self::StateTooLarge { .. } => format!("the state would pass {} KB", MAX_STATE_BYTES / 1000),
            Self::StateWriteFailed { branch, source } => {
                format!("the state could not be written to {branch}: {source}")
            }
            Self::PushUnreachable { branch } => format!("no answer from GitHub: the push of {branch} failed"),
            Self::Contention => format!("failed to update state.json: {MAX_CAS_ATTEMPTS} consecutive write conflicts"),
            Self::RateLimited { source, .. } => source.cause(),
        }
    }

    /// Describes what the user can do, or what happens next.
    pub fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::NotArmed => "run `loop arm` to start".into(),
            Self::GitHub(source) | Self::StateWriteFailed { source, .. } => match (source, self.code()) {
                (github::Error::NoCredentials(_), _) => return None,
                (github::Error::ApiVersionRetired(_), _) => "upgrade loop-tick".into(),
                (_, StopCode::RateLimited) => "this machine sends nothing until then".into(),
                (_, StopCode::Unauthorized) => "check the repository's name and the token with `loop doctor`".into(),
                _ => "try again later, as the next tick will".into(),
            },
            Self::StateUnreadable { branch, source, .. } => format_state_remedy(branch, source),
            Self::LegacyStateUnreadable(_) => "fix or delete that file".into(),
            Self::StateTooLarge { queue_label } => {
                format!("take `{queue_label}` off the issues that `loop status --all` shows as not queued")
            }
            Self::LedgerUnavailable(_) => "no job starts on this machine until that is corrected".into(),
            Self::PushUnreachable { .. } | Self::Contention => "the next tick will retry".into(),
            Self::RateLimited { source, .. } => return source.remedy(),
        })
    }
}

fn format_state_remedy(branch: &str, error: &StateError) -> String {
    let restore_hint = format!(
        "restore it from the branch's history: `git fetch origin {branch}`, find the last good commit with \
         `git log origin/{branch}`, and push a commit that has its state.json"
    );
    match error {
        StateError::Decode(DecodeError::Corrupt(_)) => restore_hint,
        StateError::Decode(DecodeError::NewerVersion { .. }) => format!("upgrade loop-tick, or {restore_hint}"),
        StateError::RepositoryMismatch => {
            "give this one its own state.branch, or in a fork delete the copied branch".into()
        }
    }
}

impl fmt::Display for TickError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&StopReason::from(self.clone()).message)
    }
}

impl std::error::Error for TickError {}

impl From<github::Error> for TickError {
    fn from(error: github::Error) -> Self {
        Self::GitHub(error)
    }
}

impl From<TickError> for StopReason {
    fn from(error: TickError) -> Self {
        let until = if let TickError::RateLimited { until, .. } = error { Some(until) } else { None };
        let stop_reason = Self { until, ..Self::new(error.code(), error.cause()) };
        error.remedy().into_iter().fold(stop_reason, Self::with_remedy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stop_reason_separates_cause_and_remedy_when_cause_contains_semicolon() {
        let stop_reason = StopReason::from(TickError::from(github::Error::Server("502; bad gateway".into())));
        assert_eq!(stop_reason.code, StopCode::GithubUnavailable);
        assert_eq!(stop_reason.cause(), "GitHub failed: 502; bad gateway");
        assert_eq!(stop_reason.message, "GitHub failed: 502; bad gateway; try again later, as the next tick will");
    }

    #[test]
    fn rate_limit_end_applies_only_to_rate_limit_errors() {
        let until = Some(Time::default());
        let get_until = |error: TickError| StopReason::from(error.with_rate_limit_end(until)).until;
        let source = github::Error::RateLimited(chrono::TimeDelta::minutes(1));
        assert_eq!(get_until(TickError::StateWriteFailed { branch: "loop-state".into(), source }), until);
        assert_eq!(get_until(TickError::Contention), None);
    }
}
