//! A tick decision in a form for display.

use serde::{Deserialize, Serialize};

use super::TickDecision;
use crate::domain::{
    budget::Spending,
    issues::{
        planner::{ItemStatus, StopReason, TickVerdict},
        state::{Lease, MergeRecord, RepoState},
    },
    model::{IssueNumber, ItemNumber, RepoName, Time},
};

/// The last overview, in a repository's cache.
pub const OVERVIEW_FILE: &str = "overview.json";

/// The data source for `status`, `why`, `report` and the cockpit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Overview {
    #[serde(rename = "at")]
    pub generated_at: Time,
    pub repo: RepoName,
    /// The repository's web URL.
    pub url: String,
    /// The committed state, without the reservations that a dry run would have made.
    pub state: RepoState,
    #[serde(rename = "lines")]
    pub item_statuses: Vec<ItemStatus>,
    pub verdict: Vec<String>,
    /// Why the verdict is `none`, if it is.
    pub stop: Option<StopReason>,
    /// A command on this host has changed the state since `generated_at`.
    pub is_outdated: bool,
    /// What this machine's overnight jobs have spent today outside `state`.
    #[serde(default)]
    pub unshared_spending: Spending,
    /// The merges in `state`, and those that a dry run observed and no tick has recorded yet.
    #[serde(skip)]
    pub observed_merges: Vec<MergeRecord>,
}

impl Overview {
    pub(super) fn new(decision: &TickDecision, repo: RepoName, generated_at: Time) -> Self {
        Self {
            generated_at,
            repo,
            url: decision.repo_metadata().url.clone(),
            state: decision.state().clone(),
            item_statuses: decision.plan.item_statuses.clone(),
            verdict: format_verdict_lines(&decision.plan.verdict),
            stop: decision.plan.verdict.stop_reason().cloned(),
            is_outdated: false,
            unshared_spending: decision.machine_usage.unshared,
            observed_merges: decision.plan.state.history.merges.clone(),
        }
    }

    /// Returns what counts toward `budget.daily_usd`.
    pub fn compute_spending_today(&self) -> Spending {
        self.state.compute_daily_spending().spending + self.unshared_spending
    }

    pub fn resolve_issue_number(&self, item_number: ItemNumber) -> Option<IssueNumber> {
        let is_match = |item_status: &&ItemStatus| {
            item_number == item_status.issue.into() || item_status.pr.is_some_and(|pr| item_number == pr.into())
        };
        self.item_statuses
            .iter()
            .find(is_match)
            .map(|item_status| item_status.issue)
            .or_else(|| self.state.resolve_issue_number(item_number))
    }
}

/// Returns the verdict lines that `loop-tick` prints.
pub fn format_verdict_lines(verdict: &TickVerdict) -> Vec<String> {
    let format_line = |lease: &Lease| match lease.pr.filter(|_| lease.action.targets_pull_request()) {
        Some(pr) => format!("action={} pr={pr}", lease.action),
        None => format!("action={} issue={}", lease.action, lease.issue),
    };
    match verdict {
        TickVerdict::Run(dispatches) => dispatches.iter().map(|dispatch| format_line(&dispatch.lease)).collect(),
        TickVerdict::Stop(stop) => vec![format!("action=none reason={}", stop.code)],
    }
}
