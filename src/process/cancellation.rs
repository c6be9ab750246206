//! Connects cancellation tokens to sources that send no notification.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

pub use tokio_util::sync::CancellationToken;

use crate::os::signals;

const CONDITION_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Like [`CancellationToken::is_cancelled`], but never lags behind a termination signal. Use it to classify the failure
/// of a child process, which the same signal may have killed.
pub fn is_cancelled(token: &CancellationToken) -> bool {
    signals::propagate_shutdown();
    token.is_cancelled()
}

/// Calls `operation` with a child of `parent` that is also cancelled once `condition` returns true, as when a stop
/// marker appears on disk. `condition` is checked before `operation` starts, and then every 100 ms.
pub fn cancel_when<T>(
    parent: &CancellationToken,
    condition: impl Fn() -> bool + Sync,
    operation: impl FnOnce(&CancellationToken) -> T,
) -> T {
    let token = parent.child_token();
    let check_condition = || {
        if !token.is_cancelled() && condition() {
            token.cancel();
        }
    };
    check_condition();
    thread::scope(|scope| {
        // Dropping the sender stops the thread, also if `operation` panics.
        let (_sender, receiver) = mpsc::channel::<()>();
        scope.spawn(move || {
            while receiver.recv_timeout(CONDITION_POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                check_condition();
            }
        });
        operation(&token)
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;
    use crate::os::poll::poll_until;

    #[test]
    fn condition_that_already_holds_cancels_child_but_not_parent() {
        let parent = CancellationToken::new();
        assert!(cancel_when(&parent, || true, CancellationToken::is_cancelled));
        assert!(!parent.is_cancelled());
    }

    #[test]
    fn condition_is_polled_during_operation() {
        let is_stopped = AtomicBool::new(false);
        let operation = |token: &CancellationToken| {
            assert!(!token.is_cancelled());
            is_stopped.store(true, Ordering::Relaxed);
            poll_until(Duration::from_secs(60), || token.is_cancelled().then_some(()))
        };
        assert!(cancel_when(&CancellationToken::new(), || is_stopped.load(Ordering::Relaxed), operation).is_some());
    }
}
