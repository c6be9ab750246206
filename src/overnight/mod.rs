//! Overnight runs: one state machine, with a Claude Code session driver and a headless driver.

mod brake;
mod caller;
pub mod control;
mod council_round;
mod documents;
mod driver_lock;
mod event_log;
mod guard;
mod handle;
mod headless;
pub mod intake;
mod jobs;
mod journal;
mod ledger_check;
mod notifications;
pub mod overview;
pub mod preflight;
mod registry;
mod report;
mod reservations;
mod run_ledger;
pub mod session;
mod sleep;
mod state_file;
mod task;
mod transitions;
mod workspace;
pub mod worst_case;

pub use caller::Caller;
pub use event_log::{EventLog, RunDirectory};
pub use handle::RunHandle;
pub use headless::{HeadlessDriver, StartReason};
pub use preflight::PreflightInput;
pub use registry::{RunListing, list_runs, wake_due_runs};
pub use session::SessionDriver;
pub use state_file::RunStatusFile;
