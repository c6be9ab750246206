//! The health section: the deadline, today's usage of the daily limits, and the last and next tick.

use serde::Serialize;

use super::{Badge, Severity, format_age, to_percent};
use crate::{
    app::{
        dashboard::{DashboardData, attention::expires_soon, missed_ticks::find_missed_ticks},
        verdict,
    },
    domain::{
        issues::state::RepoState,
        model::{Time, time},
        text,
    },
    tick::Overview,
    view::status,
};

#[derive(Serialize)]
pub(super) struct HealthView {
    pub arming: Badge,
    #[serde(rename = "figures")]
    metrics: [Metric; 4],
    next_tick: String,
    /// The reason why the next tick would start no job.
    #[serde(rename = "next_tick_why")]
    next_tick_reason: Option<String>,
}

/// Rendered as `name: value suffix (note)`.
#[derive(Serialize)]
struct Metric {
    name: &'static str,
    value: String,
    #[serde(rename = "rest")]
    suffix: String,
    note: String,
    /// How much of its limit is used, in percent.
    #[serde(rename = "used")]
    used_percent: Option<f64>,
    #[serde(rename = "tone")]
    severity: Severity,
}

impl HealthView {
    pub fn new(overview: &Overview, data: &DashboardData) -> Self {
        let state = &overview.state;
        let (style, label) = status::get_arming_label(&state.arming, data.now);
        Self {
            arming: Badge::new(style, label),
            metrics: [
                build_deadline_metric(state, data),
                build_actions_metric(state, data),
                build_dollars_metric(state, data),
                build_last_tick_metric(data),
            ],
            next_tick: text::to_single_line(&overview.verdict.join(", ")),
            next_tick_reason: overview.stop.as_ref().map(|stop| verdict::format_stop_reason(stop, data.timezone())),
        }
    }
}

fn warn_if(is_reached: bool) -> Severity {
    if is_reached { Severity::Warn } else { Severity::Normal }
}

fn build_deadline_metric(RepoState { arming, .. }: &RepoState, data: &DashboardData) -> Metric {
    let (now, expiry_text) = (data.now, time::format_local_time(arming.expires_at, data.timezone()));
    let (style, label) = status::get_arming_label(arming, now);
    let seconds_since_armed = |until: Time| (until - arming.armed_at).as_seconds_f64();
    let (value, suffix, note, severity) = if arming.is_armed(now) {
        let severity = warn_if(expires_soon(arming, now));
        (time::format_duration(arming.expires_at - now), "left".into(), format!("until {expiry_text}"), severity)
    } else {
        let note = if arming.disarmed { "until `loop arm`".into() } else { format!("since {expiry_text}") };
        (label.into(), String::new(), note, style.into())
    };
    let used_percent =
        (!arming.disarmed).then(|| to_percent(seconds_since_armed(now), seconds_since_armed(arming.expires_at)));
    Metric { name: "Deadline", value, suffix, note, used_percent, severity }
}

fn build_actions_metric(state: &RepoState, data: &DashboardData) -> Metric {
    let (budget, today) = (&data.config.budget, &state.today);
    Metric {
        name: if data.now < today.ends_at { "Actions today" } else { "Actions that day" },
        value: today.actions.to_string(),
        suffix: format!("of {}", budget.daily_action_ceiling),
        note: status::format_day_end(today, data.now),
        used_percent: Some(to_percent(today.actions.into(), budget.daily_action_ceiling.into())),
        severity: warn_if(state.is_daily_action_limit_reached(budget)),
    }
}

fn build_dollars_metric(state: &RepoState, data: &DashboardData) -> Metric {
    let spending = data.overview.as_ref().map(|overview| overview.compute_spending_today()).unwrap_or_default();
    let (budget, usd) = (&data.config.budget, spending.total());
    Metric {
        name: if data.now < state.today.ends_at { "Dollars today" } else { "Dollars that day" },
        value: usd.to_string(),
        suffix: budget.daily_usd.map_or("with no ceiling".into(), |limit| format!("of {limit}")),
        note: spending.describe_estimates().unwrap_or_else(|| "as agents report it".into()),
        used_percent: budget.daily_usd.map(|limit| to_percent(usd.into(), limit.into())),
        severity: warn_if(RepoState::is_daily_cost_limit_reached(usd, budget)),
    }
}

fn build_last_tick_metric(data: &DashboardData) -> Metric {
    let (value, suffix, note) = match data.ticks.last() {
        Some(last_tick) => (
            format_age(data.machine_now - last_tick.timestamp),
            "",
            format!("`{}`", text::to_single_line(&last_tick.verdict)),
        ),
        None => ("none".into(), "on this machine", "ticks elsewhere are not logged here".into()),
    };
    let severity = warn_if(find_missed_ticks(data).is_some());
    Metric { name: "Last tick", value, suffix: suffix.into(), note, used_percent: None, severity }
}
