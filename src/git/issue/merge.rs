//! The merges that precede a job, and their conflicts.

use std::{collections::HashSet, fs};

use anyhow::Result;

use super::{IssueSnapshot, progress::ActiveJob};
use crate::{
    domain::model::Oid,
    git::{BranchHeads, command::Repository, snapshot, work_tree::WorkTree},
};

/// Applies `unpushed_commit` to the checked-out branch, then merges the base if `merges_base`.
pub fn begin_job(
    tree: &WorkTree,
    branch: &str,
    heads: &BranchHeads,
    unpushed_commit: Option<&Oid>,
    merges_base: bool,
) -> Result<ActiveJob> {
    let start = heads.start();
    let (mut head, mut conflicts) = (start.clone(), Vec::new());
    if let Some(unpushed_commit) = unpushed_commit {
        conflicts = run_merge_command(tree, &["cherry-pick", "--no-commit", "--mainline=1", &unpushed_commit.0])?;
        let mut parents = tree.get_parents(unpushed_commit)?;
        parents[0] = start.clone();
        if conflicts.is_empty() {
            let tree_id = tree.git(&["write-tree"]).read_oid()?;
            head = tree.commit_tree(&tree_id, &parents, &tree.get_message(unpushed_commit)?).read_oid()?;
            tree.reset_branch(branch, &head)?;
        } else if let Some(merged) = parents.get(1) {
            fs::write(tree.git_path("MERGE_HEAD"), format!("{merged}\n"))?;
        }
    }
    let conflicts_are_local = !conflicts.is_empty();
    if merges_base && conflicts.is_empty() {
        conflicts = run_merge_command(tree, &["merge", "--no-commit", "--no-ff", &heads.base.0])?;
    }
    let initial_tree = if conflicts.is_empty() { tree.get_tree(&head)? } else { snapshot::write_workspace_tree(tree)? };
    let (branch, start, base) = (branch.into(), start.clone(), heads.base.clone());
    Ok(ActiveJob { branch, start, base, head, initial_tree, conflicts, conflicts_are_local })
}

/// A merge restarts when the branch moves. Restores the earlier resolutions of files that have not changed upstream
/// since.
pub fn restore_resolutions(tree: &WorkTree, outdated: &IssueSnapshot, job: &ActiveJob) -> Result<()> {
    let old_job = &outdated.job;
    let diff_paths = |a: &Oid, b: &Oid| tree.git(&["diff-tree", "-r", "-z", "--name-only", &a.0, &b.0]).read_paths();
    if job.conflicts.is_empty() || job.conflicts_are_local != old_job.conflicts_are_local {
        return Ok(());
    }
    let changed_upstream: HashSet<_> = [diff_paths(&old_job.start, &job.start)?, diff_paths(&old_job.base, &job.base)?]
        .into_iter()
        .flatten()
        .collect();
    let mut resolved = diff_paths(&old_job.initial_tree, &outdated.tree_id)?;
    resolved.retain(|path| !changed_upstream.contains(path));
    if resolved.is_empty() {
        return Ok(());
    }
    let paths = resolved.join("\0");
    // `git restore` does not delete a file that is still unmerged in the index.
    tree.git(&["update-index", "--add", "--remove", "-z", "--stdin"]).input(paths.clone()).run()?;
    let restore = ["restore", "--staged", "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul", "--source"];
    tree.git(&restore).arg(&outdated.tree_id.0).env("GIT_LITERAL_PATHSPECS", "1").input(paths).run()
}

/// Runs a merge or cherry-pick, and returns the conflicted paths.
fn run_merge_command(tree: &WorkTree, arguments: &[&str]) -> Result<Vec<String>> {
    let result = tree.git(arguments).run();
    let conflicts = list_unmerged_paths(tree)?;
    if conflicts.is_empty() { result.map(|()| conflicts) } else { Ok(conflicts) }
}

fn list_unmerged_paths(tree: &WorkTree) -> Result<Vec<String>> {
    tree.git(&["diff", "--name-only", "--diff-filter=U", "-z"]).read_paths()
}

/// Not every conflict has markers, so for an interrupted agent the index is checked as well.
pub fn find_unresolved_conflicts(
    tree: &WorkTree,
    job: &ActiveJob,
    tree_id: &Oid,
    is_finished: bool,
) -> Result<Vec<String>> {
    if job.conflicts.is_empty() {
        return Ok(Vec::new());
    }
    let mut conflicted = tree.find_matching_files(tree_id, "-E", &["^(<{7}|>{7}) "])?;
    if !is_finished || *tree_id == job.initial_tree {
        conflicted.extend(list_unmerged_paths(tree)?);
    }
    Ok(job.conflicts.iter().filter(|path| conflicted.contains(*path)).cloned().collect())
}
