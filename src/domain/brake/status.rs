//! Computes the brake decision from recorded usage: go, wind down or stop.

use std::{cmp::Ordering, fmt};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{
    AccountUsage, BrakePolicy, LimitKind, Metering, RESET_MARGIN, Threshold, UsageReading, UsageWindow,
    usage::READING_TTL,
};
use crate::domain::model::{Percent, Time, TimeZone, Usd, time};

const PROBE_RETRY_INTERVAL: TimeDelta = TimeDelta::minutes(30);

/// Ordered by severity, then by `until`. That is when work may resume.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "decision")]
pub enum BrakeDecision {
    Go,
    /// Start no new work, and finish the work in progress.
    WindDown {
        until: Time,
    },
    /// Deny high-cost tool calls.
    Stop {
        until: Time,
    },
}

impl BrakeDecision {
    fn severity(self) -> u8 {
        match self {
            Self::Go => 0,
            Self::WindDown { .. } => 1,
            Self::Stop { .. } => 2,
        }
    }

    pub fn until(self) -> Option<Time> {
        match self {
            Self::Go => None,
            Self::WindDown { until } | Self::Stop { until } => Some(until),
        }
    }

    pub fn is_stop(self) -> bool {
        matches!(self, Self::Stop { .. })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Go => "go",
            Self::WindDown { .. } => "wind-down",
            Self::Stop { .. } => "stop",
        }
    }
}

impl Ord for BrakeDecision {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.severity(), self.until()).cmp(&(other.severity(), other.until()))
    }
}

