//! The current time: from `LOOP_NOW`, else the system clock.

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};

use super::environment;
use crate::domain::model::{Time, UserError};

/// The system clock plus an offset, truncated to whole seconds. It advances while the machine is suspended.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clock {
    offset: TimeDelta,
    is_overridden: bool,
}

impl Clock {
    /// Starts at `LOOP_NOW` if that is set.
    pub fn from_environment() -> Result<Self, UserError> {
        let Some(text) = environment::get_var("LOOP_NOW") else { return Ok(Self::default()) };
        let start = DateTime::parse_from_rfc3339(&text).map_err(|_| {
            UserError::new(format!("invalid LOOP_NOW {text:?}: expected an RFC 3339 timestamp"))
                .with_hint("write it like 2027-01-04T18:00:00Z")
        })?;
        Ok(Self { is_overridden: true, ..Self::starting_at(start.to_utc()) })
    }

    pub fn starting_at(start: Time) -> Self {
        Self { offset: start - Utc::now(), is_overridden: false }
    }

    /// Returns true if `LOOP_NOW` set this clock, which then takes precedence over GitHub's server time.
    pub fn is_overridden(&self) -> bool {
        self.is_overridden
    }

    pub fn now(&self) -> Time {
        self.now_precise().trunc_subsecs(0)
    }

    /// Like [`Self::now`], with fractions of a second. For timers.
    pub fn now_precise(&self) -> Time {
        Utc::now() + self.offset
    }
}
