//! Repairs a damaged object cache in place. Every readable object is retained, because unpublished work may depend on
//! one that the remote no longer has.

use std::{fs, path::Path};

use anyhow::Result;

use super::{ObjectCache, command::Repository, object_cache::TempBareRepo};
use crate::{
    domain::model::Oid,
    os::{
        files::{self, Lock},
        log_error::LogError,
    },
};

/// In the output of `git fsck`, each of these precedes the path of a damaged loose object.
const DAMAGED_OBJECT_MESSAGES: [&str; 2] = ["object corrupt or missing: ", "hash-path mismatch, found at: "];

impl ObjectCache {
    /// Removes damaged files, and checks that the history of the cached refs and of `commits` is complete. Returns true
    /// if anything was damaged; the caller must then fetch. Reads every object, so call it only after a failure.
    pub fn repair(&self, commits: &[&Oid]) -> Result<bool> {
        if !self.directory.exists() {
            return Ok(false);
        }
        let _lock = Lock::acquire(&self.directory.join("repair.lock"))?;
        let mut is_damaged = !self.objects_directory().exists();
        files::create_directory(&self.objects_directory().join("pack"))?;
        let repository = self.open_temp_repo()?;
        let revisions: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
        let present_revisions =
            if repository.has_commits(commits).unwrap_or(false) { revisions } else { String::new() };
        let mut list_objects =
            repository.git(&["rev-list", "--objects", "--quiet", "--all", "--stdin"]).input(present_revisions);
        if !list_objects.output()?.status.success() {
            is_damaged = true;
            files::remove_if_present(&self.refs_path())?;
        }
        let repository = self.open_temp_repo()?;
        is_damaged |= remove_damaged_loose_objects(&repository)?;
        for pack in self.list_packs() {
            if !repository.git(&["index-pack", "--verify"]).arg(&pack).output()?.status.success() {
                is_damaged = true;
                salvage_pack(&repository, &pack)?;
            }
        }
        if is_damaged {
            // Without refs, the next fetch assumes no object to be present.
            files::remove_if_present(&self.refs_path())?;
        }
        Ok(is_damaged)
    }
}

/// Returns true if there were any. The exit status of `git fsck` is unusable: it also rejects malformed old commits.
fn remove_damaged_loose_objects(repository: &TempBareRepo) -> Result<bool> {
    let output = repository.git(&["fsck", "--no-dangling", "--no-full"]).output()?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let paths =
        stderr.lines().filter_map(|line| DAMAGED_OBJECT_MESSAGES.iter().find_map(|message| line.split_once(message)));
    let mut is_damaged = false;
    for path in paths.map(|(_, path)| Path::new(path)) {
        if path.starts_with(repository.object_cache.objects_directory()) {
            is_damaged |= files::remove_if_present(path)?;
        }
    }
    Ok(is_damaged)
}

/// Rebuilds the index of `pack`. If the pack itself is damaged, replaces it with its readable objects.
fn salvage_pack(repository: &TempBareRepo, pack: &Path) -> Result<()> {
    for extension in ["idx", "rev"] {
        files::remove_if_present(&pack.with_extension(extension))?;
    }
    if !repository.git(&["index-pack"]).arg(pack).output()?.status.success() {
        repository.git(&["unpack-objects", "-q", "-r"]).input(fs::read(pack)?).run().or_log("unpack a damaged pack");
        fs::remove_file(pack)?;
    }
    Ok(())
}
