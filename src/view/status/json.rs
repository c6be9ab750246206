//! The output of `loop status --json`.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    app::{notices::describe_failed_notices, totals::SpendingTotals},
    domain::{
        budget::TotalWorstCase,
        config::Config,
        issues::{
            planner::{ItemStatus, QueueStatus, StopReason},
            state::RepoState,
        },
        model::{Action, IssueNumber, PrNumber, Time, Usd},
    },
    storage::repo_cache::TickLogEntry,
    tick::Overview,
};

#[derive(Serialize)]
pub struct StatusJson<'a> {
    armed: bool,
    expires_at: Option<Time>,
    today: TodayJson,
    attempt_budget: u32,
    issues: Vec<IssueJson>,
    last_tick: Option<&'a TickLogEntry>,
    next_tick: Option<NextTickJson<'a>>,
    notices: Vec<String>,
    machine: MachineJson,
    worst_case: TotalWorstCase,
}

#[derive(Serialize)]
struct MachineJson {
    usd: Usd,
    daily_usd: Option<Usd>,
    running: u32,
    max_parallel: Option<u32>,
}

#[derive(Serialize)]
struct TodayJson {
    actions: u32,
    ceiling: u32,
    /// Includes `reserved_usd` and `unreported_usd`.
    usd: Usd,
    reserved_usd: Usd,
    unreported_usd: Usd,
    usd_ceiling: Option<Usd>,
    ends_at: Option<Time>,
}

#[derive(Serialize)]
struct NextTickJson<'a> {
    verdict: &'a [String],
    stop: Option<&'a StopReason>,
}

#[derive(Serialize)]
pub struct IssueJson {
    number: IssueNumber,
    pr: Option<PrNumber>,
    title: Option<String>,
    attempts: u32,
    other_runs: u32,
    /// Includes the reservation of a running job.
    usd: Usd,
    needs_human: bool,
    standing: QueueStatus,
    next_action: Option<Action>,
    pub why: Option<String>,
}

impl<'a> StatusJson<'a> {
    /// `overview` is `None` for a loop that was never armed.
    pub fn new(
        overview: Option<&'a Overview>,
        last_tick: Option<&'a TickLogEntry>,
        totals: &SpendingTotals,
        config: &Config,
    ) -> Self {
        let state = overview.map(|overview| &overview.state);
        let SpendingTotals { today: spending, machine_usage, worst_case } = totals;
        Self {
            machine: MachineJson {
                usd: machine_usage.today.spending.total(),
                daily_usd: config.machine.daily_usd,
                running: machine_usage.running_count,
                max_parallel: config.machine.max_parallel,
            },
            worst_case: *worst_case,
            armed: overview.is_some_and(|overview| overview.state.arming.is_armed(overview.generated_at)),
            expires_at: state.map(|state| state.arming.expires_at),
            today: TodayJson {
                actions: state.map_or(0, |state| state.today.actions),
                ceiling: config.budget.daily_action_ceiling,
                usd: spending.total(),
                reserved_usd: spending.reserved,
                unreported_usd: spending.unreported,
                usd_ceiling: config.budget.daily_usd,
                ends_at: state.map(|state| state.today.ends_at),
            },
            attempt_budget: config.budget.per_issue_attempts,
            issues: overview.map(list_issues).unwrap_or_default(),
            last_tick,
            next_tick: overview
                .map(|overview| NextTickJson { verdict: &overview.verdict, stop: overview.stop.as_ref() }),
            notices: state.map(describe_failed_notices).unwrap_or_default(),
        }
    }
}

/// Returns the queue's items, and the issues that have left it with attempts or an escalation, ordered by number.
fn list_issues(Overview { state, item_statuses, .. }: &Overview) -> Vec<IssueJson> {
    let tracked_issues =
        state.items.iter().filter(|(_, issue_state)| issue_state.attempts > 0 || issue_state.escalation.is_some());
    let mut statuses: BTreeMap<_, _> = tracked_issues.map(|(number, _)| (*number, None)).collect();
    statuses.extend(item_statuses.iter().map(|status| (status.issue, Some(status))));
    statuses.into_iter().map(|(number, status)| IssueJson::new(number, status, state)).collect()
}

impl IssueJson {
    pub fn new(number: IssueNumber, status: Option<&ItemStatus>, state: &RepoState) -> Self {
        let issue_state = state.items.get(&number).cloned().unwrap_or_default();
        let queue_status = status.map_or(QueueStatus::Inactive, |status| status.status);
        let reserved = state.find_lease_by_issue(number).and_then(|lease| lease.reserved);
        Self {
            number,
            pr: status.and_then(|status| status.pr).or(issue_state.pr),
            title: status.map(|status| status.title.clone()),
            attempts: issue_state.attempts,
            other_runs: issue_state.non_attempt_runs,
            usd: issue_state.usd + reserved.unwrap_or_default(),
            needs_human: issue_state.escalation.is_some() || queue_status == QueueStatus::NeedsHuman,
            standing: queue_status,
            next_action: status.and_then(|status| status.action),
            why: status.map(|status| status.reason.clone()),
        }
    }
}
