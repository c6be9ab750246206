//! Transactional outbox: each entry is committed before delivery and claimed by one sender at a time, so that it is
//! delivered once.

mod effect;
mod message;

use std::collections::BTreeMap;

use chrono::TimeDelta;
pub use effect::{Effect, TrackingIssueKind};
pub use message::{OutboxMessage, PlanRefusal, RenderedMessage};
use serde::{Deserialize, Serialize};

use crate::domain::{
    issues::context::TickContext,
    model::{IssueNumber, ItemNumber, Time, timeline::COMMENT_MARKER},
};

const CLAIM_DURATION: TimeDelta = TimeDelta::minutes(2);
/// A delivery starts only if this much of its claim remains. It exceeds the request timeout.
const MIN_CLAIM_REMAINING: TimeDelta = TimeDelta::seconds(30);
/// GitHub allows 80 content-creating requests per minute.
pub const MAX_DELIVERIES_PER_TICK: usize = 20;
const DELIVERY_TIMEOUT: TimeDelta = TimeDelta::days(7);
const MAX_RETRY_DELAY: TimeDelta = TimeDelta::hours(6);
const MAX_UNDELIVERABLE_ENTRIES: usize = 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outbox {
    #[serde(rename = "posted")]
    enqueued_count: u64,
    pub pending: Vec<OutboxEntry>,
    pub undeliverable: Vec<UndeliverableEntry>,
    /// The latest tracking issue of each kind.
    #[serde(rename = "trackers")]
    pub tracking_issues: BTreeMap<TrackingIssueKind, IssueNumber>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OutboxEntry {
    pub key: String,
    pub effect: Effect,
    #[serde(rename = "posted_at")]
    pub enqueued_at: Time,
    /// The entry cannot be claimed before this time, because of an active claim or a retry delay.
    pub not_before: Time,
    /// The logins that may already have delivered it.
    pub senders: Vec<String>,
    /// The earliest possible delivery time, in GitHub server time.
    #[serde(rename = "first_claimed")]
    pub first_claimed_at: Option<Time>,
    pub last_error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UndeliverableEntry {
    #[serde(rename = "at")]
    pub failed_at: Time,
    #[serde(rename = "what")]
    pub description: String,
    #[serde(rename = "why")]
    pub reason: String,
}

/// The exclusive right to deliver `entry`, valid until `until`.
#[derive(Debug, Clone, PartialEq)]
pub struct Claim {
    /// The entry as it was before this claim.
    pub entry: OutboxEntry,
    pub until: Time,
}

impl Claim {
    pub fn is_usable(&self, now: Time) -> bool {
        now + MIN_CLAIM_REMAINING <= self.until
    }
}

/// The result of a delivery attempt.
#[derive(Debug, Clone, PartialEq)]
pub enum DeliveryResult {
    /// Contains the number of the tracking issue, if one was created.
    Delivered(Option<IssueNumber>),
    SubIssuesCreated(Vec<IssueNumber>),
    /// This attempt definitely failed, and can be retried.
    Failed(String),
    /// The entry may have been delivered.
    Unknown(String),
    /// Retrying cannot succeed.
    PermanentFailure(String),
    NotAttempted,
}

impl OutboxEntry {
    /// Returns the prefix of the posted text, used to detect an earlier delivery.
    pub fn marker(&self) -> String {
        format!("{COMMENT_MARKER}{} -->", self.key)
    }
}

impl Outbox {
    pub fn enqueue(&mut self, effect: Effect, now: Time) {
        self.enqueued_count += 1;
        self.pending.push(OutboxEntry {
            // Includes the timestamp, because a state restored from history reuses counter values.
            key: format!("{}-{}-{}", effect.topic(), now.timestamp(), self.enqueued_count),
            effect,
            enqueued_at: now,
            not_before: Time::default(),
            senders: Vec::new(),
            first_claimed_at: None,
            last_error: None,
        });
    }

    pub fn cancel(&mut self, is_obsolete: impl Fn(&Effect) -> bool) {
        self.pending.retain(|entry| !is_obsolete(&entry.effect));
    }

    pub fn has_pending_label_removal(&self, item_number: ItemNumber) -> bool {
        self.pending
            .iter()
            .any(|entry| matches!(entry.effect, Effect::RemoveLabel { item_number: other, .. } if other == item_number))
    }

    pub fn has_pending_label(&self, issue: IssueNumber) -> bool {
        self.pending.iter().any(|entry| matches!(entry.effect, Effect::AddLabel { issue: other, .. } if other == issue))
    }

    /// Enqueues closing the tracking issue for `tracker`, and drops its unsent notices.
    pub fn withdraw_tracking_notice(&mut self, tracker: TrackingIssueKind, now: Time) {
        let is_tracking_notice =
            |effect: &Effect| matches!(effect, Effect::PostTrackingNotice { tracker: other, .. } if *other == tracker);
        self.pending.retain(|entry| !(is_tracking_notice(&entry.effect) && entry.senders.is_empty()));
        self.enqueue(Effect::CloseTrackingIssue { tracker }, now);
    }

    /// Claims the due entries for `login`. The claims take effect when this outbox is committed.
    pub fn claim_due_entries(&mut self, login: &str, context: TickContext) -> Vec<Claim> {
        self.expire_notifications(context.now);
        let until = context.now + CLAIM_DURATION;
        let mut ordering_keys = Vec::new();
        let mut claims = Vec::new();
        for entry in &mut self.pending {
            let ordering_key = entry.effect.ordering_key();
            let must_wait = ordering_key.is_some_and(|ordering_key| ordering_keys.contains(&ordering_key));
            ordering_keys.extend(ordering_key);
            let needs_other_host = matches!(entry.effect, Effect::Notify { .. }) && !context.can_notify;
            if must_wait
                || needs_other_host
                || context.now < entry.not_before
                || claims.len() == MAX_DELIVERIES_PER_TICK
            {
                continue;
            }
            claims.push(Claim { entry: entry.clone(), until });
            entry.not_before = until;
            entry.first_claimed_at.get_or_insert(context.server_now);
            if !entry.senders.iter().any(|sender| sender == login) {
                entry.senders.push(login.to_owned());
            }
        }
        claims
    }

    fn expire_notifications(&mut self, now: Time) {
        let expiry_reason = |entry: &OutboxEntry| {
            let is_notification = matches!(entry.effect, Effect::Notify { .. });
            if !is_notification || now < entry.not_before {
                None
            } else if !entry.senders.is_empty() {
                // Notification channels cannot be queried for an earlier delivery.
                Some("its sender never reported back, so it may not have arrived")
            } else {
                (now - entry.enqueued_at > DELIVERY_TIMEOUT).then_some("no machine with a [notify] channel sent it")
            }
        };
        for entry in self.pending.extract_if(.., |entry| expiry_reason(entry).is_some()).collect::<Vec<_>>() {
            self.mark_undeliverable(&entry, expiry_reason(&entry).unwrap_or_default(), now);
        }
    }

    pub fn record_delivery(&mut self, claim: &Claim, result: &DeliveryResult, now: Time) {
        if let (Effect::PostTrackingNotice { tracker, .. }, DeliveryResult::Delivered(Some(issue))) =
            (&claim.entry.effect, result)
        {
            let newest = self.tracking_issues.entry(*tracker).or_default();
            *newest = (*newest).max(*issue);
        }
        let Some(index) = self.pending.iter().position(|entry| entry.key == claim.entry.key) else { return };
        let entry = &mut self.pending[index];
        let age = now - entry.enqueued_at;
        let retry_at = now + (age / 30).min(MAX_RETRY_DELAY);
        match result {
            DeliveryResult::Delivered(_) | DeliveryResult::SubIssuesCreated(_) => drop(self.pending.remove(index)),
            // Another sender has claimed the entry in the meantime.
            _ if entry.not_before != claim.until => {}
            DeliveryResult::NotAttempted => *entry = claim.entry.clone(),
            DeliveryResult::Failed(reason) if age <= DELIVERY_TIMEOUT => {
                *entry = OutboxEntry { not_before: retry_at, last_error: Some(reason.clone()), ..claim.entry.clone() };
            }
            DeliveryResult::Unknown(reason) if age <= DELIVERY_TIMEOUT => {
                (entry.not_before, entry.last_error) = (retry_at.max(claim.until), Some(reason.clone()));
            }
            DeliveryResult::Failed(reason)
            | DeliveryResult::Unknown(reason)
            | DeliveryResult::PermanentFailure(reason) => {
                let entry = self.pending.remove(index);
                self.mark_undeliverable(&entry, reason, now);
            }
        }
    }

    fn mark_undeliverable(&mut self, entry: &OutboxEntry, reason: &str, now: Time) {
        self.undeliverable.push(UndeliverableEntry {
            failed_at: now,
            description: entry.effect.to_string(),
            reason: reason.to_owned(),
        });
        self.undeliverable.drain(..self.undeliverable.len().saturating_sub(MAX_UNDELIVERABLE_ENTRIES));
    }
}
