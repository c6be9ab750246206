//! Outbox messages. They are stored as structured data and rendered at delivery.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::domain::{
    issues::outcome::{EscalationReason, JobRecord, OutageCause, WaitCause},
    model::{IssueNumber, ItemNumber, LeaseId, Oid, PrNumber, Time, TimeZone, Usd, time},
    text::template,
};

/// `summary_lease_id` identifies the job whose summary is included in the text. The summary is stored on that job's
/// host, not in the state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "event")]
pub enum OutboxMessage {
    NeedsHuman {
        issue: IssueNumber,
        #[serde(rename = "thread")]
        item_number: ItemNumber,
        cause: EscalationReason,
        limit: u32,
        #[serde(rename = "tried")]
        recent_jobs: Vec<JobRecord>,
        usd: Usd,
        #[serde(rename = "aside")]
        summary_lease_id: Option<LeaseId>,
    },
    Expiring {
        #[serde(rename = "when")]
        expires_at: Time,
    },
    Expired {
        #[serde(rename = "when")]
        expires_at: Time,
    },
    DailyActions {
        #[serde(rename = "ceiling")]
        limit: u32,
        #[serde(rename = "when")]
        resets_at: Time,
    },
    DailyUsd {
        usd: Usd,
        #[serde(rename = "when")]
        resets_at: Time,
    },
    Outage {
        cause: OutageCause,
        #[serde(rename = "when")]
        retry_at: Time,
        /// Set if the outage is the failed push of this job. Not a `cause`, because older programs reject a new one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unpushed_lease_id: Option<LeaseId>,
    },
    /// Rendered with the pull request's title as its summary.
    Ready {
        issue: IssueNumber,
        pr: PrNumber,
        /// Why the checks are not all green, if they are not.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        check_note: Option<String>,
    },
    Answered {
        pushed: Option<Oid>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_revised_text: bool,
        #[serde(rename = "aside")]
        summary_lease_id: LeaseId,
    },
    ThreadAnswered {
        pushed: Option<Oid>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_revised_text: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reply_id: Option<LeaseId>,
    },
    Council {
        head: Oid,
        #[serde(rename = "met")]
        passed: bool,
        #[serde(rename = "aside")]
        summary_lease_id: LeaseId,
    },
    StaleApproval,
    Plan {
        issue: IssueNumber,
        revision: u32,
        summary_lease_id: LeaseId,
    },
    /// The notification of a posted plan.
    PlanReady {
        issue: IssueNumber,
    },
    PlanRefused {
        reason: PlanRefusal,
    },
    SubIssuesCreated {
        sub_issues: Vec<IssueNumber>,
        worst_case: String,
    },
    SubIssuesFailed {
        reason: String,
    },
    /// The reply to `/loop help`, or to a word that resembles a command.
    Help {
        is_misspelled: bool,
        is_pull_request: bool,
        can_merge: bool,
    },
    /// The reply to `/loop status`.
    Status {
        issue: IssueNumber,
        status: String,
        reason: String,
        attempts: u32,
        limit: u32,
        usd: Usd,
    },
    /// A comment on the open pull request or, if `branch` is set, on the issue whose work is on that branch.
    IssueClosed {
        issue: IssueNumber,
        branch: Option<String>,
    },
    Waiting {
        pr: PrNumber,
        cause: WaitCause,
        reason: String,
        #[serde(rename = "when")]
        since: Time,
        /// The head has a job that `/loop rerun` would repeat.
        #[serde(default)]
        can_rerun: bool,
    },
    RerunFailed {
        reason: String,
    },
    /// The pull request was closed or merged during a job. If `pushed` is `None`, the work exists only on the job's
    /// host.
    #[serde(rename = "left-out")]
    UnmergedWork {
        issue: IssueNumber,
        pushed: Option<Oid>,
        #[serde(rename = "aside")]
        summary_lease_id: LeaseId,
    },
}

/// Why `/loop plan` or `/loop go` has no effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlanRefusal {
    NoPlan,
    /// A later revision is due, or was posted after the command.
    Superseded,
    /// The plan's comment was edited after the command.
    Edited,
    Unreadable,
    WorkStarted,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RenderedMessage {
    /// For a tracking issue or a notification. Comments have only the body.
    pub title: String,
    pub body: String,
}

