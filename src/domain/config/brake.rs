//! The `[brake]` table.

mod hours;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use hours::WeeklyTimeRange;

use crate::domain::model::{Percent, Usd};

/// The usage brake, for subscriptions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BrakeConfig {
    /// At this percentage of either usage window, start no new work and finish the current work.
    pub brake_at: Percent,
    /// At this percentage, block new high-cost tool calls.
    pub hard_at: Percent,
    /// Hours reserved for your own use, such as "Mon-Fri 09:00-18:00".
    pub keep_free: Vec<WeeklyTimeRange>,
    /// Replaces `brake_at` for a five-hour window that overlaps `keep_free`.
    pub keep_free_at: Percent,
    /// On day d of the seven-day window, brake at d/7 of `brake_at`.
    pub pace_week: bool,
    /// If no usage reading is available, this many dollars in five hours count as `hard_at`.
    pub blind_usd: Usd,
}

impl Default for BrakeConfig {
    fn default() -> Self {
        Self {
            brake_at: Percent::from_integer(70),
            hard_at: Percent::from_integer(82),
            keep_free: Vec::new(),
            keep_free_at: Percent::from_integer(30),
            pace_week: false,
            blind_usd: Usd::dollars(10),
        }
    }
}

impl BrakeConfig {
    pub(super) fn find_conflict(&self) -> Option<(&'static str, String)> {
        let thresholds = [
            ("brake.brake_at", self.brake_at),
            ("brake.hard_at", self.hard_at),
            ("brake.keep_free_at", self.keep_free_at),
        ];
        if let Some((key, _)) = thresholds.into_iter().find(|(_, value)| *value > Percent::from_integer(100)) {
            return Some((key, "expected a percentage from 0 to 100".into()));
        }
        (self.brake_at > self.hard_at)
            .then(|| ("brake.brake_at", format!("{} is above brake.hard_at, {}", self.brake_at, self.hard_at)))
    }
}
