//! The local files of a lease: its order, process lock, start and stop markers, and job summary.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{repo_cache::RepoCache, versioned_file};
use crate::{
    domain::model::{ItemNumber, LeaseId, RepoName, UserError, job::JobOrder, versioned::Versioned},
    os::{
        files::{self, Durability, Lock},
        log_error::LogError,
        prune,
    },
};

/// Longer than the maximum lifetime of a lease or a queued notice.
const LEASE_FILE_RETENTION: Duration = Duration::from_secs(15 * 86_400);

/// The input of `loop work`, which has no GitHub access.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobOrderFile {
    version: u32,
    pub repo: RepoName,
    /// The repository URL, for a machine that has no checkout.
    pub url: String,
    pub order: JobOrder,
}

impl Versioned for JobOrderFile {
    const FORMAT_VERSION: u32 = 1;

    fn version(&self) -> u32 {
        self.version
    }
}

impl JobOrderFile {
    pub fn new(repo: RepoName, url: String, order: JobOrder) -> Self {
        Self { version: Self::FORMAT_VERSION, repo, url, order }
    }

    pub fn read(path: &Path) -> Result<Self, UserError> {
        versioned_file::read(path)?.ok_or_else(|| UserError::new(format!("order file not found: {}", path.display())))
    }
}

#[derive(Debug)]
pub struct LeaseFiles {
    directory: PathBuf,
    locks: Mutex<BTreeMap<LeaseId, Lock>>,
}

impl LeaseFiles {
    pub fn new(repo_cache: &RepoCache) -> Self {
        Self { directory: repo_cache.path().join("leases"), locks: Mutex::default() }
    }

    fn file_path(&self, id: &LeaseId, extension: &str) -> PathBuf {
        self.directory.join(format!("{}.{extension}", id.to_file_stem()))
    }

    /// Locks the lease for this process until `release` or process exit. Returns false if it is already locked.
    pub fn try_lock(&self, id: &LeaseId) -> Result<bool> {
        let lock = Lock::try_acquire(&self.file_path(id, "lock"))?;
        Ok(lock
            .map(|lock| self.locks.lock().expect("the lease lock map is not poisoned").insert(id.clone(), lock))
            .is_some())
    }

    pub fn release(&self, id: &LeaseId) {
        if let Some(_lock) = self.locks.lock().expect("the lease lock map is not poisoned").remove(id) {
            self.remove_file(id, "lock");
        }
    }

    /// Acquires the lock of a lease whose process on this machine exited without releasing it. Returns true on success.
    pub fn try_lock_orphaned(&self, id: &LeaseId) -> bool {
        self.file_path(id, "lock").exists() && self.try_lock(id).or_log("lock an orphaned lease").unwrap_or(false)
    }

    /// Returns false if the lease was already started: each lease covers one job.
    pub fn try_mark_started(&self, id: &LeaseId) -> Result<bool> {
        self.remove_file(id, "order");
        files::try_create_marker(&self.file_path(id, "started"))
    }

    pub fn has_started(&self, id: &LeaseId) -> bool {
        self.file_path(id, "started").exists()
    }

    /// The job ends as interrupted, at once if it has not started.
    pub fn request_stop(&self, id: &LeaseId) -> Result<()> {
        files::open_append(&self.file_path(id, "stop")).map(drop)
    }

    /// Also discards the orders that have not started.
    pub fn request_stop_all(&self) -> Result<()> {
        self.list_active_leases().try_for_each(|id| {
            self.remove_file(&id, "order");
            self.request_stop(&id)
        })
    }

    /// The id of a lease starts with its issue's number.
    pub fn request_issue_stop(&self, issue_number: ItemNumber) -> Result<()> {
        let prefix = format!("{issue_number}-");
        self.list_active_leases().filter(|id| id.0.starts_with(&prefix)).try_for_each(|id| self.request_stop(&id))
    }

    /// Uses only local files, because stopping must work while GitHub is unavailable.
    fn list_active_leases(&self) -> impl Iterator<Item = LeaseId> {
        let active_files = self.list_files("lock").into_iter().chain(self.list_files("order"));
        active_files.filter_map(|path| Some(LeaseId(path.file_stem()?.to_str()?.into())))
    }

    pub fn is_stop_requested(&self, id: &LeaseId) -> bool {
        self.file_path(id, "stop").exists()
    }

    pub fn write_order(&self, order_file: &JobOrderFile) -> Result<()> {
        files::write_json_atomic(&self.file_path(&order_file.order.lease, "order"), order_file, Durability::Cache)
    }

    pub fn read_orders(&self) -> Result<Vec<JobOrderFile>, UserError> {
        self.list_files("order").iter().map(|path| JobOrderFile::read(path)).collect()
    }

    pub fn write_summary(&self, id: &LeaseId, summary: &str) -> Result<()> {
        files::write_atomic(&self.file_path(id, "md"), summary.as_bytes(), Durability::Cache)
    }

    pub fn read_summary(&self, id: &LeaseId) -> Option<String> {
        files::read_text(&self.file_path(id, "md")).or_log("read the job summary").flatten()
    }

    /// Cleans up after a lease ends, and deletes lease files older than `LEASE_FILE_RETENTION`.
    pub fn close(&self, id: &LeaseId) {
        self.release(id);
        self.remove_file(id, "order");
        prune::remove_expired_entries(&self.directory, LEASE_FILE_RETENTION);
    }

    fn remove_file(&self, id: &LeaseId, extension: &str) {
        files::remove_if_present(&self.file_path(id, extension)).or_log("remove a lease file");
    }

    fn list_files(&self, extension: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        entries
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|actual| actual == extension))
            .collect()
    }
}
