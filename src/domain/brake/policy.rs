//! Brake thresholds: `brake_at`, lowered by `keep_free` and `pace_week` to reserve usage for the user.

use chrono::{DurationRound, TimeDelta};
use serde::{Deserialize, Serialize};

use super::{RESET_MARGIN, UsageWindow};
use crate::domain::{
    config::{self, Billing, Config},
    model::{Percent, Time, TimeZone},
};

const DAYS_PER_WEEK: i64 = 7;

/// What the brake does when there is no usage reading.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Metering {
    /// Requests a probe, and estimates from cost if the probe fails.
    Full,
    /// Uses only recorded readings. For `command` agents and `--no-dispatch`.
    #[serde(rename = "known-only")]
    RecordedOnly,
    /// Like `RecordedOnly`, for Claude with API billing. If an API key is set, usage windows do not apply.
    #[serde(rename = "by-token")]
    ApiBilling,
    /// No usage window applies. For a `command` agent or a session with API billing.
    Exempt,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BrakePolicy {
    pub brake: config::BrakeConfig,
    #[serde(rename = "zone")]
    pub timezone: TimeZone,
    pub metering: Metering,
}

/// The usage percentage at which work winds down, and the configuration key that sets it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Threshold {
    pub percent: Percent,
    pub key: &'static str,
}

impl BrakePolicy {
    pub fn from_config(config: &Config) -> Self {
        let metering = match (config.meters_usage(), config.agent.kind.has_usage_windows()) {
            (true, _) => Metering::Full,
            (false, true) => Metering::ApiBilling,
            (false, false) if config.agent.billing == Billing::Api => Metering::Exempt,
            (false, false) => Metering::RecordedOnly,
        };
        Self { brake: config.brake.clone(), timezone: config.budget.timezone, metering }
    }

    /// Disables the probe and the estimate.
    pub fn with_recorded_only(self) -> Self {
        if self.metering == Metering::Full { Self { metering: Metering::RecordedOnly, ..self } } else { self }
    }

    /// The policy for an interactive session on a subscription, to which `agent.billing` does not apply.
    pub fn for_session(self) -> Self {
        let is_api_billed = matches!(self.metering, Metering::ApiBilling | Metering::Exempt);
        if is_api_billed { Self { metering: Metering::RecordedOnly, ..self } } else { self }
    }

    pub(super) fn compute_threshold(&self, window: UsageWindow, resets_at: Time, now: Time) -> Threshold {
        let lowered = match window {
            UsageWindow::FiveHour => self
                .overlaps_keep_free(resets_at - window.duration(), resets_at)
                .then_some(Threshold { percent: self.brake.keep_free_at, key: "brake.keep_free_at" }),
            UsageWindow::SevenDay => self.brake.pace_week.then(|| {
                let day = ((now - (resets_at - window.duration())).num_days() + 1).clamp(1, DAYS_PER_WEEK);
                Threshold { percent: self.daily_threshold(day), key: "brake.pace_week" }
            }),
        };
        let base_threshold = Threshold { percent: self.brake.brake_at, key: "brake.brake_at" };
        lowered.filter(|lowered| lowered.percent < base_threshold.percent).unwrap_or(base_threshold)
    }

    /// Returns the time at which a seven-day window at `percent` is below its threshold again.
    pub(super) fn weekly_resume_time(&self, percent: Percent, resets_at: Time) -> Time {
        let first_day_below_threshold = (1..=DAYS_PER_WEEK).find(|day| percent < self.daily_threshold(*day));
        first_day_below_threshold
            .map_or(resets_at + RESET_MARGIN, |day| resets_at - TimeDelta::days(DAYS_PER_WEEK + 1 - day))
    }

    fn daily_threshold(&self, day: i64) -> Percent {
        Percent::try_from(f64::from(self.brake.brake_at) * day as f64 / DAYS_PER_WEEK as f64).unwrap_or_default()
    }

    /// Tests the local time of every minute in `start..end`, which is correct across daylight saving transitions.
    fn overlaps_keep_free(&self, start: Time, end: Time) -> bool {
        let minute = TimeDelta::minutes(1);
        let minutes = std::iter::successors(start.duration_trunc(minute).ok(), |time| Some(*time + minute));
        let is_kept_free = |local_time| self.brake.keep_free.iter().any(|time_range| time_range.contains(local_time));
        !self.brake.keep_free.is_empty()
            && self.timezone.to_local_times(minutes.take_while(|time| *time < end)).any(is_kept_free)
    }
}
