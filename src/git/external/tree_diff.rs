//! Entries of an index, and of the difference between two trees.

use std::collections::HashSet;

use anyhow::Result;

use crate::{
    domain::model::Oid,
    git::command::{GitCommand, Repository},
};

const GITLINK_MODE: &str = "160000";

#[derive(Clone)]
pub struct Entry {
    pub path: String,
    pub mode: String,
    pub id: Oid,
}

pub struct Change {
    pub old_id: Oid,
    /// The mode of a deleted entry is `000000`.
    pub entry: Entry,
}

impl Entry {
    pub fn is_gitlink(&self) -> bool {
        self.mode == GITLINK_MODE
    }

    pub fn is_regular_file(&self) -> bool {
        self.mode.starts_with("100")
    }
}

/// Parses the output of `ls-files -z --stage`. For an unmerged path, returns "our" side.
pub fn read_index_entries(list_command: GitCommand) -> Result<Vec<Entry>> {
    let parse_line = |line: &String| {
        let (fields, path) = line.split_once('\t')?;
        let [mode, id, "0" | "2"] = fields.split(' ').collect::<Vec<_>>()[..] else { return None };
        Some(Entry { path: path.into(), mode: mode.into(), id: Oid(id.into()) })
    };
    Ok(list_command.read_paths()?.iter().filter_map(parse_line).collect())
}

pub fn list_changes(repository: &dyn Repository, old_tree: &Oid, new_tree: &Oid) -> Result<Vec<Change>> {
    // `--ignore-submodules=none` overrides `ignore` in `.gitmodules`.
    let arguments = ["diff-tree", "-r", "-z", "--ignore-submodules=none", &old_tree.0, &new_tree.0];
    let parse_change = |pair: &[String]| {
        let [_, mode, old_id, id, _] = pair[0].split(' ').collect::<Vec<_>>()[..] else { return None };
        let entry = Entry { path: pair[1].clone(), mode: mode.into(), id: Oid(id.into()) };
        Some(Change { old_id: Oid(old_id.into()), entry })
    };
    Ok(repository.git(&arguments).read_paths()?.chunks_exact(2).filter_map(parse_change).collect())
}

/// Returns `tree_id` with `entries` in place of those with the same paths.
pub fn replace_entries(repository: &dyn Repository, tree_id: Oid, entries: &[Entry]) -> Result<Oid> {
    if entries.is_empty() {
        return Ok(tree_id);
    }
    let directory = tempfile::tempdir()?;
    let git = |arguments: &[&str]| repository.git(arguments).env("GIT_INDEX_FILE", directory.path().join("index"));
    let input: String = entries.iter().map(|Entry { path, mode, id }| format!("{mode} {id}\t{path}\0")).collect();
    git(&["read-tree", &tree_id.0]).run()?;
    git(&["update-index", "-z", "--index-info"]).input(input).run()?;
    git(&["write-tree"]).read_oid()
}

/// Returns the changes from the first of `parents` to `tree_id`, except those that another parent has too.
pub fn list_own_changes(repository: &dyn Repository, tree_id: &Oid, parents: &[Oid]) -> Result<Vec<Change>> {
    let mut changes = list_changes(repository, &parents[0], tree_id)?;
    for parent in &parents[1..] {
        let paths: HashSet<_> =
            list_changes(repository, parent, tree_id)?.into_iter().map(|change| change.entry.path).collect();
        changes.retain(|change| paths.contains(&change.entry.path));
    }
    Ok(changes)
}
