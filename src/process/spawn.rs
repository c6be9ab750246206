//! What supervised and unsupervised processes share: the runtime and the debug log.

use std::{ffi::OsStr, process::ExitStatus, time::Instant};

use anyhow::Result;

use crate::os::http::build_runtime;

/// Runs `future` on the calling thread, which must not be running asynchronous code.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = build_runtime()?;
    let result = runtime.block_on(future);
    // On Windows a pipe is read on a blocking thread, and dropping the runtime would wait until the pipe closes.
    runtime.shutdown_background();
    result
}

/// Arguments are not logged, because they can contain secrets or untrusted text.
pub fn log_exit(program: &OsStr, status: ExitStatus, started_at: Instant) {
    tracing::debug!(duration_ms = started_at.elapsed().as_millis(), "{} ended with {status}", program.display());
}
