//! Lease settlement: charges the job's cost and enqueues the resulting notices.

use super::{
    Escalation, EscalationReason, HistoryEntry, JobOutcome, JobRecord, Lease, OutageCause, PendingPush, RepoState,
    RetriableFailure, ReviewedHead, TickContext, history::truncate_front,
};
use crate::domain::{
    budget::{Backoff, BackoffPolicy, Reservation},
    issues::outbox::{Effect, OutboxMessage},
    model::{Action, ItemNumber, LeaseId, NodeId, Oid, PrNumber, Usd, job::JobStatus},
};

const MAX_RECENT_JOBS: usize = 10;
/// This many consecutive issues failing without a change indicate a fault in the agent, not in the issues.
const NO_CHANGE_FAILURE_THRESHOLD: usize = 3;

/// The result of a finished job, as needed to settle its lease.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settlement {
    /// `None` if the job never reported a result.
    pub job_status: Option<JobStatus>,
    /// `None` charges the whole reservation.
    pub cost: Option<Usd>,
    pub push_status: PushStatus,
    /// Set if the push was deferred, but can be retried without an agent.
    pub retriable_failure: Option<RetriableFailure>,
    pub pr_status: PullRequestStatus,
    /// The issue was closed during the job, so it got no pull request.
    pub is_issue_closed: bool,
    /// During a job that changed nothing, a user pushed to its pull request or added `needs-human`.
    pub has_user_intervened: bool,
    /// The job changed the title or description of its pull request.
    pub has_revised_text: bool,
    /// A plan job wrote a plan, which is stored as its summary.
    pub has_plan: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum PushStatus {
    /// An external caller did the work and published it.
    #[default]
    External,
    Unchanged,
    Pushed(Oid),
    /// The work has a hold that needs a user.
    Protected,
    Deferred,
}

/// Status of the branch's pull request.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum PullRequestStatus {
    #[default]
    None,
    Open {
        number: PrNumber,
        id: NodeId,
        is_draft: bool,
    },
    /// GitHub rejected the request to create one.
    Rejected,
}

impl Settlement {
    pub fn unreported() -> Self {
        Self::default()
    }

    /// Returns true if, after the job of `lease` changed nothing, the next job would have the same input.
    fn would_repeat(&self, lease: &Lease) -> bool {
        match self.pr_status {
            // After a rebase, GitHub may need time to recompute the conflict, so the planner decides.
            PullRequestStatus::Open { .. } => {
                !lease.inputs.is_empty() && lease.action != Action::Rebase && !self.has_user_intervened
            }
            _ => lease.pr.is_none() && !self.is_issue_closed,
        }
    }

    fn classify_outcome(&self, lease: &Lease) -> JobOutcome {
        let has_opened_pr = lease.pr.is_none() && matches!(self.pr_status, PullRequestStatus::Open { .. });
        match (self.job_status, &self.push_status) {
            (None, _) => JobOutcome::Unreported,
            (Some(JobStatus::Done), _) if lease.action == Action::Plan => {
                if self.has_plan {
                    JobOutcome::Done
                } else {
                    JobOutcome::NoChange
                }
            }
            (Some(JobStatus::Done | JobStatus::Failed | JobStatus::TimedOut | JobStatus::Stalled), _)
                if lease.action == Action::Review =>
            {
                JobOutcome::Unreviewed
            }
            (Some(JobStatus::Done), PushStatus::Deferred | PushStatus::Protected) => JobOutcome::NotPushed,
            (Some(JobStatus::Done), PushStatus::Unchanged) if !has_opened_pr && !self.has_revised_text => {
                JobOutcome::NoChange
            }
            // Only a review job may report a verdict.
            (Some(JobStatus::Reviewed { .. }), _) if lease.action != Action::Review => JobOutcome::Failed,
            (Some(job_status), _) => job_status.into(),
        }
    }
}

