//! The data model of the fake repository.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use super::{ApiRequest, FakeCheck, FakeWorkflowRun, LOOP_LOGIN, OWNER, REPO, START_TIME, WRITER};
use loop_tick::domain::model::Time;
use serde_json::Value;

pub struct FakeRepo {
    pub now: Time,
    pub id: String,
    pub name: String,
    /// Names before a rename. GraphQL resolves them; REST responds with a redirect.
    pub former_names: Vec<String>,
    /// Other repositories visible to the token: repository name to issue number to whether it is open.
    pub other_repos: BTreeMap<String, BTreeMap<u64, bool>>,
    /// The base URL of both the web pages and the API.
    pub server_url: String,
    pub is_private: bool,
    pub writers: BTreeSet<String>,
    pub labels: BTreeSet<String>,
    pub items: BTreeMap<u64, FakeItem>,
    pub next_number: u64,
    /// Branch name to head commit. The default branch is `main`.
    pub branches: BTreeMap<String, String>,
    /// The bare repository that `branches` follows.
    pub git_directory: Option<PathBuf>,
    /// Commit id to its checks, oldest first. A re-run does not remove the earlier run.
    pub checks: BTreeMap<String, Vec<FakeCheck>>,
    /// Commit id to its workflow runs, oldest first.
    pub workflow_runs: BTreeMap<String, Vec<FakeWorkflowRun>>,
    /// If false, re-runs are rejected, as for a token without write access to Actions.
    pub allows_reruns: bool,
    /// The number of accepted re-run requests.
    pub rerun_count: usize,
    /// Pairs of a comment or review id and a reaction.
    pub reactions: Vec<(String, String)>,
    pub cancelled_workflow_runs: Vec<u64>,
    /// A query fails if its snapshot page has one of these issues or open pull requests, or if it asks for their state.
    pub broken_items: BTreeSet<u64>,

    /// The state branch's commits, oldest first. Empty if the branch does not exist.
    pub state_commits: Vec<StateCommit>,
    /// The entry of `other_repos` that holds the state branch, if any.
    pub state_repo: Option<String>,
    pub state_branch: String,

    pub merge_methods: Vec<&'static str>,
    pub has_merge_queue: bool,
    pub deletes_merged_branches: bool,
    pub has_drafts: bool,
    pub has_issues: bool,
    /// If false, the schema has no issue dependency fields.
    pub has_dependencies: bool,
    /// If false, the server has no sub-issues.
    pub has_sub_issues: bool,
    /// If true, the API is served only under `/api/v3` and `/api/graphql`.
    pub is_enterprise: bool,
    /// If true, check runs are readable only through the Actions API, as with a fine-grained token.
    pub hides_check_runs: bool,

