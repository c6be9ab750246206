//! The issues and their running jobs.

use serde::Serialize;

use super::{Badge, format_age, to_percent};
use crate::{
    app::dashboard::DashboardData,
    domain::{
        issues::{
            planner::{ItemStatus, QueueStatus},
            state::Lease,
        },
        model::{Action, IssueNumber, PrNumber, Time, time},
        text,
    },
    tick::Overview,
    view::status,
};

#[derive(Serialize)]
pub(super) struct IssueView {
    issue: IssueNumber,
    pr: Option<PrNumber>,
    title: String,
    badge: Badge,
    #[serde(rename = "why")]
    reason: String,
    attempts: u32,
    /// Budget usage; `None` until the issue has had a job.
    spent: Option<String>,
}

#[derive(Serialize)]
pub(super) struct RunningJobView {
    #[serde(flatten)]
    item: IssueView,
    action: Action,
    started_at: Time,
    deadline: Time,
    /// Elapsed time as a percentage of the lease duration.
    #[serde(rename = "used")]
    elapsed_percent: f64,
    workflow_run: Option<u64>,
}

impl IssueView {
    pub fn new(status: &ItemStatus, data: &DashboardData) -> Self {
        let (style, label) = status::get_status_label(status);
        let issue_state = data.overview.as_ref().and_then(|overview| overview.state.items.get(&status.issue));
        Self {
            issue: status.issue,
            pr: status.pr,
            title: text::to_single_line(&status.title),
            badge: Badge::new(style, label),
            reason: text::to_single_line(&status.reason),
            attempts: issue_state.map_or(0, |issue_state| issue_state.attempts),
            spent: issue_state.and_then(|issue_state| status::format_budget_usage_if_any(issue_state, &data.config)),
        }
    }
}

pub(super) fn list_queued_issues(data: &DashboardData) -> Vec<IssueView> {
    let issues = data.list_idle_issues().into_iter().filter(|issue| !issue.status.needs_user_action());
    issues.map(|issue| IssueView::new(issue, data)).collect()
}

pub(super) fn list_running_jobs(data: &DashboardData) -> Vec<RunningJobView> {
    let Some(overview) = &data.overview else { return Vec::new() };
    overview.state.leases.iter().map(|lease| build_running_job_view(lease, overview, data)).collect()
}

fn build_running_job_view(lease: &Lease, overview: &Overview, data: &DashboardData) -> RunningJobView {
    // The issue may have been closed since the job started.
    let title =
        overview.item_statuses.iter().find(|status| status.issue == lease.issue).map(|status| status.title.clone());
    let seconds_since_start = |until: Time| (until - lease.started_at).as_seconds_f64();
    let status = ItemStatus {
        issue: lease.issue,
        pr: lease.pr,
        title: title.unwrap_or_default(),
        status: QueueStatus::Running,
        action: None,
        reason: format_progress(lease, data),
    };
    RunningJobView {
        item: IssueView::new(&status, data),
        action: lease.action,
        started_at: lease.started_at,
        deadline: lease.deadline,
        elapsed_percent: to_percent(seconds_since_start(data.now), seconds_since_start(lease.deadline)),
        workflow_run: lease.workflow_run,
    }
}

fn format_progress(lease: &Lease, data: &DashboardData) -> String {
    let remaining = match lease.deadline - data.now {
        remaining if remaining.num_seconds() > 0 => format!("at most {} to go", time::format_duration(remaining)),
        _ => "its deadline has passed".into(),
    };
    let cost_limit = lease.reserved.map(|cost_limit| format!("; up to {cost_limit}")).unwrap_or_default();
    format!("{} started {}; {remaining}{cost_limit}", lease.action, format_age(data.now - lease.started_at))
}
