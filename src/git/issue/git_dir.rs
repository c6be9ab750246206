//! Sanitizes a workspace's `.git` directory before each use, because the agent can write to it.

use std::fs;

use anyhow::Result;

use crate::{
    domain::model::Oid,
    git::{
        ObjectCache,
        snapshot::{self, Record},
        work_tree::{IGNORE_RULES, WorkTree, remove_if_exists},
    },
};

/// Entries retained between jobs: the objects, the index for a fast checkout, what setup downloaded, and which
/// ignored files are an agent's.
const PRESERVED_ENTRIES: [&str; 5] = ["objects", "index", "modules", "lfs", Record::IgnoredNewPaths.file_name()];

pub fn init_git_dir(tree: &WorkTree, object_cache: &ObjectCache) -> Result<()> {
    tree.reinitialize("sha1")?;
    remove_if_exists(&tree.git_path("shallow"))?;
    let alternates = [object_cache.objects_directory().as_os_str().as_encoded_bytes(), b"\n"].concat();
    Ok(fs::write(tree.git_path("objects/info/alternates"), alternates)?)
}

/// Resets `.git` to the tags and the `base` branch, with no remote to push to.
pub fn reset_git_dir(tree: &WorkTree, object_cache: &ObjectCache, base: &str, base_head: &Oid) -> Result<()> {
    if fs::symlink_metadata(tree.path.join(".git")).is_ok_and(|metadata| metadata.is_dir()) {
        for entry in fs::read_dir(tree.git_path(""))? {
            let entry = entry?;
            if !PRESERVED_ENTRIES.iter().any(|name| entry.file_name() == *name) {
                remove_if_exists(&entry.path())?;
            }
        }
    }
    init_git_dir(tree, object_cache)?;
    let references = object_cache.read_refs();
    let tags: String = references.split_inclusive('\n').filter(|line| line.contains(" refs/tags/")).collect();
    let base_refs = format!("{base_head} refs/heads/{base}\n{base_head} refs/remotes/origin/{base}\n");
    fs::write(tree.git_path("packed-refs"), base_refs + &tags)?;
    fs::create_dir_all(tree.git_path("refs/remotes/origin"))?;
    fs::write(tree.git_path("refs/remotes/origin/HEAD"), format!("ref: refs/remotes/origin/{base}\n"))?;
    tree.copy_ignore_rules(&object_cache.checkout)?;
    snapshot::record_initial_refs(tree)
}

/// Removes the agent's hooks and configuration and repairs `.git`, preserving its commits and index.
pub fn sanitize_git_dir(tree: &WorkTree, object_cache: &ObjectCache, branch: &str) -> Result<()> {
    init_git_dir(tree, object_cache)?;
    tree.remove_stale_locks(branch)?;
    if !tree.git_path(IGNORE_RULES).is_file() {
        tree.copy_ignore_rules(&object_cache.checkout)?;
    }
    Ok(())
}
