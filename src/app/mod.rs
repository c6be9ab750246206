//! One function per use case. They return values, and never print.

mod bad_config;
pub mod control;
pub mod dashboard;
pub mod doctor;
pub mod finish;
mod finish_retry;
pub mod github_actions;
pub mod guard;
pub mod history;
pub mod init;
pub mod install;
pub mod log_record;
pub mod notices;
mod options;
pub mod overnight;
pub mod repo_context;
pub mod sandbox;
pub mod schedule;
pub mod status;
pub mod stop;
pub mod tick;
pub mod totals;
pub mod usage;
pub mod verdict;
pub mod watch;
pub mod work;

pub use options::GlobalOptions;
