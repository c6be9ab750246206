//! Leases, which reserve budget before a job starts.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{EscalationReason, HistoryEntry, IssueState, JobInput, RepoState, TickContext};
use crate::domain::{
    budget::{CostAccount, Limit, ReservationPolicy, Spending},
    config::{BudgetConfig, Config, ProfileName},
    model::{Action, IssueNumber, LeaseId, NodeId, Oid, PrNumber, Time, Usd, timeline::TimelineCursors},
};

/// Time added to `agent.timeout` for starting and publishing a job.
const LEASE_MARGIN: TimeDelta = TimeDelta::minutes(15);
/// The part of `LEASE_MARGIN` that is reserved for publishing.
const PUBLISH_MARGIN: TimeDelta = TimeDelta::minutes(5);

/// Authorization and budget reservation for one job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub id: LeaseId,
    pub action: Action,
    pub issue: IssueNumber,
    pub pr: Option<PrNumber>,
    pub branch: String,
    pub base: String,
    /// The branch's head commit when the job was dispatched.
    pub head: Option<Oid>,
    pub started_at: Time,
    pub deadline: Time,
    /// The job's cost limit, or `None` if no cost limit applies.
    pub reserved: Option<Usd>,
    /// Timeline positions at dispatch: the job received the events up to these.
    #[serde(rename = "heard")]
    pub command_cursors: TimelineCursors,
    /// The review threads that the job must address.
    #[serde(rename = "threads")]
    pub review_thread_ids: Vec<NodeId>,
    /// The requests before `command_cursors` that did not fit in the prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deferred_request_ids: Vec<NodeId>,
    /// Why the job runs on `head`. If it changes nothing, no later job starts for the same inputs.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub inputs: BTreeSet<JobInput>,
    /// The id of the GitHub Actions workflow run that holds the lease.
    pub workflow_run: Option<u64>,
    #[serde(default, skip_serializing_if = "ProfileName::is_default")]
    pub profile: ProfileName,
}

impl Lease {
    pub fn compute_deadline(context: TickContext) -> Time {
        context.now + Self::compute_duration(context.config)
    }

    /// Returns how long a job's reservation lasts.
    pub fn compute_duration(config: &Config) -> TimeDelta {
        config.agent.get_max_timeout().to_time_delta() + LEASE_MARGIN
    }

    pub fn job_deadline(&self) -> Time {
        self.deadline - PUBLISH_MARGIN
    }
}

/// Returns true if `limit` minus `used` is too small to start a job.
fn is_cost_limit_reached(kind: Limit, limit: Option<Usd>, used: Usd, budget: &BudgetConfig) -> bool {
    let account = CostAccount::new(kind, limit, Spending::from_settled(used));
    ReservationPolicy::from_config(budget).compute_remainder(&account).is_err()
}

impl IssueState {
    pub(super) fn counter_mut(&mut self, action: Action) -> &mut u32 {
        if is_attempt(action) { &mut self.attempts } else { &mut self.non_attempt_runs }
    }

    /// Returns the per-issue limit that forbids `action`, if any.
    pub fn find_exceeded_limit(&self, action: Action, budget: &BudgetConfig) -> Option<EscalationReason> {
        if is_attempt(action) && self.attempts >= budget.per_issue_attempts {
            Some(EscalationReason::Attempts)
        } else if self.non_attempt_runs >= budget.per_issue_attempts {
            Some(EscalationReason::NonAttemptRuns)
        } else {
            is_cost_limit_reached(Limit::Issue, budget.per_issue_usd, self.usd, budget)
                .then_some(EscalationReason::CostLimit)
        }
    }
}

fn is_attempt(action: Action) -> bool {
    !matches!(action, Action::Rebase | Action::Review)
}

impl RepoState {
    pub fn find_lease_by_issue(&self, issue: IssueNumber) -> Option<&Lease> {
        self.leases.iter().find(|lease| lease.issue == issue)
    }

    pub fn find_lease(&self, id: &LeaseId) -> Option<&Lease> {
        self.leases.iter().find(|lease| lease.id == *id)
    }

    /// Returns the job of lease `id`, if that is the last one that was settled for its issue.
    pub fn find_settled_lease(&self, id: &LeaseId) -> Option<&HistoryEntry> {
        let (issue, _) = self.items.iter().find(|(_, issue_state)| issue_state.last_lease_id.as_ref() == Some(id))?;
        self.history.jobs.iter().rfind(|entry| entry.issue == *issue)
    }

    pub fn is_daily_action_limit_reached(&self, budget: &BudgetConfig) -> bool {
        self.today.actions >= budget.daily_action_ceiling
    }

    /// Returns true if `budget.daily_usd` minus `used` is too small to start a job.
    pub fn is_daily_cost_limit_reached(used: Usd, budget: &BudgetConfig) -> bool {
        is_cost_limit_reached(Limit::RepositoryDay, budget.daily_usd, used, budget)
    }

    pub fn reserve(&mut self, lease: Lease) {
        self.today.actions += 1;
        let issue_state = self.get_or_insert_item(lease.issue, lease.started_at);
        *issue_state.counter_mut(lease.action) += 1;
        issue_state.pr = lease.pr;
        self.leases.push(lease);
    }
}
