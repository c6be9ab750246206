//! Comparing, editing and merging trees, without a checkout.

use anyhow::{Context, Result};

use crate::{
    domain::model::Oid,
    git::{
        command::Repository,
        raw_path::{RawPath, format_path, split_fields},
        work_tree::{WorkTree, remove_if_exists},
    },
};

const ABSENT_MODE: &str = "000000";
const GITLINK_MODE: &str = "160000";

/// A path that differs between two trees.
pub struct TreeChange {
    pub path: RawPath,
    pub old_mode: String,
    pub new_mode: String,
    pub old_id: String,
    pub new_id: String,
}

impl TreeChange {
    pub fn is_addition(&self) -> bool {
        self.old_mode == ABSENT_MODE
    }

    pub fn adds_gitlink(&self) -> bool {
        self.new_mode == GITLINK_MODE && self.old_mode != GITLINK_MODE
    }
}

pub fn diff_trees(tree: &WorkTree, old: &Oid, new: &Oid) -> Result<Vec<TreeChange>> {
    let output = tree.git(&["diff-tree", "-r", "-z", "--ignore-submodules=none", &old.0, &new.0]).read_bytes()?;
    let fields: Vec<&[u8]> = split_fields(&output).collect();
    let parse_change = |pair: &[&[u8]]| {
        // `:old-mode new-mode old-id new-id status`, then the path.
        let header = format_path(&pair[0][1..]);
        let mut columns = header.split(' ').map(String::from);
        let (old_mode, new_mode) = (columns.next()?, columns.next()?);
        let (old_id, new_id) = (columns.next()?, columns.next()?);
        Some(TreeChange { path: pair[1].to_vec(), old_mode, new_mode, old_id, new_id })
    };
    fields.chunks_exact(2).map(|pair| parse_change(pair).context("cannot parse git diff-tree's output")).collect()
}

/// Returns `tree_id` with the old side of each of `changes`.
pub fn revert_changes(tree: &WorkTree, tree_id: &Oid, changes: &[TreeChange]) -> Result<Oid> {
    if changes.is_empty() {
        return Ok(tree_id.clone());
    }
    remove_if_exists(&tree.git_path("loop-edit-index.lock"))?;
    remove_if_exists(&tree.git_path("loop-edit-index"))?;
    let git = |arguments: &[&str]| tree.git(arguments).env("GIT_INDEX_FILE", tree.git_path("loop-edit-index"));
    let format_entry = |change: &TreeChange| {
        [format!("{} {}\t", change.old_mode, change.old_id).as_bytes(), &change.path, b"\0"].concat()
    };
    git(&["read-tree", &tree_id.0]).run()?;
    git(&["update-index", "-z", "--index-info"])
        .input(changes.iter().flat_map(format_entry).collect::<Vec<_>>())
        .run()?;
    git(&["write-tree"]).read_oid()
}

/// Creates a commit with an empty message, which distinguishes it from the agent's commits.
pub fn create_commit(tree: &WorkTree, tree_id: &Oid, parents: &[Oid]) -> Result<Oid> {
    tree.commit_tree(tree_id, parents, "").read_oid()
}

pub struct MergedTree {
    /// Has conflict markers unless `conflicts` is `None`.
    pub tree_id: Oid,
    pub conflicts: Option<Vec<RawPath>>,
}

pub fn merge_commits(tree: &WorkTree, ours: &Oid, theirs: &Oid) -> Result<MergedTree> {
    let arguments = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories"];
    let (output, is_clean) = tree.git(&arguments).arg(&ours.0).arg(&theirs.0).output_with_status()?;
    let mut fields = split_fields(&output);
    let tree_id = Oid(format_path(fields.next().context("git merge-tree printed no tree id")?));
    Ok(MergedTree { tree_id, conflicts: (!is_clean).then(|| fields.map(Vec::from).collect()) })
}

/// Merges the trees of `ours` and `theirs`, with the commit `merge_base` as their only common ancestor.
pub fn merge_with_base(tree: &WorkTree, merge_base: &Oid, ours: &Oid, theirs: &Oid) -> Result<MergedTree> {
    let reparent = |side: &Oid| create_commit(tree, &Oid(format!("{side}^{{tree}}")), std::slice::from_ref(merge_base));
    merge_commits(tree, &reparent(ours)?, &reparent(theirs)?)
}
