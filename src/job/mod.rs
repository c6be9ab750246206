//! The one job pipeline. Issue jobs, overnight tasks and council members differ only in their [`JobSpec`], their
//! [`JobWorkspace`] and what they do with the result.

mod gates;
mod holds;
mod log_store;
mod pipeline;
mod spec;
mod turns;
mod workspace;

pub use gates::restore_hidden_files;
pub use log_store::LogStore;
pub use pipeline::{record_backup_notes, record_error, run_job};
pub use spec::JobSpec;
pub use workspace::{JobWorkspace, SnapshotStatus, UntrackedWorkspace};
