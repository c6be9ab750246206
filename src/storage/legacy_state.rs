//! Reads the state files that the legacy shell implementation left in a checkout.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{
    domain::{issues::state::legacy_import::LegacyState, model::UserError},
    os::files::{self, Durability},
};

const LOG_FILE: &str = "loop-ticks.jsonl";
const ARMING_FILE: &str = "loop-arming.json";
const ATTEMPTS_FILE: &str = "loop-issue-attempts.json";
const DAILY_USAGE_FILE: &str = "loop-daily-ceiling.json";
const IMPORT_MARKER_FILE: &str = "loop-tick-adopted";

fn find_pending_import(root: &Path) -> Option<PathBuf> {
    let directory = root.join(".claude/state");
    let has_state_files =
        [LOG_FILE, ARMING_FILE, ATTEMPTS_FILE, DAILY_USAGE_FILE].iter().any(|name| directory.join(name).exists());
    (has_state_files && !directory.join(IMPORT_MARKER_FILE).exists()).then_some(directory)
}

pub fn read_legacy_state(root: &Path) -> Result<Option<LegacyState>, UserError> {
    let Some(directory) = find_pending_import(root) else { return Ok(None) };
    Ok(Some(LegacyState {
        arming: files::read_json(&directory.join(ARMING_FILE))?.unwrap_or_default(),
        attempts: files::read_json(&directory.join(ATTEMPTS_FILE))?.unwrap_or_default(),
        day: files::read_json(&directory.join(DAILY_USAGE_FILE))?.unwrap_or_default(),
    }))
}

/// Prevents the legacy files from arming the loop again if the state branch is lost.
pub fn mark_imported(root: &Path) -> Result<()> {
    let marker_content = b"loop-tick keeps this loop's state on GitHub now, and no longer reads the files here.\n";
    find_pending_import(root).map_or(Ok(()), |directory| {
        files::write_atomic(&directory.join(IMPORT_MARKER_FILE), marker_content, Durability::Synced)
    })
}
