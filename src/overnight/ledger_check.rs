//! The preflight's check that the ledger can bound a run, with the total worst case.

use anyhow::Result;

use super::{
    RunHandle,
    run_ledger::RunLedger,
    worst_case::{RepositoryTotals, compute_worst_case},
};
use crate::domain::{
    budget::{Limit, Release},
    model::diagnostic::Diagnostic,
    overnight::{LEDGER_CHECK, RunBudget},
    text,
};

pub(super) fn check_ledger(handle: &RunHandle, budget: &RunBudget) -> Diagnostic {
    inspect_ledger(handle, budget).unwrap_or_else(|error| {
        let remedy = "correct that, with any GitHub token in LOOP_HOME/env; \
                      if this is waived, only this machine counts a job while the loop state is unavailable";
        Diagnostic::needs_human(LEDGER_CHECK, text::to_single_line(&handle.redact(&format!("{error:#}"))), remedy)
    })
}

fn inspect_ledger(handle: &RunHandle, budget: &RunBudget) -> Result<Diagnostic> {
    let run_ledger = RunLedger::open(&handle.context, handle.run())?;
    let (state, machine_usage) = (run_ledger.fetch_loop_state()?, run_ledger.ledger().read_usage()?);
    let config = run_ledger.config();
    let day = machine_usage.compute_repository_day(state.as_ref().map(|state| state.compute_daily_spending()));
    let accounts = [day.to_account(Limit::RepositoryDay, config.budget.daily_usd)];
    let refusal = machine_usage.compute_reservation(&accounts, config).err();
    if let Some(refusal) = refusal.as_ref().filter(|refusal| refusal.release == Release::Never) {
        return Ok(Diagnostic::needs_human(LEDGER_CHECK, &refusal.message, format!("raise {}", refusal.limit.key())));
    }
    // Without `budget.daily_usd` a run does not contact GitHub, so the issue loop's part comes from the last tick.
    let repo = handle.run().metadata.repository.as_ref();
    let loop_state = state.clone().or_else(|| run_ledger.load_cached_state(repo));
    let totals = RepositoryTotals { repo, state: loop_state.as_ref(), machine_usage };
    let worst_case = compute_worst_case(&handle.context, &totals, Some((handle.run(), budget)));
    let location = if state.is_some() { "in the loop state" } else { "on this machine" };
    let parts = [
        Some(format!("the total worst case is {}", worst_case.describe_repository())),
        config.budget.daily_usd.map(|_| format!("the day is counted {location}")),
        worst_case.describe_machine(),
        refusal.map(|refusal| format!("the run will sleep first, because {refusal}")),
    ];
    Ok(Diagnostic::pass(LEDGER_CHECK, parts.into_iter().flatten().collect::<Vec<_>>().join("; ")))
}
