//! Git LFS: real files in a workspace, and pointers with uploaded objects on the remote.

mod objects;
mod snapshot;
mod transfer;
mod workspace;

pub use objects::is_lfs_object_id;
pub(super) use snapshot::check_changes;
pub use snapshot::read_object;
pub use transfer::upload_objects;
pub(super) use workspace::{check_out_files, uses_lfs};
pub use workspace::{configure_agent_filter, export_to_checkout, export_to_directory, import_files};
