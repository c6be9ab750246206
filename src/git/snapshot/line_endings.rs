//! Finds the changes that git makes by normalizing the line endings of a file that the agent did not edit.

use std::collections::HashSet;

use anyhow::Result;

use super::{
    findings::Baseline,
    trees::{TreeChange, diff_trees},
};
use crate::{
    domain::model::Oid,
    git::{
        command::Repository,
        raw_path::{RawPath, split_fields, to_path_buf},
        work_tree::WorkTree,
    },
};

/// Returns those of `changes`, from the job's commit to `tree_id`, that only alter line endings, and that neither the
/// file on disk nor the base has.
pub fn find_normalizations(
    tree: &WorkTree,
    baseline: &Baseline,
    tree_id: &Oid,
    mut changes: Vec<TreeChange>,
) -> Result<Vec<TreeChange>> {
    changes.retain(|change| change.old_mode == change.new_mode && change.new_mode.starts_with("100"));
    if changes.is_empty() {
        return Ok(changes);
    }
    let numstat = tree.git(&["diff-tree", "-r", "-z", "--numstat", "--diff-filter=M", "--ignore-cr-at-eol"]);
    let output = numstat.arg(&baseline.head.0).arg(&tree_id.0).read_bytes()?;
    let edited_paths: HashSet<&[u8]> = split_fields(&output)
        .filter(|entry| !entry.starts_with(b"0\t0\t"))
        .filter_map(|entry| entry.splitn(3, |byte| *byte == b'\t').nth(2))
        .collect();
    changes.retain(|change| {
        !edited_paths.contains(&change.path[..])
            && !change.path.contains(&b'\n')
            && tree.path.join(to_path_buf(&change.path)).is_file()
    });
    if changes.is_empty() {
        return Ok(changes);
    }
    // The `./` stops git from unquoting a name that starts with a quote.
    let paths: Vec<u8> = changes.iter().flat_map(|change| [b"./", &change.path[..], b"\n"].concat()).collect();
    let disk_ids = tree.git(&["hash-object", "--no-filters", "--stdin-paths"]).input(paths).read_text()?;
    let differs_from_base: HashSet<RawPath> =
        diff_trees(tree, baseline.base, tree_id)?.into_iter().map(|change| change.path).collect();
    let is_normalization =
        |(change, disk_id): &(TreeChange, &str)| change.new_id != *disk_id && differs_from_base.contains(&change.path);
    Ok(changes.into_iter().zip(disk_ids.lines()).filter(is_normalization).map(|(change, _)| change).collect())
}