    /// Fixed responses by [`ApiRequest::name`]. They take precedence over the normal handlers.
    pub stubbed_responses: BTreeMap<String, (u16, Value)>,
    pub request_log: Vec<ApiRequest>,
    /// Unreferenced git objects: object id to the contents of state.json.
    pub(super) loose_objects: BTreeMap<String, Option<String>>,
    last_id: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StateCommit {
    pub oid: String,
    pub headline: String,
    pub text: Option<String>,
}

/// An issue or a pull request.
#[derive(Debug, Clone, Default)]
pub struct FakeItem {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub author: String,
    pub created_at: Time,
    pub closed_at: Option<Time>,
    pub labels: Vec<String>,
    /// The editor and time of each body edit.
    pub edits: Vec<(String, Time)>,
    pub events: Vec<FakeEvent>,
    /// Native issue dependencies.
    pub blocked_by: Vec<u64>,
    pub parent: Option<u64>,
    /// Comment id to the time of its last edit.
    pub comment_edits: BTreeMap<String, Time>,
    pub pull_request: Option<FakePullRequest>,
}

#[derive(Debug, Clone, Default)]
pub struct FakePullRequest {
    pub branch: String,
    pub base: String,
    pub head: String,
    pub closing_issues: Vec<u64>,
    pub is_from_fork: bool,
    pub is_draft: bool,
    pub is_in_merge_queue: bool,
    /// The merging user's login and the merge method.
    pub merged_by_and_method: Option<(String, String)>,
    pub mergeability: Mergeability,
    pub reviews: Vec<FakeReview>,
    pub threads: Vec<ReviewThread>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Mergeability {
    #[default]
    Clean,
    Conflicting,
    Behind,
    Blocked,
    Unknown,
}

#[derive(Debug, Clone)]
pub struct FakeEvent {
    pub id: String,
    pub timestamp: Time,
    pub actor: String,
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum EventKind {
    Comment(String),
    Labeled(String),
    Unlabeled(String),
    Renamed(String),
    Closed,
    Reopened,
    Pushed(String),
    RemovedFromMergeQueue,
}

#[derive(Debug, Clone)]
pub struct FakeReview {
    pub id: String,
    pub timestamp: Time,
    pub author: String,
    /// `APPROVED`, `CHANGES_REQUESTED`, `COMMENTED`, `DISMISSED` or `PENDING`.
    pub state: &'static str,
    pub body: String,
    pub commit: String,
}

#[derive(Debug, Clone)]
pub struct ReviewThread {
    pub id: String,
    pub path: String,
    pub line: u32,
    pub is_resolved: bool,
    pub first_comment_edited_at: Option<Time>,
    /// Each comment has the id of the review that published it.
    pub comments: Vec<FakeEvent>,
}

/// Returns a 40-character object id: a 16-digit hash of `id`, then `id` itself in hexadecimal.
fn format_oid(id: u64) -> String {
    format!("{:016x}{id:024x}", id.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

impl FakeEvent {
    pub fn body(&self) -> Option<&str> {
        if let EventKind::Comment(body) = &self.kind { Some(body) } else { None }
    }
}

impl FakeItem {
    pub fn is_open(&self) -> bool {
        self.closed_at.is_none()
    }

    pub fn is_merged(&self) -> bool {
        self.pull_request.as_ref().is_some_and(|pull_request| pull_request.merged_by_and_method.is_some())
    }

    pub fn has_label(&self, label: &str) -> bool {
        self.labels.iter().any(|name| name.eq_ignore_ascii_case(label))
    }

    pub fn comments(&self) -> Vec<&str> {
        self.events.iter().filter_map(FakeEvent::body).collect()
    }

    pub fn comments_by(&self, login: &str) -> Vec<&str> {
        self.events.iter().filter(|event| event.actor == login).filter_map(FakeEvent::body).collect()
    }

    #[track_caller]
    pub fn pull_request(&self) -> &FakePullRequest {
        self.pull_request.as_ref().expect("not a pull request")
    }
}

impl FakeRepo {
    pub(super) fn new() -> Self {
        Self {
            now: START_TIME.parse().unwrap(),
            id: "R_widgets".into(),
            name: REPO.into(),
            former_names: Vec::new(),
            other_repos: BTreeMap::new(),
            server_url: "http://github.test".into(),
            is_private: false,
            writers: [OWNER, WRITER, LOOP_LOGIN].map(String::from).into(),
            labels: BTreeSet::new(),
            items: BTreeMap::new(),
            next_number: 1,
            branches: [("main".into(), format_oid(1))].into(),
            git_directory: None,
            checks: BTreeMap::new(),
            workflow_runs: BTreeMap::new(),
            allows_reruns: true,
            rerun_count: 0,
            reactions: Vec::new(),
            cancelled_workflow_runs: Vec::new(),
            broken_items: BTreeSet::new(),
            state_commits: Vec::new(),
            state_repo: None,
            state_branch: "loop-state".into(),
            merge_methods: vec!["squash", "merge", "rebase"],
            has_merge_queue: false,
            deletes_merged_branches: false,
            has_drafts: true,
            has_issues: true,
            has_dependencies: true,
            has_sub_issues: true,
            is_enterprise: false,
            hides_check_runs: false,
            stubbed_responses: BTreeMap::new(),
            request_log: Vec::new(),
            loose_objects: BTreeMap::new(),
            last_id: 1,
        }
    }

    /// Returns a unique, increasing id.
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn next_oid(&mut self) -> String {
        format_oid(self.next_id())
    }

    pub(super) fn matches_name(&self, name: &str) -> bool {
        self.former_names.iter().chain([&self.name]).any(|known_name| known_name.eq_ignore_ascii_case(name))
    }

    pub(super) fn is_state_branch(&self, repo: &str, branch: &str) -> bool {
        self.state_branch == branch && self.state_repo.as_ref().map_or(self.matches_name(repo), |other| other == repo)
    }

    #[track_caller]
    pub fn item_mut(&mut self, number: u64) -> &mut FakeItem {
        self.items.get_mut(&number).expect("no such issue or pull request")
    }

    #[track_caller]
    pub fn pull_request_mut(&mut self, number: u64) -> &mut FakePullRequest {
        self.item_mut(number).pull_request.as_mut().expect("not a pull request")
    }

    /// Oldest first.
    pub fn pull_requests(&self) -> impl DoubleEndedIterator<Item = (&FakeItem, &FakePullRequest)> {
        self.items.values().filter_map(|item| Some((item, item.pull_request.as_ref()?)))
    }

    pub(super) fn find_closing_prs(&self, issue: u64) -> impl Iterator<Item = &FakeItem> {
        self.pull_requests()
            .filter(move |(_, pull_request)| pull_request.closing_issues.contains(&issue))
            .map(|(item, _)| item)
    }

    pub fn find_open_pr(&self, branch: &str) -> Option<u64> {
        let is_open_on_branch = |(item, pull_request): &(&FakeItem, &FakePullRequest)| {
            item.is_open() && !pull_request.is_from_fork && pull_request.branch == branch
        };
        self.pull_requests().find(is_open_on_branch).map(|(item, _)| item.number)
    }

    pub(super) fn commit_state(&mut self, headline: String, text: Option<String>) -> String {
        let oid = self.next_oid();
        self.state_commits.push(StateCommit { oid: oid.clone(), headline, text });
        oid
    }
}
