//! The reservations of overnight jobs, which share `budget.daily_usd` with the issue loop.

use serde::{Deserialize, Serialize};

use super::RepoState;
use crate::domain::{
    budget::{DailySpending, Reservation, Spending},
    model::{LeaseId, Time, Usd},
};

/// The open reservation of an overnight task or council member.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunReservation {
    /// Random, because the state is public.
    pub id: LeaseId,
    pub reserved: Reservation,
    /// The whole reservation is charged if it is still open at this time.
    pub deadline: Time,
}

impl RepoState {
    /// Returns today's settled cost and all open reservations. A job that started yesterday is charged to today.
    pub fn compute_daily_spending(&self) -> DailySpending {
        let leases = self.leases.iter().map(|lease| Reservation { cost_limit: lease.reserved });
        let reservations = leases.chain(self.run_reservations.iter().map(|reservation| reservation.reserved));
        let settled = Spending { unreported: self.today.unreported_usd, ..Spending::from_settled(self.today.usd) };
        DailySpending {
            ends_at: self.today.ends_at,
            spending: settled + reservations.map(Reservation::to_spending).sum(),
        }
    }

    pub fn has_run_reservation(&self, id: &LeaseId) -> bool {
        self.run_reservations.iter().any(|reservation| reservation.id == *id)
    }

    /// Charges the overnight job `id`, unless it is already settled.
    pub fn settle_run_reservation(&mut self, id: &LeaseId, cost: Option<Usd>) {
        for reservation in self.run_reservations.extract_if(.., |reservation| reservation.id == *id) {
            self.today.charge(reservation.reserved.settle(cost));
        }
    }

    pub(super) fn settle_expired_run_reservations(&mut self, cutoff: Time) {
        for reservation in self.run_reservations.extract_if(.., |reservation| reservation.deadline <= cutoff) {
            self.today.charge(reservation.reserved.settle(None));
        }
    }
}
