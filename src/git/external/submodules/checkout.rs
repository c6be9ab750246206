//! Fetches submodules into the controller's cache, and checks them out from there without a remote.

use std::{collections::HashMap, fs, path::Path};

use anyhow::{Context, Result, ensure};

use super::{
    gitmodules::{Declaration, read_declarations},
    submodule::{Submodule, hash_name, list_submodules},
    url::resolve_location,
};
use crate::{
    domain::model::Oid,
    git::{
        ObjectCache, Remote, RemoteErrorKind,
        command::Repository,
        external::source::{ExternalSource, create_empty_cache},
        object_cache::TempBareRepo,
        remote_error::classify_error,
        special_files::{SUBMODULE_STATE_DIRECTORY, remove_special_files},
        work_tree::{WorkTree, remove_if_exists},
    },
    os::{files, log_error::LogError},
};

const FETCH_ARGS: [&str; 5] = ["fetch", "--quiet", "--prune", "--no-tags", "--no-write-fetch-head"];
/// Entries of a submodule's git directory that are retained between jobs.
const PRESERVED_ENTRIES: [&str; 2] = ["modules", "lfs"];

/// Checks out the external content of a submodule, and returns warnings.
type CheckOutNested<'a> = &'a dyn Fn(&WorkTree, &ExternalSource) -> Result<Vec<String>>;

/// Empties the directory of each submodule before `tree` is reset, so that no checkout or merge sees a stale commit.
/// The files are moved, not deleted: the next checkout reuses build output, and restores held work unchanged.
pub fn remove_submodules(tree: &WorkTree) -> Result<()> {
    for submodule in list_submodules(tree)?.iter().filter(|submodule| !submodule.is_empty()) {
        let destination = &submodule.storage_directory;
        remove_if_exists(destination)?;
        files::create_directory(&tree.git_path(SUBMODULE_STATE_DIRECTORY))?;
        fs::rename(&submodule.tree.path, destination).with_context(|| format!("cannot move {}", submodule.path))?;
        fs::create_dir(&submodule.tree.path)?;
    }
    Ok(())
}

/// Undoes `remove_submodules` for `submodule`. Returns false if there is nothing to restore.
pub(super) fn restore_directory(submodule: &Submodule) -> Result<bool> {
    let is_moved = fs::symlink_metadata(&submodule.storage_directory).is_ok_and(|metadata| metadata.is_dir());
    if !is_moved || !submodule.is_empty() {
        return Ok(false);
    }
    fs::remove_dir(&submodule.tree.path)?;
    Ok(fs::rename(&submodule.storage_directory, &submodule.tree.path).map(|()| true)?)
}

/// Checks out each submodule of `tree`, except one that may have the agent's work. Returns warnings.
pub fn check_out_submodules(
    tree: &WorkTree,
    source: &ExternalSource,
    check_out_nested: CheckOutNested,
) -> Result<Vec<String>> {
    let mut submodules = list_submodules(tree)?;
    // `incomplete` marks a checkout that was killed.
    submodules.retain(|submodule| submodule.is_empty() || submodule.get_record_path("incomplete").exists());
    if submodules.is_empty() {
        return Ok(Vec::new());
    }
    let trusted = source.trusted_commit.and_then(|(repository, commit)| read_declarations(repository, &commit.0));
    let trusted = trusted.unwrap_or_default();
    let mut warnings = Vec::new();
    for submodule in &submodules {
        match check_out_submodule(submodule, source, &trusted, check_out_nested) {
            Ok(nested) => warnings.extend(nested.iter().map(|warning| format!("in {}: {warning}", submodule.path))),
            Err(error) if RemoteErrorKind::from_error(&error) == Some(RemoteErrorKind::Transient) => return Err(error),
            Err(error) => warnings.push(format!("the submodule {} is not checked out: {error:#}", submodule.path)),
        }
    }
    Ok(warnings)
}

fn check_out_submodule(
    submodule: &Submodule,
    source: &ExternalSource,
    trusted_declarations: &HashMap<String, Declaration>,
    check_out_nested: CheckOutNested,
) -> Result<Vec<String>> {
    if submodule.get_record_path("held").exists() && restore_directory(submodule)? {
        return Ok(Vec::new());
    }
    let Some(Declaration { url, is_disabled: false }) = &submodule.declaration else { return Ok(Vec::new()) };
    let is_trusted = trusted_declarations.values().any(|declaration| declaration.url == *url);
    let trusted_pointer = match source.trusted_commit.filter(|_| trusted_declarations.contains_key(&submodule.path)) {
        Some((repository, commit)) => repository.resolve(&format!("{commit}:{}", submodule.path))?,
        None => None,
    };
    let location = source
        .remote
        .context("it is not initialized in the original")
        .and_then(|parent| resolve_location(url, parent.url, is_trusted));
    let remote = location.as_ref().ok().map(|location| Remote {
        url: &location.url,
        token: source.remote.and_then(|parent| parent.token).filter(|_| location.accepts_token),
    });
    let object_cache =
        create_empty_cache(&submodule.tree.git, source.get_cache_path("submodules").join(hash_name(url)));
    let repository = object_cache.open_temp_repo()?;
    let checkout = source.checkout.join(&submodule.path);
    let is_checkout_usable = trusted_pointer.is_some() && checkout.join(".git").exists();
    let fetcher =
        Fetcher { repository: &repository, remote, checkout: is_checkout_usable.then_some(&checkout), is_trusted };
    if let Err(error) = fetcher.fetch_commit(&submodule.pointer) {
        return Err(location.as_ref().map_or_else(|cause| anyhow::anyhow!("{cause}"), |_| error));
    }
    if let Some(commit) = trusted_pointer.as_ref().filter(|commit| **commit != submodule.pointer) {
        fetcher.fetch_commit(commit).or_log("fetch the submodule commit of the base branch");
    }
    repository.save_refs()?;

    files::try_create_marker(&submodule.get_record_path("incomplete"))?;
    reset_work_tree(submodule, &object_cache)?;
    let trusted_commit = trusted_pointer.as_ref().map(|commit| (&repository as &dyn Repository, commit));
    let nested_source = ExternalSource {
        object_cache: &object_cache,
        checkout: &checkout,
        remote: remote.filter(|_| is_trusted),
        trusted_commit,
    };
    let warnings = check_out_nested(&submodule.tree, &nested_source)?;
    remove_if_exists(&submodule.get_record_path("incomplete")).map(|()| warnings)
}

