//! The input and output types of a job.

use serde::{Deserialize, Serialize};

use super::{
    Action, Author, IssueNumber, LeaseId, NodeId, Oid, PrNumber, ProfileName, Time, Usd, attachment::Attachment,
    hold::Hold, plan::PlanContext, report::AgentReport,
};
use crate::domain::text;

/// All GitHub data that an issue job needs. Its text fields are untrusted user input.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobOrder {
    pub lease: LeaseId,
    pub action: Action,
    pub issue: IssueNumber,
    pub pr: Option<PrNumber>,
    pub branch: String,
    /// The branch's head commit on GitHub, if the branch exists.
    pub head: Option<Oid>,
    pub base: String,
    /// The base branch's commit on GitHub.
    pub base_head: Option<Oid>,
    /// The job must have stopped and saved its work by this time.
    #[serde(rename = "stop_by")]
    pub deadline: Time,
    #[serde(rename = "cap")]
    pub cost_limit: Option<Usd>,
    pub author: Author,
    pub title: String,
    pub body: String,
    /// Comments on the issue by users with write access.
    pub discussion: Vec<Comment>,
    /// Unaddressed requests from users with write access or from the council.
    pub feedback: Vec<Comment>,
    /// What the size limits excluded from `body`, `discussion` and `feedback`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omissions: Vec<String>,
    pub failures: Vec<FailedCheck>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_text: Option<PullText>,
    #[serde(default, skip_serializing_if = "PlanContext::is_empty")]
    pub plan_context: PlanContext,
    #[serde(default, skip_serializing_if = "ProfileName::is_default")]
    pub profile: ProfileName,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    pub author: String,
    pub text: String,
    pub location: Option<CodeLocation>,
    /// Identifies a request in the agent's replies. The comments of a review thread share it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The untrusted comment that this one endorses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<Finding>,
    /// Set if the comment is on an earlier pull request that was closed unmerged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed_pr: Option<PrNumber>,
}

impl Comment {
    pub fn new(author: &str, text: &str) -> Self {
        Self { author: author.into(), text: text.into(), ..Self::default() }
    }
}

/// Returns the `Comment::id` of the review thread at `index` of `Lease::review_thread_ids`.
pub fn format_thread_request_id(index: usize) -> String {
    format!("thread-{}", index + 1)
}

/// The first comment of a review thread, by a bot or a user without write access.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub author: String,
    pub text: String,
}

/// The current text of a pull request. A part that a user has edited is never replaced.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PullText {
    pub title: String,
    pub description: String,
    pub is_title_edited: bool,
    pub is_description_edited: bool,
    /// It refers to its issue without closing it.
    pub is_partial: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CodeLocation {
    #[serde(rename = "thread")]
    pub thread_id: NodeId,
    pub path: String,
    /// The first line of a range that ends at `line`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_line: Option<u32>,
    pub line: Option<u32>,
    pub hunk: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FailedCheck {
    pub name: String,
    /// The end of an Actions job's log. For an outside check, its title or description.
    pub log_tail: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub failed_step: String,
    /// One per line.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub annotations: String,
    /// The summary of an outside check run.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub summary: String,
    /// The page of an outside check.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub url: String,
}

/// Starts each paragraph of a summary that names work which was not published.
pub const BACKUP_NOTE_PREFIX: &str = "Kept in `backup.git` on the job's machine:";

/// The result of a job. It is produced where the agent ran, so `finish` treats it as untrusted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobResult {
    #[serde(rename = "ending")]
    pub status: JobStatus,
    /// `None` means unknown, which charges the whole reservation.
    pub cost: Option<Usd>,
    /// The agent's summary, its question, or an error message. Redacted and truncated.
    pub summary: String,
    /// The contents of `LOOP_RESULT_FILE` after the agent's last turn. Redacted and truncated.
    #[serde(default, skip_serializing_if = "AgentReport::is_empty")]
    pub report: AgentReport,
    pub gates: Vec<GateResult>,
    /// Work with a hold is not published, and its gates have not run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
    /// The files and directories that the agent created and git ignores.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_new_paths: Vec<String>,
    /// True if the gates failed without `ignored_new_paths`, and passed with them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gates_need_ignored_paths: bool,
    #[serde(skip)]
    pub failed_setup_command: Option<GateResult>,
    /// The agent's answer to a request that has a schema. The caller validates it.
    #[serde(skip)]
    pub structured_output: Option<serde_json::Value>,
}

impl JobResult {
    /// Returns the result of a job in which no agent ran, so its cost is zero.
    pub fn without_agent(status: JobStatus, summary: impl Into<String>) -> Self {
        let (cost, summary) = (Some(Usd::ZERO), summary.into());
        Self {
            status,
            cost,
            summary,
            report: AgentReport::default(),
            gates: Vec::new(),
            holds: Vec::new(),
            ignored_new_paths: Vec::new(),
            gates_need_ignored_paths: false,
            failed_setup_command: None,
            structured_output: None,
        }
    }

    /// Returns the report's `body`, or else the agent's last message.
    pub fn get_description(&self) -> &str {
        self.report.body.as_deref().unwrap_or(&self.summary)
    }

    /// Returns the controller's notes in `summary`, which must be published even if the agent's message is not.
    pub fn extract_backup_notes(&self) -> String {
        let notes = self.summary.split("\n\n").filter(|paragraph| paragraph.starts_with(BACKUP_NOTE_PREFIX));
        notes.collect::<Vec<_>>().join("\n\n")
    }

    /// Formats `ignored_new_paths` as plain text, with a line for each.
    pub fn format_ignored_paths(&self) -> String {
        text::format_list(self.ignored_new_paths.iter().cloned())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "kind")]
pub enum JobStatus {
    /// The agent finished, and every gate passed.
    Done,
    GatesFailed,
    /// The agent reported a failure, or reached its turn or cost limit.
    Failed,
    TimedOut,
    Stalled,
    /// The summary contains the agent's question.
    NeedsHuman,
    /// Stopped by the usage brake or a usage limit.
    Braked {
        until: Time,
    },
    /// A signal, or `loop disarm --now`.
    Interrupted,
    /// The agent is not installed or not logged in, its service is down, or the hook is not active.
    AgentUnavailable,
    /// Workspace creation or `agent.setup` failed.
    SetupFailed,
    /// The council's verdict. The summary is its report.
    Reviewed {
        #[serde(rename = "met")]
        passed: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    pub command: String,
    pub passed: bool,
    pub output_tail: String,
}

/// The result of pushing a job's commits.
#[derive(Debug, Clone, PartialEq)]
pub enum PushResult {
    /// There was nothing to push.
    Unchanged,
    Pushed {
        head: Oid,
    },
    /// Pushed together with newer commits of the base or the branch, which the gates did not run on.
    PushedOnNewBase {
        head: Oid,
    },
    /// The work must not be published as it is, so it was saved locally.
    Held {
        holds: Vec<Hold>,
    },
    /// The push was not possible. The commits are saved locally and the next job continues from them.
    Deferred {
        reason: String,
    },
    /// The push failed for a reason other than its content. The job artifact can be published later, unchanged.
    Refused {
        reason: String,
    },
    /// The base branch does not exist. The job artifact can be published with another base.
    BaseMissing {
        reason: String,
    },
    /// The remote is unreachable. The job artifact can be published later, unchanged.
    Unreachable {
        reason: String,
    },
}
