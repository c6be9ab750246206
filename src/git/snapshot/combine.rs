//! Combines the versions of the work into one commit.

use std::slice;

use anyhow::Result;

use super::{
    findings::{Baseline, Candidate, Findings},
    history::{find_fork_point, list_reset_origins},
    trees::{create_commit, diff_trees, merge_commits, merge_with_base, revert_changes},
};
use crate::{
    domain::model::Oid,
    git::{
        command::Repository,
        raw_path::{RawPath, format_path},
        work_tree::WorkTree,
    },
};

pub struct Combination<'a> {
    tree: &'a WorkTree,
    baseline: &'a Baseline<'a>,
    /// Descends from `baseline.start`.
    pub commit: Oid,
}

impl<'a> Combination<'a> {
    /// Starts from `commit`, the state of the work branch. If the agent rewrote that branch, as with a reset or a
    /// rebase, the published changes that it dropped are restored: a rewrite is not a certain request to delete them.
    pub fn new(tree: &'a WorkTree, baseline: &'a Baseline, commit: &Oid, findings: &mut Findings) -> Result<Self> {
        let find_merge_base = |other: &Oid| tree.git(&["merge-base", &commit.0, &other.0]).read_optional_oid();
        let merge_base = find_merge_base(baseline.start)?;
        if merge_base.as_ref() == Some(baseline.start) {
            return Ok(Self { tree, baseline, commit: commit.clone() });
        }
        let original_tree = tree.get_tree(commit)?;
        let Some(merge_base) = merge_base else {
            // The agent replaced the repository, or amended its root commit, so only the files are meaningful.
            let origins = list_reset_origins(tree, baseline.start).into_iter();
            let ranges = origins.map(|origin| (origin, baseline.start.clone()));
            let tree_id = restore_changes(tree, &original_tree, ranges, findings)?;
            let commit = create_commit(tree, &tree_id, slice::from_ref(baseline.head))?;
            return Ok(Self { tree, baseline, commit });
        };
        let mut sides = vec![baseline.start.clone()];
        if let Some(merged_base) = find_merge_base(baseline.base)?
            && !tree.is_ancestor(&merged_base, baseline.start)?
        {
            sides.push(merged_base);
        }
        let list_ranges = |side: &Oid| {
            let origins = list_reset_origins(tree, side).into_iter().filter(|origin| *origin != merge_base);
            [merge_base.clone()].into_iter().chain(origins).map(|origin| (origin, side.clone())).collect::<Vec<_>>()
        };
        let tree_id = restore_changes(tree, &original_tree, sides.iter().flat_map(list_ranges), findings)?;
        Ok(Self { tree, baseline, commit: create_commit(tree, &tree_id, &[commit.clone(), baseline.start.clone()])? })
    }

    /// Returns the combination with the changes of `commit`, or the conflicting paths.
    fn merge(&self, commit: &Oid) -> Result<Result<Oid, Vec<RawPath>>> {
        let tree = self.tree;
        if tree.is_ancestor(commit, &self.commit)? {
            return Ok(Ok(self.commit.clone()));
        }
        if tree.is_ancestor(&self.commit, commit)? {
            return Ok(Ok(commit.clone()));
        }
        let (merged, parents) = if tree.is_ancestor(self.baseline.start, commit)? {
            (merge_commits(tree, &self.commit, commit)?, vec![self.commit.clone(), commit.clone()])
        } else {
            // The agent checked out other code. Only what it changed there is work.
            let Some(fork_point) = find_fork_point(tree, self.baseline, commit)? else { return Ok(Err(Vec::new())) };
            (merge_with_base(tree, &fork_point, &self.commit, commit)?, vec![self.commit.clone()])
        };
        match merged.conflicts {
            Some(paths) => Ok(Err(paths)),
            None => create_commit(tree, &merged.tree_id, &parents).map(Ok),
        }
    }

    /// Returns `commit` with the published changes that it has in its history but, after a reset, not in its files.
    fn restore_after_resets(&self, commit: &Oid, findings: &mut Findings) -> Result<Oid> {
        let tree = self.tree;
        if tree.is_ancestor(self.baseline.start, commit)? || tree.is_ancestor(commit, &self.commit)? {
            return Ok(commit.clone());
        }
        let Some(fork_point) = find_fork_point(tree, self.baseline, commit)? else { return Ok(commit.clone()) };
        let ranges = list_reset_origins(tree, &fork_point).into_iter().map(|origin| (origin, fork_point.clone()));
        let original_tree = tree.get_tree(commit)?;
        let tree_id = restore_changes(tree, &original_tree, ranges, findings)?;
        if tree_id == original_tree {
            Ok(commit.clone())
        } else {
            create_commit(tree, &tree_id, slice::from_ref(commit))
        }
    }

    /// Adds the changes of `candidate`, or holds the work if they conflict.
    pub fn add_candidate(&mut self, candidate: &Candidate, findings: &mut Findings) -> Result<()> {
        match self.merge(&self.restore_after_resets(&candidate.commit, findings)?)? {
            Ok(commit) => self.commit = commit,
            Err(paths) => {
                let Candidate { description, commit } = candidate;
                let reason = format!(
                    "{description} (commit {commit}) cannot be merged with the rest of the work; \
                     apply the changes that are needed to the files of the workspace"
                );
                findings.add_hold(&paths.first().map(|path| format_path(path)).unwrap_or_default(), reason);
                findings.add_omission(candidate);
            }
        }
        Ok(())
    }

    /// Returns those of `candidates` that have changes which are neither in the combination nor in another candidate.
    pub fn find_omitted(&self, candidates: Vec<Candidate>) -> Result<Vec<Candidate>> {
        let mut omitted: Vec<Candidate> = Vec::new();
        'candidates: for candidate in candidates {
            if let Ok(merged) = self.merge(&candidate.commit)?
                && self.tree.get_tree(&merged)? == self.tree.get_tree(&self.commit)?
            {
                continue;
            }
            for other in &mut omitted {
                if self.tree.is_ancestor(&other.commit, &candidate.commit)? {
                    *other = candidate;
                    continue 'candidates;
                }
                if self.tree.is_ancestor(&candidate.commit, &other.commit)? {
                    continue 'candidates;
                }
            }
            omitted.push(candidate);
        }
        Ok(omitted)
    }
}

/// Returns `original_tree` with the changes of each (ancestor, commit) of `ranges`, and holds each path that it changes.
fn restore_changes(
    tree: &WorkTree,
    original_tree: &Oid,
    ranges: impl Iterator<Item = (Oid, Oid)>,
    findings: &mut Findings,
) -> Result<Oid> {
    let mut tree_id = original_tree.clone();
    for (ancestor, commit) in ranges {
        let merged = merge_with_base(tree, &ancestor, &tree_id, &commit)?;
        // A conflict means that the agent changed the same lines, so its version stands.
        let conflicts = merged.conflicts.unwrap_or_default();
        let mut changes = diff_trees(tree, &tree_id, &merged.tree_id)?;
        changes.retain(|change| conflicts.contains(&change.path));
        tree_id = revert_changes(tree, &merged.tree_id, &changes)?;
    }
    for change in diff_trees(tree, original_tree, &tree_id)? {
        let reason = "rewriting the branch's history dropped a published change, which has been restored; \
                      to remove it, edit the file or use `git revert`";
        findings.add_hold(&format_path(&change.path), reason.into());
    }
    Ok(tree_id)
}
