//! The side effects that outbox entries perform.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::OutboxMessage;
use crate::domain::{
    config::{Label, Reviewer},
    model::{IssueNumber, ItemNumber, NodeId, Oid, PrNumber, plan::SubtaskOrigin, repo_snapshot::NEEDS_HUMAN},
};

/// The kinds of tracking issue. At most one of each is open.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TrackingIssueKind {
    Expired,
    DailyActions,
    DailyUsd,
    Outage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "do")]
pub enum Effect {
    Comment {
        #[serde(rename = "thread")]
        item_number: ItemNumber,
        message: OutboxMessage,
    },
    /// Replies in a review thread.
    Reply {
        pr: PrNumber,
        #[serde(rename = "to")]
        thread_id: NodeId,
        message: OutboxMessage,
    },
    /// Comments on the tracking issue if it is open, and otherwise creates a new one.
    #[serde(rename = "track")]
    PostTrackingNotice { tracker: TrackingIssueKind, message: OutboxMessage },
    #[serde(rename = "close")]
    CloseTrackingIssue { tracker: TrackingIssueKind },
    /// Adds `needs-human`.
    #[serde(rename = "label")]
    AddLabel {
        issue: IssueNumber,
        #[serde(rename = "thread")]
        item_number: ItemNumber,
    },
    #[serde(rename = "unlabel")]
    RemoveLabel {
        issue: IssueNumber,
        #[serde(rename = "thread")]
        item_number: ItemNumber,
    },
    /// Acknowledges a command.
    React {
        #[serde(rename = "to")]
        comment_id: NodeId,
        #[serde(rename = "obeyed")]
        accepted: bool,
    },
    /// The council's commit status.
    #[serde(rename = "status")]
    SetCouncilStatus {
        head: Oid,
        #[serde(rename = "met")]
        passed: bool,
    },
    #[serde(rename = "draft")]
    SetDraft { pr: PrNumber, id: NodeId, draft: bool },
    /// Creates, links and labels the sub-issues of an approved plan.
    CreateSubIssues { origin: SubtaskOrigin },
    /// Adds `pull.labels`.
    AddPullLabels { pr: PrNumber, labels: Vec<Label> },
    /// Requests the review of one of `pull.reviewers`.
    RequestReview { pr: PrNumber, reviewer: Reviewer },
    /// Closes `issue` if the description of the merged `pr` has a closing keyword for it.
    CloseIssue { issue: IssueNumber, pr: PrNumber },
    /// Sends a notification through the `[notify]` channels.
    #[serde(rename = "alert")]
    Notify { message: OutboxMessage },
}

/// Effects that can undo each other share a key. Effects with the same key are delivered in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum OrderingKey {
    TrackingIssueKind(TrackingIssueKind),
    Label(ItemNumber),
    Draft(PrNumber),
}

impl Effect {
    pub(super) fn ordering_key(&self) -> Option<OrderingKey> {
        match self {
            Self::PostTrackingNotice { tracker, .. } | Self::CloseTrackingIssue { tracker } => {
                Some(OrderingKey::TrackingIssueKind(*tracker))
            }
            Self::AddLabel { item_number, .. } | Self::RemoveLabel { item_number, .. } => {
                Some(OrderingKey::Label(*item_number))
            }
            Self::SetDraft { pr, .. } => Some(OrderingKey::Draft(*pr)),
            _ => None,
        }
    }

    pub fn message(&self) -> Option<&OutboxMessage> {
        match self {
            Self::Comment { message, .. }
            | Self::Reply { message, .. }
            | Self::PostTrackingNotice { message, .. }
            | Self::Notify { message } => Some(message),
            _ => None,
        }
    }

    pub(super) fn topic(&self) -> &'static str {
        self.message().map_or("act", OutboxMessage::event_name)
    }

    /// Returns the issue whose plan this effect posts, or creates the sub-issues of.
    pub fn get_planned_issue(&self) -> Option<IssueNumber> {
        match self {
            Self::Comment { message: OutboxMessage::Plan { issue, .. }, .. } => Some(*issue),
            Self::CreateSubIssues { origin } => Some(origin.parent),
            _ => None,
        }
    }

    /// Returns the issue whose escalation this effect reports, if any.
    pub fn escalated_issue(&self) -> Option<IssueNumber> {
        match (self, self.message()) {
            (Self::AddLabel { issue, .. }, _) | (_, Some(OutboxMessage::NeedsHuman { issue, .. })) => Some(*issue),
            _ => None,
        }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let topic = self.topic();
        match self {
            Self::Comment { item_number, .. } => write!(f, "the {topic} comment on #{item_number}"),
            Self::Reply { pr, .. } => write!(f, "a reply to a review thread on #{pr}"),
            Self::PostTrackingNotice { .. } => write!(f, "the {topic} notice"),
            Self::CloseTrackingIssue { .. } => write!(f, "the closing of a tracking issue"),
            Self::AddLabel { item_number, .. } => write!(f, "the {NEEDS_HUMAN} label on #{item_number}"),
            Self::RemoveLabel { item_number, .. } => write!(f, "the removal of {NEEDS_HUMAN} from #{item_number}"),
            Self::React { .. } => write!(f, "a reaction to a command"),
            Self::SetCouncilStatus { .. } => write!(f, "the council's commit status"),
            Self::SetDraft { pr, draft, .. } => {
                write!(f, "#{pr} marked as {}", if *draft { "a draft" } else { "ready" })
            }
            Self::CreateSubIssues { origin } => write!(f, "the set of sub-issues of #{}", origin.parent),
            Self::AddPullLabels { pr, .. } => write!(f, "pull.labels on #{pr}"),
            Self::RequestReview { pr, reviewer } => write!(f, "the request for a review of #{pr} by {reviewer}"),
            Self::CloseIssue { issue, .. } => write!(f, "the closing of #{issue}"),
            Self::Notify { .. } => write!(f, "the {topic} notification"),
        }
    }
}