struct Fetcher<'a> {
    repository: &'a TempBareRepo<'a>,
    remote: Option<Remote<'a>>,
    /// The same submodule in a checkout on this machine.
    checkout: Option<&'a Path>,
    is_trusted: bool,
}

impl Fetcher<'_> {
    /// With a token the branches are always fetched, because the agent cannot fetch them itself.
    fn fetch_commit(&self, commit: &Oid) -> Result<()> {
        let refspec = format!("+{commit}:refs/remotes/pinned/{commit}");
        let is_present = || self.repository.has_commits(&[commit]);
        let has_token = self.remote.is_some_and(|remote| remote.token.is_some());
        if let Some(checkout) = self.checkout
            && !is_present()?
        {
            let fetch = self.repository.git(&FETCH_ARGS).arg("--").arg(checkout).arg(&refspec);
            fetch.run().or_log("fetch a submodule from the checkout");
        }
        if has_token || !is_present()? {
            let result = self.fetch_from_remote(&["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"]);
            if !is_present()? {
                // The commit may be on no branch, as that of a pull request.
                let result = result.and_then(|()| self.fetch_from_remote(&[&refspec]));
                // An outage of another server must not stop the loop.
                result.map_err(|error| if has_token { classify_error(error) } else { error })?;
            }
        }
        ensure!(is_present()?, "{commit} is not a commit");
        Ok(())
    }

    fn fetch_from_remote(&self, refspecs: &[&str]) -> Result<()> {
        let fetch = self.remote.context("it has no usable URL")?.build_command(self.repository, &FETCH_ARGS);
        // Without a home directory there are no credentials from `.netrc`.
        let fetch = if self.is_trusted { fetch } else { fetch.env("HOME", "/dev/null") };
        refspecs.iter().fold(fetch, |fetch, refspec| fetch.arg(refspec)).run()
    }
}

/// Gives `submodule` a new git directory and the files of its pointer. Unchanged and ignored files are retained.
fn reset_work_tree(submodule: &Submodule, object_cache: &ObjectCache) -> Result<()> {
    let Submodule { tree, pointer, .. } = submodule;
    restore_directory(submodule)?;
    ["held", "setup"].iter().try_for_each(|name| remove_if_exists(&submodule.get_record_path(name)))?;
    let git_directory = tree.path.join(".git");
    if !fs::symlink_metadata(&git_directory).is_ok_and(|metadata| metadata.is_dir()) {
        remove_if_exists(&git_directory)?;
    }
    remove_special_files(&git_directory)?;
    for entry in files::list_entries(&git_directory) {
        if !PRESERVED_ENTRIES.iter().any(|name| entry.file_name() == *name) {
            remove_if_exists(&entry.path())?;
        }
    }
    tree.git.isolated_command(&tree.path, &["init", "--quiet", "--template=", "--object-format=sha1"]).run()?;
    let alternates = [object_cache.objects_directory().as_os_str().as_encoded_bytes(), b"\n"].concat();
    fs::write(tree.git_path("objects/info/alternates"), alternates)?;
    // The second copy of the tags distinguishes them from those that the agent creates.
    let references = object_cache.read_refs();
    let tags = references.split_inclusive('\n').filter(|line| line.contains(" refs/tags/"));
    let published_tags: String = tags.map(|line| line.replacen(" refs/", " refs/loop/", 1)).collect();
    fs::write(tree.git_path("packed-refs"), published_tags + &references)?;
    fs::write(tree.git_path("HEAD"), format!("{pointer}\n"))?;
    tree.git(&["read-tree", &pointer.0]).run()?;
    remove_submodules(tree)?;
    tree.git(&["update-index", "-q", "--refresh"]).output_with_status()?;
    tree.git(&["reset", "--quiet", "--hard"]).run()?;
    tree.git(&["clean", "--quiet", "-ffd"]).run()?;
    submodule.record_checkout(pointer)
}
