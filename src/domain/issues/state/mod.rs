//! The persistent repository state and all transitions that change its counters.

mod arming;
mod base_failures;
mod daily_usage;
mod head_state;
mod history;
mod issue_state;
mod kept_artifact;
mod lease;
pub mod legacy_import;
mod outage;
mod pending_push;
mod plan_state;
mod refund;
mod repo_state;
mod run_reservation;
mod settle;
mod stop_request;
mod unchanged_jobs;
mod worst_case;

pub use arming::Arming;
pub use base_failures::BaseFailures;
pub use daily_usage::DailyUsage;
pub use head_state::{CachedInspection, CheckAssessment, CheckStatus, HeadState, MergeQueueRemoval, Wait};
pub use history::{History, HistoryEntry, MergeRecord};
pub use issue_state::{
    CachedRejection, ClosedPrFlags, ClosedPullRequestRef, Escalation, IssueState, MaintenanceAttempt,
    PendingAnnouncement, RejectionReason, ReviewedHead,
};
pub use kept_artifact::KeptArtifact;
pub use lease::Lease;
pub use outage::{AccountHolds, Outage};
pub use pending_push::{PendingPush, RetriableFailure};
pub use plan_state::PlanState;
pub use repo_state::{LabelScreening, RepoState, StateError};
pub use run_reservation::RunReservation;
pub use settle::{PullRequestStatus, PushStatus, Settlement};
pub use unchanged_jobs::{JobInput, UnchangedJobs};
pub use worst_case::WorstCase;

pub use super::{
    context::TickContext,
    outcome::{EscalationReason, JobOutcome, JobRecord, OutageCause, WaitCause},
};
