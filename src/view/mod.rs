//! Output formatting. Contains no decision logic.

pub mod control;
pub mod dashboard;
pub mod doctor;
pub mod github_actions;
pub mod guard;
pub mod history;
pub mod init;
pub mod install;
pub mod layout;
pub mod logging;
pub mod overnight;
pub mod schedule;
pub mod status;
pub mod terminal;
mod totals;
pub mod usage;
pub mod watch;
pub mod why;
