//! The recorded usage of an account, and the rules for merging conflicting reports.

mod session;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{LimitKind, UsageLimit, UsageReport, UsageWindow, WindowUsage, report::MAX_POSSIBLE_USAGE};
use crate::domain::model::{Percent, Time, Usd};

/// Work resumes this long after a reset, to allow for clock skew.
pub const RESET_MARGIN: TimeDelta = TimeDelta::minutes(2);
/// An older reading needs a probe, because other devices may have used the account since.
pub(super) const READING_TTL: TimeDelta = TimeDelta::minutes(10);
/// Parallel responses complete out of order, so a reading that is lower by at most this many percentage points may be
/// stale.
const OUT_OF_ORDER_TOLERANCE_PERCENT: f64 = 5.0;
/// A later reset time is invalid, for example milliseconds reported as seconds.
const MAX_RESET_DELAY: TimeDelta = TimeDelta::days(35);
/// How long a limit without a reset time stays active.
const DEFAULT_LIMIT_DURATION: TimeDelta = TimeDelta::hours(1);
const MAX_TRACKED_SESSIONS: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsageReading {
    pub percent: Percent,
    pub resets_at: Time,
    pub seen_at: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ActiveLimit {
    pub kind: LimitKind,
    pub window: Option<UsageWindow>,
    pub resets_at: Time,
}

/// A cost that is not included in any reading.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct UnmeteredCost {
    #[serde(rename = "at")]
    pub recorded_at: Time,
    pub usd: Usd,
    /// The guarded session or subagent that it belongs to. `None` for a job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    conversation_id: Option<String>,
}

/// The cumulative totals of a session. They increase only when the model responds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionActivity {
    pub api_milliseconds: u64,
    pub cost: Usd,
}

/// The last status line input of a session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct SessionSnapshot {
    id: String,
    activity: SessionActivity,
    report: UsageReport,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccountUsage {
    five_hour: Option<UsageReading>,
    seven_day: Option<UsageReading>,
    limits: Vec<ActiveLimit>,
    #[serde(rename = "blind_costs")]
    unmetered_costs: Vec<UnmeteredCost>,
    pub(super) probe_failed_at: Option<Time>,
    /// Ordered from least to most recently active.
    sessions: Vec<SessionSnapshot>,
}

fn is_current(resets_at: Time, now: Time) -> bool {
    now < resets_at + RESET_MARGIN
}

fn validate_reset_time(resets_at: Option<Time>, now: Time) -> Option<Time> {
    resets_at.filter(|resets_at| *resets_at <= now + MAX_RESET_DELAY)
}

impl AccountUsage {
    /// Returns the reading of `window`, unless it has expired at `now`.
    pub fn current_reading(&self, window: UsageWindow, now: Time) -> Option<UsageReading> {
        let stored = match window {
            UsageWindow::FiveHour => self.five_hour,
            UsageWindow::SevenDay => self.seven_day,
        };
        stored.filter(|reading| is_current(reading.resets_at, now) && reading.percent <= MAX_POSSIBLE_USAGE)
    }

    pub(super) fn active_limits(&self, now: Time) -> impl Iterator<Item = ActiveLimit> {
        self.limits.iter().copied().filter(move |limit| is_current(limit.resets_at, now))
    }

    pub(super) fn unmetered_costs(&self, now: Time) -> impl Iterator<Item = UnmeteredCost> {
        self.unmetered_costs
            .iter()
            .filter(move |cost| is_current(cost.recorded_at + UsageWindow::FiveHour.duration(), now))
            .cloned()
    }

    /// Records a `report` that comes directly from an API response.
    pub fn record_report(&mut self, report: &UsageReport, now: Time) {
        for window in UsageWindow::ALL {
            if let Some(window_usage) = report.window_usage(window) {
                self.merge_reading(window, window_usage, true, now);
            }
        }
        if let Some(limit) = report.limit {
            self.merge_limit(limit, now);
        }
    }

    /// Returns true if `activity` and `report` equal the last status line input of `session_id`.
    pub fn is_duplicate_report(&self, session_id: &str, activity: SessionActivity, report: &UsageReport) -> bool {
        self.sessions
            .iter()
            .any(|snapshot| snapshot.id == session_id && snapshot.activity == activity && snapshot.report == *report)
    }

