//! Finds conflict markers that the work adds.

use anyhow::Result;

use super::findings::Baseline;
use crate::{
    domain::model::Oid,
    git::{
        command::Repository,
        raw_path::{RawPath, split_fields, to_path_buf},
        work_tree::WorkTree,
    },
};

/// Git uses 8 characters where a rename is involved.
const MARKER_PATTERN: &str = "^(<{7,8}|>{7,8}) ";

/// Returns the files of `tree_id` with more marker lines than they have on the published branch and on the base.
pub fn find_new_markers(tree: &WorkTree, baseline: &Baseline, tree_id: &Oid) -> Result<Vec<RawPath>> {
    let diff = tree.git(&["diff-tree", "-r", "-z", "--name-only", "--text", "-M", "--diff-filter=d", "-G"]);
    let output = diff.arg(MARKER_PATTERN).arg(&baseline.start.0).arg(&tree_id.0).read_bytes()?;
    let mut paths = Vec::new();
    for path in split_fields(&output) {
        let count_markers = |revision: &Oid| -> Result<usize> {
            let grep = tree.git(&["grep", "-h", "--text", "-E", MARKER_PATTERN, &revision.0, "--"]);
            Ok(memchr::memchr_iter(b'\n', &grep.arg(to_path_buf(path)).output_with_status()?.0).count())
        };
        if count_markers(tree_id)? > count_markers(baseline.start)?.max(count_markers(baseline.base)?) {
            paths.push(path.to_vec());
        }
    }
    Ok(paths)
}
