//! Repeats requests that are safe to repeat: reads, and requests that GitHub refused because their token was too new.

use std::time::Duration;

use super::{Error, GitHub, Result};

/// The delay before each retry of a read.
const READ_RETRY_DELAYS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];
/// A new installation token can take several seconds to reach all of GitHub's servers.
const NEW_TOKEN_RETRY_DELAYS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
/// Each of these can take the whole request timeout, so no retry follows this many in a row.
const MAX_CONSECUTIVE_TRANSPORT_ERRORS: u32 = 2;

impl GitHub {
    /// Repeats `send` after a transient error. `send` must be idempotent.
    pub(super) fn retry_idempotent<T>(&self, send: impl FnMut() -> Result<T>) -> Result<T> {
        self.retry_with_delays(&READ_RETRY_DELAYS, send, |error| {
            error.is_transient() && self.consecutive_transport_errors.get() < MAX_CONSECUTIVE_TRANSPORT_ERRORS
        })
    }

    /// Repeats `send` after a 401. This is safe for a write too, because a 401 means that nothing was applied.
    pub(super) fn retry_unauthorized<T>(&self, send: impl FnMut() -> Result<T>) -> Result<T> {
        self.retry_with_delays(&NEW_TOKEN_RETRY_DELAYS, send, |error| error.status() == Some(401))
    }

    fn retry_with_delays<T>(
        &self,
        delays: &[Duration],
        mut send: impl FnMut() -> Result<T>,
        is_retriable: impl Fn(&Error) -> bool,
    ) -> Result<T> {
        for delay in delays {
            match send() {
                Err(error) if is_retriable(&error) => {
                    tracing::debug!(%error, ?delay, "retrying the request");
                    self.sleep(*delay);
                }
                result => return result,
            }
        }
        send()
    }
}
