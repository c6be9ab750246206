//! Applies a job's commit to the current remote heads, without a checkout.

use anyhow::{Result, bail, ensure};

use super::{BranchHeads, command::Repository, object_cache::TempBareRepo};
use crate::domain::model::Oid;

#[derive(Clone, Copy)]
pub(super) struct RebaseOptions {
    /// True if the work branch did not exist when the job started.
    pub is_new_branch: bool,
    /// Also include the commits that the base has gained since the job started.
    pub updates_base: bool,
}

impl TempBareRepo<'_> {
    /// Returns the tree and parents of `commit` rebased onto the current branch head. Every parent is on the remote.
    pub(super) fn rebase_onto_head(
        &self,
        commit: &Oid,
        heads: &BranchHeads,
        options: RebaseOptions,
    ) -> Result<(Oid, Vec<Oid>)> {
        let (start, mut merged) = match &self.get_parents(commit)?[..] {
            [start] => (start.clone(), None),
            [start, merged] => (start.clone(), Some(merged.clone())),
            _ => bail!("the work does not build on the branch and its base"),
        };
        let is_start_on_base = heads.head.is_none() && self.is_ancestor(&start, &heads.base)?;
        let (onto, conflict_source) = match &heads.head {
            Some(head) => (head, "commits that were pushed to the branch during the job"),
            None if is_start_on_base && !options.updates_base => (&start, ""),
            None if is_start_on_base || options.is_new_branch => (&heads.base, "the current base branch"),
            None => bail!("the branch was deleted during the job"),
        };
        let mut tree_id = self.apply_diff(&start, &self.get_tree(commit)?, onto, conflict_source)?;
        if heads.head.is_some() && options.updates_base && merged.is_none() {
            merged = self.git(&["merge-base", &onto.0, &heads.base.0]).read_optional_oid()?;
        }
        if let Some(old_base) = &merged
            && (options.updates_base || !self.is_ancestor(old_base, &heads.base)?)
        {
            tree_id = self.apply_diff(old_base, &tree_id, &heads.base, "the current base branch")?;
            merged = Some(heads.base.clone());
        }
        let mut parents = vec![onto.clone()];
        if let Some(merged) = merged
            && !self.is_ancestor(&merged, onto)?
        {
            parents.push(merged);
        }
        Ok((tree_id, parents))
    }

    /// Returns the tree of `onto` with the diff from `start` to `tree_id` applied. With `start` as the merge base, a
    /// commit that was removed from the history of `onto` is not restored.
    fn apply_diff(&self, start: &Oid, tree_id: &Oid, onto: &Oid, conflict_source: &str) -> Result<Oid> {
        if onto == start {
            return Ok(tree_id.clone());
        }
        let create_child = |tree_id: &Oid| self.commit_tree(tree_id, std::slice::from_ref(start), "").read_oid();
        let (merged_tree, is_clean) =
            self.merge_trees(&create_child(&self.get_tree(onto)?)?, &create_child(tree_id)?)?;
        ensure!(is_clean, "it conflicts with {conflict_source}");
        Ok(merged_tree)
    }
}
