//! How jobs ended and why work stopped. Stored in the state, and quoted by outbox messages.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::domain::model::Action;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobOutcome {
    Done,
    NoChange,
    NotPushed,
    GatesFailed,
    Failed,
    TimedOut,
    Stalled,
    #[serde(rename = "asked")]
    NeedsHuman,
    Braked,
    Interrupted,
    AgentUnavailable,
    SetupFailed,
    #[serde(rename = "council-met")]
    CouncilPassed,
    CouncilGaps,
    Unreviewed,
    Unreported,
}

impl fmt::Display for JobOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Done => "finished",
            Self::NoChange => "changed nothing",
            Self::NotPushed => "its work was kept, but not pushed",
            Self::GatesFailed => "failed its gates",
            Self::Failed => "failed",
            Self::TimedOut => "timed out",
            Self::Stalled => "stalled",
            Self::NeedsHuman => "requested user input",
            Self::Braked => "was stopped by the usage brake",
            Self::Interrupted => "was interrupted",
            Self::AgentUnavailable => "could not reach the agent",
            Self::SetupFailed => "failed in setup",
            Self::CouncilPassed => "the council found no gap",
            Self::CouncilGaps => "the council found gaps",
            Self::Unreviewed => "unreviewed: the council gave no verdict",
            Self::Unreported => "never reported back",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobRecord {
    pub action: Action,
    pub result: JobOutcome,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EscalationReason {
    Attempts,
    #[serde(rename = "extras")]
    NonAttemptRuns,
    #[serde(rename = "dollars")]
    CostLimit,
    Question,
    /// A job ended cleanly without a change, and the next one would have the same input.
    NoChange,
    #[serde(rename = "protected")]
    ProtectedContent,
    #[serde(rename = "pull-refused")]
    PullRequestRejected,
    Paused,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OutageCause {
    /// Not installed, not logged in, or its service is down.
    Unreachable,
    /// Several consecutive issues failed without producing a change.
    #[serde(rename = "fruitless")]
    FailedWithoutChange,
    /// The orders of several consecutive ticks reached no agent.
    NotStarted,
}

/// What a pull request waits for, other than a review.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaitCause {
    PendingCheck,
    /// An Actions job or workflow run never started.
    NotStarted,
    RedBase,
    IgnoredFailure,
    /// A check awaits an approval, or was cancelled.
    CheckNeedsUser,
    /// The checks that can be read do not prove that the head is green.
    UnverifiedChecks,
    NoChecks,
    Draft,
    BranchRules,
    MergeQueue,
    MergeQueueEjection,
    /// A user removed it from the merge queue.
    MergeQueueRemoval,
    /// A merge, branch update or re-run did not take effect.
    Maintenance,
    Other,
}
