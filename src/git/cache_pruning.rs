//! Bounds the size of the object cache, and removes the temporary files that killed processes left.

use std::{env, path::PathBuf, time::Duration};

use anyhow::Result;

use super::{
    ObjectCache,
    command::Repository,
    object_cache::{TEMP_REPO_PREFIX, TempBareRepo},
    snapshot::BACKUP_DIRECTORY_NAME,
};
use crate::os::{
    files::{self, Durability, Lock},
    prune,
};

const MAX_PACK_FILES: usize = 50;
/// Longer than any git command may run.
const TEMPORARY_FILE_RETENTION: Duration = Duration::from_hours(24);

impl ObjectCache {
    /// No object is pruned until the returned lock is dropped.
    pub fn lock_objects(&self) -> Result<Lock> {
        Lock::acquire_shared(&self.lock_path())
    }

    fn lock_path(&self) -> PathBuf {
        self.directory.with_extension("lock")
    }

    pub(super) fn list_packs(&self) -> Vec<PathBuf> {
        let entries = files::list_entries(&self.objects_directory().join("pack"));
        entries
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|suffix| suffix == "pack"))
            .collect()
    }

    /// Repacks if there are more than `MAX_PACK_FILES` packs. Also prunes the objects that neither the base branch, a
    /// tag nor a backup reaches, unless a job is running or `has_unpublished_work`, since such work may depend on any object.
    pub fn compact(&self, has_unpublished_work: &dyn Fn() -> bool) -> Result<()> {
        if self.list_packs().len() <= MAX_PACK_FILES {
            return Ok(());
        }
        let repack = ["repack", "-d", "-n", "-q", "--no-write-bitmap-index"];
        let Some(_lock) = Lock::try_acquire(&self.lock_path())?.filter(|_| !has_unpublished_work()) else {
            return self.open_temp_repo()?.git(&repack).arg("--geometric=2").run();
        };
        // Most work branches have been deleted on the remote. The others are fetched again when they are needed.
        let refs: String =
            self.read_refs().split_inclusive('\n').filter(|line| !line.contains(" refs/remotes/own/")).collect();
        files::write_atomic(&self.refs_path(), refs.as_bytes(), Durability::Synced)?;
        let repository = self.open_temp_repo()?;
        self.retain_backup_history(&repository)?;
        // Loose objects go first and there is no grace period, so that no commit outlives its history.
        repository.git(&["prune", "--expire=now"]).run()?;
        repository.git(&repack).arg("-a").run()
    }

    /// Creates a ref in `repository` for each cached commit that only the backup repository reaches, as after the base
    /// branch was rewritten.
    fn retain_backup_history(&self, repository: &TempBareRepo) -> Result<()> {
        let backup = self.directory.with_file_name(BACKUP_DIRECTORY_NAME);
        if !backup.join("refs").is_dir() {
            return Ok(());
        }
        let history =
            self.git.isolated_command(&backup, &["rev-list", "--all"]).env("GIT_DIR", &backup).read_bytes()?;
        let commits = repository
            .git(&["rev-list", "--ignore-missing", "--stdin", "--not", "--all"])
            .input(history)
            .read_text()?;
        let updates: String =
            commits.lines().map(|commit| format!("create refs/backups/{commit} {commit}\n")).collect();
        repository.git(&["update-ref", "--stdin"]).input(updates).run()
    }

    /// Removes old temporary repositories, staging directories and partly written packs.
    pub fn remove_temporary_files(&self) {
        let locations = [
            (env::temp_dir(), TEMP_REPO_PREFIX),
            (self.directory.with_file_name(""), ".tmp"),
            (self.objects_directory().join("pack"), "tmp_"),
            (self.objects_directory().join("pack"), ".tmp"),
        ];
        for (directory, prefix) in locations {
            prune::remove_expired_entries_with_prefix(&directory, prefix, TEMPORARY_FILE_RETENTION);
        }
    }
}
