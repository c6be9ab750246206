//! Parses the usage data from Claude Code. The event stream reports fractions; the status line reports percentages.

use std::fmt;

use chrono::{DateTime, TimeDelta};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::domain::model::{Percent, Time};

/// Usage can exceed 100%, but a value above this is something else, such as a timestamp.
pub(super) const MAX_POSSIBLE_USAGE: Percent = Percent::from_integer(1000);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UsageWindow {
    FiveHour,
    SevenDay,
}

impl UsageWindow {
    pub const ALL: [Self; 2] = [Self::FiveHour, Self::SevenDay];

    pub fn duration(self) -> TimeDelta {
        match self {
            Self::FiveHour => TimeDelta::hours(5),
            Self::SevenDay => TimeDelta::days(7),
        }
    }

    /// The name of this window in Claude Code's JSON.
    fn json_key(self) -> &'static str {
        match self {
            Self::FiveHour => "five_hour",
            Self::SevenDay => "seven_day",
        }
    }
}

impl fmt::Display for UsageWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.json_key().replace('_', "-"))
    }
}

/// The reported usage of one window.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowUsage {
    pub percent: Percent,
    pub resets_at: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LimitKind {
    Rejected,
    /// Requests succeed, but are billed in addition to the subscription.
    Overage,
}

/// A usage limit that was reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsageLimit {
    pub kind: LimitKind,
    /// `None` for other limits, such as a per-model limit.
    pub window: Option<UsageWindow>,
    pub resets_at: Option<Time>,
}

/// One usage report. Missing or invalid values are `None`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsageReport {
    pub five_hour: Option<WindowUsage>,
    pub seven_day: Option<WindowUsage>,
    pub limit: Option<UsageLimit>,
}

impl UsageReport {
    /// Parses the `rate_limit_info` of a `rate_limit_event`.
    pub fn from_stream(info: &Value) -> Self {
        let reported_window = UsageWindow::ALL.into_iter().find(|window| info["rateLimitType"] == window.json_key());
        let parse_window = |fields: &Value| parse_window_usage(&fields["utilization"], 100.0, &fields["resetsAt"]);
        // Older versions omit `unifiedWindows` and report only the window that they warn about.
        let [five_hour, seven_day] = UsageWindow::ALL.map(|window| {
            parse_window(&info["unifiedWindows"][window.json_key()])
                .or_else(|| parse_window(info).filter(|_| reported_window == Some(window)))
        });
        let resets_at = parse_time(&info["resetsAt"]);
        let kind = if info["isUsingOverage"] == true {
            Some(LimitKind::Overage)
        } else {
            // A rejection without a reset time indicates server overload, not a usage limit.
            (info["status"] == "rejected" && resets_at.is_some()).then_some(LimitKind::Rejected)
        };
        Self { five_hour, seven_day, limit: kind.map(|kind| UsageLimit { kind, window: reported_window, resets_at }) }
    }

    /// Parses the `rate_limits` field of the status line input.
    pub fn from_status_line(rate_limits: &Value) -> Self {
        let [five_hour, seven_day] = UsageWindow::ALL
            .map(|window| &rate_limits[window.json_key()])
            .map(|fields| parse_window_usage(&fields["used_percentage"], 1.0, &fields["resets_at"]));
        Self { five_hour, seven_day, limit: None }
    }

    /// The report for a job that ended with `usage_limit_reached`.
    pub fn from_rejection(resets_at: Option<Time>) -> Self {
        Self { limit: Some(UsageLimit { kind: LimitKind::Rejected, window: None, resets_at }), ..Self::default() }
    }

    pub fn has_reading(&self) -> bool {
        self.five_hour.or(self.seven_day).is_some()
    }

    pub fn window_usage(&self, window: UsageWindow) -> Option<WindowUsage> {
        match window {
            UsageWindow::FiveHour => self.five_hour,
            UsageWindow::SevenDay => self.seven_day,
        }
    }
}

/// `percent_scale` converts `usage_value` to a percentage.
pub fn parse_window_usage(usage_value: &Value, percent_scale: f64, resets_at: &Value) -> Option<WindowUsage> {
    Some(WindowUsage {
        percent: (usage_value.as_f64()? * percent_scale)
            .try_into()
            .ok()
            .filter(|percent| *percent <= MAX_POSSIBLE_USAGE)?,
        resets_at: parse_time(resets_at),
    })
}

fn parse_time(value: &Value) -> Option<Time> {
    match value {
        Value::String(text) => Some(DateTime::parse_from_rfc3339(text).ok()?.to_utc()),
        _ => DateTime::from_timestamp(value.as_f64().filter(|seconds| *seconds >= 1.0)? as i64, 0),
    }
}
