//! Where external content comes from.

use std::path::{Path, PathBuf};

use crate::{
    domain::model::Oid,
    git::{Git, ObjectCache, Remote, command::Repository},
};

pub struct ExternalSource<'a> {
    /// Downloads are stored next to its objects.
    pub object_cache: &'a ObjectCache,
    /// A work tree of the same repository, whose submodules and LFS objects are reused.
    pub checkout: &'a Path,
    /// `None` disables network access.
    pub remote: Option<Remote<'a>>,
    /// The commit whose `.gitmodules` and `.lfsconfig` the agent did not write, and a repository that has it.
    pub trusted_commit: Option<(&'a dyn Repository, &'a Oid)>,
}

/// Returns a cache in `directory` that borrows no objects from a checkout.
pub fn create_empty_cache(git: &Git, directory: PathBuf) -> ObjectCache {
    ObjectCache::new(git.clone(), directory.clone(), &directory.join("no-checkout"))
}

impl ExternalSource<'_> {
    pub(super) fn get_cache_path(&self, name: &str) -> PathBuf {
        self.object_cache.objects_directory().with_file_name(name)
    }
}
