//! Stored state of one issue and its pull request, including escalation to a user and resumption.

use serde::{Deserialize, Serialize};

use super::{
    EscalationReason, HeadState, JobOutcome, JobRecord, KeptArtifact, PlanState, RepoState, TickContext, UnchangedJobs,
};
use crate::domain::{
    budget::Backoff,
    issues::outbox::{Effect, OutboxMessage},
    model::{
        IssueNumber, ItemNumber, LeaseId, NodeId, Oid, PrNumber, Time, Usd, plan::SubtaskOrigin,
        repo_snapshot::IssueRef, timeline::TimelineCursors,
    },
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IssueState {
    pub attempts: u32,
    /// Counts rebases and jobs that were interrupted for reasons unrelated to the issue.
    #[serde(rename = "extras")]
    pub non_attempt_runs: u32,
    /// Cost settled since the issue's budget was last reset.
    pub usd: Usd,
    /// Cost settled in total.
    pub total_usd: Usd,
    /// The most recent jobs since the issue's budget was last reset.
    #[serde(rename = "tried")]
    pub recent_jobs: Vec<JobRecord>,
    /// Lease of the last job. Its summary is stored on the host that ran it.
    #[serde(rename = "last_run")]
    pub last_lease_id: Option<LeaseId>,
    pub escalation: Option<Escalation>,
    /// The lease whose job `loop stop` or `/loop stop` last ended.
    pub stopped_lease_id: Option<LeaseId>,
    /// Applies after `agent.setup` fails.
    pub backoff: Backoff,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanState>,
    /// Set if the loop created the issue from a plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subtask_origin: Option<SubtaskOrigin>,

    /// The base of the issue's last job or open pull request, unless that is the default branch.
    pub non_default_base: Option<String>,
    /// The issue's open pull request.
    pub pr: Option<PrNumber>,
    #[serde(rename = "past")]
    pub last_closed_pr: Option<ClosedPullRequestRef>,
    /// Flags of `last_closed_pr` at the time it was closed, restored if it is reopened.
    #[serde(rename = "shelved")]
    pub closed_pr_flags: ClosedPrFlags,
    /// The last job left unfinished work.
    pub unfinished: bool,
    pub kept_artifact: Option<KeptArtifact>,
    /// The loop converted the pull request to a draft, so it may also mark it ready.
    pub drafted: bool,
    pub pending_announcement: PendingAnnouncement,
    /// Upper bound on the time of the last push by a job, in GitHub server time.
    pub pushed_at: Time,
    pub council: Option<ReviewedHead>,
    pub unchanged_jobs: Option<UnchangedJobs>,
    /// The open pull request that was told that the issue is closed.
    pub closure_notice_pr: Option<PrNumber>,
    #[serde(rename = "chore")]
    pub maintenance_attempt: Option<MaintenanceAttempt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head_state: Option<HeadState>,

    /// Position of the last processed event in the issue and pull request timelines.
    #[serde(rename = "heard")]
    pub command_cursors: TimelineCursors,
    /// Position of the last feedback that was passed to a job that finished.
    #[serde(rename = "answered")]
    pub feedback_cursors: TimelineCursors,
    /// The requests before `feedback_cursors` that did not fit in that job's prompt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deferred_request_ids: Vec<NodeId>,
    /// The head commit that a user with write access approved with `/loop merge`.
    pub merge_approval: Option<Oid>,

    // Cached results of the last detail fetch, so that an idle tick does not repeat it.
    /// Fingerprint of the reviews that were processed.
    #[serde(rename = "reviews_seen")]
    pub reviews_fingerprint: String,
    pub has_feedback: bool,
    #[serde(rename = "is_objected_to")]
    pub has_changes_requested: bool,
    /// The head commit that a user with write access approved in a review.
    pub review_approval: Option<Oid>,
    #[serde(rename = "refusal")]
    pub rejection: Option<CachedRejection>,

    #[serde(rename = "touched")]
    pub updated_at: Time,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Escalation {
    pub cause: EscalationReason,
    /// The issue or pull request that received the label and the comment.
    #[serde(rename = "thread")]
    pub item_number: ItemNumber,
    /// In GitHub server time.
    pub since: Time,
}

/// What is due once the checks of the open pull request are green.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PendingAnnouncement {
    pub should_notify: bool,
    pub should_request_reviewers: bool,
}

/// The issue's most recent closed or merged pull request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClosedPullRequestRef {
    pub pr: PrNumber,
    pub closed_at: Time,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClosedPrFlags {
    pub unfinished: bool,
    pub drafted: bool,
    pub has_feedback: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReviewedHead {
    pub head: Oid,
    #[serde(rename = "met")]
    pub passed: bool,
}

/// A merge, re-run, branch update or branch deletion, recorded before it is attempted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MaintenanceAttempt {
    /// Identifies the action and its commit.
    pub key: String,
    pub backoff: Backoff,
    /// GitHub's error message, if it rejected the request.
    #[serde(rename = "refusal")]
    pub error_message: Option<String>,
}

/// Why an issue may not start. Valid until the issue's fingerprint changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CachedRejection {
    pub fingerprint: String,
    #[serde(rename = "obstacle")]
    pub reason: RejectionReason,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RejectionReason {
    #[serde(rename = "labeled-by-reader")]
    LabeledWithoutWriteAccess,
    #[serde(rename = "edited-by-reader")]
    EditedWithoutWriteAccess,
    ClosedSinceLabeled,
    BlockedBy(Vec<IssueRef>),
}

/// After this many consecutive `AgentUnavailable` outcomes, the issue itself may be the cause.
const REPEATED_OUTAGE_THRESHOLD: usize = 3;

impl IssueState {
    /// Returns the last update time if the issue has reached `REPEATED_OUTAGE_THRESHOLD`. Such jobs cost no attempt, so
    /// the issue must be deprioritized or it would starve the queue.
    pub fn repeated_outage_at(&self) -> Option<Time> {
        let consecutive_outages =
            self.recent_jobs.iter().rev().take_while(|job| job.result == JobOutcome::AgentUnavailable).count();
        (consecutive_outages >= REPEATED_OUTAGE_THRESHOLD).then_some(self.updated_at)
    }

    /// Returns true if this holds data that a detail fetch cannot reconstruct.
    pub fn has_history(&self) -> bool {
        !self.recent_jobs.is_empty()
            || self.attempts > 0
            || self.escalation.is_some()
            || self.last_closed_pr.is_some()
            || self.plan.is_some()
            || self.subtask_origin.is_some()
    }
}

impl RepoState {
    /// Stops work on `issue` until a user with write access resumes it. `summary_lease_id` identifies the job whose
    /// summary is included in the comment.
    pub fn escalate(
        &mut self,
        issue: IssueNumber,
        escalation: Escalation,
        summary_lease_id: Option<LeaseId>,
        context: TickContext,
    ) {
        let Escalation { cause, item_number, .. } = escalation;
        let issue_state = self.get_or_insert_item(issue, context.now);
        issue_state.escalation = Some(escalation);
        let was_announced = cause == EscalationReason::NoChange
            && (issue_state.unchanged_jobs.as_mut())
                .filter(|jobs| summary_lease_id.as_ref() == Some(&jobs.lease))
                .is_some_and(|jobs| std::mem::replace(&mut jobs.is_announced, true));
        let limit = context.config.budget.per_issue_attempts;
        let message = OutboxMessage::NeedsHuman {
            issue,
            item_number,
            cause,
            limit,
            recent_jobs: issue_state.recent_jobs.clone(),
            usd: issue_state.usd,
            summary_lease_id,
        };
        // A pending label removal delivered after this would be mistaken for a user's.
        self.outbox.cancel(|effect| matches!(effect, Effect::RemoveLabel { issue: other, .. } if *other == issue));
        self.outbox.enqueue(Effect::AddLabel { issue, item_number }, context.now);
        if cause != EscalationReason::Paused && !was_announced {
            self.outbox.enqueue(Effect::Comment { item_number, message: message.clone() }, context.now);
            self.enqueue_notification(message, context);
        }
    }

    /// Re-adds the label if `issue` is escalated. Only a later removal resumes the issue.
    pub fn reapply_escalation_label(&mut self, issue: IssueNumber, context: TickContext) {
        if let Some(escalation) = self.items.get_mut(&issue).and_then(|issue_state| issue_state.escalation.as_mut()) {
            escalation.since = context.server_now;
            self.outbox.enqueue(Effect::AddLabel { issue, item_number: escalation.item_number }, context.now);
        }
    }

    /// Resets the attempt counters, cost and escalation of `issue`.
    pub fn resume_issue(&mut self, issue: IssueNumber, now: Time) {
        let issue_state = self.get_or_insert_item(issue, now);
        (issue_state.attempts, issue_state.non_attempt_runs, issue_state.usd) = (0, 0, Usd::ZERO);
        (issue_state.escalation, issue_state.rejection, issue_state.maintenance_attempt) = (None, None, None);
        issue_state.backoff = Backoff::default();
        issue_state.unchanged_jobs = None;
        issue_state.recent_jobs.clear();
        self.outbox.cancel(|effect| effect.escalated_issue() == Some(issue));
    }

    /// Resumes `issue` and enqueues label removal for `labeled_numbers` and for the escalation's target.
    pub fn retry_issue(&mut self, issue: IssueNumber, mut labeled_numbers: Vec<ItemNumber>, now: Time) {
        let escalation_number =
            self.get_or_insert_item(issue, now).escalation.as_ref().map(|escalation| escalation.item_number);
        labeled_numbers.extend(escalation_number.filter(|item_number| !labeled_numbers.contains(item_number)));
        self.resume_issue(issue, now);
        for item_number in labeled_numbers {
            self.outbox.enqueue(Effect::RemoveLabel { issue, item_number }, now);
        }
    }

    /// Returns the issue that has `item_number` as its own number or as its current or last pull request.
    pub fn resolve_issue_number(&self, item_number: ItemNumber) -> Option<IssueNumber> {
        let is_match = |(issue, issue_state): &(&IssueNumber, &IssueState)| {
            let pr_numbers = issue_state.pr.into_iter().chain(issue_state.last_closed_pr.map(|closed_pr| closed_pr.pr));
            item_number == (**issue).into() || pr_numbers.map(ItemNumber::from).any(|pr| pr == item_number)
        };
        self.items.iter().find(is_match).map(|(issue, _)| *issue)
    }
}
