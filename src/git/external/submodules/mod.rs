//! Submodules. The controller checks them out itself: `git submodule update` would follow URLs that the agent wrote.

mod checkout;
mod gitmodules;
mod inspect;
mod submodule;
mod url;

pub(super) use checkout::check_out_submodules;
pub use checkout::remove_submodules;
pub(super) use inspect::{find_dangling_pointers, restore_merged_pointers};
pub use inspect::{prepare_snapshot, track_setup};
pub(super) use submodule::has_submodules;
