//! Removes the entries of a `.git` directory that are neither files nor directories.

use std::path::Path;

use anyhow::Result;

use super::work_tree::remove_if_exists;
use crate::os::files;

/// The directory in `.git` with the ignored files that are moved out of the work tree while the gates run.
pub const HIDDEN_FILES_DIRECTORY: &str = "loop-hidden-files";
/// The directory in `.git` with the records of submodules, and their files during a reset. It is retained between jobs.
pub(super) const SUBMODULE_STATE_DIRECTORY: &str = "modules/loop";

/// Removes each symlink, through which git would read or write outside the workspace, and each FIFO, which would block.
pub(super) fn remove_special_files(directory: &Path) -> Result<()> {
    for entry in files::list_entries(directory) {
        let file_type = entry.file_type()?;
        // The files of a work tree may be symlinks.
        let has_work_tree_files =
            entry.file_name() == HIDDEN_FILES_DIRECTORY || directory.ends_with(SUBMODULE_STATE_DIRECTORY);
        if file_type.is_dir() && !has_work_tree_files {
            remove_special_files(&entry.path())?;
        } else if !file_type.is_dir() && !file_type.is_file() {
            remove_if_exists(&entry.path())?;
        }
    }
    Ok(())
}
