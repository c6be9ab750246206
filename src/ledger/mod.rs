//! The ledger through which every paid job on this machine reserves and settles.
//!
//! [`MachineLedger`] has the rules, and a [`LedgerStore`] makes each change atomic across processes. A process holds
//! its job's lock while the job runs, so a kill frees the job's slot and leaves its reservation charged.

mod file_store;

use anyhow::Result;
pub use file_store::FileLedgerStore;

use crate::domain::{
    budget::{JobRequest, MachineLedger, MachineUsage, PendingSettlement, Refusal, RepositoryKey, Reservation},
    config::Config,
    model::{LeaseId, Time, Usd},
};

/// A machine's ledger file, job locks and clock.
pub trait LedgerStore {
    fn now(&self) -> Time;
    fn read(&self) -> Result<MachineLedger>;
    /// Stores the result of `update`, and excludes every other update meanwhile.
    fn update(&self, update: &mut dyn FnMut(&mut MachineLedger)) -> Result<()>;

    /// Locks job `id` until `unlock_job` is called or this process exits.
    fn lock_job(&self, id: &LeaseId) -> Result<()>;
    fn unlock_job(&self, id: &LeaseId);
    /// Returns true if any process holds the lock of job `id`.
    fn is_job_locked(&self, id: &LeaseId) -> bool;
}

/// A machine's ledger, for the jobs of one repository.
#[derive(Clone)]
pub struct Ledger<'a> {
    store: &'a dyn LedgerStore,
    repository: RepositoryKey,
    config: &'a Config,
}

impl<'a> Ledger<'a> {
    pub fn new(store: &'a dyn LedgerStore, repository: RepositoryKey, config: &'a Config) -> Self {
        Self { store, repository, config }
    }

    /// Returns the machine's time.
    pub fn now(&self) -> Time {
        self.store.now()
    }

    pub fn read_usage(&self) -> Result<MachineUsage> {
        Ok(self.read()?.compute_usage(&self.repository, self.config.budget.timezone, self.now()))
    }

    /// Returns true if the `[machine]` limits allow another job.
    pub fn has_machine_capacity(&self) -> Result<bool> {
        Ok(self.read_usage()?.check_limits(self.config).is_ok())
    }

    /// Checks every limit and opens the reservation in one atomic step. The outer error is a storage failure.
    pub fn reserve(&self, request: &JobRequest) -> Result<Result<Reservation, Refusal>> {
        if !request.is_detached {
            self.store.lock_job(&request.id)?;
        }
        let result = self.update(|ledger| ledger.reserve(&self.repository, request, self.config, self.now()));
        if !matches!(result, Ok(Ok(_))) {
            self.store.unlock_job(&request.id);
        }
        result
    }

    /// Charges job `id` its `cost`, or its whole reservation if that is unknown. Idempotent.
    pub fn settle(&self, id: &LeaseId, cost: Option<Usd>) -> Result<()> {
        let settle_if_open = || -> Result<()> {
            if self.read()?.list_job_ids().any(|open_id| open_id == id) {
                self.update(|ledger| ledger.settle(id, cost, self.now()))?;
            }
            Ok(())
        };
        let result = settle_if_open();
        self.store.unlock_job(id);
        result
    }

    /// Settles job `id`, whose agent never started.
    pub fn cancel(&self, id: &LeaseId) -> Result<()> {
        self.settle(id, Some(Usd::ZERO))
    }

    /// Frees the slot of the issue job `id`. With an unknown `cost` its reservation stays open for `loop finish`.
    pub fn end_issue_job(&self, id: &LeaseId, cost: Option<Usd>) -> Result<()> {
        if cost.is_some() {
            return self.settle(id, cost);
        }
        self.store.unlock_job(id);
        Ok(())
    }

    /// Lists the open jobs that no process on this machine holds.
    pub fn list_unheld_job_ids(&self) -> Result<Vec<LeaseId>> {
        Ok(self.read()?.list_unheld_job_ids().cloned().collect())
    }

    pub fn list_pending_settlements(&self) -> Result<Vec<PendingSettlement>> {
        Ok(self.read()?.list_pending_settlements(&self.repository).to_vec())
    }

    pub fn remove_pending_settlements(&self, settlements: &[PendingSettlement]) -> Result<()> {
        if settlements.is_empty() {
            return Ok(());
        }
        self.update(|ledger| ledger.remove_pending_settlements(&self.repository, settlements))
    }

    fn read(&self) -> Result<MachineLedger> {
        self.store.read().map(|mut ledger| {
            self.advance(&mut ledger);
            ledger
        })
    }

    fn update<T>(&self, mut update: impl FnMut(&mut MachineLedger) -> T) -> Result<T> {
        let mut result = None;
        self.store.update(&mut |ledger| {
            self.advance(ledger);
            result = Some(update(ledger));
        })?;
        Ok(result.expect("a successful LedgerStore::update calls its argument"))
    }

    fn advance(&self, ledger: &mut MachineLedger) {
        ledger.advance_to(self.now(), |id| self.store.is_job_locked(id));
    }
}
