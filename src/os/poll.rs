//! Waiting for a condition that has no notification, such as another process releasing a file lock.

use std::{
    thread,
    time::{Duration, Instant},
};

const FIRST_INTERVAL: Duration = Duration::from_millis(1);
const MAX_INTERVAL: Duration = Duration::from_millis(50);

/// Calls `check` until it returns `Some`. Returns `None` once `timeout` has elapsed.
pub fn poll_until<T>(timeout: Duration, mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let (started_at, mut interval) = (Instant::now(), FIRST_INTERVAL);
    loop {
        match check() {
            None if started_at.elapsed() < timeout => thread::sleep(interval),
            result => return result,
        }
        interval = (interval * 2).min(MAX_INTERVAL);
    }
}
