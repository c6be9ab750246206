//! [`DashboardView`], from which the cockpit page and the report are rendered, with the wording of `loop status`.

mod attention;
mod health;
mod items;
mod overnight_runs;
mod recent;
pub mod report;
mod usage;

use anstyle::Style;
use chrono::TimeDelta;
use serde::Serialize;

use super::terminal::{DIM, ERROR, SUCCESS, WARN};
use crate::{
    app::{
        dashboard::{DashboardData, attention::list_attention_items},
        verdict,
    },
    domain::{
        issues::planner::StopReason,
        model::{RepoName, Time, time},
    },
    tick::Overview,
};
use attention::AttentionView;
use overnight_runs::OvernightRunView;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Severity {
    #[serde(rename = "bad")]
    Error,
    Warn,
    #[serde(rename = "good")]
    Success,
    #[serde(rename = "plain")]
    Normal,
    #[serde(rename = "faint")]
    Dim,
}

impl From<Style> for Severity {
    fn from(style: Style) -> Self {
        let severities = [(ERROR, Self::Error), (WARN, Self::Warn), (SUCCESS, Self::Success), (DIM, Self::Dim)];
        severities.into_iter().find(|(candidate, _)| *candidate == style).map_or(Self::Normal, |(_, severity)| severity)
    }
}

/// A short status label.
#[derive(Debug, Clone, Serialize)]
struct Badge {
    #[serde(rename = "tone")]
    severity: Severity,
    #[serde(rename = "word")]
    label: String,
}

impl Badge {
    fn new(severity: impl Into<Severity>, label: impl Into<String>) -> Self {
        Self { severity: severity.into(), label: label.into() }
    }
}

pub fn format_age(age: TimeDelta) -> String {
    if age.num_minutes() < 1 { "just now".into() } else { format!("{} ago", time::format_duration(age)) }
}

/// Returns `used` as a percentage of `total`, clamped to 0..=100. A `total` of 0 gives 100.
pub fn to_percent(used: f64, total: f64) -> f64 {
    if total > 0.0 { (used / total * 1000.0).round().clamp(0.0, 1000.0) / 10.0 } else { 100.0 }
}

#[derive(Serialize)]
pub struct DashboardView {
    repo: Option<RepoName>,
    url: Option<String>,
    #[serde(rename = "at")]
    timestamp: Time,
    #[serde(rename = "when")]
    local_time: String,
    /// When GitHub was last read.
    #[serde(rename = "census_at")]
    fetched_at: Option<Time>,
    /// Set when the data is stale.
    #[serde(rename = "caveat")]
    stale_warning: Option<String>,
    headline: String,
    state: Option<Badge>,
    /// Setup instructions, shown when there is no loop to display.
    #[serde(rename = "welcome")]
    setup_hint: Option<&'static str>,
    #[serde(rename = "needs_you")]
    attention_items: Vec<AttentionView>,
    health: Option<health::HealthView>,
    /// The first of `DashboardData::accounts`.
    usage: Option<usage::UsageView>,
    other_accounts: Vec<Option<usage::UsageView>>,
    running: Vec<items::RunningJobView>,
    queue: Vec<items::IssueView>,
    recent: Option<recent::RecentActivity>,
    overnight: Vec<OvernightRunView>,
}

impl DashboardView {
    pub fn new(data: &DashboardData) -> Self {
        let overview = data.overview.as_ref();
        let attention_items: Vec<_> =
            list_attention_items(data).into_iter().map(|item| AttentionView::new(item, data)).collect();
        let health = overview.map(|overview| health::HealthView::new(overview, data));
        Self {
            repo: data.repo.clone(),
            url: overview.and_then(get_repository_url),
            timestamp: data.now,
            local_time: time::format_local_time(data.now, data.timezone()),
            fetched_at: overview.map(|overview| overview.generated_at),
            stale_warning: data.fetch_failure().map(|stop| format_stale_warning(stop, data)),
            headline: format_headline(attention_items.len(), data),
            state: match &health {
                Some(health) => Some(health.arming.clone()),
                None => data.is_unarmed().then(|| Badge::new(WARN, "not armed")),
            },
            setup_hint: get_setup_hint(data),
            attention_items,
            health,
            usage: data.accounts.first().and_then(|account| usage::UsageView::new(account, data)),
            other_accounts: data.accounts.iter().skip(1).map(|account| usage::UsageView::new(account, data)).collect(),
            running: items::list_running_jobs(data),
            queue: items::list_queued_issues(data),
            recent: overview.map(|overview| recent::RecentActivity::new(&overview.state, data)),
            overnight: data.overnight_runs.iter().map(|run| OvernightRunView::new(run, data)).collect(),
        }
    }
}

/// The URL comes from the server, so only the `http` and `https` schemes are accepted.
fn get_repository_url(overview: &Overview) -> Option<String> {
    let url = url::Url::parse(&overview.url).ok()?;
    ["http", "https"].contains(&url.scheme()).then(|| url.as_str().trim_end_matches('/').to_owned())
}

fn format_headline(attention_count: usize, data: &DashboardData) -> String {
    match (attention_count, data.fetch_failure(), &data.overview) {
        (0, None, _) => "Nothing needs you".into(),
        (0, Some(_), Some(_)) => "Nothing needed you when GitHub last answered".into(),
        (0, Some(_), None) => "The loop's state is unknown".into(),
        (1, ..) => "1 thing needs you".into(),
        _ => format!("{attention_count} things need you"),
    }
}

fn format_stale_warning(stop: &StopReason, data: &DashboardData) -> String {
    let reason = verdict::format_stop_reason(stop, data.timezone());
    match &data.overview {
        Some(Overview { generated_at: timestamp, .. }) => {
            format!(
                "This is cached data from {} ({}): {reason}",
                time::format_local_time(*timestamp, data.timezone()),
                format_age(data.now - *timestamp)
            )
        }
        None => format!("This machine has no cached data for the loop yet: {reason}"),
    }
}

fn get_setup_hint(data: &DashboardData) -> Option<&'static str> {
    if data.is_unarmed() {
        return Some("This repository's loop is not armed. `loop doctor` checks the setup, and `loop arm` starts it.");
    }
    (data.repo.is_none() && data.overnight_runs.is_empty()).then_some(
        "There is no GitHub repository here, and no overnight run. Pass `--repo OWNER/NAME`, or start a run with `loop run new`.",
    )
}
