//! Checks the changes at LFS paths before they are published.

use std::{collections::HashSet, fs, path::Path};

use anyhow::Result;

use super::{
    objects::{self, LfsStorage, MAX_POINTER_BYTES},
    workspace::{get_storage, restore_contents, uses_lfs},
};
use crate::{
    domain::model::{Oid, hold::Hold},
    git::{
        command::Repository,
        external::tree_diff::{self, Change, Entry},
        work_tree::WorkTree,
    },
};

/// The content check reads an object into memory.
const MAX_SEARCHED_BYTES: u64 = 256 << 20;

/// Returns `tree_id`, which has `changes`, without what only the filter changed, and a hold for each changed file at an
/// LFS path that is not a pointer to an available object.
pub fn check_changes(tree: &WorkTree, tree_id: Oid, changes: &[Change]) -> Result<(Oid, Vec<Hold>)> {
    if !uses_lfs(tree) {
        return Ok((tree_id, Vec::new()));
    }
    restore_contents(tree)?;
    let lfs_changes = select_lfs_changes(tree, changes)?;
    let pointers = objects::read_pointers(tree, lfs_changes.iter().map(|change| change.entry.id.0.as_str()))?;
    let (storage, has_lfs) = (get_storage(tree), tree.git.has_lfs());
    let holds = lfs_changes.iter().filter_map(|Change { entry, .. }| {
        let reason = match pointers.get(&entry.id) {
            _ if !has_lfs => "is a Git LFS path, and git-lfs is not installed on the loop's machine; install it",
            None => "is a Git LFS path, but was staged without the filter; run `git add --renormalize` on it",
            Some(Some(object)) if !storage.contains(object) => {
                "is a Git LFS pointer whose object is not in the workspace; write the file's content instead"
            }
            Some(_) => return None,
        };
        Some(Hold { path: entry.path.clone(), reason: reason.into(), is_fixable_by_agent: has_lfs })
    });
    let holds = holds.collect();
    let moves_files_to_lfs = changes.iter().any(|change| change.entry.path.ends_with(".gitattributes"));
    let unedited_files = if moves_files_to_lfs { Vec::new() } else { find_unedited_files(tree, &lfs_changes)? };
    Ok((tree_diff::replace_entries(tree, tree_id, &unedited_files)?, holds))
}

/// Returns those of `changes` that put new content at an LFS path. A renamed pointer's object is on the remote.
fn select_lfs_changes<'a>(tree: &WorkTree, changes: &'a [Change]) -> Result<Vec<&'a Change>> {
    let old_ids: HashSet<_> = changes.iter().map(|change| &change.old_id).collect();
    let is_new_content = |change: &&Change| change.entry.is_regular_file() && !old_ids.contains(&change.entry.id);
    let changes = changes.iter().filter(is_new_content);
    let paths: String = changes.clone().flat_map(|change| [&change.entry.path, "\0"]).collect();
    let attributes = tree.git(&["check-attr", "-z", "--stdin", "filter"]).input(paths).read_paths()?;
    let lfs_paths: HashSet<_> =
        attributes.chunks_exact(3).filter(|fields| fields[2] == "lfs").map(|fields| &fields[0]).collect();
    Ok(changes.filter(|change| lfs_paths.contains(&change.entry.path)).collect())
}

/// The filter converts a file that was committed without it. Returns the old entry of each that is unchanged on disk.
fn find_unedited_files(tree: &WorkTree, changes: &[&Change]) -> Result<Vec<Entry>> {
    let is_candidate = |change: &&&Change| {
        let path = &change.entry.path;
        change.old_id.0.contains(|digit| digit != '0') && !path.contains('\n') && tree.path.join(path).is_file()
    };
    let changes = changes.iter().filter(is_candidate);
    // The `./` stops git from unquoting a name that starts with a quote.
    let paths: String = changes.clone().flat_map(|change| ["./", &change.entry.path, "\n"]).collect();
    let disk_ids = tree.git(&["hash-object", "--no-filters", "--stdin-paths"]).input(paths).read_text()?;
    let unedited = changes.zip(disk_ids.lines()).filter(|(change, disk_id)| change.old_id.0 == *disk_id);
    Ok(unedited.map(|(change, _)| Entry { id: change.old_id.clone(), ..change.entry.clone() }).collect())
}

/// Returns the content of the object that `blob` points to, if `storage_directory` has it and it is small enough.
pub fn read_object(storage_directory: &Path, blob: &[u8]) -> Option<Vec<u8>> {
    let id = objects::parse_pointer(Some(blob).filter(|blob| blob.len() as u64 <= MAX_POINTER_BYTES)?)?;
    let path = LfsStorage(storage_directory.to_owned()).get_path(&id);
    fs::symlink_metadata(&path).ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_SEARCHED_BYTES)?;
    fs::read(path).ok()
}
