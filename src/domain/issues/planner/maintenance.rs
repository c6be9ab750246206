//! Actions that need no agent and count against no limit: merging, re-running failed Actions jobs, a conflict-free
//! branch update, and deleting a merged branch.

use std::fmt;

use super::WorkItem;
use crate::domain::{
    budget::BackoffPolicy,
    issues::{
        outbox::{Effect, OutboxMessage},
        state::{IssueState, MaintenanceAttempt, RepoState},
    },
    model::{IssueNumber, NodeId, Oid, PrNumber, Time, check::WorkflowRunAttempt, repo_snapshot::ItemState},
};

pub(super) const MAX_ACTIONS_PER_TICK: usize = 10;

/// Each action on a branch includes the expected `head`, so GitHub rejects it if the branch has changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MaintenanceAction {
    Merge {
        issue: IssueNumber,
        pr: PrNumber,
        id: NodeId,
        branch: String,
        head: Oid,
        use_merge_queue: bool,
    },
    Update {
        issue: IssueNumber,
        pr: PrNumber,
        head: Oid,
    },
    Delete {
        issue: IssueNumber,
        branch: String,
        head: Oid,
    },
    /// Due according to `ci.reruns`.
    Rerun {
        issue: IssueNumber,
        pr: PrNumber,
        runs: Vec<WorkflowRunAttempt>,
    },
    /// `/loop rerun`. It is attempted once.
    RequestedRerun {
        issue: IssueNumber,
        pr: PrNumber,
        head: Oid,
        run_ids: Vec<u64>,
    },
}

/// Returns a deletion for a branch that has no commits beyond its merged pull request.
pub(super) fn plan_branch_deletion(
    work_item: &WorkItem,
    issue_state: &IssueState,
    now: Time,
) -> Option<MaintenanceAction> {
    let branch = work_item.branches.iter().filter(|_| work_item.pull_request.is_none()).find(|branch| {
        branch
            .closed_pull_request
            .as_ref()
            .is_some_and(|closed_pr| matches!(closed_pr.state, ItemState::Merged(_)) && closed_pr.head == branch.head)
    })?;
    let maintenance =
        MaintenanceAction::Delete { issue: work_item.number, branch: branch.name.clone(), head: branch.head.clone() };
    maintenance.find_recent_attempt(issue_state, now).is_none().then_some(maintenance)
}

impl MaintenanceAction {
    fn issue_and_key(&self) -> (IssueNumber, String) {
        match self {
            Self::Merge { issue, head, .. } => (*issue, format!("merge {head}")),
            Self::Update { issue, head, .. } => (*issue, format!("update {head}")),
            Self::Delete { issue, head, .. } => (*issue, format!("delete {head}")),
            Self::Rerun { issue, runs, .. } => {
                (*issue, runs.iter().fold("rerun".into(), |key, run| format!("{key} {}/{}", run.run_id, run.attempt)))
            }
            Self::RequestedRerun { issue, head, .. } => (*issue, format!("rerun {head}")),
        }
    }

    pub(super) fn find_previous_attempt<'a>(&self, issue_state: &'a IssueState) -> Option<&'a MaintenanceAttempt> {
        issue_state.maintenance_attempt.as_ref().filter(|attempt| attempt.key == self.issue_and_key().1)
    }

    pub(super) fn find_recent_attempt<'a>(
        &self,
        issue_state: &'a IssueState,
        now: Time,
    ) -> Option<&'a MaintenanceAttempt> {
        self.find_previous_attempt(issue_state).filter(|attempt| attempt.backoff.is_active(now))
    }

    /// Committing the attempt first verifies that the loop is still armed, and prevents duplicate attempts by
    /// concurrent ticks.
    pub(super) fn record_attempt(&self, state: &mut RepoState, now: Time) {
        let (issue, key) = self.issue_and_key();
        if let Self::RequestedRerun { head, .. } = self {
            return state.update_head_state(issue, head, |head_state| head_state.is_rerun_requested = false);
        }
        let issue_state = state.get_or_insert_item(issue, now);
        let mut backoff = issue_state
            .maintenance_attempt
            .take()
            .filter(|attempt| attempt.key == key)
            .map(|attempt| attempt.backoff)
            .unwrap_or_default();
        backoff.record_failure(BackoffPolicy::ISSUE_LOOP, now);
        issue_state.maintenance_attempt = Some(MaintenanceAttempt { key, backoff, error_message: None });
        if let Self::Merge { pr, .. } = self {
            issue_state.pr = Some(*pr);
        }
    }

    /// Returns true if a later tick repeats the action after a server error.
    pub fn is_retried(&self) -> bool {
        !matches!(self, Self::RequestedRerun { .. })
    }

    pub fn record_rejection(&self, state: &mut RepoState, error_message: &str, now: Time) {
        if let Self::RequestedRerun { pr, .. } = self {
            let message = OutboxMessage::RerunFailed { reason: error_message.to_owned() };
            return state.outbox.enqueue(Effect::Comment { item_number: (*pr).into(), message }, now);
        }
        let (issue, key) = self.issue_and_key();
        if let Some(attempt) = state
            .items
            .get_mut(&issue)
            .and_then(|issue_state| issue_state.maintenance_attempt.as_mut())
            .filter(|attempt| attempt.key == key)
        {
            attempt.error_message = Some(error_message.to_owned());
        }
    }
}

impl fmt::Display for MaintenanceAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Merge { pr, use_merge_queue: false, .. } => write!(f, "merge #{pr}"),
            Self::Merge { pr, use_merge_queue: true, .. } => write!(f, "put #{pr} in the merge queue"),
            Self::Update { pr, .. } => write!(f, "update #{pr} from its base"),
            Self::Rerun { pr, .. } | Self::RequestedRerun { pr, .. } => write!(f, "re-run the failed jobs of #{pr}"),
            Self::Delete { branch, .. } => write!(f, "delete the merged branch {branch}"),
        }
    }
}
