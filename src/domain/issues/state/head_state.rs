//! Stored state of a pull request's head commit. A new head starts with the default.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{IssueState, RepoState};
use crate::domain::{
    budget::Backoff,
    issues::outcome::WaitCause,
    model::{IssueNumber, Oid, Time, check::WorkflowRunAttempt, timeline::TimelineCursor},
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeadState {
    pub head: Oid,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inspection: Option<CachedInspection>,
    /// A `/loop rerun`, or the re-run after a revised title or description, has not been executed yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_rerun_requested: bool,
    /// When a `ci-fix` changed the title or description, and no file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_revised_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge_queue_removal: Option<MergeQueueRemoval>,
    /// Position of the last removal from the merge queue that precedes the head's first approval or a `/loop merge`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overridden_removals: Option<TimelineCursor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
    /// Each cause gets one notice per head.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub announced_waits: Vec<WaitCause>,
}

/// The result of reading the head's workflow runs, so that an idle tick does not repeat it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CachedInspection {
    /// Covers the rollup and the configuration.
    pub fingerprint: String,
    pub assessment: CheckAssessment,
    /// Set if the result can change while the rollup does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refresh_backoff: Option<Backoff>,
}

/// What the checks of a head add up to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckAssessment {
    pub status: CheckStatus,
    /// Describes `status`, and names the check that determines it.
    pub reason: String,
    /// The workflow runs whose failed jobs are due for a re-run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub due_reruns: Vec<WorkflowRunAttempt>,
    /// The fingerprints of the names of the checks that a ci-fix is given.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub failed_checks: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckStatus {
    Passed,
    /// No check has reported.
    Missing,
    /// A failure that a ci-fix may resolve.
    Failed,
    Waiting(WaitCause),
}

/// Why a head is not put back in the merge queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MergeQueueRemoval {
    ByUser,
    Repeated,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub cause: WaitCause,
    pub since: Time,
}

impl IssueState {
    pub fn find_head_state(&self, head: &Oid) -> Option<&HeadState> {
        self.head_state.as_ref().filter(|head_state| head_state.head == *head)
    }
}

impl RepoState {
    /// Applies `update` to the state of `head`. If that changes nothing, `self` is not modified, so no write is needed.
    pub fn update_head_state<T>(
        &mut self,
        issue: IssueNumber,
        head: &Oid,
        update: impl FnOnce(&mut HeadState) -> T,
    ) -> T {
        let default = HeadState { head: head.clone(), ..HeadState::default() };
        let stored = self.items.get(&issue).and_then(|issue_state| issue_state.find_head_state(head));
        let mut head_state = stored.unwrap_or(&default).clone();
        let result = update(&mut head_state);
        if head_state != *stored.unwrap_or(&default) {
            self.items.entry(issue).or_default().head_state = (head_state != default).then_some(head_state);
        }
        result
    }
}
