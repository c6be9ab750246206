//! GraphQL response types for issues and pull requests. Enums are kept as strings, so that unknown values deserialize.

use serde::Deserialize;

use super::checks::CheckRollup;
use crate::domain::model::{
    IssueNumber, NodeId, Oid, PrNumber, Time,
    job::CodeLocation,
    repo_snapshot::{self, ClosingPullRequest, ItemState, Labels, MergeQueue, Mergeability},
    timeline::{self, Actor, EventKind, ReviewState, ReviewThread, Timeline},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Page<T> {
    #[serde(default)]
    pub page_info: PageInfo,
    pub nodes: Vec<T>,
}

#[derive(Default, Deserialize)]
pub(super) struct PageInfo {
    #[serde(rename = "more")]
    pub has_more: bool,
    pub cursor: Option<String>,
}

#[derive(Clone, Deserialize)]
pub(super) struct ActorNode {
    #[serde(rename = "__typename")]
    kind: String,
    login: String,
}

pub(super) fn convert_actor(node: Option<ActorNode>) -> Actor {
    node.map_or_else(Actor::default, |node| Actor {
        is_bot: node.kind != "User" && node.kind != "EnterpriseUserAccount",
        login: node.login,
    })
}

#[derive(Deserialize)]
pub(super) struct LabelNode {
    name: String,
}

#[derive(Deserialize)]
pub(super) struct CommitNode {
    pub oid: Oid,
}

#[derive(Deserialize)]
pub(super) struct RefNode {
    pub target: CommitNode,
}

#[derive(Deserialize)]
pub(super) struct Node {
    pub id: NodeId,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TimelineItemNode {
    #[serde(rename = "__typename")]
    kind: String,
    pub id: NodeId,
    #[serde(default)]
    created_at: Time,
    pub last_edited_at: Option<Time>,
    #[serde(alias = "author")]
    actor: Option<ActorNode>,
    #[serde(default)]
    body: String,
    label: Option<LabelNode>,
    /// Why the pull request left the merge queue.
    reason: Option<String>,
}

fn convert_timeline(page: Page<TimelineItemNode>) -> Timeline {
    let event = |event: TimelineItemNode| {
        let label = || event.label.map(|label| label.name).unwrap_or_default();
        let actor = convert_actor(event.actor);
        let kind = match event.kind.as_str() {
            "IssueComment" => EventKind::Comment(event.body),
            "LabeledEvent" => EventKind::Labeled(label()),
            "UnlabeledEvent" => EventKind::Unlabeled(label()),
            "RenamedTitleEvent" => EventKind::Renamed,
            "ClosedEvent" => EventKind::Closed,
            "RemovedFromMergeQueueEvent" => EventKind::RemovedFromMergeQueue {
                is_manual: event.reason.is_some_and(|reason| reason.eq_ignore_ascii_case("manual"))
                    || !(actor.is_bot || actor.login.is_empty()),
            },
            _ => EventKind::Pushed,
        };
        timeline::TimelineEvent { id: event.id, created_at: event.created_at, actor, kind }
    };
    Timeline { is_truncated: page.page_info.has_more, events: page.nodes.into_iter().map(event).collect() }
}

fn convert_labels(page: Page<LabelNode>) -> Labels {
    Labels(page.nodes.into_iter().map(|label| label.name).collect())
}

pub(super) fn parse_item_state(state: &str, closed_at: Option<Time>) -> ItemState {
    match (state, closed_at) {
        ("MERGED", Some(timestamp)) => ItemState::Merged(timestamp),
        ("CLOSED", Some(timestamp)) => ItemState::Closed(timestamp),
        _ => ItemState::Open,
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct IssueNode {
    pub id: NodeId,
    number: IssueNumber,
    title: String,
    pub last_edited_at: Option<Time>,
    labels: Page<LabelNode>,
    pub timeline_items: Page<TimelineItemNode>,
    // Only in the snapshot query.
    issue_dependencies_summary: Option<DependencySummary>,
    sub_issues_summary: Option<SubIssuesSummary>,
    parent: Option<ParentNode>,
    closed_by_pull_requests_references: Option<Page<Option<PullRequestSummary>>>,
    // Only in the details query.
    #[serde(default)]
    pub state: String,
    #[serde(default)]
    pub body: String,
    pub created_at: Option<Time>,
    pub author: Option<ActorNode>,
    pub editor: Option<ActorNode>,
    pub user_content_edits: Option<Page<EditNode>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DependencySummary {
    blocked_by: u32,
}

#[derive(Deserialize)]
struct SubIssuesSummary {
    total: u32,
    completed: u32,
}

#[derive(Deserialize)]
struct ParentNode {
    number: IssueNumber,
    repository: Node,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct EditNode {
    pub edited_at: Time,
    pub editor: Option<ActorNode>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PullRequestSummary {
    pub number: PrNumber,
    pub state: String,
    pub closed_at: Option<Time>,
    pub is_cross_repository: bool,
    #[serde(default)]
    pub head_ref_oid: Oid,
    head_ref_name: Option<String>,
    repository: Option<Node>,
}

impl IssueNode {
    pub fn into_model(self, repository_id: &NodeId) -> repo_snapshot::Issue {
        let convert_closing_pr = |pull: PullRequestSummary| {
            let is_same_repository =
                !pull.is_cross_repository && pull.repository.is_some_and(|node| node.id == *repository_id);
            ClosingPullRequest {
                number: pull.number,
                branch: pull.head_ref_name.filter(|_| is_same_repository),
                state: parse_item_state(&pull.state, pull.closed_at),
            }
        };
        let closing_prs = self.closed_by_pull_requests_references.filter(|page| !page.page_info.has_more);
        repo_snapshot::Issue {
            number: self.number,
            title: self.title,
            labels: convert_labels(self.labels),
            timeline: convert_timeline(self.timeline_items),
            edited_at: self.last_edited_at,
            open_blockers: self.issue_dependencies_summary.map_or(0, |summary| summary.blocked_by),
            open_sub_issue_count: self
                .sub_issues_summary
                .map_or(0, |summary| summary.total.saturating_sub(summary.completed)),
            parent: self.parent.filter(|parent| parent.repository.id == *repository_id).map(|parent| parent.number),
            closing_pull_requests: closing_prs
                .map(|page| page.nodes.into_iter().flatten().map(convert_closing_pr).collect()),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PullRequestNode {
    pub id: NodeId,
    pub number: PrNumber,
    pub title: String,
    pub head_ref_oid: Oid,
    labels: Page<LabelNode>,
    pub timeline_items: Page<TimelineItemNode>,
    pub reviews: Page<ReviewNode>,
    pub review_threads: Page<ReviewThreadNode>,
    // Only in the snapshot query.
    #[serde(default)]
    base_ref_name: String,
    base_ref: Option<RefNode>,
    #[serde(default)]
    pub is_cross_repository: bool,
    #[serde(default)]
    is_draft: bool,
    #[serde(default)]
    mergeable: String,
    #[serde(default)]
    merge_state_status: String,
    #[serde(default)]
    is_in_merge_queue: bool,
    #[serde(default)]
    is_merge_queue_enabled: bool,
    pub status_check_rollup: Option<CheckRollup>,
    // Only in the details query.
    #[serde(default)]
    pub state: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReviewNode {
    id: NodeId,
    state: String,
    /// `None` for a pending review, which only its author's token can read.
    submitted_at: Option<Time>,
    body: String,
    pub author_can_push_to_repository: bool,
    pub author: Option<ActorNode>,
    commit: Option<CommitNode>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReviewThreadNode {
    pub id: NodeId,
    pub is_resolved: bool,
    #[serde(default)]
    path: String,
    line: Option<u32>,
    original_line: Option<u32>,
    start_line: Option<u32>,
    original_start_line: Option<u32>,
    pub comments: Option<Page<ThreadComment>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ThreadComment {
    last_edited_at: Option<Time>,
    body: String,
    diff_hunk: String,
    author: Option<ActorNode>,
    pull_request_review: Option<ReviewRef>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewRef {
    id: NodeId,
    submitted_at: Option<Time>,
}

impl ReviewNode {
    fn into_event(self) -> Option<timeline::TimelineEvent> {
        let review_state = match self.state.as_str() {
            "APPROVED" => ReviewState::Approved,
            "CHANGES_REQUESTED" => ReviewState::ChangesRequested,
            "DISMISSED" => ReviewState::Dismissed,
            _ => ReviewState::None,
        };
        let kind = EventKind::Review { review_state, body: self.body, commit: self.commit.map(|commit| commit.oid) };
        Some(timeline::TimelineEvent {
            id: self.id,
            created_at: self.submitted_at?,
            actor: convert_actor(self.author),
            kind,
        })
    }
}

impl ReviewThreadNode {
    fn into_model(self) -> ReviewThread {
        let comments = self.comments.map(|page| page.nodes).unwrap_or_default();
        let hunk = comments.first().map(|comment| comment.diff_hunk.clone()).unwrap_or_default();
        // An outdated thread has only its original lines.
        let (start_line, line) = match self.line {
            Some(_) => (self.start_line, self.line),
            None => (self.original_start_line, self.original_line),
        };
        let convert_comment = |comment: ThreadComment| {
            let review = comment.pull_request_review?;
            let kind = EventKind::Comment(comment.body);
            Some(timeline::TimelineEvent {
                id: review.id,
                created_at: review.submitted_at?,
                actor: convert_actor(comment.author),
                kind,
            })
        };
        ReviewThread {
            location: CodeLocation {
                thread_id: self.id,
                path: self.path,
                start_line: start_line.filter(|_| start_line < line),
                line,
                hunk,
            },
            is_resolved: self.is_resolved,
            first_comment_edited_at: comments.first().and_then(|comment| comment.last_edited_at),
            comments: comments.into_iter().filter_map(convert_comment).collect(),
        }
    }
}

impl PullRequestNode {
    pub fn into_model(self, checks: Vec<repo_snapshot::CheckRun>) -> repo_snapshot::PullRequest {
        let has_more_reviews = self.reviews.page_info.has_more || self.review_threads.page_info.has_more;
        let mut timeline = convert_timeline(self.timeline_items);
        let mut reviews: Vec<_> = self.reviews.nodes.into_iter().filter_map(ReviewNode::into_event).collect();
        // GitHub orders reviews by creation time, not submission time.
        reviews.sort_by_key(|review| review.created_at);
        timeline.events.append(&mut reviews);
        repo_snapshot::PullRequest {
            id: self.id,
            number: self.number,
            title: self.title,
            head: self.head_ref_oid,
            base: self.base_ref_name,
            base_head: self.base_ref.map(|base| base.target.oid),
            is_draft: self.is_draft,
            labels: convert_labels(self.labels),
            timeline,
            review_threads: self.review_threads.nodes.into_iter().map(ReviewThreadNode::into_model).collect(),
            has_more_reviews,
            checks,
            mergeability: match (self.mergeable.as_str(), self.merge_state_status.as_str()) {
                ("CONFLICTING", _) => Mergeability::Conflicting,
                ("MERGEABLE", "BEHIND") => Mergeability::Behind,
                ("MERGEABLE", "BLOCKED") => Mergeability::Blocked,
                ("MERGEABLE", _) => Mergeability::Clean,
                _ => Mergeability::Unknown,
            },
            merge_queue: match (self.is_in_merge_queue, self.is_merge_queue_enabled) {
                (true, _) => MergeQueue::Queued,
                (false, true) => MergeQueue::Required,
                (false, false) => MergeQueue::None,
            },
        }
    }
}
