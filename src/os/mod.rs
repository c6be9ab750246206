//! The operating system: files, the clock, environment variables, signals and HTTP.

pub mod binaries;
pub mod clock;
pub mod environment;
pub mod file_system;
pub mod files;
pub mod http;
pub mod log_error;
pub mod poll;
pub mod progress;
pub mod prune;
pub mod secrets;
pub mod signals;
