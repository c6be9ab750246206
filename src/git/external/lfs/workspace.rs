//! The LFS files of a work tree.

use std::{
    collections::HashSet,
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    objects::{self, LfsObjectId, LfsStorage, MAX_POINTER_BYTES},
    transfer,
};
use crate::{
    git::{
        Git, RemoteErrorKind,
        command::Repository,
        external::{source::ExternalSource, tree_diff},
        lfs_filter::{AGENT_CONFIG, SKIP_SMUDGE_VAR},
        work_tree::WorkTree,
    },
    os::{files, log_error::LogError},
};

/// Matches a line of `.gitattributes` that assigns the LFS filter.
const ATTRIBUTE_PATTERN: &str = "^[^#]*[[:space:]]filter=lfs";

/// A file of the work tree that is still a pointer.
struct PointerFile {
    path: String,
    content: Vec<u8>,
    object: LfsObjectId,
}

impl Git {
    /// Returns true if a tracked `.gitattributes` of `checkout` assigns the LFS filter.
    pub fn is_lfs_repository(&self, checkout: &Path) -> bool {
        let arguments = ["grep", "--quiet", "-E", ATTRIBUTE_PATTERN, "--", ":(glob)**/.gitattributes"];
        self.command_with_user_config(checkout, &arguments).env_remove("GIT_LITERAL_PATHSPECS").run().is_ok()
    }
}

/// The filter creates `.git/lfs` when it first runs, which detects attributes in subdirectories without a search.
pub fn uses_lfs(tree: &WorkTree) -> bool {
    let attributes_file = tree.path.join(".gitattributes");
    let read_attributes = || files::read_text(&attributes_file).ok().flatten().unwrap_or_default();
    get_storage(tree).0.is_dir() || (attributes_file.is_file() && read_attributes().contains("filter=lfs"))
}

pub fn get_storage(tree: &WorkTree) -> LfsStorage {
    LfsStorage(tree.git_path("lfs"))
}

/// Enables the filter for the git commands of the agent, setup and gates.
pub fn configure_agent_filter(tree: &WorkTree) -> Result<()> {
    let config_file = tree.git_path("config");
    if tree.git.has_lfs() && !fs::read_to_string(&config_file).is_ok_and(|config| config.contains(AGENT_CONFIG)) {
        files::open_append(&config_file)?.write_all(AGENT_CONFIG.as_bytes())?;
    }
    Ok(())
}

/// Replaces pointers with their content. Returns a warning if any pointer remains.
pub fn check_out_files(tree: &WorkTree, source: &ExternalSource) -> Result<Option<String>> {
    if !uses_lfs(tree) {
        return Ok(None);
    }
    configure_agent_filter(tree)?;
    let pointer_files = list_pointer_files(tree)?;
    if pointer_files.is_empty() {
        return Ok(None);
    }
    if !tree.git.has_lfs() {
        return Ok(Some("git-lfs is not installed, so Git LFS files are pointers".into()));
    }
    let cause = match collect_objects(tree, source, &pointer_files) {
        Err(error)
            if RemoteErrorKind::from_error(&error) == Some(RemoteErrorKind::Transient)
                && source.remote.is_some_and(|remote| remote.token.is_some()) =>
        {
            return Err(error);
        }
        Err(error) => format!("{error:#}"),
        Ok(()) => "the objects are not on this machine".into(),
    };
    let missing = smudge_files(tree, pointer_files)?;
    Ok(missing
        .first()
        .map(|file| format!("{} Git LFS files are pointers, such as {}: {cause}", missing.len(), file.path)))
}

/// Replaces the pointers that the controller's git commands checked out, where the workspace has their objects.
pub fn restore_contents(tree: &WorkTree) -> Result<()> {
    if tree.git.has_lfs() { smudge_files(tree, list_pointer_files(tree)?).map(drop) } else { Ok(()) }
}

/// Returns those of `pointer_files` whose objects are missing.
fn smudge_files(tree: &WorkTree, pointer_files: Vec<PointerFile>) -> Result<Vec<PointerFile>> {
    let storage = get_storage(tree);
    let (available, missing): (Vec<_>, _) = pointer_files.into_iter().partition(|file| storage.contains(&file.object));
    // Git skips a file that matches the index, even with `--force`.
    available.iter().try_for_each(|file| fs::remove_file(tree.path.join(&file.path)))?;
    let paths: String = available.iter().flat_map(|file| [&file.path, "\0"]).collect();
    tree.git(&["checkout-index", "--index", "-z", "--stdin"]).env_remove(SKIP_SMUDGE_VAR).input(paths).run()?;
    Ok(missing)
}

