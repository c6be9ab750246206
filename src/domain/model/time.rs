//! The timestamp type and time formatting.

use chrono::{DateTime, TimeDelta, Utc};

use super::TimeZone;

pub type Time = DateTime<Utc>;

/// `Mon 4 Jan 18:50 CET`.
pub fn format_local_time(time: Time, timezone: TimeZone) -> String {
    time.with_timezone(&timezone).format("%a %-d %b %H:%M %Z").to_string()
}

/// Formats the two largest units of `duration`: `6d 23h`, `4h 5m`, `12m`, `40s`.
pub fn format_duration(duration: TimeDelta) -> String {
    let seconds = duration.num_seconds().max(0);
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3_600 % 24, seconds / 60 % 60);
    match (days, hours, minutes) {
        (0, 0, 0) => format!("{seconds}s"),
        (0, 0, _) => format!("{minutes}m"),
        (0, _, 0) => format!("{hours}h"),
        (0, _, _) => format!("{hours}h {minutes}m"),
        (_, 0, _) => format!("{days}d"),
        _ => format!("{days}d {hours}h"),
    }
}
