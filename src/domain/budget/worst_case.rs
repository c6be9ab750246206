//! The most that a repository's issue loop and overnight runs can still spend together.

use serde::Serialize;

use super::{DailySpending, MachineUsage};
use crate::domain::{
    config::Config,
    model::{Time, TimeZone, Usd},
    text,
};

/// What the issue loop or one overnight run may still spend under its own limits.
#[derive(Debug, Clone, Copy)]
pub struct Commitment {
    /// `None` means unlimited.
    pub usd: Option<Usd>,
    /// No job starts after this time.
    pub ends_at: Time,
}

/// What a daily limit allows over a period.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct DailyBound {
    pub daily_usd: Usd,
    /// The number of calendar days that the period overlaps.
    pub days: u32,
    pub usd: Usd,
}

impl DailyBound {
    fn new(daily_usd: Usd, today: DailySpending, end_time: Time, timezone: TimeZone) -> Self {
        let later_days = today.count_later_days(end_time, timezone);
        Self { daily_usd, days: later_days + 1, usd: daily_usd - today.spending.settled + daily_usd * later_days }
    }

    fn describe_rate(self, key: &str) -> String {
        format!("{} a day for {} ({key})", self.daily_usd, text::pluralize(self.days, "calendar day"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct TotalWorstCase {
    /// For the issue loop and the counted runs. `None` if no cost limit applies.
    pub usd: Option<Usd>,
    #[serde(rename = "runs")]
    pub run_count: usize,
    /// The bound of `budget.daily_usd`, which also covers later runs and those of other machines.
    pub repository: Option<DailyBound>,
    /// The bound of `machine.daily_usd`, which also covers other repositories.
    pub machine: Option<DailyBound>,
}

impl TotalWorstCase {
    /// `runs` are on this machine. The issue loop may also run on others, so the `[machine]` limits do not bound it.
    pub fn new(
        issue_loop: Commitment,
        runs: &[Commitment],
        repository_day: DailySpending,
        machine: &MachineUsage,
        config: &Config,
    ) -> Self {
        let end_time = runs.iter().map(|run| run.ends_at).fold(issue_loop.ends_at, Time::max);
        let compute_bound =
            |limit: Option<Usd>, day| limit.map(|limit| DailyBound::new(limit, day, end_time, config.budget.timezone));
        let repository = compute_bound(config.budget.daily_usd, repository_day);
        let machine = compute_bound(config.machine.daily_usd, machine.today);
        let apply_bound =
            |usd: Option<Usd>, bound: Option<DailyBound>| usd.into_iter().chain(bound.map(|bound| bound.usd)).min();
        let runs_usd = apply_bound(runs.iter().map(|run| run.usd).sum(), machine);
        let usd = apply_bound([issue_loop.usd, runs_usd].into_iter().sum(), repository);
        Self { usd, run_count: runs.len(), repository, machine }
    }

    pub fn describe_repository(&self) -> String {
        let scope = match self.run_count {
            0 => "the issue loop".into(),
            run_count => format!("the issue loop and {}", text::pluralize(run_count, "overnight run")),
        };
        match (self.usd, self.repository.map(|bound| (bound.usd, bound.describe_rate("budget.daily_usd")))) {
            (None, _) => format!("no ceiling in dollars for {scope} (budget.daily_usd)"),
            (Some(usd), None) => format!("{usd} for {scope}; each further run adds its own limit (budget.daily_usd)"),
            (Some(usd), Some((bound, rate))) if usd == bound => {
                format!("{usd} for the issue loop and all overnight runs together: {rate}")
            }
            (Some(usd), Some((bound, rate))) => format!("{usd} for {scope}, and {bound} with further runs: {rate}"),
        }
    }

    /// Returns `None` if `machine.daily_usd` is not set.
    pub fn describe_machine(&self) -> Option<String> {
        self.machine.map(|bound| {
            let rate = bound.describe_rate("machine.daily_usd");
            format!("{} for all repositories and runs on this machine: {rate}", bound.usd)
        })
    }
}
