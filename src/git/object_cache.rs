//! The git objects of one repository, which all of its workspaces share.
//!
//! The cache has no configuration or hooks that an agent could modify. Each use gets a new, empty git directory.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::command::{Git, GitCommand, Repository};
use crate::{
    domain::model::Oid,
    os::files::{self, Durability},
};

pub(super) const TEMP_REPO_PREFIX: &str = "loop-git-";
const REF_FORMAT_ARG: &str = "--format=%(objectname) %(refname)";

#[derive(Clone)]
pub struct ObjectCache {
    pub(super) git: Git,
    pub(super) directory: PathBuf,
    /// The user's checkout, whose objects are reused to avoid a download.
    pub(super) checkout: PathBuf,
}

/// A temporary bare repository, private to the controller, that uses the cache's objects.
pub(super) struct TempBareRepo<'a> {
    pub object_cache: &'a ObjectCache,
    directory: TempDir,
}

impl ObjectCache {
    pub fn new(git: Git, directory: PathBuf, checkout: &Path) -> Self {
        Self { git, directory, checkout: checkout.to_owned() }
    }

    pub(super) fn objects_directory(&self) -> PathBuf {
        self.directory.join("objects")
    }

    pub(super) fn refs_path(&self) -> PathBuf {
        self.directory.join("references")
    }

    /// Returns the last fetched refs in `packed-refs` format. A fetch uses them to skip objects that are present.
    pub(super) fn read_refs(&self) -> String {
        fs::read_to_string(self.refs_path()).unwrap_or_default()
    }

    pub(super) fn open_temp_repo(&self) -> Result<TempBareRepo<'_>> {
        if !self.objects_directory().exists() {
            self.create()?;
        }
        let directory = TempDir::with_prefix(TEMP_REPO_PREFIX).context("cannot make a temporary directory")?;
        fs::create_dir(directory.path().join("refs"))?;
        fs::write(directory.path().join("HEAD"), "ref: refs/heads/none\n")?;
        fs::write(directory.path().join("config"), "[core]\n\tbare = true\n")?;
        fs::write(directory.path().join("packed-refs"), self.read_refs())?;
        Ok(TempBareRepo { object_cache: self, directory })
    }

    /// Creates the cache atomically. If two processes race, one copy is discarded.
    fn create(&self) -> Result<()> {
        let parent = self.directory.parent().context("the store has no parent directory")?;
        files::create_directory(parent)?;
        let mut staging_directory = TempDir::new_in(parent)?;
        if self.hardlink_objects(staging_directory.path()).is_err() {
            staging_directory = TempDir::new_in(parent)?;
        }
        fs::create_dir_all(staging_directory.path().join("objects/pack"))?;
        let renamed = fs::rename(staging_directory.path(), &self.directory);
        renamed.or_else(|error| if self.objects_directory().exists() { Ok(()) } else { Err(error) })?;
        Ok(())
    }

    /// Returns the checkout's object directory. Fails if the checkout is shallow or partial, or uses alternates.
    fn find_complete_object_directory(&self) -> Result<PathBuf> {
        let flags = ["--is-shallow-repository", "--show-object-format", "--path-format=absolute", "--git-common-dir"];
        let output =
            self.git.command_with_user_config(&self.checkout, &[&["rev-parse"], &flags[..]].concat()).read_text()?;
        let objects =
            Path::new(output.strip_prefix("false\nsha1\n").context("the checkout is shallow")?).join("objects");
        let mut packs = files::list_entries(&objects.join("pack"));
        let is_partial = packs.any(|pack| pack.path().extension().is_some_and(|extension| extension == "promisor"));
        ensure!(!is_partial && !objects.join("info/alternates").exists(), "the checkout is partial");
        Ok(objects)
    }

    /// Hard links use no extra space, and survive later changes to the checkout.
    fn hardlink_objects(&self, staging_directory: &Path) -> Result<()> {
        let objects = self.find_complete_object_directory()?;
        let refs = self
            .git
            .command_with_user_config(
                &self.checkout,
                &["for-each-ref", REF_FORMAT_ARG, "refs/remotes/origin", "refs/tags"],
            )
            .read_text()?;
        for directory in fs::read_dir(objects)? {
            let directory = directory?;
            if directory.file_name().len() == 2 || directory.file_name() == "pack" {
                link_files(&directory.path(), &staging_directory.join("objects").join(directory.file_name()))?;
            }
        }
        let renamed_refs: String =
            refs.lines().map(|line| line.replacen(" refs/remotes/", " refs/borrowed/", 1) + "\n").collect();
        Ok(fs::write(staging_directory.join("references"), renamed_refs)?)
    }
}

fn link_files(source_directory: &Path, target_directory: &Path) -> io::Result<()> {
    fs::create_dir_all(target_directory)?;
    for file in fs::read_dir(source_directory)? {
        let file = file?;
        let is_object =
            |name: &str| name.len() == 38 || [".pack", ".idx", ".rev"].iter().any(|suffix| name.ends_with(suffix));
        if file.file_name().to_str().is_some_and(is_object) {
            let copy = target_directory.join(file.file_name());
            fs::hard_link(file.path(), &copy).or_else(|_| fs::copy(file.path(), &copy).map(drop))?;
        }
    }
    Ok(())
}

impl Repository for TempBareRepo<'_> {
    fn git(&self, arguments: &[&str]) -> GitCommand<'_> {
        self.with_git_dir(self.object_cache.git.isolated_command(self.directory.path(), arguments))
    }
}

impl TempBareRepo<'_> {
    fn with_git_dir<'c>(&self, command: GitCommand<'c>) -> GitCommand<'c> {
        command.env("GIT_DIR", self.directory.path()).env("GIT_OBJECT_DIRECTORY", self.object_cache.objects_directory())
    }

    pub fn has_commits(&self, commits: &[&Oid]) -> Result<bool> {
        let names: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
        let kinds = self.git(&["cat-file", "--batch-check=%(objecttype)"]).input(names).read_text()?;
        Ok(kinds.lines().all(|kind| kind == "commit"))
    }

    /// Fetches `commits` from the user's checkout, as a fallback when the remote is unreadable.
    pub fn fetch_from_checkout(&self, commits: &[&Oid]) -> Result<()> {
        self.object_cache.find_complete_object_directory()?;
        let fetch = self.with_git_dir(
            self.object_cache.git.command_with_user_config(self.directory.path(), &["fetch", "--quiet", "--no-tags"]),
        );
        commits.iter().fold(fetch.arg(&self.object_cache.checkout), |fetch, commit| fetch.arg(&commit.0)).run()
    }

    pub fn save_refs(&self) -> Result<()> {
        let refs =
            self.git(&["for-each-ref", REF_FORMAT_ARG, "refs/borrowed", "refs/remotes", "refs/tags"]).read_bytes()?;
        files::write_atomic(&self.object_cache.refs_path(), &refs, Durability::Cache)
    }
}
