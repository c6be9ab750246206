//! Overnight runs.

mod content;
mod crash_recovery;
mod headless;
mod preflight;
mod session;
mod stopping;
mod waiting;
