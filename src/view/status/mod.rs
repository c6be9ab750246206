//! The output of `loop status`.

mod json;

use anstyle::Style;
pub use json::{IssueJson, StatusJson};
use unicode_width::UnicodeWidthStr;

use super::{
    layout::{available_width, format_row, wrap_with_indent},
    terminal::{BOLD, DIM, ERROR, SUCCESS, WARN, apply_style, render_bar},
    totals::{format_estimates, render_machine_usage, render_worst_case},
};
use crate::{
    app::{notices::describe_failed_notices, totals::SpendingTotals, verdict},
    domain::{
        config::Config,
        issues::{
            planner::{ItemStatus, QueueStatus},
            state::{Arming, DailyUsage, IssueState, RepoState},
        },
        model::{RepoName, Time, time},
        text,
    },
    storage::repo_cache::TickLogEntry,
    tick::Overview,
};

const BAR_WIDTH: usize = 20;
const MAX_ITEMS_SHOWN: usize = 20;
const DEFAULT_TITLE_WIDTH: usize = 56;

fn render_limit_bar(used: f64, limit: f64) -> String {
    apply_style(if used >= limit { WARN } else { SUCCESS }, render_bar(used, limit, BAR_WIDTH))
}

/// Overnight runs spend without an armed loop, so their totals are shown if there are any.
pub fn render_not_armed(repo: &RepoName, totals: &SpendingTotals, config: &Config) -> String {
    let rows = [
        Some(format!("{}  {}", apply_style(BOLD, repo), apply_style(WARN, "not armed"))),
        render_dollars("Today", totals, config).filter(|_| !totals.today.total().is_zero()),
        render_machine_usage(totals, &config.machine),
        (totals.worst_case.run_count > 0).then(|| render_worst_case("At most", &totals.worst_case)),
        Some("Run `loop arm` to start.".into()),
    ];
    rows.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

/// Returns `None` if there is neither a daily limit nor any spending.
fn render_dollars(name: &str, totals: &SpendingTotals, config: &Config) -> Option<String> {
    let usd = totals.today.total();
    let usage = match config.budget.daily_usd {
        Some(limit) => format!("{}  {usd} of {limit}", render_limit_bar(usd.into(), limit.into())),
        None if usd.is_zero() => return None,
        None => format!("{usd}, with no ceiling"),
    };
    Some(format_row(name, usage + &format_estimates(totals.today)))
}

pub fn get_arming_label(arming: &Arming, now: Time) -> (Style, &'static str) {
    if arming.disarmed {
        (WARN, "disarmed")
    } else if arming.has_expired(now) {
        (ERROR, "expired")
    } else {
        (SUCCESS, "armed")
    }
}

pub fn format_day_end(day: &DailyUsage, now: Time) -> String {
    if now < day.ends_at {
        format!("the day ends in {}", time::format_duration(day.ends_at - now))
    } else {
        "that day is over".into()
    }
}

/// `now` is the local time, which the tick log uses.
pub fn render_panel(
    overview: &Overview,
    totals: &SpendingTotals,
    last_tick: Option<&TickLogEntry>,
    now: Time,
    config: &Config,
    show_all: bool,
) -> String {
    let (state, budget, zone) = (&overview.state, &config.budget, config.budget.timezone);
    let deadline = time::format_local_time(state.arming.expires_at, zone);
    let (style, label) = get_arming_label(&state.arming, overview.generated_at);
    let validity = match (state.arming.disarmed, state.arming.is_armed(overview.generated_at)) {
        (true, _) => String::new(),
        (false, false) => format!(" since {deadline}"),
        (false, true) => format!(
            " for {} more, until {deadline}",
            time::format_duration(state.arming.expires_at - overview.generated_at)
        ),
    };
    let (actions, action_limit) = (state.today.actions, budget.daily_action_ceiling);
    let day_end_text = apply_style(DIM, format_day_end(&state.today, overview.generated_at));
    let mut rows = vec![
        format!("{}  {}{validity}\n", apply_style(BOLD, &overview.repo), apply_style(style, label)),
        format_row(
            "Today",
            format_args!(
                "{}  {actions} of {action_limit} actions  {day_end_text}",
                render_limit_bar(actions.into(), action_limit.into())
            ),
        ),
    ];
    rows.extend(render_dollars("", totals, config));
    rows.extend(render_machine_usage(totals, &config.machine));
    rows.push(render_worst_case("At most", &totals.worst_case));
    let format_tick = |verdict: &str, reason: &str| match reason {
        "" => text::to_single_line(verdict),
        reason => format!("{}\n{}", text::to_single_line(verdict), apply_style(DIM, text::to_single_line(reason))),
    };
    rows.push(format_row(
        "Last tick",
        match last_tick {
            Some(last_tick) => format_tick(
                &format!("{}, {} ago", last_tick.verdict, time::format_duration(now - last_tick.timestamp)),
                &last_tick.explanation,
            ),
            None => "none on this machine".into(),
        },
    ));
    let reason = overview
        .stop
        .as_ref()
        .map(|stop| verdict::format_stop_reason(stop, zone))
        .filter(|reason| last_tick.is_none_or(|last_tick| last_tick.explanation != *reason));
    rows.push(format_row("Next tick", format_tick(&overview.verdict.join(", "), &reason.unwrap_or_default())));
    rows.extend(
        describe_failed_notices(state)
            .into_iter()
            .map(|notice| format_row("Notice", apply_style(WARN, text::to_single_line(&notice)))),
    );
    if !overview.item_statuses.is_empty() {
        let mut statuses = overview.item_statuses.clone();
        statuses.sort_by_key(|status| status.status);
        let shown_count = if show_all { statuses.len() } else { statuses.len().min(MAX_ITEMS_SHOWN) };
        rows.push(format!("\n{}", render_queue(&statuses[..shown_count], Some((state, config)))));
        rows.extend(
            (shown_count < statuses.len())
                .then(|| apply_style(DIM, format_args!("and {} more; --all lists them", statuses.len() - shown_count))),
        );
    }
    rows.join("\n")
}

pub fn get_status_label(status: &ItemStatus) -> (Style, String) {
    let action = status.action.map(|action| action.to_string()).unwrap_or_default();
    match status.status {
        QueueStatus::OverBudget | QueueStatus::NeedsHuman => (ERROR, "needs you".into()),
        QueueStatus::Reviewable => (WARN, "to review".into()),
        QueueStatus::Running => (SUCCESS, "running".into()),
        QueueStatus::Starting => (SUCCESS, format!("next: {action}")),
        QueueStatus::Queued | QueueStatus::Waiting => (Style::new(), status.status.to_string()),
        QueueStatus::Ignored | QueueStatus::Inactive => (DIM, "not queued".into()),
    }
}

/// `2 of 5 attempts, $3.10 of $25.00`
pub fn format_budget_usage(issue_state: &IssueState, config: &Config) -> String {
    let attempt_limit = config.budget.per_issue_attempts;
    let mut parts = vec![format!("{} of {attempt_limit} attempts", issue_state.attempts)];
    parts.extend(
        (issue_state.non_attempt_runs > 0)
            .then(|| format!("{} of {attempt_limit} non-attempt jobs", issue_state.non_attempt_runs)),
    );
    parts.extend(match config.budget.per_issue_usd {
        Some(limit) => Some(format!("{} of {limit}", issue_state.usd)),
        None => (!issue_state.usd.is_zero()).then(|| issue_state.usd.to_string()),
    });
    parts.join(", ")
}

pub fn format_budget_usage_if_any(issue_state: &IssueState, config: &Config) -> Option<String> {
    (issue_state.attempts + issue_state.non_attempt_runs > 0).then(|| format_budget_usage(issue_state, config))
}

/// Renders each item with its reason below it. On a terminal, adjacent items with the same reason share one reason
/// line.
pub fn render_queue(statuses: &[ItemStatus], budgets: Option<(&RepoState, &Config)>) -> String {
    let number_width = statuses.iter().map(|status| status.issue.to_string().len() + 1).max().unwrap_or(0);
    let label_width = statuses.iter().map(|status| get_status_label(status).1.len()).max().unwrap_or(0);
    let indent = " ".repeat(number_width + label_width + 4);
    let title_width = available_width(indent.len());
    let format_item = |status: &ItemStatus| {
        let (style, label) = get_status_label(status);
        let budget_usage =
            budgets.and_then(|(state, config)| format_budget_usage_if_any(state.items.get(&status.issue)?, config));
        let details =
            status.pr.map(|pr| format!("PR #{pr}")).into_iter().chain(budget_usage).collect::<Vec<_>>().join(", ");
        let mut title =
            text::truncate_chars(&text::to_single_line(&status.title), title_width.unwrap_or(DEFAULT_TITLE_WIDTH));
        if !details.is_empty() {
            let fits = title_width.is_none_or(|title_width| title.width() + details.len() + 4 <= title_width);
            title =
                format!("{title}{}{}", if fits { "  " } else { "\n" }, apply_style(DIM, format_args!("({details})")));
        }
        let (number, label) = (format!("#{}", status.issue), apply_style(style, format_args!("{label:<label_width$}")));
        wrap_with_indent(&format!("{number:>number_width$}  {label}  "), title)
    };
    let format_group = |group: &[ItemStatus]| {
        let group_prefix = if group.len() > 1 { format!("each of these {}: ", group.len()) } else { String::new() };
        // Do not dim a reason that needs user action.
        let style = if group[0].status.needs_user_action() { Style::new() } else { DIM };
        let reason = wrap_with_indent(
            &indent,
            apply_style(style, format_args!("{group_prefix}{}", text::to_single_line(&group[0].reason))),
        );
        group.iter().map(format_item).chain([reason]).collect::<Vec<_>>().join("\n")
    };
    let format_section = |statuses: &[ItemStatus]| {
        let groups = statuses.chunk_by(|previous, next| title_width.is_some() && previous.reason == next.reason);
        groups.map(format_group).collect::<Vec<_>>().join("\n")
    };
    let sections = statuses.chunk_by(|previous, next| previous.status == next.status);
    sections.map(format_section).collect::<Vec<_>>().join(if title_width.is_some() { "\n\n" } else { "\n" })
}
