//! A job's private `TMPDIR`.

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use crate::{
    context::AppContext,
    os::{log_error::LogError, prune},
};

const NAME_PREFIX: &str = "loop-job-";
/// The path of a Unix socket is limited to 103 bytes on macOS, and Chromium appends 46 to `TMPDIR`.
const MAX_PARENT_BYTES: usize = 36;
/// Longer than any job, so an older directory belongs to a killed process.
const RETENTION: Duration = Duration::from_secs(8 * 86_400);

/// Removed when it is dropped.
pub struct TemporaryDirectory(PathBuf);

impl TemporaryDirectory {
    pub fn create(context: &AppContext) -> Result<Self> {
        let parent = context.variables.get("TMPDIR").map_or_else(env::temp_dir, PathBuf::from);
        let create_in = |parent: &Path| {
            prune::remove_expired_entries_with_prefix(parent, NAME_PREFIX, RETENTION);
            let mut builder = tempfile::Builder::new();
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
            builder.prefix(NAME_PREFIX).tempdir_in(parent)
        };
        let is_too_long = cfg!(unix) && parent.as_os_str().len() > MAX_PARENT_BYTES;
        let short_directory = is_too_long.then(|| create_in("/tmp".as_ref()).ok()).flatten();
        let directory = short_directory.map_or_else(|| create_in(&parent), Ok);
        Ok(Self(directory.with_context(|| format!("cannot create a directory in {}", parent.display()))?.keep()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TemporaryDirectory {
    fn drop(&mut self) {
        remove_tree(&self.0).or_log("remove a job's TMPDIR");
    }
}

/// Removes a file, a symlink or a directory, including read-only directories such as those of Go's module cache.
pub(super) fn remove_tree(path: &Path) -> std::io::Result<()> {
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(metadata) if !metadata.is_dir() => fs::remove_file(path),
        Ok(_) => fs::remove_dir_all(path).or_else(|_| {
            #[cfg(unix)]
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
            path.read_dir()?.try_for_each(|entry| remove_tree(&entry?.path()))?;
            fs::remove_dir(path)
        }),
    }
}
