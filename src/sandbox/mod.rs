//! Confines the processes of a job: Landlock and seccomp on Linux, Seatbelt on macOS.
//!
//! The controller builds a [`SandboxPolicy`], and the launcher (`loop-hook confine`) applies it and executes the command.

mod builder;
pub mod denial;
mod job_context;
pub mod launcher;
#[cfg(target_os = "linux")]
mod linux;
mod policy;
mod readable_paths;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
mod support;
mod temporary_directory;
mod toolchains;
mod user_paths;

pub use builder::{allow_configured_paths, build_policy};
pub use job_context::{create_job_context, read_alternates};
pub use policy::SandboxPolicy;
pub use support::{UNSUPPORTED_REMEDY, check_support, describe_mechanism};
pub use temporary_directory::TemporaryDirectory;
pub use user_paths::{contains_home, get_home_directory, list_configured_paths};
