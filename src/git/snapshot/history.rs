//! The commits that the agent created, and the branches and stashes that name them.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
};

use anyhow::Result;

use super::{
    findings::{Baseline, Candidate},
    records::Record,
    trees::{create_commit, merge_commits},
};
use crate::{
    domain::model::Oid,
    git::{command::Repository, raw_path::format_path, remote::is_object_id, work_tree::WorkTree},
    os::files,
};

const MAX_RESET_ORIGINS: usize = 100;

/// Commits that are reachable from a ref or a reflog, and that the job was not given and no snapshot has seen.
pub struct NewCommits {
    commits: HashSet<String>,
    /// Those that are not the parent of another.
    pub tips: Vec<Oid>,
}

/// Records the tags and remote branches, so that their commits are never taken for the agent's.
pub fn record_initial_refs(tree: &WorkTree) -> Result<()> {
    if tree.git_path(Record::InitialRefs.file_name()).exists() {
        return Ok(());
    }
    let ids = tree.git(&["rev-parse", "--tags", "--remotes"]).read_text()?;
    Record::InitialRefs.write(tree, &ids.lines().map(Vec::from).collect::<Vec<_>>())
}

/// Formats the commits that the job was given, and those in `records`, as exclusions for `rev-list --stdin`.
fn format_exclusions(tree: &WorkTree, baseline: &Baseline, records: &[Record]) -> String {
    let recorded = records.iter().flat_map(|record| record.read(tree)).map(|id| format_path(&id));
    recorded.chain([baseline.head.0.clone(), baseline.base.0.clone()]).map(|id| format!("^{id}\n")).collect()
}

/// Returns the newest ancestor of `commit` that the job was given, or `None` if their histories are unrelated.
pub fn find_fork_point(tree: &WorkTree, baseline: &Baseline, commit: &Oid) -> Result<Option<Oid>> {
    let rev_list = tree.git(&["rev-list", "--ignore-missing", "--boundary", "--topo-order", "--stdin", &commit.0]);
    let output = rev_list.input(format_exclusions(tree, baseline, &[Record::InitialRefs])).read_text()?;
    let boundaries: Vec<&str> = output.lines().filter_map(|line| line.strip_prefix('-')).collect();
    match boundaries[..] {
        [] => Ok(output.is_empty().then(|| commit.clone())),
        _ => tree.git(&[&["merge-base", &commit.0], &boundaries[..]].concat()).read_optional_oid(),
    }
}

/// Lists the ancestors of `commit` whose files a reset or an amended commit may have carried over to other history.
pub fn list_reset_origins(tree: &WorkTree, commit: &Oid) -> Vec<Oid> {
    let git_dirs =
        files::list_entries(&tree.git_path("worktrees")).map(|entry| entry.path()).chain([tree.git_path("")]);
    let logs: String =
        git_dirs.filter_map(|path| fs::read(path.join("logs/HEAD")).ok()).map(|log| format_path(&log)).collect();
    // `old-id new-id identity`, a tab, and the message.
    let moves = logs
        .lines()
        .filter(|line| ["\treset: ", "\tcommit (amend): "].iter().any(|action| line.contains(action)))
        .filter_map(|line| line.split_once(' '));
    let old_ids: BTreeSet<&str> = moves
        .filter(|(old_id, rest)| is_object_id(old_id) && !rest.starts_with(old_id))
        .map(|(old_id, _)| old_id)
        .collect();
    let mut origins = Vec::new();
    for old_id in old_ids.into_iter().take(MAX_RESET_ORIGINS) {
        // The agent may have pruned the commit.
        let origin = tree.git(&["merge-base", old_id, &commit.0]).read_optional_oid().ok().flatten();
        origins.extend(origin.filter(|origin| origin != commit && !origins.contains(origin)));
    }
    origins
}

impl NewCommits {
    pub fn find(tree: &WorkTree, baseline: &Baseline) -> Result<Self> {
        let exclusions = format_exclusions(tree, baseline, &[Record::InitialRefs, Record::BackedUpCommits]);
        let rev_list = tree.git(&["rev-list", "--ignore-missing", "--parents", "--all", "--reflog", "--stdin"]);
        let output = rev_list.input(exclusions).read_text()?;
        let parents: HashSet<&str> = output.lines().flat_map(|line| line.split(' ').skip(1)).collect();
        let commits = output.lines().filter_map(|line| line.split(' ').next());
        let tips = commits.clone().filter(|id| !parents.contains(id)).map(|id| Oid(id.into())).collect();
        Ok(Self { commits: commits.map(String::from).collect(), tips })
    }

    /// Lists the branches at a new commit, except `work_branch`.
    pub fn list_branches(&self, tree: &WorkTree, work_branch: &str) -> Result<Vec<Candidate>> {
        if self.commits.is_empty() {
            return Ok(Vec::new());
        }
        let output =
            tree.git(&["for-each-ref", "--format=%(objectname) %(refname:lstrip=2)", "refs/heads"]).read_text()?;
        let branches = output.lines().filter_map(|line| line.split_once(' '));
        Ok(branches
            .filter(|(id, name)| self.commits.contains(*id) && *name != work_branch)
            .map(|(id, name)| Candidate { description: format!("the branch `{name}`"), commit: Oid(id.into()) })
            .collect())
    }

    /// Lists the new stash entries, newest first, each as one commit that includes its untracked files.
    pub fn list_stashes(&self, tree: &WorkTree) -> Result<Vec<Candidate>> {
        if self.commits.is_empty() || !tree.git_path("logs/refs/stash").exists() {
            return Ok(Vec::new());
        }
        let output = tree.git(&["rev-list", "--ignore-missing", "--walk-reflogs", "refs/stash", "--"]).read_text()?;
        let convert_stash = |id: &str| {
            let stash = Oid(id.into());
            let parents = tree.get_parents(&stash)?;
            let tree_id = match parents.get(2) {
                Some(untracked) => {
                    merge_commits(tree, &create_commit(tree, &tree.get_tree(&stash)?, &[])?, untracked)?.tree_id
                }
                None => tree.get_tree(&stash)?,
            };
            let commit = create_commit(tree, &tree_id, &parents[..parents.len().min(1)])?;
            Ok(Candidate { description: "a stash".into(), commit })
        };
        output.lines().filter(|id| self.commits.contains(*id)).map(convert_stash).collect()
    }
}
