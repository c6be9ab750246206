//! US dollar amounts, stored as integer microdollars so that sums are exact.

use std::{fmt, iter::Sum, ops, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MICROS_PER_DOLLAR: f64 = 1e6;
const MAX_DOLLARS: f64 = 1e9;

/// An amount in US dollars.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64", into = "f64")]
pub struct Usd(u64);

impl Usd {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self::dollars(MAX_DOLLARS as u64);

    pub const fn dollars(dollars: u64) -> Self {
        Self(dollars * 1_000_000)
    }

    pub const fn cents(cents: u64) -> Self {
        Self(cents * 10_000)
    }

    /// Returns one of `part_count` equal parts, rounded down.
    pub fn divide(self, part_count: usize) -> Self {
        Self(self.0 / part_count.max(1) as u64)
    }

    pub fn is_zero(&self) -> bool {
        self.0 == 0
    }
}

impl TryFrom<f64> for Usd {
    type Error = String;

    fn try_from(dollars: f64) -> Result<Self, String> {
        if (0.0..=MAX_DOLLARS).contains(&dollars) {
            Ok(Self((dollars * MICROS_PER_DOLLAR).round() as u64))
        } else {
            Err(format!("expected dollars from 0 to {MAX_DOLLARS}, found {dollars}"))
        }
    }
}

impl From<Usd> for f64 {
    fn from(usd: Usd) -> f64 {
        usd.0 as f64 / MICROS_PER_DOLLAR
    }
}

impl FromStr for Usd {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let dollars: f64 = text.trim().trim_start_matches('$').parse().map_err(|_| "expected dollars, such as 1.25")?;
        dollars.try_into()
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${:.2}", f64::from(*self))
    }
}

impl ops::Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0)).min(Self::MAX)
    }
}

impl ops::Mul<u32> for Usd {
    type Output = Self;

    fn mul(self, factor: u32) -> Self {
        Self(self.0.saturating_mul(factor.into())).min(Self::MAX)
    }
}

impl ops::AddAssign for Usd {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Saturates at zero, so the remainder of an exceeded limit is zero.
impl ops::Sub for Usd {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, ops::Add::add)
    }
}
