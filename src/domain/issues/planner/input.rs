//! The planner's input, and its requests for additional data.

use std::collections::{BTreeMap, BTreeSet};

use super::WorkItem;
use crate::domain::{
    budget::MachineUsage,
    config::{AccountId, Config, ProfileName},
    model::{
        IssueNumber, ItemNumber, LeaseId, Oid, PrNumber, Time,
        repo_snapshot::{CheckRun, IssueRef, ItemDetails, ItemState, PullRequest, RepoSnapshot},
        timeline::Actor,
    },
};

pub(super) const DETAILS_UNAVAILABLE_MESSAGE: &str =
    "its details could not be fetched, or changed during the tick; the next tick will retry";

/// From this many unknown logins on, one collaborator list is cheaper than a request for each.
const MIN_BULK_PERMISSION_COUNT: usize = 10;

#[derive(Debug, Clone, Default)]
pub struct PlannerInput {
    snapshot_numbers: BTreeSet<ItemNumber>,
    pub repo_snapshot: RepoSnapshot,
    /// `None` for an item whose details could not be fetched.
    pub details: BTreeMap<IssueNumber, Option<ItemDetails>>,
    /// The details of the parents of sub-issues, without their pull requests.
    pub parent_details: BTreeMap<IssueNumber, ItemDetails>,
    /// `None` for a pull request that was merged or does not exist.
    pub closed_pull_requests: BTreeMap<PrNumber, Option<PullRequest>>,
    /// The checks of each pull request's head, completed from its workflow runs.
    pub inspected_checks: BTreeMap<IssueNumber, Vec<CheckRun>>,
    /// The same for base branches, by head commit.
    pub inspected_bases: BTreeMap<Oid, Vec<CheckRun>>,
    /// This tick has reached its limit of detail fetches.
    pub is_fetch_limit_reached: bool,
    /// Whether each login has write access.
    pub write_access: BTreeMap<String, bool>,
    /// The result of [`DataRequest::LabelingWriters`]: `Some(None)` if the request failed.
    pub labeling_writers: Option<Option<BTreeSet<String>>>,
    pub item_states: BTreeMap<IssueRef, ItemState>,
    /// Issues with unpushed work on this host.
    pub unpublished_issues: BTreeSet<IssueNumber>,
    /// The pending pushes whose artifact is available to this host.
    pub retriable_leases: BTreeSet<LeaseId>,
    /// End time and reason of each usage brake that is active on this host.
    pub usage_brakes: BTreeMap<AccountId, (Time, String)>,
    pub machine_usage: MachineUsage,
    pub host_availability: Option<HostAvailability>,
    pub agent_availability: BTreeMap<AccountId, AgentAvailability>,
    /// The item that `loop why` asks about.
    pub focus: Option<ItemNumber>,
    /// Random, for lease ids.
    pub nonce: String,
    pub workflow_run: Option<u64>,
    /// The token's own account.
    pub viewer: Actor,
}

/// Whether this host can run a job, whatever the agent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HostAvailability {
    Available,
    Unavailable { cause: String, remedy: String },
}

