//! Settled jobs whose push failed for a reason other than its content. Later ticks retry it without an agent.

use serde::{Deserialize, Serialize};

use super::{Lease, OutageCause, RepoState, TickContext};
use crate::domain::{
    budget::{Backoff, BackoffPolicy},
    issues::outbox::{OutboxMessage, TrackingIssueKind},
    model::{LeaseId, Time, job::JobStatus},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RetriableFailure {
    Refused,
    Unreachable,
}

/// No job starts while one exists, because its push would fail too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingPush {
    /// The job's settled lease. It reserves nothing.
    pub lease: Lease,
    pub job_status: JobStatus,
    pub backoff: Backoff,
}

impl RepoState {
    pub fn find_pending_push(&self, id: &LeaseId) -> Option<&PendingPush> {
        self.pending_pushes.iter().find(|pending| pending.lease.id == *id)
    }

    pub fn take_pending_push(&mut self, id: &LeaseId) -> Option<PendingPush> {
        self.pending_pushes.extract_if(.., |pending| pending.lease.id == *id).next()
    }

    /// Until the lease's deadline, an unreachable remote is retried by every tick and causes no notice.
    pub(super) fn schedule_push_retry(
        &mut self,
        mut pending: PendingPush,
        failure: RetriableFailure,
        context: TickContext,
    ) {
        if failure == RetriableFailure::Unreachable && context.now < pending.lease.deadline {
            pending.backoff.until = context.now;
        } else {
            pending.backoff.record_failure(BackoffPolicy::ISSUE_LOOP, context.now);
            if !std::mem::replace(&mut self.is_push_failure_announced, true) {
                let message = OutboxMessage::Outage {
                    cause: OutageCause::Unreachable,
                    retry_at: pending.backoff.until,
                    unpushed_lease_id: Some(pending.lease.id.clone()),
                };
                self.enqueue_tracking_notice(TrackingIssueKind::Outage, message, context);
            }
        }
        self.pending_pushes.push(pending);
    }

    /// Closes the notice after a successful push, unless another push is pending.
    pub(super) fn end_push_outage(&mut self, now: Time) {
        if self.pending_pushes.is_empty() && std::mem::take(&mut self.is_push_failure_announced) {
            self.withdraw_outage_notice(now);
        }
    }
}
