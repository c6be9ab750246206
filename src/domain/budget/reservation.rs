//! Reserve and settle: a job's cost limit counts as spent from before it starts until its cost is known.

use serde::{Deserialize, Serialize};

use super::Spending;
use crate::domain::{
    config::BudgetConfig,
    model::{Time, Usd},
};

/// A job with a lower cost limit is unlikely to finish, so its cost would be wasted.
const MIN_USEFUL_RESERVATION: Usd = Usd::dollars(1);

/// A limit that can refuse a reservation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Job,
    Issue,
    Run,
    /// The reservation of a `review` job, which its council members divide.
    Review,
    RepositoryDay,
    MachineDay,
    MachineParallel,
}

impl Limit {
    /// Returns the configuration key that sets the limit.
    pub fn key(self) -> &'static str {
        match self {
            Self::Job | Self::Review => "budget.per_run_usd",
            Self::Issue => "budget.per_issue_usd",
            Self::Run => "budget.usd",
            Self::RepositoryDay => "budget.daily_usd",
            Self::MachineDay => "machine.daily_usd",
            Self::MachineParallel => "machine.max_parallel",
        }
    }

    pub fn is_machine_wide(self) -> bool {
        matches!(self, Self::MachineDay | Self::MachineParallel)
    }
}

/// A cost limit, and the spending that counts toward it.
#[derive(Debug, Clone, Copy)]
pub struct CostAccount {
    pub kind: Limit,
    /// `None` means unlimited.
    pub limit: Option<Usd>,
    pub spending: Spending,
    pub resets_at: Option<Time>,
}

impl CostAccount {
    /// Returns an account that never resets.
    pub fn new(kind: Limit, limit: Option<Usd>, spending: Spending) -> Self {
        Self { kind, limit, spending, resets_at: None }
    }
}

/// Why no job can start.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub limit: Limit,
    pub message: String,
    pub release: Release,
}

/// When a limit can allow a job again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Release {
    /// When a job in flight is settled.
    OnSettlement,
    At(Time),
    /// Only when a user raises the limit.
    Never,
}

