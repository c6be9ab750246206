//! The total worst case of a repository: its issue loop, and its overnight runs on this machine.

use super::{EventLog, RunListing, registry};
use crate::{
    context::AppContext,
    domain::{
        budget::{Commitment, MachineUsage, TotalWorstCase},
        issues::state::RepoState,
        model::{RepoName, Time},
        overnight::{OvernightRun, RunBudget},
    },
    os::log_error::LogError,
};

/// The inputs of [`compute_worst_case`] that belong to the repository.
pub struct RepositoryTotals<'a> {
    pub repo: Option<&'a RepoName>,
    /// `None` if the loop was never armed.
    pub state: Option<&'a RepoState>,
    pub machine_usage: MachineUsage,
}

/// Counts the active runs, and `new_run`, which has not started.
pub fn compute_worst_case(
    context: &AppContext,
    totals: &RepositoryTotals,
    new_run: Option<(&OvernightRun, &RunBudget)>,
) -> TotalWorstCase {
    let (config, now) = (&context.config, context.clock.now());
    let load_commitment = |listing: RunListing| {
        let event_log = EventLog::open(listing.directory).or_log("read the event log of an overnight run")?;
        let is_same_repository = registry::is_run_of_repository(event_log.run(), totals.repo, context);
        is_same_repository.then(|| compute_commitment(event_log.run(), &listing.state.budget, now))
    };
    let active_runs = registry::list_runs(&context.home, now).into_iter().filter(|listing| listing.state.is_active());
    let new_commitment = new_run.map(|(run, budget)| compute_commitment(run, budget, now));
    let runs: Vec<_> = active_runs.filter_map(load_commitment).chain(new_commitment).collect();
    let unarmed_loop = Commitment { usd: Some(Default::default()), ends_at: now };
    TotalWorstCase::new(
        totals.state.map_or(unarmed_loop, |state| state.compute_commitment(&config.budget, now)),
        &runs,
        totals.machine_usage.compute_repository_day(totals.state.map(RepoState::compute_daily_spending)),
        &totals.machine_usage,
        config,
    )
}

fn compute_commitment(run: &OvernightRun, budget: &RunBudget, now: Time) -> Commitment {
    Commitment {
        usd: budget.usd.map(|limit| limit - run.reported_cost),
        ends_at: run.deadline(budget).unwrap_or(now + budget.stop_after_days.to_time_delta()),
    }
}