/// Lists the unmodified files at LFS paths that are pointers.
fn list_pointer_files(tree: &WorkTree) -> Result<Vec<PointerFile>> {
    let list_files =
        |option| tree.git(&["ls-files", "-z", option, "--", ":(attr:filter=lfs)"]).env_remove("GIT_LITERAL_PATHSPECS");
    let modified_paths: HashSet<_> = list_files("--modified").read_paths()?.into_iter().collect();
    let entries = tree_diff::read_index_entries(list_files("--stage"))?;
    let read_pointer_file = |path: String| {
        let file = tree.path.join(&path);
        fs::symlink_metadata(&file)
            .ok()
            .filter(|metadata| metadata.is_file() && metadata.len() <= MAX_POINTER_BYTES)?;
        let content = fs::read(file).ok()?;
        Some(PointerFile { object: objects::parse_pointer(&content)?, path, content })
    };
    let paths = entries.into_iter().map(|entry| entry.path).filter(|path| !modified_paths.contains(path));
    Ok(paths.filter_map(read_pointer_file).collect())
}

/// Adds the objects of `pointer_files` to the storage of `tree`. Downloads only those that this machine lacks.
fn collect_objects(tree: &WorkTree, source: &ExternalSource, pointer_files: &[PointerFile]) -> Result<()> {
    let (storage, cache) = (get_storage(tree), LfsStorage(source.get_cache_path("lfs")));
    let import_from =
        |other: &LfsStorage| pointer_files.iter().try_for_each(|file| storage.import_object(other, &file.object));
    import_from(&cache)?;
    let checkout_storage = LfsStorage::find_in_checkout(&tree.git, source.checkout).or_log("find the LFS storage");
    checkout_storage.iter().try_for_each(import_from)?;
    let missing_files = pointer_files.iter().filter(|file| !storage.contains(&file.object));
    let pointers: HashSet<_> = missing_files.map(|file| file.content.clone()).collect();
    let Some(remote) = source.remote.filter(|_| !pointers.is_empty()) else { return Ok(()) };
    let download = transfer::download_objects(source.object_cache, remote, source.trusted_commit, &pointers, &cache);
    import_from(&cache).and(download)
}

/// Lists the objects in the storage of `tree` whose pointers were added by `revisions`, which are `rev-list` arguments.
fn list_new_objects(tree: &WorkTree, revisions: &[&str]) -> Result<HashSet<LfsObjectId>> {
    let storage = get_storage(tree);
    if !storage.0.is_dir() {
        return Ok(HashSet::new());
    }
    let git_objects = tree.git(&[&["rev-list", "--objects", "--no-object-names"], revisions].concat()).read_text()?;
    let pointers = objects::read_pointers(tree, git_objects.lines())?;
    Ok(pointers.into_values().flatten().filter(|id| storage.contains(id)).collect())
}

/// Writes the objects that `revisions` add to `output_directory`, each named by its id.
pub fn export_to_directory(tree: &WorkTree, revisions: &[&str], output_directory: &Path) -> Result<()> {
    let export =
        |id: &LfsObjectId| objects::link_or_copy(&get_storage(tree).get_path(id), &output_directory.join(&id.0));
    list_new_objects(tree, revisions)?.iter().try_for_each(export)
}

/// Adds `object_files`, which `export_to_directory` wrote, to the storage of `tree`.
pub fn import_files(tree: &WorkTree, object_files: &[PathBuf]) -> Result<()> {
    object_files.iter().try_for_each(|file| {
        let id = LfsObjectId(file.file_name().context("an LFS object has no name")?.display().to_string());
        objects::link_or_copy(file, &get_storage(tree).get_path(&id))
    })
}

/// Adds the objects that `revisions` add to the storage of `checkout`, from which the user's `git push` uploads them.
pub fn export_to_checkout(tree: &WorkTree, revisions: &[&str], checkout: &Path) -> Result<()> {
    let ids = list_new_objects(tree, revisions)?;
    if ids.is_empty() {
        return Ok(());
    }
    let checkout_storage = LfsStorage::find_in_checkout(&tree.git, checkout)?;
    ids.iter().try_for_each(|id| checkout_storage.import_object(&get_storage(tree), id))
}
