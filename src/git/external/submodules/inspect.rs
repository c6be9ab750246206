//! Finds work inside submodules, which a commit of the superproject cannot publish.

use std::{fs, path::Path};

use anyhow::Result;

use super::submodule::{Submodule, has_submodules, list_submodules};
use crate::{
    domain::model::{Oid, hold::Hold},
    git::{
        command::Repository,
        external::tree_diff::{self, Change},
        work_tree::{WorkTree, remove_if_exists},
    },
    os::{files, log_error::LogError},
};

const EDIT_REASON: &str =
    "files in this submodule were changed; make the change in the submodule's own repository, then update the pointer";
const COMMIT_REASON: &str =
    "this submodule has a commit that is not in its own repository; push it there, then update the pointer";
/// Excludes from `rev-list` every commit that came from the submodule's remote.
const EXCLUDE_PUBLISHED_ARGS: [&str; 3] = ["--not", "--remotes", "--glob=refs/loop"];

/// Makes the submodules of `tree` safe to stage, and returns a hold for each that has work inside.
pub fn prepare_snapshot(tree: &WorkTree) -> Result<Vec<Hold>> {
    // The submodules are read from the index, which the snapshot has not repaired yet.
    if has_submodules(tree) {
        tree.repair_index(&Oid("HEAD".into())).or_log("repair the index");
    }
    inspect_submodules(tree, &tree.path, false)
}

/// Runs `setup`, and records what it writes inside submodules, which is not the agent's work.
pub fn track_setup<T>(tree: &WorkTree, setup: impl FnOnce() -> Result<T>) -> Result<T> {
    prepare_snapshot(tree).or_log("inspect the submodules before setup");
    let result = setup()?;
    inspect_submodules(tree, &tree.path, true).or_log("inspect the submodules after setup");
    Ok(result)
}

fn inspect_submodules(tree: &WorkTree, workspace_root: &Path, is_after_setup: bool) -> Result<Vec<Hold>> {
    let mut holds = Vec::new();
    for submodule in list_submodules(tree)? {
        let held_marker = submodule.get_record_path("held");
        if held_marker.exists() {
            // A checkout that failed or was killed has left the held work in its storage directory.
            super::checkout::restore_directory(&submodule)?;
        }
        let own_holds = inspect_submodule(&submodule, workspace_root, is_after_setup && !held_marker.exists())?;
        if own_holds.is_empty() {
            remove_if_exists(&held_marker)?;
        } else if files::try_create_marker(&held_marker)? {
            // Held work may outlive the cache whose objects it borrows.
            submodule.tree.git(&["repack", "-a", "-q"]).run().or_log("copy the objects of a held submodule");
        }
        holds.extend(own_holds);
    }
    Ok(holds)
}

fn inspect_submodule(submodule: &Submodule, workspace_root: &Path, is_after_setup: bool) -> Result<Vec<Hold>> {
    let Submodule { tree, path, pointer, .. } = submodule;
    let has_repository = submodule.sanitize_git_dir(workspace_root)?;
    if submodule.get_record_path("incomplete").exists() {
        return Ok(Vec::new());
    }
    if !has_repository {
        return Ok(Vec::from_iter((!submodule.is_empty()).then(|| build_hold(path, EDIT_REASON))));
    }
    // A merge in the superproject moves only the pointer. Staging the stale checkout would revert it.
    let recorded_commit = submodule.read_record("commit").filter(|commit| commit != pointer);
    if recorded_commit.is_some() && tree.resolve("HEAD").is_ok_and(|head| head == recorded_commit) {
        let result = submodule.switch_to(pointer);
        if result.or_log("check out a submodule's new commit").is_none() {
            return Ok(vec![build_hold(path, "the commit that its pointer names cannot be checked out")]);
        }
    }
    let nested_holds = inspect_submodules(tree, workspace_root, is_after_setup);
    let reason = match nested_holds.and_then(|holds| Ok((holds, find_work(submodule, is_after_setup)?))) {
        Ok((holds, None)) => {
            return Ok(holds.into_iter().map(|hold| Hold { path: format!("{path}/{}", hold.path), ..hold }).collect());
        }
        Ok((_, Some(reason))) => reason.into(),
        Err(error) => format!("this submodule cannot be read: {error:#}"),
    };
    Ok(vec![build_hold(path, &reason)])
}

