//! The steps of a snapshot.

use std::{collections::HashSet, fs, slice};

use anyhow::Result;

use super::{
    capture::{Capture, Capturer, find_stray_gitlinks},
    combine::Combination,
    exclusions::Exclusions,
    findings::{Baseline, Candidate, Findings},
    history::NewCommits,
    line_endings::find_normalizations,
    markers::find_new_markers,
    records::Record,
    trees::{diff_trees, revert_changes},
    working_copy::WorkingCopy,
};
use crate::{
    domain::model::{Oid, hold::Hold},
    git::{
        command::Repository,
        raw_path::{RawPath, format_path, join_paths, split_fields},
        work_tree::{WorkTree, remove_if_exists},
    },
};

/// The state of operations that the agent did not finish, and that would obstruct the next agent.
const OPERATION_STATE: [&str; 6] =
    ["worktrees", "rebase-apply", "sequencer", "BISECT_START", "BISECT_LOG", "refs/bisect"];

pub struct Snapshot {
    /// The agent's work, and nothing else.
    pub tree_id: Oid,
    /// Descends from every commit that is merged into the work.
    pub commit: Oid,
    pub holds: Vec<Hold>,
    /// False if the workspace has a file that cannot be read.
    pub is_complete: bool,
    pub ignored_new_paths: Vec<String>,
    pub backup_notes: Vec<String>,
}

/// Returns the tree of the workspace's files as they are.
pub fn write_workspace_tree(tree: &WorkTree) -> Result<Oid> {
    let copy = WorkingCopy::open_main(tree);
    Exclusions::read(tree).write_tree(&copy, copy.read_status()?)
}

/// Replaces the files that are not ignored with those of `commit`, and puts `branch` there.
pub fn restore_files(tree: &WorkTree, branch: &str, commit: &Oid) -> Result<()> {
    write_workspace_tree(tree)?;
    WorkingCopy::open_main(tree).check_out(branch, commit)
}