impl Refusal {
    pub(super) fn for_zero_limit(limit: Limit) -> Self {
        Self { limit, message: format!("{} is 0, which allows no job", limit.key()), release: Release::Never }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Reservation {
    /// The most that the job may spend. `None` means unlimited.
    pub cost_limit: Option<Usd>,
}

impl Reservation {
    /// Returns what the job counts as until it is settled.
    pub fn to_spending(self) -> Spending {
        Spending { reserved: self.cost_limit.unwrap_or_default(), ..Spending::default() }
    }

    /// Returns the charge for a job that has ended. An unknown `cost` is charged as the whole reservation.
    pub fn settle(self, cost: Option<Usd>) -> Spending {
        let unreported = self.cost_limit.filter(|_| cost.is_none()).unwrap_or_default();
        Spending { settled: cost.unwrap_or(unreported), unreported, reserved: Usd::ZERO }
    }
}

/// The bounds on the size of one job's reservation.
#[derive(Debug, Clone, Copy)]
pub struct ReservationPolicy {
    minimum: Usd,
    maximum: Option<Usd>,
}

impl ReservationPolicy {
    /// For a job whose size only its accounts limit.
    pub const UNCAPPED: Self = Self { minimum: MIN_USEFUL_RESERVATION, maximum: None };

    /// A configured limit below `MIN_USEFUL_RESERVATION` lowers the minimum.
    pub fn from_config(budget: &BudgetConfig) -> Self {
        let limits = [budget.per_run_usd, budget.per_issue_usd, budget.daily_usd];
        Self {
            minimum: limits.into_iter().flatten().fold(MIN_USEFUL_RESERVATION, Usd::min),
            maximum: budget.per_run_usd,
        }
    }

    /// Returns the largest reservation that fits in all `accounts`, or the refusal of the first that is exhausted.
    pub fn reserve(self, accounts: &[CostAccount]) -> Result<Reservation, Refusal> {
        let job_account = CostAccount::new(Limit::Job, self.maximum, Spending::default());
        let remainders = accounts.iter().chain([&job_account]).map(|account| self.compute_remainder(account));
        let remainders = remainders.collect::<Result<Vec<_>, _>>()?;
        Ok(Reservation { cost_limit: remainders.into_iter().flatten().min() })
    }

    /// Returns what `account` has left, or `None` if it is unlimited. Fails if that is too little to start a job.
    pub fn compute_remainder(self, account: &CostAccount) -> Result<Option<Usd>, Refusal> {
        let CostAccount { kind, limit, spending, resets_at } = *account;
        let Some(limit) = limit else { return Ok(None) };
        if limit.is_zero() {
            return Err(Refusal::for_zero_limit(kind));
        }
        let minimum = match kind {
            // The review's own reservation has already met the minimum.
            Limit::Review => Usd::ZERO,
            // A minimum would stop such a run after its first job.
            Limit::Run if limit <= MIN_USEFUL_RESERVATION => Usd::ZERO,
            _ => self.minimum.min(limit),
        };
        let has_room = |used: Usd| used < limit && limit - used >= minimum;
        if has_room(spending.total()) {
            return Ok(Some(limit - spending.total()));
        }
        let period = if resets_at.is_some() { " today" } else { "" };
        Err(Refusal {
            limit: kind,
            message: format!("{} of {limit} is spent or reserved{period} ({})", spending.total(), kind.key()),
            release: match resets_at {
                _ if has_room(spending.settled) => Release::OnSettlement,
                Some(resets_at) => Release::At(resets_at),
                None => Release::Never,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_usd(dollars: f64) -> Usd {
        dollars.try_into().unwrap()
    }

    fn build_account(kind: Limit, limit: f64, settled: f64) -> CostAccount {
        CostAccount::new(kind, Some(to_usd(limit)), Spending::from_settled(to_usd(settled)))
    }

    #[test]
    fn reservation_is_smallest_of_job_limit_and_remainders() {
        let policy = ReservationPolicy { minimum: Usd::ZERO, maximum: Some(to_usd(5.0)) };
        let unlimited = CostAccount { limit: None, ..build_account(Limit::Run, 0.0, 99.0) };
        let reserve = |accounts: &[CostAccount]| policy.reserve(accounts).unwrap().cost_limit;
        assert_eq!(reserve(&[unlimited, build_account(Limit::Issue, 20.0, 1.0)]), Some(to_usd(5.0)));
        let accounts = [build_account(Limit::Issue, 20.0, 16.0), build_account(Limit::MachineDay, 10.0, 7.0)];
        assert_eq!(reserve(&accounts), Some(to_usd(3.0)));
    }

    #[test]
    fn overspent_account_allows_nothing_without_a_minimum() {
        let refusal = ReservationPolicy::UNCAPPED.reserve(&[build_account(Limit::Review, 2.0, 2.5)]).unwrap_err();
        assert_eq!((refusal.limit, refusal.release), (Limit::Review, Release::Never));
    }

    #[test]
    fn zero_job_limit_allows_nothing() {
        let budget = BudgetConfig { per_run_usd: Some(Usd::ZERO), ..BudgetConfig::default() };
        assert_eq!(ReservationPolicy::from_config(&budget).reserve(&[]), Err(Refusal::for_zero_limit(Limit::Job)));
    }

    #[test]
    fn overnight_minimum_applies_only_to_limits_above_it() {
        let reserve = |limit, used| ReservationPolicy::UNCAPPED.reserve(&[build_account(Limit::Run, limit, used)]);
        assert!(reserve(5.0, 4.25).is_err());
        assert_eq!(reserve(1.0, 0.25), Ok(Reservation { cost_limit: Some(to_usd(0.75)) }));
    }

    #[test]
    fn refusal_lasts_until_reset_only_if_settled_cost_causes_it() {
        let get_release = |settled, reserved| {
            let spending = Spending { reserved: to_usd(reserved), ..Spending::from_settled(to_usd(settled)) };
            let account = CostAccount {
                spending,
                resets_at: Some(Time::default()),
                ..build_account(Limit::RepositoryDay, 10.0, 0.0)
            };
            ReservationPolicy::UNCAPPED.reserve(&[account]).unwrap_err().release
        };
        assert_eq!(get_release(5.0, 5.0), Release::OnSettlement);
        assert_eq!(get_release(9.5, 0.5), Release::At(Time::default()));
    }

    #[test]
    fn unknown_cost_is_charged_as_whole_reservation() {
        let reservation = Reservation { cost_limit: Some(to_usd(3.0)) };
        assert_eq!(
            reservation.settle(None),
            Spending { unreported: to_usd(3.0), ..Spending::from_settled(to_usd(3.0)) }
        );
        assert_eq!(reservation.settle(Some(Usd::ZERO)), Spending::default());
        assert_eq!(reservation.settle(Some(to_usd(4.0))), Spending::from_settled(to_usd(4.0)));
    }
}
