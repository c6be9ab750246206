//! Renders the fake's data as paginated GraphQL nodes.

use serde_json::{Value, json};

use super::{EventKind, FakeEvent, FakeItem, FakeRepo, FakeReview, Mergeability, ReviewThread};

pub(super) fn render_actor(login: &str) -> Value {
    match login.strip_suffix("[bot]") {
        _ if login.is_empty() => Value::Null,
        Some(bot) => json!({ "__typename": "Bot", "login": bot }),
        None => json!({ "__typename": "User", "login": login }),
    }
}

/// The `last` and `before` pagination arguments. A cursor is an index into the list.
#[derive(Clone, Copy)]
pub(super) struct BackwardPagination {
    pub count: usize,
    pub before: Option<usize>,
}

impl BackwardPagination {
    pub fn from_page_size(count: &Value) -> Self {
        let count = count.as_u64().expect("page size must be an unsigned integer") as usize;
        assert!(count <= 100, "page size {count} exceeds GitHub's maximum of 100");
        Self { count, before: None }
    }

    pub fn render_page<T>(self, items: &[T], render_node: impl Fn(&T) -> Value) -> Value {
        let end = self.before.unwrap_or(usize::MAX).min(items.len());
        let start = end.saturating_sub(self.count);
        build_connection(start > 0, start.to_string().into(), items[start..end].iter().map(render_node).collect())
    }
}

pub(super) const MAX_PAGE: BackwardPagination = BackwardPagination { count: 100, before: None };

/// Moves `fields` into an object; `json!` would clone each node at every nesting level.
pub(super) fn build_object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Object(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

pub(super) fn build_connection(has_more: bool, cursor: Value, nodes: Vec<Value>) -> Value {
    build_object([("pageInfo", build_object([("more", has_more.into()), ("cursor", cursor)])), ("nodes", nodes.into())])
}

pub(super) fn get_item_state(item: &FakeItem) -> &'static str {
    match (item.is_merged(), item.is_open()) {
        (true, _) => "MERGED",
        (false, true) => "OPEN",
        (false, false) => "CLOSED",
    }
}

/// Returns the `itemTypes` value and the `__typename` of `kind`.
fn get_type_names(kind: &EventKind) -> (&'static str, &'static str) {
    match kind {
        EventKind::Comment(_) => ("ISSUE_COMMENT", "IssueComment"),
        EventKind::Labeled(_) => ("LABELED_EVENT", "LabeledEvent"),
        EventKind::Unlabeled(_) => ("UNLABELED_EVENT", "UnlabeledEvent"),
        EventKind::Renamed(_) => ("RENAMED_TITLE_EVENT", "RenamedTitleEvent"),
        EventKind::Closed => ("CLOSED_EVENT", "ClosedEvent"),
        EventKind::Reopened => ("REOPENED_EVENT", "ReopenedEvent"),
        EventKind::Pushed(_) => ("PULL_REQUEST_COMMIT", "PullRequestCommit"),
        EventKind::RemovedFromMergeQueue => ("REMOVED_FROM_MERGE_QUEUE_EVENT", "RemovedFromMergeQueueEvent"),
    }
}

fn render_event(event: &FakeEvent) -> Value {
    let mut node = json!({ "__typename": get_type_names(&event.kind).1, "id": event.id });
    if !matches!(event.kind, EventKind::Pushed(_)) {
        node["createdAt"] = json!(event.timestamp);
    }
    match &event.kind {
        EventKind::Comment(body) => (node["body"], node["author"]) = (json!(body), render_actor(&event.actor)),
        EventKind::Labeled(name) | EventKind::Unlabeled(name) => {
            (node["label"], node["actor"]) = (json!({ "name": name }), render_actor(&event.actor))
        }
        EventKind::Renamed(_) => node["actor"] = render_actor(&event.actor),
        EventKind::RemovedFromMergeQueue => {
            let reason = if event.actor == super::MERGE_QUEUE_BOT { "failed_checks" } else { "manual" };
            (node["reason"], node["actor"]) = (reason.into(), render_actor(&event.actor))
        }
        _ => {}
    }
    node
}

/// `item_types` is the source text of an `itemTypes` list.
pub(super) fn render_timeline(item: &FakeItem, item_types: &str, pagination: BackwardPagination) -> Value {
    let item_types: Vec<_> = item_types.split(|c: char| !c.is_ascii_uppercase() && c != '_').collect();
    let matching_events: Vec<_> =
        item.events.iter().filter(|event| item_types.contains(&get_type_names(&event.kind).0)).collect();
    pagination.render_page(&matching_events, |event| {
        let mut node = render_event(event);
        if let Some(edited_at) = item.comment_edits.get(&event.id) {
            node["lastEditedAt"] = json!(edited_at);
        }
        node
    })
}

