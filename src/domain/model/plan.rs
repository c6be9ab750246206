//! The plan of an issue, as its approval and a job's prompt refer to it.

use serde::{Deserialize, Serialize};

use super::{IssueNumber, NodeId, timeline::Actor};

/// Identifies the approved text, which is only in its comment because the state stores no agent output.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlanApproval {
    pub approver: Actor,
    pub comment_id: NodeId,
    pub fingerprint: String,
}

/// The approval on whose authority the loop creates and labels the sub-issues of `parent`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubtaskOrigin {
    pub parent: IssueNumber,
    pub approval: PlanApproval,
    /// The labels that each sub-issue inherits, and the queue label.
    pub labels: Vec<String>,
}

/// The plan and parent issue in a job's prompt.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanContext {
    /// For a plan job, the revision to replace. For any other job, the approved revision.
    pub plan: Option<String>,
    /// The sub-issues that were created from a plan of this issue.
    pub sub_issues: Vec<IssueNumber>,
    /// Zero unless this is a plan job that may propose subtasks.
    pub max_subtasks: usize,
    pub parent: Option<ParentIssue>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ParentIssue {
    pub number: IssueNumber,
    pub title: String,
    pub body: String,
    pub approved_plan: Option<String>,
}

impl PlanContext {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
