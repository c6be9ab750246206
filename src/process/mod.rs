//! Child processes: spawning, capturing output, timeouts, cancellation and reaping.
//!
//! Every function here blocks. Callers that need concurrency use one thread per job.

mod cancellation;
mod control;
pub mod lines;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
pub mod platform;
pub mod reaper;
mod sleep_inhibitor;
mod spawn;
mod supervisor;
mod termination;
mod tree;
pub mod unsupervised;

pub use cancellation::{CancellationToken, cancel_when, is_cancelled};
pub use control::ProcessControl;
pub use sleep_inhibitor::{SleepInhibitor, inhibit_sleep};
pub use supervisor::{OutputHandler, OutputStream, ProcessExit, ProcessSpec, run_supervised};
pub use termination::TerminationReason;
