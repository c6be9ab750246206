//! Timeline events of an issue or pull request, and cursors that track which have been processed.

use serde::{Deserialize, Serialize};

use super::{NodeId, Oid, Time, job::CodeLocation};

/// Prefix of every comment that the loop posts. With the owner's token, it is the only way to distinguish them from the
/// owner's comments.
pub const COMMENT_MARKER: &str = "<!-- loop-tick:";

/// A deleted account has an empty login.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    /// Without `[bot]`.
    pub login: String,
    pub is_bot: bool,
}

impl Actor {
    /// Returns the login as the REST API writes it, with `[bot]`.
    pub fn to_rest_login(&self) -> String {
        format!("{}{}", self.login, if self.is_bot { "[bot]" } else { "" })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Timeline {
    /// In GitHub's order, which disambiguates events with the same timestamp. Reviews come last.
    pub events: Vec<TimelineEvent>,
    /// Whether earlier events were omitted.
    pub is_truncated: bool,
}

#[derive(Debug, Clone)]
pub struct TimelineEvent {
    pub id: NodeId,
    pub created_at: Time,
    pub actor: Actor,
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EventKind {
    Comment(String),
    Review {
        review_state: ReviewState,
        body: String,
        commit: Option<Oid>,
    },
    Labeled(String),
    Unlabeled(String),
    Renamed,
    Closed,
    RemovedFromMergeQueue {
        /// A user removed it, not the queue.
        is_manual: bool,
    },
    /// The timestamp is set by the committer and untrusted, so only the position in the timeline is used.
    Pushed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum ReviewState {
    #[serde(rename = "Approves")]
    Approved,
    #[serde(rename = "RequestsChanges")]
    ChangesRequested,
    Dismissed,
    None,
}

#[derive(Debug, Clone)]
pub struct ReviewThread {
    pub location: CodeLocation,
    pub is_resolved: bool,
    pub first_comment_edited_at: Option<Time>,
    /// Each has the id and time of the review that published it. Empty in a `RepoSnapshot`.
    pub comments: Vec<TimelineEvent>,
}

impl TimelineEvent {
    /// Returns the comment or review body, unless the loop posted it.
    pub fn user_body(&self) -> Option<&str> {
        match &self.kind {
            EventKind::Comment(body) | EventKind::Review { body, .. } if !body.starts_with(COMMENT_MARKER) => {
                Some(body)
            }
            _ => None,
        }
    }
}

/// A position in a timeline. GitHub timestamps have one-second resolution, so it also stores the ids seen at
/// `timestamp`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimelineCursor {
    #[serde(rename = "at")]
    timestamp: Time,
    #[serde(rename = "ids")]
    seen_ids: Vec<NodeId>,
}

impl TimelineCursor {
    fn is_at_start(&self) -> bool {
        self.seen_ids.is_empty()
    }

    pub fn has_seen(&self, event: &TimelineEvent) -> bool {
        event.created_at < self.timestamp || (event.created_at == self.timestamp && self.seen_ids.contains(&event.id))
    }

    pub fn advance_past<'a>(&mut self, events: impl IntoIterator<Item = &'a TimelineEvent>) {
        for event in events {
            if event.kind == EventKind::Pushed || self.has_seen(event) {
                continue;
            }
            if event.created_at > self.timestamp {
                *self = Self { timestamp: event.created_at, seen_ids: Vec::new() };
            }
            self.seen_ids.push(event.id.clone());
        }
    }
}

/// Cursors into the timelines of an issue and its pull request.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimelineCursors {
    #[serde(default, skip_serializing_if = "TimelineCursor::is_at_start")]
    pub issue: TimelineCursor,
    #[serde(rename = "pull", default, skip_serializing_if = "TimelineCursor::is_at_start")]
    pub pull_request: TimelineCursor,
}
