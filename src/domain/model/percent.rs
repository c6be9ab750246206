//! A percentage of a usage window.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A percentage, on the scale of 0 to 100.
// Stored in hundredths of a percent, so that a utilization of 0.82 equals a threshold of 82. A reading may exceed 100.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64", into = "f64")]
pub struct Percent(u32);

impl Percent {
    pub const fn from_integer(percent: u32) -> Self {
        Self(percent * 100)
    }
}

impl TryFrom<f64> for Percent {
    type Error = String;

    fn try_from(percent: f64) -> Result<Self, String> {
        if percent.is_finite() && percent >= 0.0 {
            Ok(Self((percent * 100.0).round() as u32))
        } else {
            Err(format!("expected a percentage from 0 to 100, found {percent}"))
        }
    }
}

impl From<Percent> for f64 {
    fn from(percent: Percent) -> f64 {
        f64::from(percent.0) / 100.0
    }
}

/// Rounds down, so that a reading under a threshold is never shown as having reached it.
impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}%", self.0 / 100))
    }
}