/// Recovers the agent's work, and leaves it in the workspace's files for the gates.
pub fn take_snapshot(tree: &WorkTree, baseline: &Baseline) -> Result<Snapshot> {
    tree.remove_stale_locks(baseline.branch)?;
    let (main_copy, linked_copies) = (WorkingCopy::open_main(tree), WorkingCopy::open_linked(tree)?);
    let exclusions = Exclusions::read(tree);
    let worktree_paths = linked_copies.iter().map(|copy| copy.path.clone()).collect();
    let capturer = Capturer { baseline, exclusions: &exclusions, worktree_paths };
    if let Some(commit) = Record::PendingCheckout.read(tree).first() {
        capturer.capture(&main_copy)?;
        check_out(&main_copy, baseline, &Oid(format_path(commit)))?;
    }

    let mut findings = Findings::default();
    let main = capturer.capture_and_abort(&main_copy, &mut findings)?;
    let mut unreadable_paths = main.status.unreadable.clone();
    let mut worktrees = Vec::new();
    for copy in &linked_copies {
        let capture = capturer.capture_and_abort(copy, &mut findings)?;
        let name = copy.path.file_name().unwrap_or_default().display();
        worktrees.push(Candidate { description: format!("the worktree `{name}`"), commit: capture.commit });
        unreadable_paths.extend(capture.status.unreadable);
    }
    let new_commits = NewCommits::find(tree, baseline)?;
    let mut backup_commits = new_commits.tips.clone();
    backup_commits.extend(worktrees.iter().map(|worktree| worktree.commit.clone()));
    let (commit, set_aside) = combine_work(tree, &capturer, &main, worktrees, &new_commits, &mut findings)?;
    backup_commits.extend(set_aside);
    let needs_checkout = commit != main.commit;
    if needs_checkout {
        backup_commits.extend([main.commit.clone(), baseline.head.clone()]);
    }
    baseline.backup.save_commits(tree, &backup_commits)?;

    if needs_checkout {
        check_out(&main_copy, baseline, &commit)?;
    }
    remove_worktrees(tree, &linked_copies)?;
    OPERATION_STATE.into_iter().try_for_each(|name| remove_if_exists(&tree.git_path(name)))?;
    if !backup_commits.is_empty() {
        let mut recorded = Record::BackedUpCommits.read(tree);
        recorded.extend(backup_commits.into_iter().map(|commit| commit.0.into_bytes()));
        Record::BackedUpCommits.write(tree, &recorded)?;
    }

    let mut notes = Record::BackupNotes.read(tree);
    if !findings.notes.is_empty() {
        notes.extend(findings.notes.drain(..).map(String::into_bytes));
        Record::BackupNotes.write(tree, &notes)?;
    }

    // Files that were untracked on another branch are subject to the ignore rules of the combined work.
    let newly_ignored = if needs_checkout { select_ignored(tree, &main.status.untracked)? } else { HashSet::new() };
    let combined_tree = if needs_checkout { tree.get_tree(&commit)? } else { main.tree_id };
    let tree_id = select_agent_changes(&main_copy, &capturer, &combined_tree, &newly_ignored)?;
    for path in find_new_markers(tree, baseline, &tree_id)? {
        findings.add_hold(&format_path(&path), "has conflict markers; resolve the conflict and remove them".into());
    }
    let is_complete = unreadable_paths.is_empty();
    let reason = "cannot be read; change its owner or mode, or delete it";
    let unreadable_holds =
        unreadable_paths.into_iter().map(|path| Hold { path, reason: reason.into(), is_fixable_by_agent: false });
    let ignored_paths: Vec<RawPath> = main.status.ignored.into_iter().chain(newly_ignored).collect();
    Ok(Snapshot {
        tree_id,
        commit,
        holds: findings.holds.into_iter().chain(unreadable_holds).collect(),
        is_complete,
        ignored_new_paths: exclusions.record_ignored_new_paths(&ignored_paths)?,
        backup_notes: notes.iter().map(|note| format_path(note)).collect(),
    })
}

/// Returns the commit that combines the work, and those of the stashes and branches that it does not include.
fn combine_work(
    tree: &WorkTree,
    capturer: &Capturer,
    main: &Capture,
    mut active: Vec<Candidate>,
    new_commits: &NewCommits,
    findings: &mut Findings,
) -> Result<(Oid, Vec<Oid>)> {
    let baseline = capturer.baseline;
    let branch_head = tree.resolve(&format!("refs/heads/{}^{{commit}}", baseline.branch))?;
    // Without the branch or any related history, the agent has replaced the repository.
    let is_on_branch = match &branch_head {
        Some(_) => main.head == branch_head,
        None => !tree.git(&["merge-base", &main.commit.0, &baseline.start.0]).output_with_status()?.1,
    };
    let branch_commit = if is_on_branch { &main.commit } else { branch_head.as_ref().unwrap_or(baseline.head) };
    let mut combination = Combination::new(tree, baseline, branch_commit, findings)?;
    if !is_on_branch {
        active.insert(0, Candidate { description: "the checked-out code".into(), commit: main.commit.clone() });
    }
    let mut set_aside = new_commits.list_stashes(tree)?;
    if !baseline.is_finished && !main.status.has_tracked_changes && !set_aside.is_empty() {
        // The agent was interrupted before it could pop the stash.
        active.push(set_aside.remove(0));
    }
    set_aside.extend(new_commits.list_branches(tree, baseline.branch)?);
    let mut backup_commits: Vec<Oid> = active.iter().map(|candidate| candidate.commit.clone()).collect();
    active.iter().try_for_each(|candidate| combination.add_candidate(candidate, findings))?;

    let omitted = combination.find_omitted(set_aside)?;
    backup_commits.extend(omitted.iter().map(|candidate| candidate.commit.clone()));
    let is_only_work = !omitted.is_empty() && findings.holds.is_empty() && {
        let combined_tree = tree.get_tree(&combination.commit)?;
        select_agent_changes(&WorkingCopy::open_main(tree), capturer, &combined_tree, &HashSet::new())?
            == tree.get_tree(baseline.head)?
    };
    match &omitted[..] {
        [candidate] if is_only_work => combination.add_candidate(candidate, findings)?,
        candidates => {
            for candidate in candidates {
                findings.add_omission(candidate);
                if is_only_work {
                    let Candidate { description, commit } = candidate;
                    let reason = format!(
                        "{description} (commit {commit}) is one of several versions of the work, and none is checked \
                         out; apply the right one to the files of the workspace"
                    );
                    findings.add_hold("", reason);
                }
            }
        }
    }
    Ok((combination.commit, backup_commits))
}

