//! Keeps this machine's ledger and the repository's loop state consistent.
//!
//! A job reserves in the ledger first and in the state second, and settles in the same order. A kill or an outage in
//! between therefore only overestimates.

use anyhow::{Context, Result};
use chrono::TimeDelta;
use tracing::warn;

use super::{
    Host, LocalHost, TickError, TickMode,
    state_store::{MAX_CAS_ATTEMPTS, StateStore, VersionedState},
};
use crate::{
    domain::{
        budget::{CostAccount, DailySpending, JobKind, JobRequest, Limit, PendingSettlement, Refusal, Reservation},
        config::Config,
        issues::{
            planner::{HostAvailability, PlannerInput},
            state::{RepoState, RunReservation},
        },
        model::{LeaseId, Time, job::JobOrder},
    },
    ledger::Ledger,
    os::log_error::LogError,
};

/// An open reservation in the ledger.
#[derive(Debug, Clone)]
pub struct ReservedJob {
    pub id: LeaseId,
    pub reservation: Reservation,
}

/// Returns the request that reserves the cost limit of `order` on this machine.
fn build_lease_request(order: &JobOrder, now: Time, is_detached: bool) -> JobRequest {
    JobRequest {
        id: order.lease.clone(),
        kind: JobKind::Lease,
        timeout: order.deadline - now,
        is_detached,
        account: CostAccount::new(Limit::Job, order.cost_limit, Default::default()),
        shared_day: None,
    }
}

impl LocalHost {
    /// Makes this process the holder of the reservations of `orders`, which another process dispatched. An order from
    /// another machine is reserved now, and its cost limit is lowered to what this machine has left.
    pub fn hold_reservations(&self, orders: &mut [JobOrder]) -> Result<()> {
        let (config, ledger) = (&self.context.config, self.open_ledger(&self.context.config));
        for order in orders.iter_mut().filter(|order| !self.leases.has_started(&order.lease)) {
            let result = ledger.reserve(&build_lease_request(order, ledger.now(), false));
            if let Some(reservation) = tolerate_ledger_error(result, config)? {
                order.cost_limit = reservation.context("the job cannot start on this machine")?.cost_limit;
            }
        }
        Ok(())
    }
}

/// The loop state bounds an issue job by itself, so only `[machine]` limits make a ledger failure fatal.
fn tolerate_ledger_error<T>(result: Result<T>, config: &Config) -> Result<Option<T>, TickError> {
    if config.machine.has_limits() {
        return result.map(Some).map_err(to_tick_error);
    }
    Ok(result.or_log("use the ledger"))
}

fn apply_settlements(state: &mut RepoState, settlements: &[PendingSettlement]) {
    settlements.iter().for_each(|settlement| state.settle_run_reservation(&settlement.id, settlement.cost));
}

fn to_tick_error(error: anyhow::Error) -> TickError {
    TickError::LedgerUnavailable(format!("{error:#}"))
}

