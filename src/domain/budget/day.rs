//! The days to which daily limits apply.

use chrono::{NaiveTime, TimeDelta};
use serde::{Deserialize, Serialize};

use super::{CostAccount, Limit, Spending};
use crate::domain::model::{Time, TimeZone, Usd};

/// A day with a daylight saving transition has 23 hours, or 22 in a few time zones.
const MIN_DAY_DURATION: TimeDelta = TimeDelta::hours(22);

/// The default is a day that ended in 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DailySpending {
    /// Stored, so that a different time zone does not reset `spending`.
    pub ends_at: Time,
    #[serde(flatten)]
    pub spending: Spending,
}

impl DailySpending {
    /// Returns this day, or an empty one if it has ended by `now`.
    pub fn advance_to(self, now: Time, timezone: TimeZone) -> Self {
        compute_next_day_end(self.ends_at, now, timezone).map_or(self, |ends_at| Self { ends_at, ..Self::default() })
    }

    pub fn add_spending(self, spending: Spending) -> Self {
        Self { spending: self.spending + spending, ..self }
    }

    pub fn to_account(self, kind: Limit, limit: Option<Usd>) -> CostAccount {
        CostAccount { kind, limit, spending: self.spending, resets_at: Some(self.ends_at) }
    }

    /// Counts the days that follow this one and start by `end_time`.
    pub fn count_later_days(self, end_time: Time, timezone: TimeZone) -> u32 {
        let day_ends = std::iter::successors(Some(self.ends_at), |end| compute_next_day_end(*end, *end, timezone));
        day_ends.take_while(|day_end| *day_end <= end_time).map(|_| 1).sum()
    }
}

/// Returns the end of the new day if `now` has reached `ends_at`. A change of `timezone` never makes a day shorter.
pub fn compute_next_day_end(ends_at: Time, now: Time, timezone: TimeZone) -> Option<Time> {
    let earliest_end = ends_at + MIN_DAY_DURATION - TimeDelta::seconds(1);
    (now >= ends_at).then(|| compute_day_end(now.max(earliest_end), timezone))
}

/// Returns the first midnight after `now`.
pub fn compute_day_end(now: Time, timezone: TimeZone) -> Time {
    let midnight = (now.with_timezone(&timezone).date_naive() + TimeDelta::days(1)).and_time(NaiveTime::MIN);
    // If a daylight saving transition skips midnight, the day starts at the first valid local time.
    let mut candidates = (0..).map(|quarter_hours| midnight + TimeDelta::minutes(15 * quarter_hours));
    candidates
        .find_map(|time| time.and_local_timezone(timezone).earliest())
        .expect("a valid local time follows every time zone transition")
        .to_utc()
}