fn check_out(copy: &WorkingCopy, baseline: &Baseline, commit: &Oid) -> Result<()> {
    Record::PendingCheckout.write(copy.tree, slice::from_ref(&commit.0.clone().into_bytes()))?;
    copy.check_out(baseline.branch, commit)?;
    remove_if_exists(&copy.tree.git_path(Record::PendingCheckout.file_name()))
}

/// Removes the linked worktrees that are inside the workspace, and the directories that this leaves empty.
fn remove_worktrees(tree: &WorkTree, copies: &[WorkingCopy]) -> Result<()> {
    let workspace_path = tree.path.canonicalize()?;
    for copy in copies.iter().filter(|copy| copy.path.starts_with(&workspace_path)) {
        remove_if_exists(&copy.path)?;
        copy.path.ancestors().skip(1).find(|parent| fs::remove_dir(parent).is_err());
    }
    Ok(())
}

fn select_ignored(tree: &WorkTree, paths: &[RawPath]) -> Result<HashSet<RawPath>> {
    // `check-ignore` rejects literal pathspecs. The `./` stops it from parsing a name that starts with a colon.
    let paths: Vec<RawPath> = paths.iter().map(|path| [b"./", &path[..]].concat()).collect();
    let check_ignore = tree.git(&["check-ignore", "--no-index", "-z", "--stdin"]).env_remove("GIT_LITERAL_PATHSPECS");
    let (output, _) = check_ignore.input(join_paths(&paths)).output_with_status()?;
    Ok(split_fields(&output).map(|path| path[2..].to_vec()).collect())
}

/// Returns `tree_id` without the output of setup, stray gitlinks, normalized line endings and new `ignored_paths`.
fn select_agent_changes(
    copy: &WorkingCopy,
    capturer: &Capturer,
    tree_id: &Oid,
    ignored_paths: &HashSet<RawPath>,
) -> Result<Oid> {
    let (tree, Capturer { baseline, exclusions, .. }) = (copy.tree, capturer);
    let tree_id = exclusions.revert_setup_changes(tree_id)?;
    let changes = diff_trees(tree, baseline.head, &tree_id)?;
    let gitlinks = changes.iter().filter(|change| change.adds_gitlink()).map(|change| change.path.clone()).collect();
    let stray_gitlinks = find_stray_gitlinks(copy, baseline, gitlinks)?;
    let (mut excluded, others): (Vec<_>, Vec<_>) = changes.into_iter().partition(|change| {
        exclusions.adds_build_output(change)
            || stray_gitlinks.contains(&change.path)
            || (change.is_addition() && ignored_paths.contains(&change.path))
    });
    if !excluded.is_empty() {
        // What the base has came from a merge.
        let own_paths: HashSet<RawPath> =
            diff_trees(tree, baseline.base, &tree_id)?.into_iter().map(|change| change.path).collect();
        excluded.retain(|change| own_paths.contains(&change.path));
    }
    excluded.extend(find_normalizations(tree, baseline, &tree_id, others)?);
    revert_changes(tree, &tree_id, &excluded)
}
