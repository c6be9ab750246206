//! The stop-after deadline.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{RepoState, TickContext};
use crate::domain::{
    issues::outbox::{OutboxMessage, TrackingIssueKind},
    model::Time,
};

const EXPIRY_WARNING_PERIOD: TimeDelta = TimeDelta::days(1);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arming {
    pub armed_at: Time,
    pub expires_at: Time,
    pub disarmed: bool,
    /// Set once a tick has observed the expiry and enqueued its notice. A clock that moves backwards does not clear it.
    pub expired: bool,
    pub warned: bool,
}

impl Arming {
    pub fn new(now: Time, duration: TimeDelta) -> Self {
        Self { armed_at: now, expires_at: now + duration, disarmed: false, expired: false, warned: false }
    }

    /// `expires_at` is inclusive, unless the arming has zero duration.
    pub fn has_expired(&self, now: Time) -> bool {
        self.expired || now > self.expires_at || self.expires_at <= self.armed_at
    }

    pub fn is_armed(&self, now: Time) -> bool {
        !self.disarmed && !self.has_expired(now)
    }
}

impl RepoState {
    /// Sets the deadline to `duration` from now and clears the usage brake and every loop-wide backoff.
    /// Counters are unchanged.
    pub fn arm(&mut self, duration: TimeDelta, context: TickContext) {
        if self.arming.expired {
            self.outbox.withdraw_tracking_notice(TrackingIssueKind::Expired, context.now);
        }
        self.arming = Arming::new(context.now, duration);
        self.failed_without_change.clear();
        self.pending_pushes.iter_mut().for_each(|pending| pending.backoff.until = context.now);
        for holds in self.list_holds_mut() {
            holds.braked_until = None;
            holds.outage.iter_mut().for_each(|outage| outage.backoff = Default::default());
        }
    }

    /// Enqueues the expiry notice or the expiry warning when it is due, once per arming.
    pub fn enqueue_expiry_notices(&mut self, context: TickContext) {
        let Arming { armed_at, expires_at, disarmed, expired, warned } = self.arming;
        if disarmed || expired {
            return;
        }
        if self.arming.has_expired(context.now) {
            self.arming.expired = true;
            self.enqueue_tracking_notice(TrackingIssueKind::Expired, OutboxMessage::Expired { expires_at }, context);
        } else if context.can_notify
            && !warned
            && context.now >= expires_at - EXPIRY_WARNING_PERIOD
            && expires_at - armed_at > EXPIRY_WARNING_PERIOD
        {
            self.arming.warned = true;
            self.enqueue_notification(OutboxMessage::Expiring { expires_at }, context);
        }
    }
}
