//! Refunds a reservation whose agent provably never started.

use super::{DailyUsage, Lease, OutageCause, RepoState, TickContext, history::truncate_front};
use crate::domain::model::LeaseId;

/// Refunds for this many consecutive ticks indicate that no job can start.
const REFUND_OUTAGE_THRESHOLD: usize = 3;

impl RepoState {
    /// Reverts [`Self::reserve`]. Does nothing if lease `id` has ended.
    pub fn refund_lease(&mut self, id: &LeaseId, context: TickContext) {
        let Some(lease) = self.leases.extract_if(.., |lease| lease.id == *id).next() else { return };
        // A job that was reserved yesterday is not in today's count.
        if DailyUsage::containing(lease.started_at, context.config.budget.timezone).ends_at == self.today.ends_at {
            self.today.actions = self.today.actions.saturating_sub(1);
        }
        let counter = self.get_or_insert_item(lease.issue, context.now).counter_mut(lease.action);
        *counter = counter.saturating_sub(1);
        self.record_refund(&lease, context);
    }

    /// A refund counts toward no limit, so only an outage bounds its repetition. The leases of one tick count once.
    fn record_refund(&mut self, lease: &Lease, context: TickContext) {
        if !self.refunded_starts.contains(&lease.started_at) {
            self.refunded_starts.push(lease.started_at);
            truncate_front(&mut self.refunded_starts, REFUND_OUTAGE_THRESHOLD);
        }
        let account = context.config.agent.get_account(&lease.profile);
        let outage = self.get_holds(&account).and_then(|holds| holds.outage.as_ref());
        let is_held = outage.is_some_and(|outage| outage.backoff.is_active(context.now));
        if self.refunded_starts.len() == REFUND_OUTAGE_THRESHOLD && !is_held {
            self.begin_outage(&account, OutageCause::NotStarted, context);
        }
    }
}
