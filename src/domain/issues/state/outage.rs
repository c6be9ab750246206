//! Pauses of an account that expire automatically: the usage brake and outage backoff.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{OutageCause, RepoState, TickContext};
use crate::domain::{
    budget::{Backoff, BackoffPolicy},
    config::AccountId,
    issues::outbox::{OutboxMessage, TrackingIssueKind},
    model::Time,
};

/// An estimated reset time varies between ticks. Changes within this tolerance do not cause a state write.
const BRAKE_DRIFT_TOLERANCE: TimeDelta = TimeDelta::minutes(10);

/// What keeps an account from starting jobs, on all hosts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccountHolds {
    pub braked_until: Option<Time>,
    pub outage: Option<Outage>,
}

/// Lasts from the first failure until the next successful job, so that only one notice is sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    pub cause: OutageCause,
    pub backoff: Backoff,
}

impl RepoState {
    pub fn get_holds(&self, account: &AccountId) -> Option<&AccountHolds> {
        if account.0.is_default() { Some(&self.holds) } else { self.profile_holds.get(account) }
    }

    fn get_or_insert_holds(&mut self, account: &AccountId) -> &mut AccountHolds {
        if account.0.is_default() { &mut self.holds } else { self.profile_holds.entry(account.clone()).or_default() }
    }

    pub(super) fn list_holds_mut(&mut self) -> impl Iterator<Item = &mut AccountHolds> {
        std::iter::once(&mut self.holds).chain(self.profile_holds.values_mut())
    }

    fn list_outages(&self) -> impl Iterator<Item = &Outage> {
        std::iter::once(&self.holds).chain(self.profile_holds.values()).filter_map(|holds| holds.outage.as_ref())
    }

    fn has_outage(&self) -> bool {
        self.list_outages().next().is_some()
    }

    pub fn brake_until(&mut self, account: &AccountId, until: Time) {
        let holds = self.get_or_insert_holds(account);
        if holds.braked_until.is_none_or(|current| until > current + BRAKE_DRIFT_TOLERANCE) {
            holds.braked_until = Some(until);
        }
    }

    pub(super) fn release_expired_brakes(&mut self, now: Time) {
        for holds in self.list_holds_mut() {
            holds.braked_until.take_if(|until| *until <= now);
        }
        self.profile_holds.retain(|_, holds| *holds != AccountHolds::default());
    }

    pub fn begin_outage(&mut self, account: &AccountId, cause: OutageCause, context: TickContext) {
        // This cause is common to all accounts.
        let is_announced = cause == OutageCause::NotStarted && self.list_outages().any(|outage| outage.cause == cause);
        let holds = self.get_or_insert_holds(account);
        let previous_outage = holds.outage.take();
        let mut backoff = previous_outage.as_ref().map(|outage| outage.backoff).unwrap_or_default();
        backoff.record_failure(BackoffPolicy::ISSUE_LOOP, context.now);
        holds.outage = Some(Outage { cause, backoff });
        if previous_outage.is_none() && !is_announced {
            self.enqueue_tracking_notice(
                TrackingIssueKind::Outage,
                OutboxMessage::Outage { cause, retry_at: backoff.until, unpushed_lease_id: None },
                context,
            );
        }
    }

    /// Also ends the outage of an account that is no longer configured, which no job could end.
    pub(super) fn end_outage(&mut self, account: &AccountId, context: TickContext) {
        let had_outage = self.has_outage();
        self.get_or_insert_holds(account).outage = None;
        let is_configured = |account: &AccountId| context.config.agent.profiles.contains_key(&account.0);
        self.profile_holds.retain(|account, holds| is_configured(account) && *holds != AccountHolds::default());
        if had_outage {
            self.withdraw_outage_notice(context.now);
        }
    }

    /// Agent outages and a failed push share one tracking issue, which is closed when all have ended.
    pub(super) fn withdraw_outage_notice(&mut self, now: Time) {
        if !self.has_outage() && !self.is_push_failure_announced {
            self.outbox.withdraw_tracking_notice(TrackingIssueKind::Outage, now);
        }
    }
}