impl PartialOrd for BrakeDecision {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The data that a decision is based on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum UsageSource {
    Measured,
    /// Estimated from reported costs, because no usage reading is available.
    Estimated,
    Unknown,
}

/// The reading of a usage window and its current threshold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct WindowStatus {
    #[serde(flatten)]
    pub reading: UsageReading,
    pub brake_at: Threshold,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ViolationCause {
    Limit(LimitKind),
    Threshold { window: UsageWindow, percent: Percent, threshold: Threshold },
    Estimate { threshold: Threshold },
}

/// A limit or threshold that has been reached.
#[derive(Clone, Copy)]
struct Violation {
    cause: ViolationCause,
    is_hard: bool,
    until: Time,
}

/// Displays as one sentence with the cause, the resume time and the configuration key.
#[derive(Debug, Clone, PartialEq)]
pub struct BrakeStatus {
    pub decision: BrakeDecision,
    pub source: UsageSource,
    /// True if a usage probe must run before work starts. False while a reading blocks work, and for
    /// `PROBE_RETRY_INTERVAL` after a failed probe.
    pub needs_probe: bool,
    pub five_hour: Option<WindowStatus>,
    pub seven_day: Option<WindowStatus>,
    /// Total cost of the jobs without a usage reading in the last five hours.
    pub unmetered_cost: Usd,
    unmetered_cost_limit: Usd,
    cause: Option<ViolationCause>,
    timezone: TimeZone,
}

pub fn evaluate_brake(usage: &AccountUsage, policy: &BrakePolicy, now: Time) -> BrakeStatus {
    let usage = if policy.metering == Metering::Exempt { &AccountUsage::default() } else { usage };
    let [five_hour, seven_day] = UsageWindow::ALL.map(|window| {
        let reading = usage.current_reading(window, now)?;
        Some(WindowStatus { reading, brake_at: policy.compute_threshold(window, reading.resets_at, now) })
    });
    let limits = usage.active_limits(now).map(|limit| Violation {
        cause: ViolationCause::Limit(limit.kind),
        is_hard: true,
        until: limit.resets_at + RESET_MARGIN,
    });
    let windows = UsageWindow::ALL.into_iter().zip([five_hour, seven_day]);
    let mut violations: Vec<Violation> = windows
        .filter_map(|(window, window_status)| check_threshold(window, window_status?, policy))
        .chain(limits)
        .collect();

    let can_estimate = policy.metering == Metering::Full && violations.is_empty();
    let probe_failed = usage.probe_failed_at.is_some_and(|failed_at| (now - failed_at).abs() < PROBE_RETRY_INTERVAL);
    let is_fresh = |WindowStatus { reading, .. }| now - reading.seen_at < READING_TTL && now < reading.resets_at;
    let unmetered_cost: Usd = usage.unmetered_costs(now).map(|cost| cost.usd).sum();
    let is_unmetered = !unmetered_cost.is_zero() || (five_hour.is_none() && probe_failed);
    let source = if can_estimate && is_unmetered {
        UsageSource::Estimated
    } else if five_hour.is_some() || !violations.is_empty() {
        UsageSource::Measured
    } else {
        UsageSource::Unknown
    };
    if policy.metering == Metering::Full && is_unmetered {
        violations.extend(check_estimated_usage(usage, five_hour, policy, now));
    }

    let most_severe = violations.iter().max_by_key(|violation| (violation.is_hard, violation.until));
    let decision = match violations.iter().map(|violation| violation.until).max() {
        None => BrakeDecision::Go,
        Some(until) if most_severe.is_some_and(|violation| violation.is_hard) => BrakeDecision::Stop { until },
        Some(until) => BrakeDecision::WindDown { until },
    };
    BrakeStatus {
        decision,
        source,
        needs_probe: can_estimate && !probe_failed && (is_unmetered || !five_hour.is_some_and(is_fresh)),
        five_hour,
        seven_day,
        unmetered_cost,
        unmetered_cost_limit: policy.brake.blind_usd,
        cause: most_severe.map(|violation| violation.cause),
        timezone: policy.timezone,
    }
}

fn check_threshold(
    window: UsageWindow,
    WindowStatus { reading, brake_at }: WindowStatus,
    policy: &BrakePolicy,
) -> Option<Violation> {
    let UsageReading { percent, resets_at, .. } = reading;
    let is_hard = percent >= policy.brake.hard_at;
    let threshold = if is_hard { Threshold { percent: policy.brake.hard_at, key: "brake.hard_at" } } else { brake_at };
    let until = match window {
        UsageWindow::FiveHour => resets_at + RESET_MARGIN,
        UsageWindow::SevenDay => policy.weekly_resume_time(percent, resets_at),
    };
    (percent >= threshold.percent).then_some(Violation {
        cause: ViolationCause::Threshold { window, percent, threshold },
        is_hard,
        until,
    })
}

/// Adds the unmetered costs to the last reading, scaled so that `brake.blind_usd` equals `brake.hard_at`. Each cost,
/// and the reading, expires with its own window.
fn check_estimated_usage(
    usage: &AccountUsage,
    five_hour: Option<WindowStatus>,
    policy: &BrakePolicy,
    now: Time,
) -> Option<Violation> {
    let window_duration = UsageWindow::FiveHour.duration();
    let brake = &policy.brake;
    let percent_at = |time: Time| {
        let measured_percent =
            usage.current_reading(UsageWindow::FiveHour, time).map_or(0.0, |reading| reading.percent.into());
        let spent: Usd = usage.unmetered_costs(time).map(|cost| cost.usd).sum();
        // A `brake.blind_usd` of 0 gives a non-finite result, which counts as `hard_at`.
        Percent::try_from(measured_percent + f64::from(spent) / f64::from(brake.blind_usd) * f64::from(brake.hard_at))
            .unwrap_or(brake.hard_at)
    };
    let window_start = usage.unmetered_costs(now).map(|cost| cost.recorded_at).min().unwrap_or(now);
    let threshold = five_hour.map_or_else(
        || policy.compute_threshold(UsageWindow::FiveHour, window_start + window_duration, now),
        |window_status| window_status.brake_at,
    );
    let percent = percent_at(now);
    let is_hard = percent >= brake.hard_at;
    (is_hard || percent >= threshold.percent).then(|| {
        let expiry_times = usage.unmetered_costs(now).map(|cost| cost.recorded_at + window_duration);
        let expiry_times = expiry_times
            .chain(five_hour.map(|window_status| window_status.reading.resets_at))
            .map(|expiry_time| expiry_time + RESET_MARGIN);
        let until = expiry_times.filter(|expiry_time| percent_at(*expiry_time) < threshold.percent).min();
        Violation {
            cause: ViolationCause::Estimate { threshold },
            is_hard,
            until: until.unwrap_or(now + PROBE_RETRY_INTERVAL),
        }
    })
}

impl BrakeStatus {
    /// The configuration key that blocks work, if any. Unlike the `Display` output, it is safe to post publicly.
    pub fn config_key(&self) -> Option<&'static str> {
        match self.cause? {
            ViolationCause::Limit(_) => None,
            ViolationCause::Threshold { threshold, .. } => Some(threshold.key),
            ViolationCause::Estimate { .. } => Some("brake.blind_usd"),
        }
    }
}

impl fmt::Display for BrakeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let estimate_message = format_args!(
            "There is no usage signal, so the brake is estimating: {} in five hours against brake.blind_usd ({})",
            self.unmetered_cost, self.unmetered_cost_limit
        );
        match (self.cause, self.source) {
            (Some(ViolationCause::Limit(LimitKind::Rejected)), _) => {
                f.write_str("The account's usage limit was reached")
            }
            (Some(ViolationCause::Limit(LimitKind::Overage)), _) => {
                f.write_str("The account is drawing on paid extra usage")
            }
            (
                Some(ViolationCause::Threshold {
                    window,
                    percent,
                    threshold: Threshold { percent: threshold_percent, key },
                }),
                _,
            ) => {
                write!(f, "The {window} window is at {percent}, which reaches {key} ({threshold_percent})")
            }
            (Some(ViolationCause::Estimate { threshold: Threshold { percent, key } }), _) => {
                write!(f, "{estimate_message}, which reaches {key} ({percent})")
            }
            (None, UsageSource::Estimated) => f.write_fmt(estimate_message),
            (None, UsageSource::Measured) => f.write_str("Usage is under the brake"),
            (None, UsageSource::Unknown) => f.write_str("There is no reading for the current five-hour window"),
        }?;
        match self.decision.until() {
            Some(until) => write!(f, "; work resumes {}.", time::format_local_time(until, self.timezone)),
            None => f.write_str("."),
        }
    }
}