/// Returns the reason to hold `submodule`, if it has an unpublished commit, a stash or changed files.
fn find_work(submodule: &Submodule, is_after_setup: bool) -> Result<Option<&'static str>> {
    let tree = &submodule.tree;
    if has_unpublished_commit(tree, &["HEAD", "--branches", "--glob=refs/stas[h]"])? {
        return Ok(Some(COMMIT_REASON));
    }
    let status = tree.git(&["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"]);
    if status.read_bytes()?.is_empty() {
        return Ok(None);
    }
    let directory = tempfile::tempdir()?;
    let git = |arguments: &[&str]| tree.git(arguments).env("GIT_INDEX_FILE", directory.path().join("index"));
    git(&["read-tree", "HEAD"]).run()?;
    git(&["add", "--all"]).run()?;
    let tree_id = git(&["write-tree"]).read_oid()?;
    if is_after_setup {
        let record_path = submodule.get_record_path("setup");
        files::try_create_marker(&record_path)?;
        fs::write(record_path, &tree_id.0)?;
    }
    Ok((submodule.read_record("setup") != Some(tree_id)).then_some(EDIT_REASON))
}

fn has_unpublished_commit(tree: &WorkTree, revisions: &[&str]) -> Result<bool> {
    let arguments = [&["rev-list", "--max-count=1"], revisions, &EXCLUDE_PUBLISHED_ARGS].concat();
    Ok(!tree.git(&arguments).read_bytes()?.is_empty())
}

fn build_hold(path: &str, reason: &str) -> Hold {
    // The agent could only discard the work.
    Hold { path: path.into(), reason: reason.into(), is_fixable_by_agent: false }
}

/// Returns a hold for each pointer in `changes` whose commit is not known to be in the submodule's own repository.
pub fn find_dangling_pointers(tree: &WorkTree, changes: &[Change]) -> Result<Vec<Hold>> {
    let mut pointers = changes.iter().map(|change| &change.entry).filter(|entry| entry.is_gitlink()).peekable();
    let submodules = if pointers.peek().is_some() { list_submodules(tree)? } else { Vec::new() };
    let dangling_pointers = pointers.filter(|entry| {
        let submodule = submodules.iter().find(|submodule| submodule.path == entry.path);
        !submodule.is_some_and(|submodule| {
            // `prepare_snapshot` has reported a held submodule.
            submodule.get_record_path("held").exists()
                || has_unpublished_commit(&submodule.tree, &[&entry.id.0]).is_ok_and(|is_unpublished| !is_unpublished)
        })
    });
    Ok(dangling_pointers.map(|entry| build_hold(&entry.path, COMMIT_REASON)).collect())
}

/// After the agent's own merge, `git add --all` stages a submodule's stale checkout. Returns `tree_id` with each
/// pointer that only the second of `parents` moved at its new commit.
pub fn restore_merged_pointers(tree: &WorkTree, tree_id: Oid, parents: &[Oid]) -> Result<Oid> {
    let ([start, merged], true) = (parents, has_submodules(tree)) else { return Ok(tree_id) };
    let Some(merge_base) = tree.git(&["merge-base", &start.0, &merged.0]).read_optional_oid()? else {
        return Ok(tree_id);
    };
    let (submodules, mut entries) = (list_submodules(tree)?, Vec::new());
    for Change { old_id, entry } in tree_diff::list_changes(tree, &merge_base, merged)? {
        if entry.is_gitlink() && tree.resolve(&format!("{tree_id}:{}", entry.path))? == Some(old_id) {
            let submodule = submodules.iter().find(|submodule| submodule.path == entry.path);
            submodule
                .and_then(|submodule| submodule.switch_to(&entry.id).or_log("check out a merged submodule commit"));
            entries.push(entry);
        }
    }
    tree_diff::replace_entries(tree, tree_id, &entries)
}