/// Renders the fields common to issues and pull requests.
pub(super) fn render_common_fields(item: &FakeItem, item_types: &str, event_pagination: BackwardPagination) -> Value {
    let labels = item.labels.iter().map(|name| json!({ "name": name })).collect();
    build_object([
        ("id", format!("I_{}", item.number).into()),
        ("number", item.number.into()),
        ("title", item.title.as_str().into()),
        ("lastEditedAt", json!(item.edits.last().map(|(_, edited_at)| edited_at))),
        ("labels", build_object([("nodes", Value::Array(labels))])),
        ("timelineItems", render_timeline(item, item_types, event_pagination)),
    ])
}

pub(super) fn render_thread_comments(thread: &ReviewThread, pagination: BackwardPagination) -> Value {
    pagination.render_page(&thread.comments, |comment| {
        json!({
            "body": comment.body(), "diffHunk": "@@ -7 +7 @@\n+let x = 1;", "author": render_actor(&comment.actor),
            "lastEditedAt": thread.first_comment_edited_at.filter(|_| comment.id == thread.comments[0].id),
            "pullRequestReview": { "id": comment.id, "submittedAt": comment.timestamp },
        })
    })
}

pub(super) fn render_review_threads(item: &FakeItem, pagination: BackwardPagination) -> Value {
    pagination.render_page(
        &item.pull_request().threads,
        |thread @ ReviewThread { id, path, line, is_resolved, .. }| {
            let comments = render_thread_comments(thread, MAX_PAGE);
            json!({ "id": id, "isResolved": is_resolved, "path": path, "line": line, "comments": comments })
        },
    )
}

impl FakeRepo {
    pub(super) fn render_reviews(&self, item: &FakeItem, pagination: BackwardPagination) -> Value {
        pagination.render_page(&item.pull_request().reviews, |FakeReview { id, timestamp: at, author: by, state, body, commit }| {
            json!({
                "id": id, "state": state, "submittedAt": (*state != "PENDING").then_some(at), "body": body,
                "authorCanPushToRepository": self.writers.contains(by), "author": render_actor(by), "commit": { "oid": commit },
            })
        })
    }

    pub(super) fn render_check_rollup(&self, oid: &str) -> Value {
        let Some(state) = self.get_rollup_state(oid) else { return Value::Null };
        let commit = json!({ "id": format!("C_{oid}"), "oid": oid });
        build_object([
            ("state", state.into()),
            ("commit", commit),
            ("contexts", self.render_check_contexts(oid, MAX_PAGE)),
        ])
    }

    pub(super) fn render_pr_summary(&self, item: &FakeItem) -> Value {
        let pull_request = item.pull_request();
        json!({
            "number": item.number, "state": get_item_state(item), "closedAt": item.closed_at, "headRefName": pull_request.branch,
            "headRefOid": pull_request.head, "isCrossRepository": pull_request.is_from_fork, "repository": { "id": self.id },
        })
    }

    pub(super) fn render_pr_fields(&self, item: &FakeItem, variables: &Value) -> Value {
        let mut node = render_common_fields(
            item,
            &variables["pullEvents"].to_string(),
            BackwardPagination::from_page_size(&variables["events"]),
        );
        node["headRefOid"] = json!(item.pull_request().head);
        node["reviews"] = self.render_reviews(item, BackwardPagination::from_page_size(&variables["reviews"]));
        node
    }

    pub(super) fn render_snapshot_pr(&self, item: &FakeItem, variables: &Value) -> Value {
        let (pull_request, mut node) = (item.pull_request(), self.render_pr_fields(item, variables));
        let (mergeable, status) = match pull_request.mergeability {
            Mergeability::Clean => ("MERGEABLE", "CLEAN"),
            Mergeability::Conflicting => ("CONFLICTING", "DIRTY"),
            Mergeability::Behind => ("MERGEABLE", "BEHIND"),
            Mergeability::Blocked => ("MERGEABLE", "BLOCKED"),
            Mergeability::Unknown => ("UNKNOWN", "UNKNOWN"),
        };
        (node["mergeable"], node["mergeStateStatus"]) = (mergeable.into(), status.into());
        node["baseRefName"] = json!(pull_request.base);
        node["baseRef"] = json!(self.branches.get(&pull_request.base).map(|oid| json!({ "target": { "oid": oid } })));
        (node["isCrossRepository"], node["isDraft"]) = (pull_request.is_from_fork.into(), pull_request.is_draft.into());
        node["isInMergeQueue"] = pull_request.is_in_merge_queue.into();
        node["isMergeQueueEnabled"] = self.has_merge_queue.into();
        node["statusCheckRollup"] = self.render_check_rollup(&pull_request.head);
        node["reviewThreads"] = MAX_PAGE
            .render_page(&pull_request.threads, |thread| json!({ "id": thread.id, "isResolved": thread.is_resolved }));
        node
    }
}
