//! A repository's spending and worst case over its issue loop and overnight runs, and those of the machine.

use crate::{
    context::AppContext,
    domain::{
        budget::{MachineLedger, MachineUsage, Spending, TotalWorstCase},
        issues::state::RepoState,
    },
    overnight::worst_case::{RepositoryTotals, compute_worst_case},
    tick::{Host, LocalHost},
};

pub struct SpendingTotals {
    /// The repository's spending today.
    pub today: Spending,
    pub machine_usage: MachineUsage,
    pub worst_case: TotalWorstCase,
}

/// `state` is `None` if the loop was never armed. Sends no request.
pub fn compute_totals(context: &AppContext, host: &LocalHost, state: Option<&RepoState>) -> SpendingTotals {
    let ledger = host.open_ledger(&context.config);
    let machine_usage = ledger.read_usage().unwrap_or_else(|error| {
        tracing::warn!("the totals omit this machine's ledger: {error:#}");
        MachineLedger::default().compute_usage(&(&host.repo).into(), context.config.budget.timezone, ledger.now())
    });
    SpendingTotals {
        today: machine_usage.compute_repository_day(state.map(RepoState::compute_daily_spending)).spending,
        machine_usage,
        worst_case: compute_worst_case(
            context,
            &RepositoryTotals { repo: Some(&host.repo), state, machine_usage },
            None,
        ),
    }
}
