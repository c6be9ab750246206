//! A machine's ledger in memory, for in-process ticks.

use std::{cell::RefCell, collections::BTreeSet, rc::Rc};

use anyhow::Result;
use loop_tick::{
    domain::{
        budget::MachineLedger,
        model::{LeaseId, Time},
    },
    ledger::LedgerStore,
};

use super::FakeGitHub;

/// One process's access to the ledger. Its job locks are released when it is dropped.
pub struct MemoryLedgerStore {
    /// Supplies the time.
    github: FakeGitHub,
    machine: Rc<RefCell<MachineFiles>>,
    held_locks: RefCell<BTreeSet<LeaseId>>,
}

#[derive(Default)]
struct MachineFiles {
    ledger: MachineLedger,
    locks: BTreeSet<LeaseId>,
}

impl MemoryLedgerStore {
    /// Returns the empty ledger of a new machine.
    pub fn new(github: &FakeGitHub) -> Self {
        Self { github: github.clone(), machine: Rc::default(), held_locks: RefCell::default() }
    }

    /// Returns the access of another process on the same machine.
    pub fn open_in_new_process(&self) -> Self {
        Self { github: self.github.clone(), machine: self.machine.clone(), held_locks: RefCell::default() }
    }

    /// Releases the job locks, as the death of the process does.
    pub fn release_locks(&self) {
        let held_locks = self.held_locks.take();
        self.machine.borrow_mut().locks.retain(|id| !held_locks.contains(id));
    }
}

impl Drop for MemoryLedgerStore {
    fn drop(&mut self) {
        self.release_locks();
    }
}

impl LedgerStore for MemoryLedgerStore {
    fn now(&self) -> Time {
        self.github.now()
    }

    fn read(&self) -> Result<MachineLedger> {
        Ok(self.machine.borrow().ledger.clone())
    }

    fn update(&self, update: &mut dyn FnMut(&mut MachineLedger)) -> Result<()> {
        let mut ledger = self.read()?;
        update(&mut ledger);
        self.machine.borrow_mut().ledger = ledger;
        Ok(())
    }

    fn lock_job(&self, id: &LeaseId) -> Result<()> {
        self.held_locks.borrow_mut().insert(id.clone());
        self.machine.borrow_mut().locks.insert(id.clone());
        Ok(())
    }

    fn unlock_job(&self, id: &LeaseId) {
        if self.held_locks.borrow_mut().remove(id) {
            self.machine.borrow_mut().locks.remove(id);
        }
    }

    fn is_job_locked(&self, id: &LeaseId) -> bool {
        self.machine.borrow().locks.contains(id)
    }
}
