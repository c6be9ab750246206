//! Checks for problems that would make unattended work fail, for `loop doctor` and the overnight preflight.

pub mod agent;
mod commands;
pub mod gates;
pub mod github;
pub mod host;
pub mod notifications;
pub mod preflight;
mod report;
pub mod sandbox;
pub mod scheduler;
mod status_line;

pub use gates::list_required_programs;
pub use report::{DoctorReport, sanitize_diagnostics};
pub use scheduler::run_trial;
