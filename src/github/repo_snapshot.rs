//! Fetches the repository snapshot: the state, the queued issues, and the loop's branches with their pull requests.
//!
//! A page that GitHub fails to return is requested smaller. An entry that fails alone is listed by its number, title and
//! head only, and is marked as unreadable.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Error, GitHub, Result, StateResponse,
    base_branches::{self, BaseBranchNode, BaseBranchNodes},
    graphql::{DEPENDENCIES_FIELD, GraphQlError, MAX_PAGES, SUB_ISSUES_FIELD, page_limit_error, query},
    issue_states::{self, IssueStateResponse},
    page_size::PageSize,
    state_branch::{self, StateQueryData},
    wire::{self, Page, PageInfo},
};
use crate::domain::{
    config::Config,
    model::{
        IssueNumber, ItemNumber, Oid, PrNumber,
        repo_snapshot::{Branch, ClosedPullRequest, Issue, IssueRef, ItemState, PullRequest, RepoSnapshot},
    },
};

const QUERY: &str =
    query!("repo-snapshot", "state-fields", "item-fields", "event", "reviews", "rollup", "checks", "actor");
/// Page sizes as (issues, branches). The first page costs two rate-limit points, and covers most queues entirely.
const FIRST_PAGE_SIZES: (usize, usize) = (40, 16);
const LATER_PAGE_SIZES: (usize, usize) = (100, 50);
/// More unreadable items than this are treated as an outage.
const MAX_UNREADABLE_ITEMS: usize = 20;
/// After this long, a failed page fails the snapshot, so that a tick ends within its workflow job's timeout.
const MAX_RECOVERY_DURATION: TimeDelta = TimeDelta::minutes(4);

pub struct SnapshotResponse {
    pub state: StateResponse,
    pub snapshot: RepoSnapshot,
    pub item_states: BTreeMap<IssueRef, ItemState>,
    /// The error of the last of `snapshot.unreadable_items`.
    pub item_error: Option<Error>,
}

#[derive(Deserialize)]
struct SnapshotPage {
    viewer: Option<state_branch::Viewer>,
    project: Option<state_branch::RepositoryNode>,
    store: Option<state_branch::StateRepoNode>,
    repository: RepositoryNode,
    #[serde(default)]
    bases: BaseBranchNodes,
    #[serde(flatten)]
    item_states: IssueStateResponse,
}

#[derive(Deserialize)]
struct EntryPage {
    repository: RepositoryNode<IssueEntry, PullRequestEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RepositoryNode<I = wire::IssueNode, P = wire::PullRequestNode> {
    default_branch_ref: Option<BaseBranchNode>,
    issues: Option<Page<I>>,
    refs: Option<Page<BranchNode<P>>>,
}

#[derive(Deserialize)]
struct BranchNode<P> {
    name: String,
    target: wire::CommitNode,
    open: Page<P>,
    ended: Page<wire::PullRequestSummary>,
}

#[derive(Deserialize)]
struct IssueEntry {
    number: IssueNumber,
    title: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PullRequestEntry {
    number: PrNumber,
    title: String,
    head_ref_oid: Oid,
    is_cross_repository: bool,
}

/// The part of one list that a request asks for.
#[derive(Clone, Default)]
struct PageRequest {
    /// Zero omits the list.
    size: usize,
    cursor: Option<String>,
}

/// The progress through one list.
struct ListReader {
    page_info: PageInfo,
    page_size: PageSize,
}

impl ListReader {
    fn new(max_page_size: usize) -> Self {
        Self { page_info: PageInfo { has_more: true, cursor: None }, page_size: PageSize::new(max_page_size) }
    }

    fn build_request(&self) -> PageRequest {
        let size = if self.page_info.has_more { self.page_size.get() } else { 0 };
        PageRequest { size, cursor: self.page_info.cursor.clone() }
    }

