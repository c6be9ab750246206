//! Upper bound on what an armed loop can still spend.

use super::RepoState;
use crate::domain::{
    budget::Commitment,
    config::BudgetConfig,
    model::{Time, Usd},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WorstCase {
    /// Number of calendar days that the arming overlaps. The daily limits apply to each.
    pub days: u32,
    pub actions: u64,
    /// `None` if no cost limit applies.
    pub usd: Option<Usd>,
}

impl RepoState {
    /// Returns what the issue jobs in flight, and those that the arming still allows, may spend.
    pub fn compute_commitment(&self, budget: &BudgetConfig, now: Time) -> Commitment {
        let (future_usd, ends_at) = match self.arming.is_armed(now) {
            true => (self.compute_worst_case(budget).usd, self.arming.expires_at),
            false => (Some(Usd::ZERO), now),
        };
        Commitment { usd: self.leases.iter().map(|lease| lease.reserved).chain([future_usd]).sum(), ends_at }
    }

    /// Covers the period from arming until the deadline.
    pub fn compute_worst_case(&self, budget: &BudgetConfig) -> WorstCase {
        if self.arming.expires_at <= self.arming.armed_at {
            return WorstCase { days: 0, actions: 0, usd: Some(Usd::ZERO) };
        }
        let later_days = self.compute_daily_spending().count_later_days(self.arming.expires_at, budget.timezone);
        let per_run = budget.per_run_usd.into_iter().chain(budget.per_issue_usd).min();
        let max_daily_cost = |actions: u32, spent: Usd| {
            let per_run_total = per_run.map(|limit| limit * actions);
            per_run_total.into_iter().chain(budget.daily_usd.map(|limit| limit - spent)).min()
        };
        let (per_day, remaining_today) =
            (budget.daily_action_ceiling, budget.daily_action_ceiling.saturating_sub(self.today.actions));
        WorstCase {
            days: later_days + 1,
            actions: u64::from(remaining_today) + u64::from(per_day) * u64::from(later_days),
            usd: max_daily_cost(remaining_today, self.today.usd)
                .zip(max_daily_cost(per_day, Usd::ZERO))
                .map(|(today, later)| today + later * later_days),
        }
    }
}
