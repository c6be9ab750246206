//! The amounts that count toward a cost limit.

use std::{iter::Sum, ops};

use serde::{Deserialize, Serialize};

use crate::domain::model::Usd;

/// Follows an amount that was charged because a job's cost is unknown.
pub const UNREPORTED_LABEL: &str = "reserved, not reported";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spending {
    /// Charged for jobs that have ended.
    pub settled: Usd,
    /// The part of `settled` that is the reservations of jobs that reported no cost.
    pub unreported: Usd,
    /// The reservations of jobs that are not settled yet.
    pub reserved: Usd,
}

impl Spending {
    pub fn from_settled(settled: Usd) -> Self {
        Self { settled, ..Self::default() }
    }

    pub fn total(self) -> Usd {
        self.settled + self.reserved
    }

    /// Describes the parts of the total that no agent has reported. Returns `None` if there are none.
    pub fn describe_estimates(self) -> Option<String> {
        let parts = [(self.reserved, "reserved for jobs in flight"), (self.unreported, UNREPORTED_LABEL)];
        let parts = parts.iter().filter(|(usd, _)| !usd.is_zero()).map(|(usd, label)| format!("{usd} {label}"));
        parts.reduce(|first, second| format!("{first}; {second}"))
    }
}

impl ops::Add for Spending {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            settled: self.settled + other.settled,
            unreported: self.unreported + other.unreported,
            reserved: self.reserved + other.reserved,
        }
    }
}

impl ops::AddAssign for Spending {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Spending {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), ops::Add::add)
    }
}