/// Ignores the push status and the action, unlike `Settlement::classify_outcome`.
impl From<JobStatus> for JobOutcome {
    fn from(job_status: JobStatus) -> Self {
        match job_status {
            JobStatus::Done => Self::Done,
            JobStatus::GatesFailed => Self::GatesFailed,
            JobStatus::Failed => Self::Failed,
            JobStatus::TimedOut => Self::TimedOut,
            JobStatus::Stalled => Self::Stalled,
            JobStatus::NeedsHuman => Self::NeedsHuman,
            JobStatus::Braked { .. } => Self::Braked,
            JobStatus::Interrupted => Self::Interrupted,
            JobStatus::AgentUnavailable => Self::AgentUnavailable,
            JobStatus::SetupFailed => Self::SetupFailed,
            JobStatus::Reviewed { passed: true } => Self::CouncilPassed,
            JobStatus::Reviewed { passed: false } => Self::CouncilGaps,
        }
    }
}

impl RepoState {
    /// Settles lease `id`. Idempotent: returns `None` if the lease is already settled.
    pub fn settle_lease(
        &mut self,
        id: &LeaseId,
        settlement: &Settlement,
        context: TickContext,
    ) -> Option<HistoryEntry> {
        let lease = self.leases.extract_if(.., |lease| lease.id == *id).next()?;
        let outcome = settlement.classify_outcome(&lease);
        let pr = match settlement.pr_status {
            PullRequestStatus::Open { number, .. } => Some(number),
            _ => lease.pr,
        };
        let charge = Reservation { cost_limit: lease.reserved }.settle(settlement.cost);
        self.today.charge(charge);
        let entry = HistoryEntry {
            finished_at: context.now,
            issue: lease.issue,
            pr,
            action: lease.action,
            result: outcome,
            usd: charge.settled,
            is_cost_unreported: !charge.unreported.is_zero(),
        };
        let unfinished_commit = self.find_unfinished_commit(&lease);
        self.charge_job(&entry);
        self.update_issue_progress(&lease, settlement, &entry, context);
        self.update_outage_state(&lease, settlement, &entry, context);
        self.enqueue_pr_notices(&lease, settlement, outcome, unfinished_commit, context);
        if settlement.has_plan {
            self.record_plan_revision(&lease, context);
        }
        self.enqueue_unmerged_work_notice(&lease, settlement, context);
        self.enqueue_closed_issue_notice(&lease, settlement, context);
        self.escalate_if_needed(&lease, settlement, &entry, context);
        self.update_pending_push(lease, Backoff::default(), settlement, context);
        self.history.record_job(entry.clone());
        Some(entry)
    }

    /// Records the result of retrying the pending push of lease `id`. The job is already charged. Idempotent once the
    /// push has succeeded.
    pub fn settle_push_retry(
        &mut self,
        id: &LeaseId,
        settlement: &Settlement,
        context: TickContext,
    ) -> Option<HistoryEntry> {
        let PendingPush { lease, backoff, .. } = self.take_pending_push(id)?;
        self.update_pending_push(lease.clone(), backoff, settlement, context);
        let outcome = settlement.classify_outcome(&lease);
        let entry = self.history.jobs.iter_mut().rfind(|entry| entry.issue == lease.issue)?;
        if settlement.retriable_failure.is_some() {
            return Some(entry.clone());
        }
        entry.result = outcome;
        if let PullRequestStatus::Open { number, .. } = settlement.pr_status {
            entry.pr = Some(number);
        }
        let entry = entry.clone();
        if let Some(job) = self.get_or_insert_item(lease.issue, context.now).recent_jobs.last_mut() {
            job.result = outcome;
        }
        self.update_issue_progress(&lease, settlement, &entry, context);
        self.enqueue_pr_notices(&lease, settlement, outcome, None, context);
        self.enqueue_closed_issue_notice(&lease, settlement, context);
        // A question was escalated when the lease was settled.
        if outcome != JobOutcome::NeedsHuman {
            self.escalate_if_needed(&lease, settlement, &entry, context);
        }
        Some(entry)
    }

