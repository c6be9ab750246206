//! Usage counters for the daily limits.

use serde::{Deserialize, Serialize};

use crate::domain::{
    budget::{self, Spending},
    issues::outbox::TrackingIssueKind,
    model::{Time, TimeZone, Usd},
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DailyUsage {
    /// Stored, so that neither clock skew nor a different time zone resets the counters.
    pub ends_at: Time,
    pub actions: u32,
    /// Settled cost only. Open reservations are stored in the leases and run reservations.
    pub usd: Usd,
    /// The part of `usd` that is the reservations of jobs that reported no cost.
    #[serde(default, skip_serializing_if = "Usd::is_zero")]
    pub unreported_usd: Usd,
    /// The daily limits whose notice has been enqueued.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub announced: Vec<TrackingIssueKind>,
}

impl DailyUsage {
    pub fn containing(now: Time, timezone: TimeZone) -> Self {
        Self::ending_at(budget::compute_day_end(now, timezone))
    }

    fn ending_at(ends_at: Time) -> Self {
        Self { ends_at, actions: 0, usd: Usd::ZERO, unreported_usd: Usd::ZERO, announced: Vec::new() }
    }

    pub(super) fn charge(&mut self, charge: Spending) {
        self.usd += charge.settled;
        self.unreported_usd += charge.unreported;
    }

    /// Starts a new day if `now` has reached `ends_at`, and returns the finished day.
    pub(super) fn roll_over(&mut self, now: Time, timezone: TimeZone) -> Option<Self> {
        let ends_at = budget::compute_next_day_end(self.ends_at, now, timezone)?;
        Some(std::mem::replace(self, Self::ending_at(ends_at)))
    }
}
