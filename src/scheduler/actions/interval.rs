//! The interval of the workflow's cron schedule.

use std::{fmt, str::FromStr};

use crate::domain::{config::ConfigDuration, model::time};

/// Minutes past the hour. GitHub delays and drops scheduled runs most often at minute 0.
const MINUTE_OFFSET: u64 = 7;

/// An interval that cron can repeat evenly and that GitHub allows.
#[derive(Debug, Clone, Copy)]
pub struct CronInterval {
    minutes: u64,
}

impl FromStr for CronInterval {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let seconds = ConfigDuration::try_from(text.to_owned()).map_or(0, |duration| duration.0.as_secs());
        let minutes = seconds / 60;
        let divides_evenly = 60u64.is_multiple_of(minutes) || (minutes % 60 == 0 && 1440u64.is_multiple_of(minutes));
        (seconds % 60 == 0 && minutes >= 5 && divides_evenly)
            .then_some(Self { minutes })
            .ok_or("expected 5m or more, dividing an hour or a day evenly, such as 15m, 30m or 2h")
    }
}

impl CronInterval {
    pub fn to_cron_expression(self) -> String {
        match self.minutes {
            minutes @ ..60 => format!("{}-59/{minutes} * * * *", MINUTE_OFFSET % minutes),
            60 => format!("{MINUTE_OFFSET} * * * *"),
            1440 => format!("{MINUTE_OFFSET} 0 * * *"),
            minutes => format!("{MINUTE_OFFSET} */{} * * *", minutes / 60),
        }
    }

    pub fn count_ticks(self, days: u64) -> u64 {
        days * 1440 / self.minutes
    }
}

impl fmt::Display for CronInterval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        time::format_duration(chrono::TimeDelta::minutes(self.minutes as i64)).fmt(f)
    }
}
