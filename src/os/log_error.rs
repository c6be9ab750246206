//! Makes an error that the caller can do without visible in the diagnostic log.

use std::{fmt::Display, panic::Location};

pub trait LogError<T> {
    /// Like [`Result::ok`], but logs the error at debug level. `operation` completes "failed to ...".
    fn or_log(self, operation: &str) -> Option<T>;
}

impl<T, E: Display> LogError<T> for Result<T, E> {
    #[track_caller]
    fn or_log(self, operation: &str) -> Option<T> {
        let location = Location::caller();
        self.inspect_err(|error| tracing::debug!(%location, "failed to {operation}: {error:#}")).ok()
    }
}
