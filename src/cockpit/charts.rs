//! The geometry of the page's charts. Coordinates are percentages of the plot area, from its top left corner.

use chrono::{TimeDelta, Timelike};
use serde::Serialize;

use crate::{
    app::dashboard::{AccountData, DashboardData},
    domain::{
        brake::UsageWindow,
        issues::state::{DailyUsage, MergeRecord, RepoState},
        model::{IssueNumber, Percent, PrNumber, Time, Usd},
        text,
    },
    view::dashboard::to_percent,
};

const CHART_DAYS: i64 = 14;
const MAX_MERGES_SHOWN: usize = 5;
/// Samples closer together than this percentage of the plot width are merged.
const MIN_STEP_PERCENT: f64 = 0.25;

#[derive(Serialize)]
pub(super) struct Charts {
    /// Parallel to `DashboardData::accounts`.
    accounts: Vec<[UsageChart; 2]>,
    spend: Option<SpendChart>,
}

#[derive(Serialize)]
struct UsageChart {
    line: String,
    area: String,
    axis_labels: Vec<AxisLabel>,
    /// Text alternative for screen readers.
    description: String,
}

#[derive(Serialize)]
struct AxisLabel {
    x: f64,
    label: String,
}

#[derive(Serialize)]
struct SpendChart {
    summary: String,
    days: Vec<DayBar>,
    /// The y coordinate and label of the daily limit, or of the highest day if there is no limit.
    threshold_line: (f64, String),
    per_merge: String,
    merges: Vec<MergeCost>,
}

#[derive(Serialize)]
struct DayBar {
    height: f64,
    label: String,
    description: String,
}

#[derive(Serialize)]
struct MergeCost {
    pr: PrNumber,
    issue: IssueNumber,
    usd: Usd,
    width: f64,
}

impl Charts {
    pub fn new(data: &DashboardData) -> Self {
        let spend = data.overview.as_ref().and_then(|overview| build_spend_chart(&overview.state, data));
        let build_charts = |account| UsageWindow::ALL.map(|window| build_usage_chart(window, account, data));
        Self { accounts: data.accounts.iter().map(build_charts).collect(), spend }
    }
}

fn build_usage_chart(window: UsageWindow, account: &AccountData, data: &DashboardData) -> UsageChart {
    let is_five_hour = window == UsageWindow::FiveHour;
    let (duration, period) =
        if is_five_hour { (TimeDelta::days(1), "24 hours") } else { (window.duration(), "7 days") };
    let start = data.machine_now - duration;
    let to_x = |timestamp: Time| to_percent((timestamp - start).as_seconds_f64(), duration.as_seconds_f64());
    let current =
        account.usage.as_ref().ok().and_then(|usage| if is_five_hour { usage.five_hour } else { usage.seven_day });
    let samples = account.samples.iter().filter(|sample| (start..=data.machine_now).contains(&sample.timestamp));
    let points: Vec<(Time, Percent)> = samples
        .filter_map(|sample| Some((sample.timestamp, if is_five_hour { sample.five_hour } else { sample.seven_day }?)))
        .chain(current.map(|window_status| (data.machine_now, window_status.reading.percent)))
        .collect();
    // Split the line at a window reset, because the time of the reset between two samples is unknown.
    let segments = points.chunk_by(|previous, next| next.1 >= previous.1 && next.0 - previous.0 < window.duration());
    let (mut line, mut area) = (String::new(), String::new());
    for segment in segments {
        let mut vertices: Vec<_> = segment
            .iter()
            .map(|(timestamp, used)| (to_x(*timestamp), to_percent(100.0 - f64::from(*used), 100.0)))
            .collect();
        let (first, last) = (vertices[0], vertices[vertices.len() - 1]);
        vertices.dedup_by(|next, previous| next.0 - previous.0 < MIN_STEP_PERCENT);
        let steps: String = vertices.iter().skip(1).chain([&last]).map(|(x, y)| format!("H{x}V{y}")).collect();
        line += &format!("M{} {}{steps}", first.0, first.1);
        area += &format!("M{} 100V{}{steps}V100Z", first.0, first.1);
    }
    let hours =
        (1..duration.num_hours()).map(|hours| (start + TimeDelta::hours(hours)).with_timezone(&data.timezone()));
    let axis_labels = hours
        .filter(|time| if is_five_hour { time.hour() % 6 == 0 } else { time.hour() == 12 })
        .map(|time| AxisLabel {
            x: to_x(time.to_utc() - TimeDelta::minutes(time.minute().into())),
            label: time.format(if is_five_hour { "%H:00" } else { "%a" }).to_string(),
        })
        .collect();
    let description = match points.iter().map(|(_, used)| *used).max() {
        Some(peak) => format!("The {window} window over the last {period}, at most {peak}"),
        None => format!("No reading in the last {period}"),
    };
    UsageChart { line, area, axis_labels, description }
}

