//! The rows that show spending and the worst case over the issue loop, overnight runs and the machine.

use super::{
    layout::format_row,
    terminal::{DIM, apply_style},
};
use crate::{
    app::totals::SpendingTotals,
    domain::{
        budget::{Spending, TotalWorstCase},
        config::MachineConfig,
        text,
    },
};

/// Returns the parts of `spending` that no agent has reported, as a suffix for its total.
pub fn format_estimates(spending: Spending) -> String {
    spending.describe_estimates().map(|estimates| format!("  {}", apply_style(DIM, estimates))).unwrap_or_default()
}

/// Returns `None` if the machine has no limit.
pub fn render_machine_usage(totals: &SpendingTotals, limits: &MachineConfig) -> Option<String> {
    let (spending, running_count) = (totals.machine_usage.today.spending, totals.machine_usage.running_count);
    let dollar_limit = limits.daily_usd.map(|limit| format!(" of {limit}")).unwrap_or_default();
    let jobs = match limits.max_parallel {
        Some(limit) => format!("{running_count} of {}", text::pluralize(limit, "job")),
        None => text::pluralize(running_count, "job"),
    };
    let usage = format!("{}{dollar_limit} today, {jobs} in flight{}", spending.total(), format_estimates(spending));
    limits.has_limits().then(|| format_row("Machine", usage))
}

pub fn render_worst_case(name: &str, worst_case: &TotalWorstCase) -> String {
    let lines = [Some(worst_case.describe_repository()), worst_case.describe_machine()];
    format_row(name, lines.into_iter().flatten().collect::<Vec<_>>().join("\n"))
}
