//! Loop-wide limits, checked in order of precedence. An exceeded limit creates no lease and changes no counter.

use super::{HostAvailability, PlannerInput, StopCode, StopReason, WorkItem, closed_issues};
use crate::domain::{
    config::{BudgetConfig, Config},
    issues::{
        outbox::{OutboxMessage, TrackingIssueKind},
        state::{Arming, RepoState, TickContext},
    },
    model::time,
    text,
};

/// Returns a stop reason if the loop is disarmed or expired. It then starts and merges nothing.
pub(super) fn check_armed(arming: &Arming, context: TickContext) -> Option<StopReason> {
    if arming.disarmed {
        return Some(
            StopReason::new(StopCode::Disarmed, "the loop was disarmed")
                .with_remedy("run `loop arm` to start it again"),
        );
    }
    arming.has_expired(context.now).then(|| {
        let expiry_time = time::format_local_time(arming.expires_at, context.config.budget.timezone);
        let message = format!("the loop reached its deadline, {expiry_time} (budget.stop_after_days)");
        StopReason::new(StopCode::Expired, message).with_remedy("run `loop arm` to resume")
    })
}

/// Enqueues each daily limit notice once per day, and stores this host's usage brake in the shared state.
pub(super) fn record_exceeded_limits(state: &mut RepoState, input: &PlannerInput, context: TickContext) {
    let (budget, resets_at) = (&context.config.budget, state.today.ends_at);
    let exceeded_limit = if state.is_daily_action_limit_reached(budget) {
        Some((
            TrackingIssueKind::DailyActions,
            OutboxMessage::DailyActions { limit: budget.daily_action_ceiling, resets_at },
        ))
    } else {
        // Count settled cost only, because reservations may be released.
        let limit = budget.daily_usd.filter(|_| RepoState::is_daily_cost_limit_reached(state.today.usd, budget));
        limit.map(|usd| (TrackingIssueKind::DailyUsd, OutboxMessage::DailyUsd { usd, resets_at }))
    };
    if let Some((tracker, message)) = exceeded_limit.filter(|(tracker, _)| !state.today.announced.contains(tracker)) {
        state.today.announced.push(tracker);
        state.enqueue_tracking_notice(tracker, message, context);
    }
    for (account, (until, _)) in &input.usage_brakes {
        state.brake_until(account, *until);
    }
}

/// Returns the limit that prevents any further job from starting, regardless of the item.
pub(super) fn check_global_limits(state: &RepoState, input: &PlannerInput, context: TickContext) -> Option<StopReason> {
    let (budget, today) = (&context.config.budget, &state.today);
    if let Some(stop) = super::pending_pushes::check_pending_pushes(state, context.now) {
        return Some(stop);
    }
    if state.is_daily_action_limit_reached(budget) {
        let (used, limit) = (today.actions, budget.daily_action_ceiling);
        let message = format!("{used} of {limit} jobs were started today (budget.daily_action_ceiling)");
        return Some(StopReason::new(StopCode::DailyCeiling, message).with_until(today.ends_at));
    }
    if let Some(stop) = super::spending::check_daily_cost(state, input, budget) {
        return Some(stop);
    }
    let account_stop = super::accounts::check_accounts(state, context.config.agent.list_accounts(), input, context);
    let is_braked = account_stop.as_ref().is_some_and(|stop| stop.code == StopCode::UsageBrake);
    match &input.host_availability {
        Some(HostAvailability::Unavailable { cause, remedy }) if !is_braked => {
            Some(StopReason::new(StopCode::HostUnavailable, cause).with_remedy(remedy))
        }
        _ => account_stop,
    }
}

/// Returns the key of a per-issue or per-job limit that is zero. It applies to all issues, so none is escalated for it.
pub(super) fn find_zero_limit(budget: &BudgetConfig) -> Option<&'static str> {
    let limits = [
        ("budget.per_issue_attempts", budget.per_issue_attempts == 0),
        ("budget.per_issue_usd", budget.per_issue_usd.is_some_and(|usd| usd.is_zero())),
        ("budget.per_run_usd", budget.per_run_usd.is_some_and(|usd| usd.is_zero())),
    ];
    limits.into_iter().find(|(_, is_zero)| *is_zero).map(|(key, _)| key)
}

/// The loop's open pull requests.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct OpenPrCounts {
    pub active: usize,
    /// Those on which no job starts until a user acts.
    pub escalated: usize,
}

impl OpenPrCounts {
    pub fn count(work_items: &[WorkItem], state: &RepoState, input: &PlannerInput) -> Self {
        let mut counts = Self::default();
        for work_item in work_items.iter().filter(|work_item| work_item.pull_request.is_some()) {
            let is_escalated = state.items.get(&work_item.number).is_some_and(|item| item.escalation.is_some())
                || work_item
                    .needs_human_numbers(None)
                    .iter()
                    .any(|item| !state.outbox.has_pending_label_removal(*item))
                || closed_issues::is_issue_closed(work_item, input);
            let count = if is_escalated { &mut counts.escalated } else { &mut counts.active };
            *count += work_item.branches.iter().filter(|branch| branch.open_pull_request.is_some()).count();
        }
        counts
    }
}

/// Returns why no job that opens a pull request may start. A job in flight counts as the pull request that it will
/// open. Escalated pull requests count only beyond a second allowance of `queue.max_open_prs`.
pub(super) fn check_open_pr_limit(counts: OpenPrCounts, state: &RepoState, config: &Config) -> Option<String> {
    let limit = config.queue.max_open_prs as usize;
    let job_count = state.leases.iter().filter(|lease| lease.pr.is_none() && !lease.action.is_read_only()).count();
    (counts.active + job_count + counts.escalated.saturating_sub(limit) >= limit).then(|| {
        let mut message =
            format!("the loop has {}", text::pluralize(counts.active + counts.escalated, "open pull request"));
        if counts.escalated > 0 {
            message += &format!(", {} escalated", counts.escalated);
        }
        if job_count > 0 {
            message += &format!(", and {} that will open one", text::pluralize(job_count, "job"));
        }
        message + " (queue.max_open_prs)"
    })
}

pub(super) fn check_parallel_limit(state: &RepoState, config: &Config) -> Option<String> {
    let is_full = state.leases.len() >= config.queue.max_parallel as usize;
    is_full.then(|| format!("no job slot is free (queue.max_parallel is {})", config.queue.max_parallel))
}