impl OutboxMessage {
    /// Returns the event name that scripts receive and the template, whose first line is the title.
    fn event_and_template(&self) -> (&'static str, &'static str) {
        match self {
            Self::NeedsHuman { .. } => ("needs-human", include_str!("templates/needs-human.md")),
            Self::Expiring { .. } => ("expiring", include_str!("templates/expiring.md")),
            Self::Expired { .. } => ("expired", include_str!("templates/expired.md")),
            Self::DailyActions { .. } => ("daily-ceiling", include_str!("templates/daily-ceiling.md")),
            Self::DailyUsd { .. } => ("daily-usd", include_str!("templates/daily-usd.md")),
            Self::Outage { unpushed_lease_id: Some(_), .. } => {
                ("push-refused", include_str!("templates/push-refused.md"))
            }
            Self::Outage { .. } => ("agent-unavailable", include_str!("templates/agent-unavailable.md")),
            Self::Ready { .. } => ("ready", include_str!("templates/ready.md")),
            Self::Answered { .. } | Self::ThreadAnswered { .. } => ("answer", include_str!("templates/answer.md")),
            Self::Council { .. } => ("council", include_str!("templates/council.md")),
            Self::IssueClosed { .. } => ("issue-closed", include_str!("templates/issue-closed.md")),
            Self::Help { .. } => ("help", include_str!("templates/help.md")),
            Self::Status { .. } => ("status", include_str!("templates/status.md")),
            Self::Plan { .. } => ("plan", include_str!("templates/plan.md")),
            Self::PlanReady { .. } => ("plan-ready", include_str!("templates/plan-ready.md")),
            Self::PlanRefused { .. } => ("plan-refused", include_str!("templates/plan-refused.md")),
            Self::SubIssuesCreated { .. } => ("sub-issues", include_str!("templates/sub-issues.md")),
            Self::SubIssuesFailed { .. } => ("sub-issues-failed", include_str!("templates/sub-issues-failed.md")),
            Self::StaleApproval => ("stale-approval", include_str!("templates/stale-approval.md")),
            Self::Waiting { .. } => ("waiting", include_str!("templates/waiting.md")),
            Self::RerunFailed { .. } => ("rerun-failed", include_str!("templates/rerun-failed.md")),
            Self::UnmergedWork { .. } => ("left-out", include_str!("templates/unmerged-work.md")),
        }
    }

    pub fn event_name(&self) -> &'static str {
        self.event_and_template().0
    }

    pub fn summary_lease_id(&self) -> Option<&LeaseId> {
        match self {
            Self::NeedsHuman { summary_lease_id, .. } => summary_lease_id.as_ref(),
            Self::ThreadAnswered { reply_id, .. } => reply_id.as_ref(),
            Self::Outage { unpushed_lease_id, .. } => unpushed_lease_id.as_ref(),
            Self::Answered { summary_lease_id, .. }
            | Self::Council { summary_lease_id, .. }
            | Self::Plan { summary_lease_id, .. }
            | Self::UnmergedWork { summary_lease_id, .. } => Some(summary_lease_id),
            _ => None,
        }
    }

    /// Returns the issue or pull request that a notification should link to.
    pub fn item_number(&self) -> Option<ItemNumber> {
        match self {
            Self::NeedsHuman { item_number, .. } => Some(*item_number),
            Self::PlanReady { issue } => Some((*issue).into()),
            Self::Ready { pr, .. } | Self::Waiting { pr, .. } => Some((*pr).into()),
            _ => None,
        }
    }

    /// `summary` is the job summary, already escaped for Markdown, if this host has it.
    pub fn render(&self, timezone: TimeZone, summary: Option<&str>) -> RenderedMessage {
        let mut values = json!(self);
        values["words"] = json!(summary);
        if let Ok(timestamp) = Time::deserialize(&values["when"]) {
            values["when"] = json!(time::format_local_time(timestamp, timezone));
        }
        if let Ok(usd) = Usd::deserialize(&values["usd"]) {
            values["dollars"] = json!(usd.to_string());
        }
        if let Self::NeedsHuman { recent_jobs, .. } = self {
            values["tried"] = recent_jobs.iter().map(|job| format!("`{}`: {}", job.action, job.result)).collect();
        }
        let (name, source) = self.event_and_template();
        let text = template::render_built_in(name, source, values);
        let (title, body) = text.split_once('\n').unwrap_or_default();
        RenderedMessage { title: title.to_owned(), body: body.trim().to_owned() }
    }
}