    fn update_pending_push(&mut self, lease: Lease, backoff: Backoff, settlement: &Settlement, context: TickContext) {
        if let Some((failure, job_status)) = settlement.retriable_failure.zip(settlement.job_status) {
            self.schedule_push_retry(PendingPush { lease, job_status, backoff }, failure, context);
        } else if matches!(settlement.push_status, PushStatus::Pushed(_)) {
            self.end_push_outage(context.now);
        }
    }

    /// Returns the commit with the unfinished work of the previous job, if that had the same action.
    fn find_unfinished_commit(&self, lease: &Lease) -> Option<Oid> {
        let issue_state = self.items.get(&lease.issue).filter(|issue_state| issue_state.unfinished)?;
        lease.head.clone().filter(|_| issue_state.recent_jobs.last().is_some_and(|job| job.action == lease.action))
    }

    fn charge_job(&mut self, entry: &HistoryEntry) {
        use JobOutcome::*;
        let issue_state = self.get_or_insert_item(entry.issue, entry.finished_at);
        issue_state.usd += entry.usd;
        issue_state.total_usd += entry.usd;
        let is_interrupted = matches!(entry.result, Braked | Interrupted | SetupFailed);
        if is_interrupted || matches!(entry.result, AgentUnavailable | CouncilPassed | CouncilGaps) {
            let counter = issue_state.counter_mut(entry.action);
            *counter = counter.saturating_sub(1);
        }
        issue_state.non_attempt_runs += u32::from(is_interrupted);
        issue_state.recent_jobs.push(JobRecord { action: entry.action, result: entry.result });
        truncate_front(&mut issue_state.recent_jobs, MAX_RECENT_JOBS);
    }

    fn update_issue_progress(
        &mut self,
        lease: &Lease,
        settlement: &Settlement,
        entry: &HistoryEntry,
        context: TickContext,
    ) {
        if let (Action::CiFix, PushStatus::Unchanged, Some(head)) = (lease.action, &settlement.push_status, &lease.head)
            && settlement.has_revised_text
        {
            // Few workflows run when a pull request is edited.
            self.update_head_state(lease.issue, head, |head_state| {
                (head_state.is_rerun_requested, head_state.text_revised_at) = (true, Some(context.now))
            });
        }
        let issue_state = self.get_or_insert_item(lease.issue, context.now);
        (issue_state.pr, issue_state.last_lease_id) = (entry.pr, Some(lease.id.clone()));
        issue_state.update_kept_artifact(lease, settlement);
        match settlement.push_status {
            PushStatus::Pushed(_) => (issue_state.pushed_at, issue_state.unchanged_jobs) = (context.server_now, None),
            PushStatus::Unchanged if settlement.has_revised_text => issue_state.unchanged_jobs = None,
            PushStatus::Unchanged if entry.result == JobOutcome::NoChange => issue_state.record_unchanged_job(lease),
            // Not `server_now` alone: every later tick may recompute this, and must get the same value.
            PushStatus::External => issue_state.pushed_at = context.server_now.min(context.now),
            _ => {}
        }
        if matches!(entry.result, JobOutcome::Done | JobOutcome::NoChange) && lease.action != Action::Plan {
            issue_state.unfinished = false;
            if matches!(lease.action, Action::Feedback | Action::Advance | Action::Resume) {
                issue_state.feedback_cursors = lease.command_cursors.clone();
                issue_state.has_feedback &= issue_state.command_cursors != lease.command_cursors;
                issue_state.has_feedback |= !lease.deferred_request_ids.is_empty();
                issue_state.deferred_request_ids = lease.deferred_request_ids.clone();
                issue_state.council.take_if(|verdict| !verdict.passed);
            }
        } else if matches!(settlement.push_status, PushStatus::Pushed(_) | PushStatus::Deferred | PushStatus::Protected)
        {
            issue_state.unfinished = true;
        }
        // An unreported job may have created its draft pull request before it stopped.
        let opens_temporary_drafts = context.config.council.on_prs && !context.config.pull.draft;
        issue_state.drafted |= entry.result == JobOutcome::Unreported && lease.pr.is_none() && opens_temporary_drafts;
        if let (JobOutcome::CouncilPassed | JobOutcome::CouncilGaps, Some(head)) = (entry.result, &lease.head) {
            issue_state.council =
                Some(ReviewedHead { head: head.clone(), passed: entry.result == JobOutcome::CouncilPassed });
        }
        match entry.result {
            JobOutcome::SetupFailed => issue_state.backoff.record_failure(BackoffPolicy::ISSUE_LOOP, context.now),
            _ => issue_state.backoff = Backoff::default(),
        }
    }