impl<'a> StateStore<'a> {
    pub fn ledger(&self) -> Ledger<'a> {
        self.host.open_ledger(self.config)
    }

    /// Settles in the ledger the leases that ended elsewhere, and adds the ledger's totals to `input`.
    pub fn add_machine_usage(&self, state: &RepoState, input: &mut PlannerInput, mode: TickMode) {
        let ledger = self.ledger();
        let settle_ended_leases = || -> Result<()> {
            for id in ledger.list_unheld_job_ids()? {
                state.find_settled_lease(&id).map_or(Ok(()), |entry| ledger.settle(&id, entry.get_reported_cost()))?;
            }
            Ok(())
        };
        if !matches!(mode, TickMode::DryRun(_)) {
            settle_ended_leases().or_log("settle ended leases in the ledger");
        }
        match tolerate_ledger_error(ledger.read_usage(), self.config) {
            Ok(usage) => input.machine_usage = usage.unwrap_or_default(),
            Err(error) => {
                let remedy = error.remedy().unwrap_or_default();
                input.host_availability = Some(HostAvailability::Unavailable { cause: error.cause(), remedy });
            }
        }
    }

    /// Reserves all `orders` in the ledger, or none. Returns false if another process has used their room since they
    /// were planned.
    pub fn reserve_orders(&self, orders: &[JobOrder], mode: TickMode) -> Result<bool, TickError> {
        let reserve_all = || -> Result<bool> {
            for order in orders {
                let request = build_lease_request(order, self.context().now, mode != TickMode::Execute);
                if self.ledger().reserve(&request)? != Ok(Reservation { cost_limit: order.cost_limit }) {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        let result = tolerate_ledger_error(reserve_all(), self.config).map(|is_reserved| is_reserved.unwrap_or(true));
        if !matches!(result, Ok(true)) {
            self.cancel_orders(orders);
        }
        result
    }

    pub fn cancel_orders(&self, orders: &[JobOrder]) {
        for order in orders {
            self.ledger().cancel(&order.lease).or_log("cancel a reservation in the ledger");
        }
    }

    /// Writes the costs of this machine's overnight jobs that the state still has as reservations. Returns true if it
    /// wrote any.
    pub fn publish_settlements(&self, versioned_state: &mut VersionedState) -> Result<bool, TickError> {
        let settlements = self.ledger().list_pending_settlements().or_log("read the ledger").unwrap_or_default();
        if !settlements.iter().any(|settlement| versioned_state.state.has_run_reservation(&settlement.id)) {
            return Ok(false);
        }
        self.update(versioned_state, "Settle an overnight job", |state, _| apply_settlements(state, &settlements))?;
        self.ledger().remove_pending_settlements(&settlements).or_log("remove published settlements");
        Ok(true)
    }

    /// Like [`Self::publish_settlements`], for a tick, which continues if the write fails.
    pub fn try_publish_settlements(&self, versioned_state: &mut VersionedState) -> bool {
        self.publish_settlements(versioned_state).inspect_err(|error| warn!("{error}")).unwrap_or(true)
    }

    /// Reserves an overnight job in the ledger and in the state. Each attempt has its own `id`, derived from that of
    /// `request`, so that the settlement of a failed attempt cannot release a later one.
    pub fn reserve_run_job(&self, request: &JobRequest) -> Result<Result<ReservedJob, Refusal>, TickError> {
        let ledger = self.ledger();
        for attempt in 0..MAX_CAS_ATTEMPTS {
            let mut versioned_state = self.fetch()?;
            let mut next_state = versioned_state.state.clone();
            let settlements = ledger.list_pending_settlements().map_err(to_tick_error)?;
            apply_settlements(&mut next_state, &settlements);
            let id = if attempt == 0 { request.id.clone() } else { LeaseId(format!("{}-{attempt}", request.id)) };
            let request = JobRequest { id, shared_day: Some(self.compute_local_day(&next_state)), ..request.clone() };
            let job = match ledger.reserve(&request).map_err(to_tick_error)? {
                Ok(reservation) => ReservedJob { id: request.id, reservation },
                Err(refusal) => {
                    self.try_publish_settlements(&mut versioned_state);
                    return Ok(Err(refusal));
                }
            };
            if request.kind == JobKind::SessionTask {
                return Ok(Ok(job));
            }
            let deadline = self.context().now + request.timeout;
            next_state.run_reservations.push(RunReservation {
                id: job.id.clone(),
                reserved: job.reservation,
                deadline,
            });
            let commit_result = self.commit(&mut versioned_state, next_state, "Reserve for an overnight job");
            if matches!(commit_result, Ok(true)) {
                ledger.remove_pending_settlements(&settlements).or_log("remove published settlements");
                return Ok(Ok(job));
            }
            // If the write was applied despite an error, this settlement releases it later.
            ledger.cancel(&job.id).map_err(to_tick_error)?;
            commit_result?;
        }
        Err(TickError::Contention)
    }

    /// Returns today's spending in `state`, with the day's end converted to this machine's clock.
    fn compute_local_day(&self, state: &RepoState) -> DailySpending {
        // Whole minutes, so that the latency of the last response does not count as skew.
        let clock_skew = TimeDelta::minutes((self.ledger().now() - self.context().now).num_minutes());
        let day = state.compute_daily_spending();
        DailySpending { ends_at: day.ends_at + clock_skew, ..day }
    }
}