    /// Moves past `page`, the response to `request`, and returns its entries.
    fn advance<T>(&mut self, request: &PageRequest, page: Option<Page<T>>) -> Result<Vec<T>> {
        if request.size == 0 {
            return Ok(Vec::new());
        }
        let page = page.ok_or_else(incomplete_response_error)?;
        self.page_info = page.page_info;
        self.page_size.record_success();
        Ok(page.nodes)
    }
}

/// Requests for (issues, branches).
type PageRequests = (PageRequest, PageRequest);

struct SnapshotReader<'a> {
    github: &'a GitHub,
    config: &'a Config,
    response: SnapshotResponse,
    issues: ListReader,
    branches: ListReader,
    /// Set after a failure: the lists are then requested separately, so that a failure has one cause.
    has_failed: bool,
}

impl GitHub {
    /// Fetches all pages, or fails. The states of `watched` are included in the first request, to save a second one.
    pub fn fetch_snapshot(&self, config: &Config, watched: &[IssueRef]) -> Result<SnapshotResponse> {
        let mut watched = &watched[..watched.len().min(issue_states::MAX_ITEMS_PER_REQUEST)];
        let to_first_request = |size| PageRequest { size, cursor: None };
        let mut requests = (to_first_request(FIRST_PAGE_SIZES.0), to_first_request(FIRST_PAGE_SIZES.1));
        // Outside the retries, because creating an App's token has its own.
        self.get_token()?;
        let (mut has_failed, expected_bases) = (false, self.list_expected_bases(config));
        // A retry omits the lists. If it fails too, the cause is not in the queue.
        let first_page = self.retry_idempotent(|| {
            self.fetch_snapshot_page(config, Some(watched), &requests).inspect_err(|_| {
                (has_failed, watched, requests) = (true, &[], PageRequests::default());
            })
        })?;
        let (Some(viewer), Some(project), Some(store)) = (first_page.viewer, first_page.project, first_page.store)
        else {
            return Err(incomplete_response_error());
        };
        let mut response = SnapshotResponse {
            state: self.convert_state_response(StateQueryData { viewer, project, store }),
            snapshot: RepoSnapshot::default(),
            item_states: first_page.item_states.into_item_states(watched).collect(),
            item_error: None,
        };
        let mut page = first_page.repository;
        if let Some(node) = page.default_branch_ref.take() {
            response.snapshot.default_branch = self.convert_base(node)?;
        }
        self.add_bases(&mut response.snapshot, &expected_bases, first_page.bases)?;
        let sizes = if has_failed { FIRST_PAGE_SIZES } else { LATER_PAGE_SIZES };
        let (issues, branches) = (ListReader::new(sizes.0), ListReader::new(sizes.1));
        let mut reader = SnapshotReader { github: self, config, response, issues, branches, has_failed };
        reader.add_page(&requests, page)?;
        let mut response = reader.read_remaining_pages()?;
        self.complete_bases(&mut response.snapshot)?;
        Ok(response)
    }

    fn build_list_variables(&self, config: &Config, (issues, branches): &PageRequests) -> Value {
        let repo = &self.endpoint.repo;
        // `associatedPullRequests` is not known to work under a deeper `refPrefix`. `refQuery` matches any substring.
        json!({
            "owner": repo.owner, "name": repo.name,
            "wantsIssues": issues.size > 0, "label": config.queue.label, "issuesAfter": issues.cursor,
            "wantsBranches": branches.size > 0, "refPrefix": "refs/heads/", "refQuery": config.queue.branch_prefix,
            "branchesAfter": branches.cursor,
        })
    }

    /// Sends one request, without retries. `watched` is `Some` only for the first page.
    fn fetch_snapshot_page(
        &self,
        config: &Config,
        watched: Option<&[IssueRef]>,
        requests: &PageRequests,
    ) -> Result<SnapshotPage> {
        let page_variables = json!({
            "isFirstPage": watched.is_some(), "events": 10, "pullEvents": ["ISSUE_COMMENT", "UNLABELED_EVENT"], "reviews": 20,
            "issues": requests.0.size.max(1), "branches": requests.1.size.max(1),
        });
        let variables =
            [self.build_state_variables(config), self.build_list_variables(config, requests), page_variables];
        let variables = variables.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect();
        let mut query = QUERY.replace("#WATCHED", &self.build_item_state_fields(watched.unwrap_or_default()));
        if watched.is_some() {
            query = query.replace("#BASES", &base_branches::build_base_fields(&self.list_expected_bases(config)));
        }
        let optional_fields =
            [(DEPENDENCIES_FIELD, &self.lacks_dependencies), (SUB_ISSUES_FIELD, &self.lacks_sub_issues)];
        for (field, _) in optional_fields.into_iter().filter(|(_, is_unsupported)| is_unsupported.get()) {
            // `@include` is not enough: an unknown field still fails validation.
            query = query.lines().filter(|line| !line.contains(field)).collect::<Vec<_>>().join("\n");
        }
        let is_expected = |error: &GraphQlError| {
            state_branch::is_state_file_missing(error)
                || error.is_forbidden_check()
                || error.is_inaccessible_parent()
                || issue_states::is_inaccessible_item_error(error)
        };
        match self.run_operation_once(&query, &variables, is_expected) {
            Err(Error::DependenciesUnsupported(message))
                if message.contains(SUB_ISSUES_FIELD) && !self.lacks_sub_issues.replace(true) =>
            {
                self.lacks_dependencies.set(true);
                self.fetch_snapshot_page(config, watched, requests)
            }
            Err(Error::DependenciesUnsupported(_)) if !self.lacks_dependencies.replace(true) => {
                self.fetch_snapshot_page(config, watched, requests)
            }
            result => result,
        }
    }