    fn update_outage_state(
        &mut self,
        lease: &Lease,
        settlement: &Settlement,
        entry: &HistoryEntry,
        context: TickContext,
    ) {
        use JobOutcome::*;
        let account = &context.config.agent.get_account(&lease.profile);
        if let Some(JobStatus::Braked { until }) = settlement.job_status {
            // `until` is untrusted, and no usage window is longer than a week.
            self.brake_until(account, until.min(context.now + chrono::TimeDelta::days(8)));
        }
        if !matches!(entry.result, Unreported | Interrupted) {
            self.refunded_starts.clear();
        }
        let has_failed = matches!(entry.result, GatesFailed | Failed | TimedOut | Stalled | SetupFailed | Unreviewed);
        match (entry.result, &settlement.push_status) {
            (AgentUnavailable, _) => self.begin_outage(account, OutageCause::Unreachable, context),
            (Unreported | Interrupted | Braked, _) => {}
            (_, PushStatus::Unchanged) if has_failed => {
                if !self.failed_without_change.contains(&entry.issue) {
                    self.failed_without_change.push(entry.issue);
                    truncate_front(&mut self.failed_without_change, NO_CHANGE_FAILURE_THRESHOLD);
                }
                if self.failed_without_change.len() == NO_CHANGE_FAILURE_THRESHOLD {
                    self.begin_outage(account, OutageCause::FailedWithoutChange, context);
                }
            }
            _ => {
                self.failed_without_change.clear();
                self.end_outage(account, context);
            }
        }
    }

    fn enqueue_pr_notices(
        &mut self,
        lease: &Lease,
        settlement: &Settlement,
        outcome: JobOutcome,
        unfinished_commit: Option<Oid>,
        context: TickContext,
    ) {
        let PullRequestStatus::Open { number: pr, id, is_draft } = &settlement.pr_status else { return };
        let (pr, item_number, summary_lease_id) = (*pr, ItemNumber::from(*pr), lease.id.clone());
        let pushed = match &settlement.push_status {
            PushStatus::Pushed(head) => Some(head.clone()),
            _ => None,
        };
        let is_finished = matches!(outcome, JobOutcome::Done | JobOutcome::NoChange);
        let mut effects = Vec::new();
        if is_finished && lease.action == Action::Feedback {
            let pushed = pushed.clone().or(unfinished_commit);
            let has_revised_text = settlement.has_revised_text;
            // Enqueued first, so that this host delivers it however many threads there are.
            let message = OutboxMessage::Answered {
                pushed: pushed.clone(),
                has_revised_text,
                summary_lease_id: summary_lease_id.clone(),
            };
            effects.push(Effect::Comment { item_number, message });
            effects.extend(lease.review_thread_ids.iter().enumerate().map(|(index, thread_id)| {
                let reply_id = Some(lease.id.to_thread_reply_id(index));
                let message = OutboxMessage::ThreadAnswered { pushed: pushed.clone(), has_revised_text, reply_id };
                Effect::Reply { pr, thread_id: thread_id.clone(), message }
            }));
        }
        if let (JobOutcome::CouncilPassed | JobOutcome::CouncilGaps, Some(head)) = (outcome, &lease.head) {
            let passed = outcome == JobOutcome::CouncilPassed;
            effects.push(Effect::Comment {
                item_number,
                message: OutboxMessage::Council { head: head.clone(), passed, summary_lease_id },
            });
            effects.push(Effect::SetCouncilStatus { head: head.clone(), passed });
        }

        let is_ready = if context.config.council.on_prs { outcome == JobOutcome::CouncilPassed } else { is_finished };
        let issue_state = self.get_or_insert_item(lease.issue, context.now);
        let (is_new_pr, pull_config) = (lease.pr.is_none(), &context.config.pull);
        issue_state.drafted |= is_new_pr && *is_draft && !pull_config.draft;
        issue_state.pending_announcement.should_request_reviewers |= is_new_pr && !pull_config.reviewers.is_empty();
        if is_new_pr && !pull_config.labels.is_empty() {
            effects.push(Effect::AddPullLabels { pr, labels: pull_config.labels.clone() });
        }
        let should_notify =
            is_ready && (issue_state.drafted || !matches!(lease.action, Action::CiFix | Action::Rebase));
        issue_state.pending_announcement.should_notify |= should_notify && context.can_notify;
        if is_ready && issue_state.drafted {
            issue_state.drafted = false;
            effects.push(Effect::SetDraft { pr, id: id.clone(), draft: false });
        } else if pushed.is_some() && !is_finished && !is_draft {
            issue_state.drafted = true;
            effects.push(Effect::SetDraft { pr, id: id.clone(), draft: true });
        }
        effects.into_iter().for_each(|effect| self.outbox.enqueue(effect, context.now));
    }

