//! Detects a scheduler that has stopped ticking. An idle tick writes nothing to GitHub, so this is a heuristic.

use chrono::TimeDelta;

use super::DashboardData;
use crate::{domain::model::Time, storage::repo_cache::TickLogEntry};

const MAX_INTERVAL_SAMPLES: usize = 20;
const MIN_INTERVAL_SAMPLES: usize = 3;
const MAX_MISSED_TICKS: i32 = 3;
/// Minimum inactivity before a warning. Hosted schedulers run late, and `loop watch` backs off when idle.
const MIN_INACTIVITY: TimeDelta = TimeDelta::hours(1);

/// The evidence that ticks were missed.
pub enum MissedTicks {
    /// This machine ticked regularly, and has stopped.
    Overdue { interval: TimeDelta, last_tick_age: TimeDelta },
    /// A job is ready to start, and no tick has started it.
    WorkNotStarted { last_activity_age: TimeDelta },
}

/// Returns the median interval between the latest `ticks`.
fn estimate_tick_interval(ticks: &[TickLogEntry]) -> Option<TimeDelta> {
    let mut intervals: Vec<_> =
        ticks.windows(2).rev().take(MAX_INTERVAL_SAMPLES).map(|pair| pair[1].timestamp - pair[0].timestamp).collect();
    intervals.sort();
    (intervals.len() >= MIN_INTERVAL_SAMPLES).then(|| intervals[intervals.len() / 2])
}

pub fn find_missed_ticks(data: &DashboardData) -> Option<MissedTicks> {
    let (overview, now) = (data.overview.as_ref()?, data.now);
    let state = &overview.state;
    // `loop watch` does not tick while a job runs, or before a known reset.
    let is_waiting_for_reset = overview.stop.as_ref().and_then(|stop| stop.until).is_some_and(|until| now < until);
    if !state.arming.is_armed(now) || is_waiting_for_reset || state.leases.iter().any(|lease| now < lease.deadline) {
        return None;
    }
    let last_tick = data.ticks.last().map(|tick| tick.timestamp + (now - data.machine_now));
    let last_job = state.history.jobs.last().map(|job| job.finished_at);
    let last_activity = last_tick.into_iter().chain(last_job).fold(state.arming.armed_at, Time::max);
    let max_job_duration = data.config.agent.get_max_timeout().to_time_delta() + MIN_INACTIVITY;
    let is_scheduled_elsewhere = last_job.zip(last_tick).is_some_and(|(job, tick)| job - tick > max_job_duration);
    let tick_interval = estimate_tick_interval(&data.ticks).filter(|_| !is_scheduled_elsewhere);
    if now - last_activity <= (tick_interval.unwrap_or_default() * MAX_MISSED_TICKS).max(MIN_INACTIVITY) {
        return None;
    }
    match tick_interval.zip(last_tick) {
        Some((interval, last_tick)) => Some(MissedTicks::Overdue { interval, last_tick_age: now - last_tick }),
        None => (overview.stop.is_none() && data.fetch_failure().is_none())
            .then(|| MissedTicks::WorkNotStarted { last_activity_age: now - last_activity }),
    }
}
