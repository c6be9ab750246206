//! External content, which a commit references but does not contain: submodules and Git LFS objects.
//!
//! For a work tree that has neither, no function here starts a process.

pub(super) mod lfs;
mod source;
pub(super) mod submodules;
mod tree_diff;

use std::path::Path;

use anyhow::Result;

use super::{ObjectCache, Remote, checkout::Checkout, work_tree::WorkTree};
use crate::domain::model::{Oid, hold::Hold};
use source::ExternalSource;

fn has_external_content(tree: &WorkTree) -> bool {
    submodules::has_submodules(tree) || lfs::uses_lfs(tree)
}

/// Checks out the external content of an issue's workspace. `base` is the head of the base branch. Returns warnings.
pub(super) fn check_out_from_remote(
    tree: &WorkTree,
    object_cache: &ObjectCache,
    remote: Remote,
    base: &Oid,
) -> Result<Vec<String>> {
    if !has_external_content(tree) {
        return Ok(Vec::new());
    }
    let repository = object_cache.open_temp_repo()?;
    let (checkout, remote) = (&object_cache.checkout, Some(remote));
    check_out(tree, &ExternalSource { object_cache, checkout, remote, trusted_commit: Some((&repository, base)) })
}

/// Checks out the external content of `tree`, which is a clone of `checkout`, and logs warnings. What `checkout` lacks
/// is fetched from its origin, without a token, if `uses_network`.
pub(super) fn check_out_from_checkout(
    tree: &WorkTree,
    checkout: &Path,
    trusted_revision: &str,
    uses_network: bool,
) -> Result<()> {
    if !has_external_content(tree) {
        return Ok(());
    }
    let url = uses_network.then(|| {
        let url = tree.git.get_origin_url(checkout).unwrap_or_default();
        checkout.join(&url).canonicalize().map_or(url, |path| path.display().to_string())
    });
    let source = ExternalSource {
        object_cache: &source::create_empty_cache(&tree.git, tree.git_path("modules/loop-cache")),
        checkout,
        remote: url.as_deref().map(|url| Remote { url, token: None }),
        trusted_commit: Some((&Checkout { git: &tree.git, path: checkout }, &Oid(trusted_revision.into()))),
    };
    check_out(tree, &source)?.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(())
}

/// Checks out the submodules and LFS files in the index of `tree`, recursively. Returns a warning for each that is
/// unavailable. A temporary failure of the repository's own server is an error.
fn check_out(tree: &WorkTree, source: &ExternalSource) -> Result<Vec<String>> {
    let mut warnings = Vec::from_iter(lfs::check_out_files(tree, source)?);
    warnings.extend(submodules::check_out_submodules(tree, source, &check_out)?);
    Ok(warnings)
}

/// Checks the pointers of the snapshot `tree_id`, which will be committed with `parents`. Returns the tree to commit,
/// and a hold for each pointer that must not be published.
pub(super) fn check_snapshot(tree: &WorkTree, tree_id: Oid, parents: &[Oid]) -> Result<(Oid, Vec<Hold>)> {
    if !has_external_content(tree) {
        return Ok((tree_id, Vec::new()));
    }
    let tree_id = submodules::restore_merged_pointers(tree, tree_id, parents)?;
    let changes = tree_diff::list_own_changes(tree, &tree_id, parents)?;
    let (tree_id, mut holds) = lfs::check_changes(tree, tree_id, &changes)?;
    holds.extend(submodules::find_dangling_pointers(tree, &changes)?);
    Ok((tree_id, holds))
}