    /// Records a status line `report`. An idle session repeats stale values, so a session can lower a reading only if
    /// `activity` has increased since its last report.
    pub fn record_status_line(&mut self, session_id: &str, activity: SessionActivity, report: &UsageReport, now: Time) {
        let previous = self
            .sessions
            .iter()
            .position(|snapshot| snapshot.id == session_id)
            .map(|index| self.sessions.remove(index));
        let has_new_response = previous.as_ref().is_some_and(|previous| {
            activity.api_milliseconds > previous.activity.api_milliseconds || activity.cost > previous.activity.cost
        });
        for window in UsageWindow::ALL {
            let is_new_reading = has_new_response
                || previous
                    .as_ref()
                    .is_none_or(|previous| previous.report.window_usage(window) != report.window_usage(window));
            if let Some(window_usage) = report.window_usage(window).filter(|_| is_new_reading) {
                self.merge_reading(window, window_usage, has_new_response, now);
            }
        }
        self.sessions.push(SessionSnapshot { id: session_id.into(), activity, report: *report });
        self.sessions.drain(..self.sessions.len().saturating_sub(MAX_TRACKED_SESSIONS));
    }

    /// Adds the cost of a job's responses that had no reading to the estimate.
    pub fn record_unmetered_cost(&mut self, usd: Usd, now: Time) {
        if !usd.is_zero() {
            self.unmetered_costs = self
                .unmetered_costs(now)
                .chain([UnmeteredCost { recorded_at: now, usd, conversation_id: None }])
                .collect();
        }
    }

    pub fn record_failed_probe(&mut self, now: Time) {
        self.probe_failed_at = Some(now);
    }

    fn merge_reading(&mut self, window: UsageWindow, window_usage: WindowUsage, is_fresh: bool, now: Time) {
        let stored = self.current_reading(window, now);
        let resets_at = validate_reset_time(window_usage.resets_at, now)
            .or(stored.map(|stored| stored.resets_at))
            .unwrap_or(now + window.duration());
        let mut new_reading = UsageReading { percent: window_usage.percent, resets_at, seen_at: now };
        if !is_current(resets_at, now) {
            return;
        }
        match stored {
            Some(stored) if (resets_at - stored.resets_at).abs() <= RESET_MARGIN => {
                if !is_fresh && new_reading.percent <= stored.percent {
                    return;
                }
                let decrease = f64::from(stored.percent) - f64::from(new_reading.percent);
                if decrease <= OUT_OF_ORDER_TOLERANCE_PERCENT {
                    new_reading.percent = new_reading.percent.max(stored.percent);
                }
            }
            // A fresh reading of an earlier, unexpired window belongs to a different account, and replaces the stored
            // one.
            Some(stored) if resets_at < stored.resets_at && !(is_fresh && now < resets_at) => return,
            _ => {}
        }
        if is_fresh {
            self.limits
                .retain(|limit| limit.window != Some(window) || new_reading.percent >= Percent::from_integer(100));
        }
        match window {
            UsageWindow::SevenDay => self.seven_day = Some(new_reading),
            UsageWindow::FiveHour => {
                self.five_hour = Some(new_reading);
                if is_fresh {
                    self.unmetered_costs.clear();
                    self.probe_failed_at = None;
                }
            }
        }
    }

    fn merge_limit(&mut self, UsageLimit { kind, window, resets_at }: UsageLimit, now: Time) {
        let resets_at = validate_reset_time(resets_at, now);
        // A job's result repeats the rejection from its event stream, but without the reset time.
        if resets_at.is_none() && self.active_limits(now).next().is_some() {
            return;
        }
        // A rejection applies even if `resets_at` is in the past.
        let resets_at = resets_at.unwrap_or(now + DEFAULT_LIMIT_DURATION).max(now);
        let (same_window_limits, mut other_limits): (Vec<_>, Vec<_>) =
            self.active_limits(now).partition(|limit| limit.window == window);
        let resets_at = same_window_limits.iter().map(|limit| limit.resets_at).fold(resets_at, Time::max);
        other_limits.push(ActiveLimit { kind, window, resets_at });
        self.limits = other_limits;
    }
}
