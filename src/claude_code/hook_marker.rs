//! A file that shows that the hook ran in a session. The hook writes it, and the preflight reads it.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::Result;

use super::GuardFile;
use crate::{
    os::files::{self, Durability},
    storage::LoopHome,
};

/// The hook runs before a permission prompt, which the user may take minutes to answer.
const MARKER_TTL: Duration = Duration::from_secs(15 * 60);

fn get_marker_path(home: &LoopHome, session_id: &str) -> Result<PathBuf> {
    Ok(GuardFile::for_session(home, session_id)?.path().with_extension("seen"))
}

/// Records that the hook ran in `session_id`, whose permission mode is `permission_mode`.
pub fn write_hook_marker(home: &LoopHome, session_id: &str, permission_mode: &str) -> Result<()> {
    files::write_atomic(&get_marker_path(home, session_id)?, permission_mode.as_bytes(), Durability::Cache)
}

/// Returns the session's permission mode, if its hook ran within `MARKER_TTL`.
pub fn read_hook_marker(home: &LoopHome, session_id: &str) -> Option<String> {
    let path = get_marker_path(home, session_id).ok()?;
    let age = fs::metadata(&path).ok()?.modified().ok()?.elapsed().unwrap_or_default();
    fs::read_to_string(path).ok().filter(|_| age < MARKER_TTL)
}
