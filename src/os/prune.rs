//! Removes what old or killed processes left in a directory.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use super::log_error::LogError;

/// Lists the entries of `directory` that were last modified more than `retention` ago.
pub fn list_expired_entries(directory: &Path, retention: Duration) -> impl Iterator<Item = PathBuf> {
    list_expired_entries_with_prefix(directory, "", retention)
}

fn list_expired_entries_with_prefix(
    directory: &Path,
    prefix: &str,
    retention: Duration,
) -> impl Iterator<Item = PathBuf> {
    let get_age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let entries = entries.filter(move |entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
    entries.filter(move |entry| get_age(entry).is_some_and(|age| age > retention)).map(|entry| entry.path())
}

pub fn remove_expired_entries(directory: &Path, retention: Duration) {
    remove_expired_entries_with_prefix(directory, "", retention);
}

/// For a `directory` that also holds other entries than those whose name starts with `prefix`.
pub fn remove_expired_entries_with_prefix(directory: &Path, prefix: &str, retention: Duration) {
    for path in list_expired_entries_with_prefix(directory, prefix, retention) {
        let result = if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
        result.or_log("remove an expired entry");
    }
}
