//! A stateful in-memory GitHub for the integration tests, the demo and the simulation. It needs no binary or
//! network, and git only with [`FakeGitHub::attach_git_remote`].
//!
//! [`FakeGitHub`] is a shared handle whose methods perform user actions. A tick accesses it as a `Transport`, or over
//! HTTP through [`FakeGitHubServer`]. [`FakeHost`] is the host for an in-process tick.
#![allow(dead_code, unused_imports, reason = "each test target uses a subset")]

mod actions;
mod fake_host;
mod git_remote;
mod log_capture;
mod memory_ledger;
mod mutations;
mod nodes;
mod queries;
mod repo;
mod rest;
mod server;
mod transport;
mod user_actions;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use actions::{FakeCheck, FakeWorkflowRun};
use chrono::TimeDelta;
pub use fake_host::{FakeHost, FakeHostState, FakeJob, WorkspaceChange, parse_config};
pub use log_capture::capture_log;
use loop_tick::{
    domain::{
        issues::state::RepoState,
        model::{IssueNumber, Time},
    },
    github::{Credentials, Endpoint, GitHub},
};
pub use memory_ledger::MemoryLedgerStore;
pub use repo::{
    EventKind, FakeEvent, FakeItem, FakePullRequest, FakeRepo, FakeReview, Mergeability, ReviewThread, StateCommit,
};
pub use server::FakeGitHubServer;
pub use transport::{ApiRequest, Fault};

pub const REPO: &str = "acme/widgets";
/// A Monday.
pub const START_TIME: &str = "2027-01-04T09:00:00Z";
/// These three logins have write access. A login that ends in `[bot]` is a bot; all others have read access.
pub const OWNER: &str = "owner";
pub const WRITER: &str = "writer";
pub const LOOP_LOGIN: &str = "loop-bot";
pub const READER: &str = "reader";
pub const MERGE_QUEUE_BOT: &str = "github-merge-queue[bot]";
pub const BOT: &str = "helper[bot]";

#[derive(Clone)]
pub struct FakeGitHub {
    repo: Arc<Mutex<FakeRepo>>,
    hooks: Arc<Mutex<transport::Hooks>>,
}

pub fn token_for(login: &str) -> String {
    format!("token-{login}")
}

/// Ignores poisoning, which would otherwise mask the assertion failure that caused it.
fn lock_ignoring_poison<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl FakeGitHub {
    pub fn new() -> Self {
        Self { repo: Arc::new(FakeRepo::new().into()), hooks: Arc::default() }
    }

    /// Locks the repository data. To avoid a deadlock, do not use the fake again in the same statement.
    pub fn repo(&self) -> MutexGuard<'_, FakeRepo> {
        lock_ignoring_poison(&self.repo)
    }

    /// Creates the product's client with no cached data, as in a new process.
    pub fn create_client(&self, login: &str) -> GitHub {
        Self::create_client_with_transport(self.clone(), login)
    }

    /// Creates the client over `transport`, which must forward requests to [`FakeGitHub::handle_request`].
    pub fn create_client_with_transport(transport: impl loop_tick::github::Transport + 'static, login: &str) -> GitHub {
        let parse_url = |path| format!("http://github.test/{path}").parse().unwrap();
        let endpoint = Endpoint {
            repo: REPO.parse().unwrap(),
            rest: parse_url(""),
            graphql: parse_url("graphql"),
            is_inferred: false,
        };
        GitHub::new(Box::new(transport), endpoint, Credentials::Token(token_for(login).into()))
    }

    /// Returns the fake clock's time, which changes only when it is set or advanced.
    pub fn now(&self) -> Time {
        self.repo().now
    }

    pub fn set_now(&self, time: &str) {
        self.repo().now = time.parse().unwrap();
    }

    pub fn advance_clock(&self, duration: TimeDelta) {
        self.repo().now += duration;
    }

    /// Returns a copy of issue or pull request `number`.
    #[track_caller]
    pub fn get_item(&self, number: u64) -> FakeItem {
        self.repo().item_mut(number).clone()
    }

    /// Returns the issues titled `title`, oldest first.
    pub fn find_issues_by_title(&self, title: &str) -> Vec<FakeItem> {
        self.repo().items.values().filter(|item| item.title == title && item.pull_request.is_none()).cloned().collect()
    }

    /// Returns the newest pull request that closes `issue`.
    pub fn find_pr_for_issue(&self, issue: u64) -> Option<u64> {
        self.repo().find_closing_prs(issue).last().map(|item| item.number)
    }

    pub fn get_branch_head(&self, branch: &str) -> Option<String> {
        self.repo().branches.get(branch).cloned()
    }

    /// Returns state.json at the head of the state branch.
    #[track_caller]
    fn get_state_text(&self) -> String {
        let text = self.repo().state_commits.last().expect("the state branch does not exist").text.clone();
        text.expect("state.json not found on the state branch")
    }

    #[track_caller]
    pub fn get_state(&self) -> RepoState {
        serde_json::from_str(&self.get_state_text()).unwrap()
    }

    /// Returns the state with its stored field names.
    #[track_caller]
    pub fn get_state_json(&self) -> serde_json::Value {
        serde_json::from_str(&self.get_state_text()).unwrap()
    }

    #[track_caller]
    pub fn get_attempt_count(&self, issue: u64) -> u32 {
        self.get_state().items[&IssueNumber(issue)].attempts
    }

    /// Commits `text` as state.json, like a manual git push. `None` deletes the file.
    pub fn write_state(&self, text: Option<&str>) {
        self.repo().commit_state("Edit by hand".into(), text.map(str::to_owned));
    }

    pub fn update_state(&self, update: impl FnOnce(&mut RepoState)) {
        let mut state = self.get_state();
        update(&mut state);
        self.write_state(Some(&state.to_json()));
    }
}
