//! Repairs an index that is damaged, or that hides changes to files.

use std::path::Path;

use anyhow::Result;

use super::{
    command::Repository,
    raw_path::{RawPath, join_paths, split_fields, to_path_buf},
};
use crate::{
    domain::model::Oid,
    os::{files, log_error::LogError},
};

/// Rebuilds a missing or unreadable index from `commit`, ends a sparse checkout and clears `assume-unchanged`. No
/// existing file in `directory` is modified. Returns the paths of the index's gitlinks.
pub(super) fn repair_index(
    repository: &dyn Repository,
    git_dir: &Path,
    directory: &Path,
    commit: &Oid,
) -> Result<Vec<RawPath>> {
    for name in ["config.worktree", "info/sparse-checkout", "info/attributes"] {
        files::remove_if_present(&git_dir.join(name)).or_log("remove the sparse checkout's settings");
    }
    let list_entries = || repository.git(&["ls-files", "-z", "-v", "--stage"]).read_bytes();
    let index_path = git_dir.join("index");
    let entries = match index_path.is_file().then(list_entries).and_then(|entries| entries.or_log("read the index")) {
        Some(entries) => entries,
        None => {
            files::remove_if_present(&index_path)?;
            repository.git(&["read-tree", &commit.0]).run()?;
            list_entries()?
        }
    };
    let (mut gitlinks, mut flagged, mut missing) = (Vec::new(), Vec::new(), Vec::new());
    for entry in split_fields(&entries) {
        // `tag mode id stage`, a tab and the path. `S` is skip-worktree, and lower case is assume-unchanged.
        let Some(path) = entry.splitn(2, |byte| *byte == b'\t').nth(1) else { continue };
        if entry[2..].starts_with(b"160000") {
            gitlinks.push(path.to_vec());
        }
        if matches!(entry[0], b'S' | b's' | b'h') {
            flagged.push(path.to_vec());
            if entry[0] != b'h' && directory.join(to_path_buf(path)).symlink_metadata().is_err() {
                missing.push(path.to_vec());
            }
        }
    }
    if !flagged.is_empty() {
        // The files come first: without its flag, a missing file is a deletion.
        let checkout = ["checkout-index", "--ignore-skip-worktree-bits", "-z", "--stdin"];
        repository.git(&checkout).input(join_paths(&missing)).run()?;
        for flag in ["--no-skip-worktree", "--no-assume-unchanged"] {
            repository.git(&["update-index", flag, "-z", "--stdin"]).input(join_paths(&flagged)).run()?;
        }
    }
    Ok(gitlinks)
}
