//! The format of `state.json` and its time-driven transitions.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    AccountHolds, Arming, BaseFailures, DailyUsage, History, IssueState, Lease, PendingPush, RunReservation,
    Settlement, TickContext,
};
use crate::domain::{
    config::AccountId,
    issues::outbox::{Effect, Outbox, OutboxMessage, TrackingIssueKind},
    model::{
        IssueNumber, NodeId, Time,
        versioned::{self, DecodeError, Versioned},
    },
};

/// Enough for a writer to find its write id after a lost response, despite later writes by others.
const MAX_WRITE_IDS: usize = 16;
const MAX_ABSENT_ITEMS: usize = 100;
const ABSENT_ITEM_RETENTION: TimeDelta = TimeDelta::days(30);

/// Readable by anyone who can read the repository, so it holds counts, costs and times, and never usage readings, paths
/// or agent output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(expecting = "a JSON object")]
pub struct RepoState {
    version: u32,
    pub sequence: u64,
    /// The ids of the latest writes, oldest first.
    #[serde(rename = "writers")]
    write_ids: Vec<String>,
    /// The owning repository. A fork copies the state branch and must not start out armed.
    pub repository: NodeId,
    pub arming: Arming,
    /// The time of the last `loop disarm --now`. An overnight run that a user started before it pauses itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_at: Option<Time>,
    pub today: DailyUsage,
    /// Those of the account of `[agent]`.
    #[serde(flatten)]
    pub holds: AccountHolds,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) profile_holds: BTreeMap<AccountId, AccountHolds>,
    /// Issues whose jobs failed without a change, since the last job that produced one.
    #[serde(rename = "fruitless")]
    pub failed_without_change: Vec<IssueNumber>,
    /// The start times of the latest refunded leases, since the last job that reported a result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) refunded_starts: Vec<Time>,
    /// By branch name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub base_failures: BTreeMap<String, BaseFailures>,
    pub leases: Vec<Lease>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub run_reservations: Vec<RunReservation>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending_pushes: Vec<PendingPush>,
    /// Set from the notice of a failed push until the next successful push, so that only one notice is sent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_push_failure_announced: bool,
    pub items: BTreeMap<IssueNumber, IssueState>,
    /// Set while many issues have the queue label from users without write access.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_screening: Option<LabelScreening>,
    pub outbox: Outbox,
    #[serde(rename = "journal")]
    pub history: History,
}

/// Caches who applied the queue label with write access, in a size that is independent of the rejected issues.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LabelScreening {
    pub writers: BTreeSet<String>,
    /// Fingerprint of the label events of all other users, whose permission was checked.
    pub fingerprint: String,
}

impl Versioned for RepoState {
    /// Version 2 only adds fields and variants, so version 1 loads with their defaults. It has its own number because
    /// a program that dropped them would exceed a limit or lose a pending push.
    const FORMAT_VERSION: u32 = 2;

    fn version(&self) -> u32 {
        self.version
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StateError {
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error("it belongs to another repository")]
    RepositoryMismatch,
}

impl RepoState {
    pub fn new(repository: NodeId, arming: Arming, context: TickContext) -> Self {
        Self {
            version: Self::FORMAT_VERSION,
            sequence: 0,
            write_ids: Vec::new(),
            repository,
            arming,
            stopped_at: None,
            today: DailyUsage::containing(context.now, context.config.budget.timezone),
            holds: AccountHolds::default(),
            profile_holds: BTreeMap::new(),
            failed_without_change: Vec::new(),
            refunded_starts: Vec::new(),
            base_failures: BTreeMap::new(),
            leases: Vec::new(),
            run_reservations: Vec::new(),
            pending_pushes: Vec::new(),
            is_push_failure_announced: false,
            items: BTreeMap::new(),
            label_screening: None,
            outbox: Outbox::default(),
            history: History::default(),
        }
    }

    pub fn parse(text: &str, repository: &NodeId) -> Result<Self, StateError> {
        let state: Self = versioned::decode(text.as_bytes())?;
        if state.repository == *repository { Ok(state) } else { Err(StateError::RepositoryMismatch) }
    }

