//! Waits until a sleeping run can continue.

use std::{thread, time::Duration};

use anyhow::Result;
use chrono::TimeDelta;

use super::{RunHandle, profiles, reservations};
use crate::{
    domain::overnight::StopCause,
    os::{log_error::LogError, signals},
    process::inhibit_sleep,
};

/// The wall clock is polled, because timers do not advance while the machine is suspended.
const WAKE_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// System sleep is inhibited while waiting for the five-hour window, but not for waits of several days.
const MAX_SLEEP_INHIBIT: TimeDelta = TimeDelta::hours(6);

/// Sleeps until the wake time or until the brake is released. Returns false if there is no wake time, or on a
/// signal.
pub(super) fn sleep_until_wake(handle: &mut RunHandle) -> Result<bool> {
    let is_short = handle.run().wake_at().is_some_and(|wake_time| wake_time - handle.now() <= MAX_SLEEP_INHIBIT);
    let _sleep_inhibitor = is_short.then(|| inhibit_sleep(&handle.context.variables));
    loop {
        handle.refresh()?;
        let Some(wake_time) = handle.run().wake_at().filter(|_| !signals::is_shutdown_requested()) else {
            return Ok(false);
        };
        if handle.now() >= wake_time || can_wake_early(handle).or_log("check the brake") == Some(true) {
            return Ok(true);
        }
        thread::sleep(WAKE_POLL_INTERVAL);
    }
}

/// Returns true if the brake or a `[machine]` limit was released, or the deadline has passed, such as after an edit of `STATE.json` or
/// `loop usage --forget`.
fn can_wake_early(handle: &RunHandle) -> Result<bool> {
    let budget = handle.directory().read_state()?.budget;
    let is_released = matches!(handle.run().stop_cause, Some(StopCause::Usage { .. }))
        && profiles::assess_usage(handle, &budget)?.decision.until().is_none();
    Ok(is_released
        || reservations::is_machine_limit_released(handle)?
        || handle.run().deadline(&budget).is_some_and(|deadline| deadline <= handle.now()))
}
