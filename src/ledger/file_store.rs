//! The ledger's files in `LOOP_HOME/ledger`.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Mutex, MutexGuard},
};

use anyhow::Result;

use super::LedgerStore;
use crate::{
    context::AppContext,
    domain::{
        budget::MachineLedger,
        model::{LeaseId, Time},
    },
    os::{
        clock::Clock,
        files::{self, Durability, Lock},
        log_error::LogError,
    },
    storage::versioned_file,
};

const LEDGER_FILE: &str = "ledger.json";

pub struct FileLedgerStore {
    directory: PathBuf,
    clock: Clock,
    job_locks: Mutex<BTreeMap<LeaseId, Lock>>,
}

impl FileLedgerStore {
    /// Creates no file until a job is reserved.
    pub fn new(context: &AppContext) -> Self {
        Self { directory: context.home.path().join("ledger"), clock: context.clock, job_locks: Mutex::default() }
    }

    fn get_lock_path(&self, id: &LeaseId) -> PathBuf {
        self.directory.join("jobs").join(id.to_file_stem())
    }

    fn remove_lock_file(&self, id: &LeaseId) {
        files::remove_if_present(&self.get_lock_path(id)).or_log("remove a job's lock file");
    }

    fn get_job_locks(&self) -> MutexGuard<'_, BTreeMap<LeaseId, Lock>> {
        self.job_locks.lock().expect("the job lock map is not poisoned")
    }
}

impl LedgerStore for FileLedgerStore {
    fn now(&self) -> Time {
        self.clock.now()
    }

    fn read(&self) -> Result<MachineLedger> {
        let ledger = versioned_file::read(&self.directory.join(LEDGER_FILE)).map_err(|error| {
            let remedy = error.hint.as_deref().unwrap_or("deleting it resets this machine's totals for today");
            anyhow::anyhow!("{error}; {remedy}")
        })?;
        Ok(ledger.unwrap_or_default())
    }

    fn update(&self, update: &mut dyn FnMut(&mut MachineLedger)) -> Result<()> {
        let _ledger_lock = Lock::acquire(&self.directory.join("ledger.lock"))?;
        let original = self.read()?;
        let mut ledger = original.clone();
        update(&mut ledger);
        files::write_json_atomic(&self.directory.join(LEDGER_FILE), &ledger, Durability::Synced)?;
        let is_settled = |id: &&LeaseId| ledger.list_job_ids().all(|open_id| open_id != *id);
        original.list_job_ids().filter(is_settled).for_each(|id| self.remove_lock_file(id));
        Ok(())
    }

    fn lock_job(&self, id: &LeaseId) -> Result<()> {
        let mut job_locks = self.get_job_locks();
        if !job_locks.contains_key(id) {
            job_locks.insert(id.clone(), Lock::acquire(&self.get_lock_path(id))?);
        }
        Ok(())
    }

    fn unlock_job(&self, id: &LeaseId) {
        if let Some(_lock) = self.get_job_locks().remove(id) {
            self.remove_lock_file(id);
        }
    }

    fn is_job_locked(&self, id: &LeaseId) -> bool {
        Lock::is_held(&self.get_lock_path(id))
    }
}