/// Whether the agent can run on this host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AgentAvailability {
    Available,
    Unavailable(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DataRequest {
    Details(IssueNumber, Option<PrNumber>),
    /// A sub-issue, and its parent.
    ParentDetails(IssueNumber, IssueNumber),
    /// A login, and the issue whose decision depends on its permission.
    Permission(String, IssueNumber),
    /// Like `Permission`, for many logins.
    Permissions(BTreeSet<String>, IssueNumber),
    /// The comments and reviews of the issue's last pull request.
    ClosedPullRequest(IssueNumber, PrNumber),
    /// Which of these logins, the most recent labeller first, have write access.
    LabelingWriters(Vec<String>),
    ItemStates(Vec<IssueRef>),
    /// A branch that the snapshot does not list in `other_bases`.
    BaseBranch(String),
    /// The head of the issue's pull request, and the checks in its rollup.
    CheckInspection(IssueNumber, Oid, Vec<CheckRun>),
    /// The same for the base of the issue's pull request.
    BaseInspection(IssueNumber, Oid, Vec<CheckRun>),
    /// A job is about to be dispatched: check the host.
    HostAvailability,
    /// A job is about to be dispatched: check the agent, and probe usage if there is no reading.
    AgentAvailability(ProfileName),
}

impl DataRequest {
    /// Sets the issue of a `Permission` request, which the rule that created it does not know.
    pub(super) fn with_work_item(self, work_item: &WorkItem) -> Self {
        match self {
            Self::Permission(login, _) => Self::Permission(login, work_item.number),
            Self::Permissions(logins, _) => Self::Permissions(logins, work_item.number),
            request => request,
        }
    }
}

impl PlannerInput {
    pub fn from_snapshot(repo_snapshot: RepoSnapshot) -> Self {
        let issues = repo_snapshot.issues.iter().map(|issue| issue.number.into());
        let pr_numbers =
            repo_snapshot.branches.iter().filter_map(|branch| Some(branch.open_pull_request.as_ref()?.number.into()));
        Self { snapshot_numbers: issues.chain(pr_numbers).collect(), repo_snapshot, ..Self::default() }
    }

    pub(super) fn is_detail_requested(&self, work_item: &WorkItem) -> bool {
        let is_focus =
            self.focus.is_some_and(|focus| [work_item.number.into(), work_item.comment_target()].contains(&focus));
        (is_focus && (work_item.issue.is_some() || work_item.pull_request.is_some()))
            || self.details.contains_key(&work_item.number)
            || self.is_unreadable(work_item)
    }

    fn is_unreadable(&self, work_item: &WorkItem) -> bool {
        let unreadable_items = &self.repo_snapshot.unreadable_items;
        unreadable_items.contains(&work_item.number.into()) || unreadable_items.contains(&work_item.comment_target())
    }

    /// Returns `None` if the details are unavailable or inconsistent with the snapshot.
    pub(super) fn get_details(&self, work_item: &WorkItem) -> Result<Option<&ItemDetails>, DataRequest> {
        match self.details.get(&work_item.number) {
            _ if self.is_unreadable(work_item) => Ok(None),
            Some(details) => Ok(details.as_ref().filter(|details| work_item.is_consistent_with(details))),
            None if self.is_fetch_limit_reached => Ok(None),
            None => Err(DataRequest::Details(
                work_item.number,
                work_item.pull_request.map(|pull_request| pull_request.number),
            )),
        }
    }

    /// Returns no checks if `work_item` has no pull request.
    pub(super) fn get_inspected_checks(&self, work_item: &WorkItem) -> Result<&[CheckRun], DataRequest> {
        let Some(pull_request) = work_item.pull_request else { return Ok(&[]) };
        self.inspected_checks.get(&work_item.number).map(Vec::as_slice).ok_or_else(|| {
            DataRequest::CheckInspection(work_item.number, pull_request.head.clone(), pull_request.checks.clone())
        })
    }

    pub(super) fn has_write_access(&self, actor: &Actor, config: &Config) -> Result<bool, DataRequest> {
        if actor.is_bot || actor.login.is_empty() {
            return Ok(super::trust::may_have_write_access(actor, config));
        }
        self.write_access
            .get(&actor.login)
            .copied()
            .ok_or_else(|| DataRequest::Permission(actor.login.clone(), IssueNumber::default()))
    }

    /// Requests the permissions of `actors` together if many are unknown.
    pub(super) fn require_write_access<'a>(
        &self,
        actors: impl Iterator<Item = &'a Actor>,
        config: &Config,
    ) -> Result<(), DataRequest> {
        let unknown_actors = actors.filter(|actor| self.has_write_access(actor, config).is_err());
        let logins: BTreeSet<_> = unknown_actors.map(|actor| actor.login.clone()).collect();
        if logins.len() < MIN_BULK_PERMISSION_COUNT {
            Ok(())
        } else {
            Err(DataRequest::Permissions(logins, IssueNumber::default()))
        }
    }

    /// Returns true if the snapshot contains `reference`, which implies that it is open.
    pub(super) fn is_listed(&self, reference: &IssueRef) -> bool {
        reference.repo.is_none() && self.snapshot_numbers.contains(&reference.number)
    }

    pub(super) fn require_item_states(&self, references: &[IssueRef]) -> Result<(), DataRequest> {
        let unknown: Vec<_> =
            references.iter().filter(|reference| self.get_item_state(reference).is_none()).cloned().collect();
        if unknown.is_empty() { Ok(()) } else { Err(DataRequest::ItemStates(unknown)) }
    }

    pub(super) fn get_item_state(&self, reference: &IssueRef) -> Option<ItemState> {
        if self.is_listed(reference) { Some(ItemState::Open) } else { self.item_states.get(reference).copied() }
    }
}
