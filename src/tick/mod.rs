//! A tick: observe, plan, reserve and execute effects. The caller then runs the jobs, and `finish_job` settles them.
//!
//! The GitHub client and the host are injected, so that the simulation runs the same code.

mod accounting;
mod attachments;
mod connection;
mod control;
mod decide;
mod deliver;
mod effects;
mod error;
mod failed_checks;
mod finish;
mod host;
mod initialize;
mod local_host;
mod order;
mod overview;
mod planning;
mod pull_request;
mod push_retry;
mod refund;
mod replies;
mod state_store;
mod sub_issues;
mod workers;

pub use accounting::ReservedJob;
use chrono::TimeDelta;
pub use connection::{create_client, resolve_endpoint};
pub use decide::TickDecision;
pub use error::TickError;
pub use finish::ResultSource;
pub use host::{Host, LeaseStore, Publisher, TickMode};
pub use local_host::LocalHost;
pub use overview::{OVERVIEW_FILE, Overview, format_verdict_lines};
pub use workers::STATE_POLL_INTERVAL;

use self::{decide::Decider, effects::EffectExecutor, finish::Finisher, state_store::StateStore};
use crate::{
    domain::{
        budget::{JobRequest, Refusal},
        config::Config,
        issues::state::{HistoryEntry, Lease, RepoState, TickContext},
        model::{IssueNumber, ItemNumber, LeaseId, repo_snapshot::IssueRef},
    },
    github::GitHub,
};

/// The operations on one repository's loop. Each is implemented by one of the types in this directory.
pub struct Tick<'a> {
    store: StateStore<'a>,
    effects: EffectExecutor<'a>,
    finisher: Finisher<'a>,
    decider: Decider<'a>,
}

impl<'a> Tick<'a> {
    pub fn new(github: &'a GitHub, config: &'a Config, host: &'a (impl Host + LeaseStore + Publisher)) -> Self {
        let store = StateStore { github, config, host };
        let effects = EffectExecutor { store, leases: host };
        let finisher = Finisher { store, effects, leases: host, publisher: host };
        Self { store, effects, finisher, decider: Decider { store, finisher, leases: host, publisher: host } }
    }

    /// Returns the context at the time of GitHub's latest response.
    pub fn context(&self) -> TickContext<'a> {
        self.store.context()
    }

    /// Plans the tick and commits its reservations. `watched_refs` comes from the previous plan.
    pub fn decide(&self, mode: TickMode, watched_refs: &[IssueRef]) -> Result<TickDecision, TickError> {
        self.decider.decide(mode, watched_refs)
    }

    /// Executes the effects of `decision`. Failures do not change the verdict, and later ticks retry.
    pub fn apply_decision(&self, decision: &mut TickDecision) {
        let maintenance_actions = decision.plan.maintenance_actions.clone();
        let merged_prs = self.effects.execute(&mut decision.versioned_state, &maintenance_actions, &decision.claims);
        merged_prs.into_iter().for_each(|pr| decision.plan.record_merge(pr));
        self.finisher.retry_local_pushes(&mut decision.versioned_state, &decision.plan.push_retries);
    }

    /// Executes the maintenance actions of `decision` ahead of `apply_decision`, so that its verdict reports a merge.
    pub fn apply_maintenance(&self, decision: &mut TickDecision) {
        let maintenance_actions = std::mem::take(&mut decision.plan.maintenance_actions);
        let merged_prs = self.effects.execute(&mut decision.versioned_state, &maintenance_actions, &[]);
        merged_prs.into_iter().for_each(|pr| decision.plan.record_merge(pr));
    }

    pub fn build_overview(&self, decision: &TickDecision) -> Overview {
        Overview::new(decision, self.store.github.repo(), self.context().now)
    }

    /// Returns the active lease for the issue or pull request `item_number`, or else that of its pending push.
    pub fn find_lease(&self, item_number: ItemNumber) -> Result<Option<Lease>, TickError> {
        let is_match =
            |lease: &Lease| item_number == lease.issue.into() || lease.pr.is_some_and(|pr| item_number == pr.into());
        let RepoState { leases, pending_pushes, .. } = self.store.fetch()?.state;
        Ok(leases.into_iter().chain(pending_pushes.into_iter().map(|pending| pending.lease)).find(is_match))
    }

    /// Returns `None` if the lease has ended: nothing is pushed, and the work remains in the workspace for the next
    /// job.
    pub fn finish_job(&self, id: &LeaseId, source: ResultSource) -> Result<Option<HistoryEntry>, TickError> {
        self.finisher.finish_job(id, source)
    }

    pub fn fetch_state(&self) -> Result<RepoState, TickError> {
        Ok(self.store.fetch()?.state)
    }

    /// Reserves an overnight job in this machine's ledger and in the state, whether or not the loop is armed.
    pub fn reserve_run_job(&self, request: &JobRequest) -> Result<Result<ReservedJob, Refusal>, TickError> {
        self.store.reserve_run_job(request)
    }

    /// Writes the costs of the overnight jobs that this machine's ledger has settled to the state.
    pub fn publish_settlements(&self) -> Result<(), TickError> {
        self.store.publish_settlements(&mut self.store.fetch()?).map(drop)
    }

    pub fn arm(&self, duration: TimeDelta) -> Result<RepoState, TickError> {
        control::arm(self.store, self.effects, duration)
    }

    /// If `revoke` is set, also settles every lease and cancels its workflow run. Returns the leases that were active.
    pub fn disarm(&self, revoke: bool) -> Result<Vec<Lease>, TickError> {
        control::disarm(self.store, revoke)
    }

    /// Pauses an issue and requests the end of its job. Returns the issue and the job's lease, or `None` if
    /// `item_number` is not a known issue or pull request.
    pub fn stop_item(&self, item_number: ItemNumber) -> Result<Option<(IssueNumber, Option<Lease>)>, TickError> {
        control::stop_item(self.store, self.effects, item_number)
    }

    /// Returns `None` if `item_number` is not a known issue or pull request.
    pub fn retry_item(&self, item_number: ItemNumber) -> Result<Option<IssueNumber>, TickError> {
        control::retry_item(self.store, self.effects, item_number)
    }
}
