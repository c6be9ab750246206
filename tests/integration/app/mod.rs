//! `loop init`, `loop watch`, logging, and the tick on GitHub Actions.

mod actions_recovery;
mod actions_reporting;
mod actions_workflow_state;
mod init;
mod logging;
mod watch;
