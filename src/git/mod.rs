//! Git operations on the user's checkout and on the agents' workspaces.

mod binary_upload;
mod cache_pruning;
mod cache_repair;
mod checkout;
mod command;
mod content;
mod dry_run;
mod external;
mod identity;
mod ignore_rules;
mod index;
mod issue;
mod lfs_filter;
mod object_cache;
mod overnight;
mod publish;
mod raw_path;
mod rebase;
mod remote;
mod remote_error;
mod sanitize;
mod scratch;
mod snapshot;
mod special_files;
mod work_tree;

pub use command::Git;
pub use external::lfs::is_lfs_object_id;
pub use identity::Identity;
pub use issue::{IssueSnapshot, IssueWorkspace, JOB_TRAILER, PreparedWorkspace};
pub use object_cache::ObjectCache;
pub use overnight::{OvernightSnapshot, OvernightWorkspace};
pub use publish::PushOptions;
pub use remote::{BranchHeads, Branches, Remote};
pub use remote_error::RemoteErrorKind;
pub use scratch::ScratchCopy;
pub use special_files::HIDDEN_FILES_DIRECTORY;
