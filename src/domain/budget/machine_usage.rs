//! The `[machine]` limits, and the one function that sizes the reservation of a job.

use serde::{Deserialize, Serialize};

use super::{CostAccount, DailySpending, Limit, Refusal, Release, Reservation, ReservationPolicy, Spending};
use crate::domain::{config::Config, text};

/// The totals of a machine's ledger, for one of its repositories.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MachineUsage {
    /// Over all repositories.
    pub today: DailySpending,
    pub running_count: u32,
    /// All of the repository's jobs on this machine.
    pub repository: DailySpending,
    /// The part of `repository` that is not in its loop state.
    pub unshared: Spending,
}

impl MachineUsage {
    /// Returns the totals once a job with a lease has started with `reservation`.
    pub fn add_lease(self, reservation: Reservation) -> Self {
        Self {
            today: self.today.add_spending(reservation.to_spending()),
            running_count: self.running_count + 1,
            repository: self.repository.add_spending(reservation.to_spending()),
            ..self
        }
    }

    /// Returns the repository's spending today, given that of its loop state if it has one.
    pub fn compute_repository_day(&self, shared_day: Option<DailySpending>) -> DailySpending {
        shared_day.map_or(self.repository, |day| day.add_spending(self.unshared))
    }

    /// Returns the largest reservation that fits in `accounts`, `budget.per_run_usd` and the `[machine]` limits.
    pub fn compute_reservation(&self, accounts: &[CostAccount], config: &Config) -> Result<Reservation, Refusal> {
        let accounts = [accounts, &[self.build_account(config)]].concat();
        let reservation = ReservationPolicy::from_config(&config.budget).reserve(&accounts)?;
        self.check_parallel_limit(config).map(|()| reservation)
    }

    /// Fails if a `[machine]` limit allows no further job.
    pub fn check_limits(&self, config: &Config) -> Result<(), Refusal> {
        ReservationPolicy::from_config(&config.budget).compute_remainder(&self.build_account(config))?;
        self.check_parallel_limit(config)
    }

    fn build_account(&self, config: &Config) -> CostAccount {
        self.today.to_account(Limit::MachineDay, config.machine.daily_usd)
    }

    fn check_parallel_limit(&self, config: &Config) -> Result<(), Refusal> {
        let limit = Limit::MachineParallel;
        match config.machine.max_parallel {
            Some(0) => Err(Refusal::for_zero_limit(limit)),
            Some(max_parallel) if self.running_count >= max_parallel => {
                let jobs = text::pluralize(self.running_count, "job");
                let message = format!("this machine has {jobs} in flight ({} is {max_parallel})", limit.key());
                Err(Refusal { limit, message, release: Release::OnSettlement })
            }
            _ => Ok(()),
        }
    }
}
