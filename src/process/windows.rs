//! Process management on Windows.

use std::process::Child;

pub const SHELL: [&str; 2] = ["cmd", "/C"];
pub const SLEEP_INHIBITOR: &[&str] = &[];
pub const ADOPTS_ORPHANS: bool = false;

pub fn start_new_session() {}

pub fn become_reaper() {}

pub fn hide_own_environment() {}

pub fn wait_for_child(mut child: Child) -> i32 {
    child.wait().ok().and_then(|status| status.code()).unwrap_or(1)
}

pub fn has_no_descendants() -> bool {
    false
}
