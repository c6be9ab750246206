//! The cost limits that issue jobs share with overnight runs and with other repositories.

use super::{ItemStatus, Planner, PlannerInput, QueueStatus, StopCode, StopReason};
use crate::domain::{
    budget::{CostAccount, Limit, MachineUsage, Refusal, Release, Reservation, ReservationPolicy, Spending},
    config::BudgetConfig,
    issues::state::RepoState,
    model::{IssueNumber, Usd},
};

fn build_daily_account(state: &RepoState, input: &PlannerInput, budget: &BudgetConfig) -> CostAccount {
    let day = input.machine_usage.compute_repository_day(Some(state.compute_daily_spending()));
    day.to_account(Limit::RepositoryDay, budget.daily_usd)
}

pub(super) fn check_daily_cost(state: &RepoState, input: &PlannerInput, budget: &BudgetConfig) -> Option<StopReason> {
    let account = build_daily_account(state, input, budget);
    let refusal = ReservationPolicy::from_config(budget).compute_remainder(&account).err()?;
    Some(build_stop_reason(StopCode::DailyUsd, refusal))
}

fn build_stop_reason(code: StopCode, refusal: Refusal) -> StopReason {
    let stop_reason = StopReason::new(code, refusal.message);
    match refusal.release {
        Release::At(until) => stop_reason.with_until(until),
        Release::OnSettlement | Release::Never => stop_reason,
    }
}

impl Planner<'_> {
    /// Includes the jobs that this plan has dispatched so far.
    fn compute_machine_usage(&self) -> MachineUsage {
        let reservations = self.dispatches.iter().map(|dispatch| Reservation { cost_limit: dispatch.lease.reserved });
        reservations.fold(self.input.machine_usage, MachineUsage::add_lease)
    }

    pub(super) fn is_machine_limit_reached(&self) -> bool {
        self.compute_machine_usage().check_limits(self.context.config).is_err()
    }

    /// `machine.max_parallel` explains a tick only if a job would otherwise start.
    pub(super) fn explain_machine_limit(&self, item_statuses: &[ItemStatus]) -> Option<StopReason> {
        let refusal = self.compute_machine_usage().check_limits(self.context.config).err()?;
        let has_startable_job = self.state.leases.len() < self.context.config.queue.max_parallel as usize
            && item_statuses.iter().any(|item_status| item_status.status == QueueStatus::Queued);
        (refusal.limit == Limit::MachineDay || has_startable_job)
            .then(|| build_stop_reason(StopCode::MachineLimit, refusal))
    }

    /// Returns the cost limit of the next job for `issue`, which is zero if any limit is reached.
    pub(super) fn compute_cost_limit(&self, issue: IssueNumber) -> Option<Usd> {
        let config = self.context.config;
        let issue_cost = self.state.items.get(&issue).map_or(Usd::ZERO, |issue_state| issue_state.usd);
        let accounts = [
            CostAccount::new(Limit::Issue, config.budget.per_issue_usd, Spending::from_settled(issue_cost)),
            build_daily_account(&self.state, self.input, &config.budget),
        ];
        let reservation = self.compute_machine_usage().compute_reservation(&accounts, config);
        reservation.map_or(Some(Usd::ZERO), |reservation| reservation.cost_limit)
    }
}
