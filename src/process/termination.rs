//! Why a supervised process is terminated, and the timer that detects its timeout.

use std::time::{Duration, Instant, SystemTime};

/// The system has slept if the wall clock is ahead of the monotonic clock by more than this.
const SLEEP_DETECTION_THRESHOLD: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TerminationReason<StopReason> {
    Cancelled,
    TimedOut,
    /// The timeout elapsed, but the system slept for part of it.
    SystemSleep,
    /// By the `OutputHandler`.
    Requested(StopReason),
}

pub struct Timer {
    wall_start: SystemTime,
    /// Does not advance during system sleep.
    monotonic_start: Instant,
    timeout: Duration,
}

impl Timer {
    pub fn start(timeout: Duration) -> Self {
        Self { wall_start: SystemTime::now(), monotonic_start: Instant::now(), timeout }
    }

    /// Returns `None` before the timeout.
    pub fn check_expiry<StopReason>(&self) -> Option<TerminationReason<StopReason>> {
        let monotonic_elapsed = self.monotonic_start.elapsed();
        let elapsed = self.wall_start.elapsed().unwrap_or_default().max(monotonic_elapsed);
        let has_slept = elapsed > monotonic_elapsed + SLEEP_DETECTION_THRESHOLD;
        (elapsed >= self.timeout).then_some(if has_slept {
            TerminationReason::SystemSleep
        } else {
            TerminationReason::TimedOut
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timeout_during_system_sleep_is_distinguished() {
        let hour = Duration::from_secs(3600);
        let check_after_sleep =
            |timeout| Timer { wall_start: SystemTime::now() - hour, ..Timer::start(timeout) }.check_expiry::<()>();
        assert_eq!(
            (check_after_sleep(hour / 2), check_after_sleep(hour * 2)),
            (Some(TerminationReason::SystemSleep), None)
        );
        assert_eq!(Timer::start(Duration::ZERO).check_expiry::<()>(), Some(TerminationReason::TimedOut));
    }
}
