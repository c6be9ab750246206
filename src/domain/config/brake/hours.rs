//! An entry of `brake.keep_free`.

use std::{fmt, str::FromStr};

use chrono::{Datelike, NaiveDateTime, Timelike, Weekday};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::text;

const MAX_ENTRY_BYTES: usize = 200;
const MINUTES_PER_DAY: u32 = 24 * 60;

/// Days, hours or both: "Mon-Fri 09:00-18:00", "Sat,Sun", "22:00-02:00". A range that crosses midnight belongs to its
/// start day.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct WeeklyTimeRange {
    source_text: String,
    /// Indexed by weekday, Monday first.
    days: [bool; 7],
    from_minute: u32,
    to_minute: u32,
}

impl WeeklyTimeRange {
    /// Returns true if `local_time` is within this range.
    pub fn contains(&self, local_time: NaiveDateTime) -> bool {
        let minute = local_time.hour() * 60 + local_time.minute();
        let starts_on = |day: Weekday| self.days[day.num_days_from_monday() as usize];
        if self.from_minute < self.to_minute {
            starts_on(local_time.weekday()) && (self.from_minute..self.to_minute).contains(&minute)
        } else {
            (starts_on(local_time.weekday()) && minute >= self.from_minute)
                || (starts_on(local_time.weekday().pred()) && minute < self.to_minute)
        }
    }

    fn parse(source_text: &str) -> Result<Self, String> {
        if source_text.is_empty() || source_text.len() > MAX_ENTRY_BYTES {
            return Err(format!("an entry has 1 to {MAX_ENTRY_BYTES} characters"));
        }
        let normalized = source_text.replace(['–', '—'], "-");
        let (days, hours) =
            normalized.split_at(normalized.find(|c: char| c.is_ascii_digit()).unwrap_or(normalized.len()));
        let (from_minute, to_minute) = if hours.is_empty() { (0, MINUTES_PER_DAY) } else { parse_hours(hours)? };
        let days = if days.is_empty() { [true; 7] } else { parse_days(days)? };
        Ok(Self { source_text: source_text.into(), days, from_minute, to_minute })
    }
}

fn parse_days(list: &str) -> Result<[bool; 7], String> {
    let parse_day = |name: &str| Weekday::from_str(name.trim()).map_err(|_| format!("{:?} is not a day", name.trim()));
    let mut days = [false; 7];
    for range in list.trim().trim_end_matches(',').split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (parse_day(first)?, parse_day(last)?);
        for offset in 0..=last.days_since(first) {
            days[(first.num_days_from_monday() + offset) as usize % 7] = true;
        }
    }
    Ok(days)
}

fn parse_hours(range: &str) -> Result<(u32, u32), String> {
    let (from, to) = range.split_once('-').ok_or("the hours need a start and an end")?;
    let parse_time = |time: &str| {
        minute_of_day(time.trim()).ok_or_else(|| format!("{:?} is not a time from 00:00 to 24:00", time.trim()))
    };
    let (from_minute, to_minute) = (parse_time(from)?, parse_time(to)?);
    if from_minute == to_minute || from_minute == MINUTES_PER_DAY {
        return Err("for a whole day, write 00:00-24:00".into());
    }
    // Reject "9-5": the user means 09:00-17:00, but it would parse as a twenty-hour range.
    if to_minute < from_minute && to.trim().find(':') != Some(2) {
        return Err("use the 24-hour clock, and write an end past midnight like 02:00".into());
    }
    Ok((from_minute, to_minute))
}

fn minute_of_day(time: &str) -> Option<u32> {
    let (hour, minute) = time.split_once(':').unwrap_or((time, "00"));
    let (hour, minute) = (hour.parse::<u8>().ok()?, minute.parse::<u8>().ok().filter(|minute| *minute < 60)?);
    Some(u32::from(hour) * 60 + u32::from(minute)).filter(|total| *total <= MINUTES_PER_DAY)
}

impl FromStr for WeeklyTimeRange {
    type Err = String;

    fn from_str(source_text: &str) -> Result<Self, String> {
        Self::parse(source_text.trim()).map_err(|reason| {
            format!(
                "expected hours such as \"Mon-Fri 09:00-18:00\", found {:?}: {reason}",
                text::truncate_chars(source_text, 60)
            )
        })
    }
}

impl TryFrom<String> for WeeklyTimeRange {
    type Error = String;

    fn try_from(source_text: String) -> Result<Self, String> {
        source_text.parse()
    }
}

impl From<WeeklyTimeRange> for String {
    fn from(hours: WeeklyTimeRange) -> Self {
        hours.source_text
    }
}

impl fmt::Display for WeeklyTimeRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source_text.fmt(f)
    }
}