    fn convert_pull_request(&self, mut pull: wire::PullRequestNode) -> Result<PullRequest> {
        let checks = self.fetch_checks(pull.status_check_rollup.take())?;
        Ok(pull.into_model(checks))
    }
}

impl SnapshotReader<'_> {
    fn read_remaining_pages(mut self) -> Result<SnapshotResponse> {
        let (github, config) = (self.github, self.config);
        let recovery_deadline = github.local_now() + MAX_RECOVERY_DURATION;
        let mut request_count = 0;
        while self.issues.page_info.has_more || self.branches.page_info.has_more {
            request_count += 1;
            // Smaller pages need more requests for the same list.
            if request_count > MAX_PAGES * if self.has_failed { 4 } else { 1 } {
                return Err(page_limit_error());
            }
            let mut requests = (self.issues.build_request(), self.branches.build_request());
            if self.has_failed && requests.0.size > 0 {
                requests.1.size = 0;
            }
            let is_single_entry = requests.0.size + requests.1.size == 1;
            let fetch_page = || github.fetch_snapshot_page(config, None, &requests);
            match if is_single_entry { github.retry_idempotent(fetch_page) } else { fetch_page() } {
                Ok(page) => self.add_page(&requests, page.repository)?,
                Err(error) if !error.is_transient() || github.local_now() > recovery_deadline => return Err(error),
                Err(error) if is_single_entry => self.add_unreadable_entry(&requests, error)?,
                Err(_) if !self.has_failed => self.has_failed = true,
                Err(_) if requests.0.size > 0 => self.issues.page_size.shrink(),
                Err(_) => self.branches.page_size.shrink(),
            }
        }
        Ok(self.response)
    }

    fn add_page(&mut self, requests: &PageRequests, page: RepositoryNode) -> Result<()> {
        let issues = self.issues.advance(&requests.0, page.issues)?;
        let repository_id = &self.response.state.metadata.id;
        self.response.snapshot.issues.extend(issues.into_iter().map(|issue| issue.into_model(repository_id)));
        for node in self.branches.advance(&requests.1, page.refs)? {
            self.add_branch(node, |reader, pull| {
                if pull.is_cross_repository {
                    return Ok(None);
                }
                let entry = build_partial_pull_request(pull.number, pull.title.clone(), pull.head_ref_oid.clone());
                match reader.github.convert_pull_request(pull) {
                    Err(error) if error.is_transient() && error.is_skippable(&reader.response.item_error) => {
                        reader.mark_unreadable(entry.number.into(), error).map(|()| Some(entry))
                    }
                    result => result.map(Some),
                }
            })?;
        }
        Ok(())
    }

    /// Adds the one entry that `requests` ask for, which failed with `error`.
    fn add_unreadable_entry(&mut self, requests: &PageRequests, error: Error) -> Result<()> {
        let variables = self.github.build_list_variables(self.config, requests);
        let EntryPage { repository } = self.github.run_query(query!("snapshot-entry"), variables, |_| false)?;
        for IssueEntry { number, title } in self.issues.advance(&requests.0, repository.issues)? {
            self.mark_unreadable(number.into(), error.clone())?;
            self.response.snapshot.issues.push(Issue { number, title, ..Issue::default() });
            self.issues.page_size.reset();
        }
        for node in self.branches.advance(&requests.1, repository.refs)? {
            self.add_branch(node, |reader, pull| {
                if pull.is_cross_repository {
                    return Ok(None);
                }
                reader.mark_unreadable(pull.number.into(), error.clone())?;
                Ok(Some(build_partial_pull_request(pull.number, pull.title, pull.head_ref_oid)))
            })?;
            self.branches.page_size.reset();
        }
        Ok(())
    }

    /// `convert_open` returns `None` for a pull request that targets another repository, as a fork's may.
    fn add_branch<P>(
        &mut self,
        node: BranchNode<P>,
        convert_open: impl FnOnce(&mut Self, P) -> Result<Option<PullRequest>>,
    ) -> Result<()> {
        if !node.name.starts_with(&*self.config.queue.branch_prefix) {
            return Ok(());
        }
        let open_pull_request = node.open.nodes.into_iter().next().map_or(Ok(None), |pull| convert_open(self, pull))?;
        let closed = node.ended.nodes.into_iter().find(|pull| !pull.is_cross_repository);
        let closed_pull_request = closed.map(|pull| ClosedPullRequest {
            number: pull.number,
            state: wire::parse_item_state(&pull.state, pull.closed_at),
            head: pull.head_ref_oid,
        });
        let branch = Branch { name: node.name, head: node.target.oid, open_pull_request, closed_pull_request };
        self.response.snapshot.branches.push(branch);
        Ok(())
    }

    fn mark_unreadable(&mut self, number: ItemNumber, error: Error) -> Result<()> {
        if self.response.snapshot.unreadable_items.len() == MAX_UNREADABLE_ITEMS {
            return Err(error);
        }
        tracing::warn!("#{number} is skipped: {error}");
        self.response.snapshot.unreadable_items.insert(number);
        self.response.item_error = Some(error);
        Ok(())
    }
}

fn build_partial_pull_request(number: PrNumber, title: String, head: Oid) -> PullRequest {
    PullRequest { number, title, head, ..PullRequest::default() }
}

fn incomplete_response_error() -> Error {
    Error::Server("the repository snapshot response lacks a required field".into())
}
