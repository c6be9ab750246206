//! GitHub data that a tick reads: a shallow snapshot of the repository, and details of selected items.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

pub use super::check::{CheckRun, CheckState};
use super::{
    IssueNumber, ItemNumber, NodeId, Oid, PrNumber, RepoName, Time,
    timeline::{Actor, ReviewThread, Timeline, TimelineEvent},
};

pub const NEEDS_HUMAN: &str = "needs-human";
pub const BACKLOG: &str = "backlog";
/// The context name of the council's commit status.
pub const COUNCIL_STATUS: &str = "loop-tick/council";

#[derive(Debug, Clone, Default)]
pub struct RepoSnapshot {
    pub default_branch: BaseBranch,
    /// `queue.base`, and the bases that pull requests and labels name. `None` for a branch that does not exist.
    pub other_bases: BTreeMap<String, Option<BaseBranch>>,
    /// Open issues with the queue label, regardless of who added it.
    pub issues: Vec<Issue>,
    /// All branches that start with `queue.branch_prefix`.
    pub branches: Vec<Branch>,
    /// The issues and pull requests that GitHub failed to return. At most their number, title and head are set.
    pub unreadable_items: BTreeSet<ItemNumber>,
}

impl RepoSnapshot {
    pub fn find_base(&self, name: &str) -> Option<&BaseBranch> {
        if name == self.default_branch.name { Some(&self.default_branch) } else { self.other_bases.get(name)?.as_ref() }
    }
}

/// A branch that pull requests are merged into.
#[derive(Debug, Clone, Default)]
pub struct BaseBranch {
    pub name: String,
    pub head: Option<Oid>,
    pub checks: Vec<CheckRun>,
}

/// Label names, which GitHub compares case-insensitively.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Labels(pub Vec<String>);

impl Labels {
    pub fn is_same_name(left: &str, right: &str) -> bool {
        left.chars().flat_map(char::to_lowercase).eq(right.chars().flat_map(char::to_lowercase))
    }

    /// Returns NAME for the label `base:NAME`.
    pub fn parse_base_name(label: &str) -> Option<&str> {
        let (key, name) = label.split_once(':')?;
        Some(name.trim()).filter(|name| key.trim().eq_ignore_ascii_case("base") && !name.is_empty())
    }

    pub fn list_base_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|label| Self::parse_base_name(label))
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|label| Self::is_same_name(label, name))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Issue {
    pub number: IssueNumber,
    pub title: String,
    pub labels: Labels,
    pub timeline: Timeline,
    pub edited_at: Option<Time>,
    /// Number of open issues that block this one, according to GitHub's issue dependencies.
    pub open_blockers: u32,
    pub open_sub_issue_count: u32,
    /// `None` also if the parent is in another repository.
    pub parent: Option<IssueNumber>,
    /// Pull requests, in any state, that are linked to close this issue. `None` if there are too many to list.
    pub closing_pull_requests: Option<Vec<ClosingPullRequest>>,
}

#[derive(Debug, Clone)]
pub struct ClosingPullRequest {
    pub number: PrNumber,
    /// The head branch, if it is in this repository.
    pub branch: Option<String>,
    pub state: ItemState,
}

/// The state of an issue or pull request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ItemState {
    Open,
    Closed(Time),
    Merged(Time),
    /// Deleted, nonexistent, or not visible to this token.
    Missing,
}

#[derive(Debug, Clone)]
pub struct Branch {
    pub name: String,
    pub head: Oid,
    pub open_pull_request: Option<PullRequest>,
    /// The branch's most recent closed or merged pull request.
    pub closed_pull_request: Option<ClosedPullRequest>,
}

#[derive(Debug, Clone)]
pub struct ClosedPullRequest {
    pub number: PrNumber,
    pub head: Oid,
    pub state: ItemState,
}

#[derive(Debug, Clone, Default)]
pub struct PullRequest {
    pub id: NodeId,
    pub number: PrNumber,
    pub title: String,
    pub head: Oid,
    pub base: String,
    pub base_head: Option<Oid>,
    pub is_draft: bool,
    pub labels: Labels,
    /// Includes reviews.
    pub timeline: Timeline,
    pub review_threads: Vec<ReviewThread>,
    /// Whether there are reviews or threads beyond those listed.
    pub has_more_reviews: bool,
    /// The newest run of each check on the head.
    pub checks: Vec<CheckRun>,
    pub mergeability: Mergeability,
    pub merge_queue: MergeQueue,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mergeability {
    /// GitHub has not computed it yet.
    #[default]
    Unknown,
    Conflicting,
    /// Branch protection requires the branch to be up to date with its base.
    Behind,
    /// Another branch protection requirement is not met.
    Blocked,
    Clean,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum MergeQueue {
    #[default]
    None,
    Required,
    Queued,
}

/// Fully paginated data of one issue and its pull request.
#[derive(Debug, Clone, Default)]
pub struct ItemDetails {
    /// `None` if the branch name refers to an issue that does not exist.
    pub issue: Option<IssueDetails>,
    pub pull_request: Option<PullRequest>,
}

impl ItemDetails {
    pub fn find_labels(&self, item_number: ItemNumber) -> Option<&Labels> {
        match &self.pull_request {
            Some(pull_request) if item_number == pull_request.number.into() => Some(&pull_request.labels),
            _ => self.issue.as_ref().map(|issue_details| &issue_details.issue.labels),
        }
    }

    pub fn issue_events(&self) -> &[TimelineEvent] {
        self.issue.as_ref().map_or(&[], |issue_details| &issue_details.issue.timeline.events)
    }

    pub fn pull_request_events(&self) -> &[TimelineEvent] {
        self.pull_request.as_ref().map_or(&[], |pull_request| &pull_request.timeline.events)
    }

    pub fn review_threads(&self) -> &[ReviewThread] {
        self.pull_request.as_ref().map_or(&[], |pull_request| &pull_request.review_threads)
    }
}

#[derive(Debug, Clone, Default)]
pub struct IssueDetails {
    pub issue: Issue,
    pub is_open: bool,
    pub author: Actor,
    pub body: String,
    /// Author and time of each edit to the body.
    pub edits: Vec<(Actor, Time)>,
    /// Time of the last edit of each edited comment.
    pub comment_edits: BTreeMap<NodeId, Time>,
}

/// `#12`, or `owner/name#12`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IssueRef {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repo: Option<RepoName>,
    pub number: ItemNumber,
}

impl IssueRef {
    pub fn in_current_repo(number: impl Into<ItemNumber>) -> Self {
        Self { repo: None, number: number.into() }
    }
}

impl fmt::Display for IssueRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.repo.iter().try_for_each(|repo| repo.fmt(f))?;
        write!(f, "#{}", self.number)
    }
}