/// Charts dollars, or actions if the agent reports no cost.
fn build_spend_chart(state: &RepoState, data: &DashboardData) -> Option<SpendChart> {
    let (budget, zone) = (&data.config.budget, data.timezone());
    let to_local_date = |day: &DailyUsage| (day.ends_at - TimeDelta::hours(12)).with_timezone(&zone).date_naive();
    let days: Vec<_> = (0..CHART_DAYS)
        .rev()
        .map(|days_ago| {
            let chart_date = to_local_date(&state.today) - TimeDelta::days(days_ago);
            let day = state.history.days.iter().chain([&state.today]).find(|day| to_local_date(day) == chart_date);
            (chart_date, day.map_or(0, |day| day.actions), day.map_or(Usd::ZERO, |day| day.usd))
        })
        .collect();
    let (actions, usd) =
        (days.iter().map(|day| u64::from(day.1)).sum::<u64>(), days.iter().map(|day| day.2).sum::<Usd>());
    if actions == 0 && state.history.merges.is_empty() {
        return None;
    }
    let in_dollars = !usd.is_zero();
    let (threshold, threshold_label) = match budget.daily_usd {
        _ if !in_dollars => (budget.daily_action_ceiling.into(), format!("ceiling {}", budget.daily_action_ceiling)),
        Some(max_usd) => (max_usd.into(), format!("ceiling {max_usd}")),
        None => days.iter().map(|day| day.2).max().map(|max_usd| (max_usd.into(), format!("highest {max_usd}")))?,
    };
    let get_bar_value = |actions: u32, usd: Usd| if in_dollars { f64::from(usd) } else { actions.into() };
    let axis_max = days.iter().map(|day| get_bar_value(day.1, day.2)).fold(threshold, f64::max).max(f64::MIN_POSITIVE);
    let format_spend = |actions: u64, usd: Usd| match text::pluralize(actions, "action") {
        actions if in_dollars => format!("{usd} for {actions}"),
        actions => actions,
    };
    let bars = days.iter().map(|&(date, actions, usd)| DayBar {
        height: to_percent(get_bar_value(actions, usd), axis_max),
        label: date.format("%-d").to_string(),
        description: format!("{}: {}", date.format("%a %-d %b"), format_spend(actions.into(), usd)),
    });
    let (per_merge, merges) = build_merge_costs(&state.history.merges);
    Some(SpendChart {
        summary: format!("{} in {CHART_DAYS} days", format_spend(actions, usd)),
        days: bars.collect(),
        threshold_line: (to_percent(axis_max - threshold, axis_max), threshold_label),
        per_merge,
        merges,
    })
}

fn build_merge_costs(merged: &[MergeRecord]) -> (String, Vec<MergeCost>) {
    let total: Usd = merged.iter().map(|merged| merged.usd).sum();
    if total.is_zero() {
        return Default::default();
    }
    let latest = &merged[merged.len().saturating_sub(MAX_MERGES_SHOWN)..];
    let max_usd = latest.iter().map(|merged| merged.usd.into()).fold(f64::MIN_POSITIVE, f64::max);
    let to_merge_cost = |&MergeRecord { pr, issue, usd, .. }: &MergeRecord| MergeCost {
        pr,
        issue,
        usd,
        width: to_percent(usd.into(), max_usd),
    };
    let average = Usd::try_from(f64::from(total) / merged.len() as f64).unwrap_or_default();
    (format!("{average} on average, of the last {}", merged.len()), latest.iter().rev().map(to_merge_cost).collect())
}
