//! Waiting for another process.

use std::time::Duration;

use loop_tick::os::poll::poll_until;

/// Bounds every wait, so that a hang fails its test. Long enough for a heavily loaded machine.
pub const TIMEOUT: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let result = poll_until(TIMEOUT, || condition().then_some(()));
    assert!(result.is_some(), "timed out after {TIMEOUT:?} waiting until {description}");
}