    pub fn to_json(&self) -> String {
        let defaults = serde_json::to_value(IssueState::default()).expect("IssueState serializes to JSON");
        let mut document = serde_json::to_value(self).expect("RepoState serializes to JSON");
        let items = document["items"].as_object_mut().into_iter().flat_map(|items| items.values_mut());
        // Omit fields that have their default value: most do, and there may be thousands of items.
        items
            .filter_map(Value::as_object_mut)
            .for_each(|issue_state| issue_state.retain(|key, value| defaults[key] != *value));
        format!("{document}\n")
    }

    /// Increments `sequence` and records `write_id`. An older format is upgraded here, so that reading it causes no write.
    pub fn record_write(&mut self, write_id: &str) {
        self.version = Self::FORMAT_VERSION;
        self.sequence += 1;
        self.write_ids.push(write_id.to_owned());
        super::history::truncate_front(&mut self.write_ids, MAX_WRITE_IDS);
    }

    pub fn contains_write(&self, write_id: &str) -> bool {
        self.write_ids.iter().any(|id| id == write_id)
    }

    /// Settles expired leases and rolls over the day. Deterministic for all readers, so it requires no write by itself.
    pub fn advance_to(&mut self, context: TickContext) {
        self.settle_expired_leases(context.now.min(self.today.ends_at), context);
        if let Some(finished_day) = self.today.roll_over(context.now, context.config.budget.timezone) {
            self.history.record_day(finished_day);
        }
        self.settle_expired_leases(context.now, context);
        self.release_expired_brakes(context.now);
    }

    fn settle_expired_leases(&mut self, cutoff: Time, context: TickContext) {
        self.settle_expired_run_reservations(cutoff);
        for lease in self.leases.clone().into_iter().filter(|lease| lease.deadline <= cutoff) {
            self.settle_lease(&lease.id, &Settlement::unreported(), TickContext { now: lease.deadline, ..context });
        }
    }

    /// Returns the state of `issue`, inserting a default if absent, and sets its `updated_at` to `now`.
    pub fn get_or_insert_item(&mut self, issue: IssueNumber, now: Time) -> &mut IssueState {
        let issue_state = self.items.entry(issue).or_default();
        issue_state.updated_at = now;
        issue_state
    }

    /// Removes items that have left the queue: immediately if they have no history, otherwise by age and count.
    pub fn prune_items(&mut self, is_present: impl Fn(IssueNumber) -> bool, now: Time) {
        let is_absent = |issue: IssueNumber, issue_state: &IssueState| {
            !is_present(issue) && issue_state.pr.is_none() && !self.leases.iter().any(|lease| lease.issue == issue)
        };
        let absent = self.items.iter().filter(|(issue, issue_state)| is_absent(**issue, issue_state));
        let (mut retained, discardable): (Vec<_>, Vec<_>) = absent.partition(|(_, issue_state)| {
            issue_state.has_history() && now - issue_state.updated_at < ABSENT_ITEM_RETENTION
        });
        retained.sort_by_key(|(_, issue_state)| std::cmp::Reverse(issue_state.updated_at));
        let removed_issues: Vec<_> = discardable
            .into_iter()
            .chain(retained.into_iter().skip(MAX_ABSENT_ITEMS))
            .map(|(issue, _)| *issue)
            .collect();
        for issue in removed_issues {
            self.items.remove(&issue);
        }
    }

    /// Enqueues `message` for the tracking issue and for the `[notify]` channels.
    pub fn enqueue_tracking_notice(
        &mut self,
        tracker: TrackingIssueKind,
        message: OutboxMessage,
        context: TickContext,
    ) {
        self.outbox.enqueue(Effect::PostTrackingNotice { tracker, message: message.clone() }, context.now);
        self.enqueue_notification(message, context);
    }

    pub fn enqueue_notification(&mut self, message: OutboxMessage, context: TickContext) {
        if context.can_notify {
            self.outbox.enqueue(Effect::Notify { message }, context.now);
        }
    }
}
