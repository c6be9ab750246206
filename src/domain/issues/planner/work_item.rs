//! Work items, each grouping an issue with its branches and pull request, and their scheduling order.

use std::collections::BTreeMap;

use super::{ItemStatus, MaintenanceAction, QueueStatus};
use crate::domain::{
    config::Config,
    issues::state::{IssueState, RepoState, WaitCause},
    model::{
        Action, IssueNumber, ItemNumber,
        repo_snapshot::{Branch, Issue, ItemDetails, Labels, NEEDS_HUMAN, PullRequest, RepoSnapshot},
    },
};

const PRIORITIES: [&str; 4] = ["critical", "high", "medium", "low"];

#[derive(Debug, Default)]
pub(super) struct WorkItem<'a> {
    pub number: IssueNumber,
    /// Set if the issue has the queue label.
    pub issue: Option<&'a Issue>,
    /// The oldest open pull request.
    pub pull_request: Option<&'a PullRequest>,
    /// The branch of `pull_request`, or otherwise a branch that never had a pull request.
    pub branch: Option<&'a Branch>,
    pub branches: Vec<&'a Branch>,
}

pub(super) enum NextStep {
    Run(Action, String),
    Maintenance(MaintenanceAction),
    Wait(WaitCause, String),
    NoAction(QueueStatus, String),
}

/// Parses the issue number from a branch named `<prefix><number>[-slug]`.
pub(super) fn parse_branch_issue(name: &str, config: &Config) -> Option<IssueNumber> {
    let digits = name.strip_prefix(&*config.queue.branch_prefix)?.split('-').next()?;
    let is_canonical = !digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse::<ItemNumber>().ok().filter(|_| is_canonical).map(|number| IssueNumber(number.0))
}

/// Returns the work items sorted by issue number.
pub(super) fn collect_work_items<'a>(
    repo_snapshot: &'a RepoSnapshot,
    state: &RepoState,
    config: &Config,
) -> Vec<WorkItem<'a>> {
    let mut work_items: BTreeMap<IssueNumber, WorkItem> = BTreeMap::new();
    for issue in repo_snapshot
        .issues
        .iter()
        .filter(|issue| !state.outbox.tracking_issues.values().any(|number| *number == issue.number))
    {
        work_items.entry(issue.number).or_default().issue = Some(issue);
    }
    for branch in &repo_snapshot.branches {
        if let Some(number) = parse_branch_issue(&branch.name, config) {
            work_items.entry(number).or_default().branches.push(branch);
        }
    }
    let issues_with_pr =
        state.items.iter().filter(|(_, issue_state)| issue_state.pr.is_some()).map(|(number, _)| *number);
    for number in issues_with_pr.chain(state.leases.iter().map(|lease| lease.issue)) {
        work_items.entry(number).or_default();
    }
    let select_branch = |(number, work_item): (IssueNumber, WorkItem<'a>)| {
        let branches = work_item.branches.iter().copied();
        let pr_branch = branches.clone().filter_map(|branch| Some((branch.open_pull_request.as_ref()?.number, branch)));
        let pr_branch = pr_branch.min_by_key(|(pr, _)| *pr).map(|(_, branch)| branch);
        let branch = pr_branch.or_else(|| branches.clone().find(|branch| branch.closed_pull_request.is_none()));
        WorkItem {
            number,
            branch,
            pull_request: branch.and_then(|branch| branch.open_pull_request.as_ref()),
            ..work_item
        }
    };
    work_items.into_iter().map(select_branch).collect()
}

impl WorkItem<'_> {
    /// Returns the number that receives comments and labels: the pull request if there is one, otherwise the issue.
    pub fn comment_target(&self) -> ItemNumber {
        self.pull_request.map_or(self.number.into(), |pull_request| pull_request.number.into())
    }

    pub fn labels(&self) -> impl Iterator<Item = (ItemNumber, &Labels)> {
        let issue_labels = self.issue.map(|issue| (issue.number.into(), &issue.labels));
        issue_labels
            .into_iter()
            .chain(self.pull_request.map(|pull_request| (pull_request.number.into(), &pull_request.labels)))
    }

    /// The labels of an issue that has left the queue are available only in `details`.
    pub fn needs_human_numbers(&self, details: Option<&ItemDetails>) -> Vec<ItemNumber> {
        let unqueued_issue = details.and_then(|details| details.issue.as_ref()).filter(|_| self.issue.is_none());
        let all_labels =
            self.labels().chain(unqueued_issue.map(|issue_details| (self.number.into(), &issue_details.issue.labels)));
        all_labels.filter(|(_, labels)| labels.contains(NEEDS_HUMAN)).map(|(item_number, _)| item_number).collect()
    }

    fn priority(&self) -> usize {
        let parse_priority = |label: &String| {
            let (_, level) = label.split_once(':').filter(|(key, _)| key.trim().eq_ignore_ascii_case("priority"))?;
            PRIORITIES.iter().position(|priority| priority.eq_ignore_ascii_case(level.trim()))
        };
        self.labels().flat_map(|(_, labels)| &labels.0).filter_map(parse_priority).min().unwrap_or(PRIORITIES.len())
    }

    /// A restarted issue gets a new branch name, so that GitHub does not associate it with a closed pull request.
    pub fn branch_name(&self, issue_state: &IssueState, config: &Config) -> String {
        if let Some(branch) = self.branch {
            return branch.name.clone();
        }
        let last_closed_pr =
            super::closed_pull_requests::list_closed_prs(self, issue_state, config).map(|closed_pr| closed_pr.pr).max();
        let suffix = last_closed_pr.map(|pr| format!("-after-{pr}")).unwrap_or_default();
        format!("{}{}{suffix}", config.queue.branch_prefix, self.number)
    }

    pub fn is_consistent_with(&self, details: &ItemDetails) -> bool {
        let text_version = |issue: &Issue| (issue.title.clone(), issue.edited_at);
        let issue_details = details.issue.as_ref().filter(|issue_details| issue_details.is_open);
        self.issue.is_none_or(|issue| {
            Some(text_version(issue)) == issue_details.map(|issue_details| text_version(&issue_details.issue))
        }) && self.pull_request.map(|pull_request| &pull_request.head)
            == details.pull_request.as_ref().map(|pull_request| &pull_request.head)
            && self.labels().all(|(item_number, labels)| Some(labels) == details.find_labels(item_number))
    }

    pub fn to_item_status(&self, status: QueueStatus, action: Option<Action>, reason: String) -> Option<ItemStatus> {
        let title = self.issue.map(|issue| &issue.title).or(self.pull_request.map(|pull_request| &pull_request.title));
        let (pr, title) =
            (self.pull_request.map(|pull_request| pull_request.number), title.cloned().unwrap_or_default());
        (status != QueueStatus::Inactive).then_some(ItemStatus {
            issue: self.number,
            pr,
            title,
            status,
            action,
            reason,
        })
    }
}

impl NextStep {
    pub fn waiting(reason: impl Into<String>) -> Self {
        Self::NoAction(QueueStatus::Waiting, reason.into())
    }

    pub fn action(&self) -> Option<Action> {
        match self {
            Self::Run(action, _) => Some(*action),
            _ => None,
        }
    }

    pub fn sort_key(&self, work_item: &WorkItem, issue_state: &IssueState) -> impl Ord + use<> {
        let number = if self.action().is_none_or(Action::targets_pull_request) {
            work_item.comment_target()
        } else {
            work_item.number.into()
        };
        (
            self.action().is_none(),
            issue_state.repeated_outage_at(),
            self.action().map(Action::priority),
            work_item.priority(),
            number,
        )
    }
}
