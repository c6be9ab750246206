//! Unit tests of the brake, one file per topic.

mod decisions;
mod guard;
mod readings;
mod thresholds;

use chrono::TimeDelta;

use super::*;
use crate::domain::{
    config::Config,
    model::{Percent, Time, Usd},
    test_support::create_proptest_config,
};

fn parse_time(text: &str) -> Time {
    text.parse().unwrap()
}

/// Returns the time `minutes` after 00:00 UTC on Monday 4 January 2027.
fn time_at_minute(minutes: i64) -> Time {
    parse_time("2027-01-04T00:00:00Z") + TimeDelta::minutes(minutes)
}

const MINUTES_PER_DAY: i64 = 24 * 60;

fn percent(value: f64) -> Percent {
    value.try_into().unwrap()
}

fn usd(value: f64) -> Usd {
    value.try_into().unwrap()
}

fn window_usage(used_percent: f64, resets_at: Time) -> Option<WindowUsage> {
    Some(WindowUsage { percent: percent(used_percent), resets_at: Some(resets_at) })
}

fn five_hour_report(used_percent: f64, resets_at: Time) -> UsageReport {
    UsageReport { five_hour: window_usage(used_percent, resets_at), ..UsageReport::default() }
}

fn seven_day_report(used_percent: f64, resets_at: Time) -> UsageReport {
    UsageReport { seven_day: window_usage(used_percent, resets_at), ..UsageReport::default() }
}

fn record_reports(reports: &[UsageReport], now: Time) -> AccountUsage {
    let mut usage = AccountUsage::default();
    reports.iter().for_each(|report| usage.record_report(report, now));
    usage
}

fn parse_policy(toml: &str) -> BrakePolicy {
    BrakePolicy::from_config(&toml::from_str::<Config>(toml).unwrap())
}

fn get_decision(usage: &AccountUsage, now: Time) -> BrakeDecision {
    evaluate_brake(usage, &parse_policy(""), now).decision
}

fn wind_down(until: Time) -> BrakeDecision {
    BrakeDecision::WindDown { until }
}

fn stop(until: Time) -> BrakeDecision {
    BrakeDecision::Stop { until }
}
