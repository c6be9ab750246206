//! The delay of `loop watch` between ticks.

use chrono::TimeDelta;

use crate::domain::{
    issues::planner::{StopCode, StopReason},
    model::Time,
};

/// Maximum backoff, as a multiple of `base_interval`.
const MAX_IDLE_BACKOFF_FACTOR: i32 = 5;
const MAX_FAILURE_BACKOFF_FACTOR: i32 = 15;
/// Merges and notices continue while a limit is reached, and another machine may clear a backoff.
const MAX_SLEEP_DURATION: TimeDelta = TimeDelta::hours(1);
const MIN_SLEEP_DURATION: TimeDelta = TimeDelta::seconds(1);

/// `repeat_count` is the number of immediately preceding ticks that stopped for the same reason.
pub fn compute_poll_interval(stop: &StopReason, repeat_count: u32, base_interval: TimeDelta, now: Time) -> TimeDelta {
    let backoff = |max_factor: i32| base_interval * (1 << repeat_count.min(8)).min(max_factor);
    match (stop.code, stop.until) {
        // A job usually ends long before its deadline.
        (StopCode::InFlight, _) => base_interval,
        // `until` is based on GitHub's clock, so it may already be in the past locally.
        (_, Some(until)) if until < now => base_interval,
        (_, Some(until)) => (until - now + MIN_SLEEP_DURATION).min(MAX_SLEEP_DURATION),
        (StopCode::Idle | StopCode::AttemptBudget | StopCode::Disarmed | StopCode::Expired, _) => {
            backoff(MAX_IDLE_BACKOFF_FACTOR)
        }
        (reason, _) if reason.is_failure() => backoff(MAX_FAILURE_BACKOFF_FACTOR),
        _ => base_interval,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_interval_minutes(reason: StopCode, until_minute: Option<i64>, repeat_count: u32) -> i64 {
        let now = Time::default();
        let stop = StopReason {
            until: until_minute.map(|minute| now + TimeDelta::minutes(minute)),
            ..StopReason::new(reason, "")
        };
        compute_poll_interval(&stop, repeat_count, TimeDelta::minutes(1), now).num_minutes()
    }

    #[test]
    fn idle_and_failure_back_off_but_waiting_does_not() {
        let get_intervals =
            |reason| [0, 1, 2, 3, u32::MAX].map(|repeat_count| get_interval_minutes(reason, None, repeat_count));
        assert_eq!(get_intervals(StopCode::Waiting), [1; 5]);
        assert_eq!(get_intervals(StopCode::Idle), [1, 2, 4, 5, 5]);
        assert_eq!(get_intervals(StopCode::GithubUnavailable), [1, 2, 4, 8, 15]);
    }

    #[test]
    fn sleeps_until_reset_but_not_until_job_deadline() {
        assert_eq!(get_interval_minutes(StopCode::UsageBrake, Some(40), 0), 40);
        assert_eq!(get_interval_minutes(StopCode::DailyCeiling, Some(600), 0), 60);
        assert_eq!(get_interval_minutes(StopCode::UsageBrake, Some(-3), 0), 1);
        assert_eq!(get_interval_minutes(StopCode::InFlight, Some(40), 0), 1);
    }
}
