//! Exponential backoff: the delay doubles with each consecutive failure.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::domain::model::Time;

/// Prevents overflow. Every policy reaches its `max_delay` with fewer doublings.
const MAX_DOUBLINGS: u32 = 16;

#[derive(Debug, Clone, Copy)]
pub struct BackoffPolicy {
    first_delay: TimeDelta,
    max_delay: TimeDelta,
}

impl BackoffPolicy {
    pub const ISSUE_LOOP: Self = Self { first_delay: TimeDelta::minutes(10), max_delay: TimeDelta::hours(6) };
    pub const OVERNIGHT_RUN: Self = Self { first_delay: TimeDelta::minutes(5), max_delay: TimeDelta::hours(2) };

    /// Returns the delay after a failure that follows `previous_failures` consecutive ones.
    pub fn compute_delay(self, previous_failures: u32) -> TimeDelta {
        (self.first_delay * (1 << previous_failures.min(MAX_DOUBLINGS))).min(self.max_delay)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backoff {
    failures: u32,
    pub until: Time,
}

impl Backoff {
    pub fn record_failure(&mut self, policy: BackoffPolicy, now: Time) {
        self.until = now + policy.compute_delay(self.failures);
        self.failures += 1;
    }

    pub fn is_active(&self, now: Time) -> bool {
        now < self.until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overnight_delay_doubles_up_to_two_hours() {
        let delays_minutes =
            [0, 1, 4, 5, u32::MAX].map(|failures| BackoffPolicy::OVERNIGHT_RUN.compute_delay(failures).num_minutes());
        assert_eq!(delays_minutes, [5, 10, 80, 120, 120]);
    }
}
