//! Parses Codex's `RateLimitSnapshot` into the brake's windows.

use serde_json::Value;

use crate::domain::{
    brake::{UsageReport, UsageWindow, WindowUsage, parse_window_usage},
    model::Time,
};

/// The limit that all models share. Others apply to one model each.
const ACCOUNT_LIMIT_ID: &str = "codex";
/// A longer window counts as the seven-day window.
const MAX_SHORT_WINDOW_MINUTES: u64 = 24 * 60;
const WINDOW_KEYS: [(&str, UsageWindow); 2] =
    [("primary", UsageWindow::FiveHour), ("secondary", UsageWindow::SevenDay)];

/// Identifies each window by its duration, because `primary` is the weekly window on a plan that has only that one.
pub fn parse_rate_limits(snapshot: &Value) -> UsageReport {
    if snapshot["limitId"].as_str().is_some_and(|limit_id| limit_id != ACCOUNT_LIMIT_ID) {
        return UsageReport::default();
    }
    let [five_hour, seven_day] = UsageWindow::ALL.map(|window| {
        let matching = WINDOW_KEYS.into_iter().filter(|(key, default_window)| {
            let minutes = snapshot[key]["windowDurationMins"].as_u64();
            let is_short = minutes.map(|minutes| minutes <= MAX_SHORT_WINDOW_MINUTES);
            is_short.map_or(*default_window == window, |is_short| is_short == (window == UsageWindow::FiveHour))
        });
        let readings = matching.filter_map(|(key, _)| parse_window(&snapshot[key]));
        readings.max_by_key(|reading| reading.percent)
    });
    UsageReport { five_hour, seven_day, limit: None }
}

/// Returns the latest reset time of the windows that are at 100%, for any limit.
pub fn find_exhausted_reset_time(snapshot: &Value) -> Option<Time> {
    let readings = WINDOW_KEYS.into_iter().filter_map(|(key, _)| parse_window(&snapshot[key]));
    readings.filter(|reading| f64::from(reading.percent) >= 100.0).filter_map(|reading| reading.resets_at).max()
}

fn parse_window(fields: &Value) -> Option<WindowUsage> {
    parse_window_usage(&fields["usedPercent"], 1.0, &fields["resetsAt"])
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;
    use serde_json::json;

    use super::*;

    fn build_window(percent: u64, minutes: Option<u64>) -> Value {
        json!({"usedPercent": percent, "windowDurationMins": minutes, "resetsAt": 1_800_000_000 + percent})
    }

    fn parse_percents(snapshot: Value) -> [Option<f64>; 2] {
        let report = parse_rate_limits(&snapshot);
        UsageWindow::ALL.map(|window| report.window_usage(window).map(|usage| usage.percent.into()))
    }

    #[test]
    fn window_is_identified_by_duration_then_by_position() {
        let cases = [
            ([Some(300), Some(10_080)], [Some(10.0), Some(20.0)]),
            ([Some(10_080), Some(300)], [Some(20.0), Some(10.0)]),
            ([Some(10_080), Some(43_200)], [None, Some(20.0)]),
            ([None, None], [Some(10.0), Some(20.0)]),
        ];
        for ([primary, secondary], expected) in cases {
            let snapshot = json!({"primary": build_window(10, primary), "secondary": build_window(20, secondary)});
            assert_eq!(parse_percents(snapshot), expected);
        }
    }

    #[test]
    fn null_window_is_no_reading() {
        assert_eq!(parse_percents(json!({"limitId": "codex", "primary": null, "secondary": null})), [None, None]);
    }

    #[test]
    fn limit_of_one_model_gives_a_reset_time_but_no_reading() {
        let snapshot =
            json!({"limitId": "other", "primary": build_window(100, Some(300)), "secondary": build_window(20, None)});
        assert_eq!(find_exhausted_reset_time(&snapshot), DateTime::from_timestamp(1_800_000_100, 0));
        assert_eq!(parse_percents(snapshot), [None, None]);
    }
}