    /// Comments on a pull request that was closed or merged during the job, since users may assume that it includes the
    /// job's work.
    fn enqueue_unmerged_work_notice(&mut self, lease: &Lease, settlement: &Settlement, context: TickContext) {
        let (Some(pr), PullRequestStatus::None) = (lease.pr, &settlement.pr_status) else { return };
        let pushed = match &settlement.push_status {
            PushStatus::Pushed(head) => Some(head.clone()),
            PushStatus::Deferred => None,
            _ => return,
        };
        let message = OutboxMessage::UnmergedWork { issue: lease.issue, pushed, summary_lease_id: lease.id.clone() };
        self.outbox.enqueue(Effect::Comment { item_number: pr.into(), message }, context.now);
    }

    fn enqueue_closed_issue_notice(&mut self, lease: &Lease, settlement: &Settlement, context: TickContext) {
        if settlement.is_issue_closed
            && (lease.head.is_some() || matches!(settlement.push_status, PushStatus::Pushed(_)))
        {
            let message = OutboxMessage::IssueClosed { issue: lease.issue, branch: Some(lease.branch.clone()) };
            self.outbox.enqueue(Effect::Comment { item_number: lease.issue.into(), message }, context.now);
        }
    }

    fn escalate_if_needed(
        &mut self,
        lease: &Lease,
        settlement: &Settlement,
        entry: &HistoryEntry,
        context: TickContext,
    ) {
        let issue_state = self.get_or_insert_item(lease.issue, context.now);
        let was_push_refused =
            issue_state.recent_jobs.iter().nth_back(1).is_some_and(|job| job.result == JobOutcome::NotPushed);
        let cause = match (entry.result, &settlement.push_status, &settlement.pr_status) {
            (_, PushStatus::Protected, _) => EscalationReason::ProtectedContent,
            (JobOutcome::NeedsHuman, ..) => EscalationReason::Question,
            (.., PullRequestStatus::Rejected) => EscalationReason::PullRequestRejected,
            // A pause must not be replaced by an escalation that ends by itself.
            _ if issue_state.escalation.is_some() => return,
            (JobOutcome::NoChange, ..) if settlement.would_repeat(lease) => EscalationReason::NoChange,
            // The prompt of this job said why the previous push was refused.
            (JobOutcome::NotPushed, ..) if was_push_refused && settlement.retriable_failure.is_none() => {
                EscalationReason::ProtectedContent
            }
            _ => return,
        };
        let item_number = entry.pr.map_or(lease.issue.into(), ItemNumber::from);
        self.escalate(
            lease.issue,
            Escalation { cause, item_number, since: context.server_now },
            Some(lease.id.clone()),
            context,
        );
    }
}
