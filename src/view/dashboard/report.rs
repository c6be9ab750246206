//! The report, as Markdown and as JSON.

use serde::Serialize;

use super::DashboardView;
use crate::{app::dashboard::DashboardData, domain::text::template, view::status::StatusJson};

/// The output of `loop report --json`.
#[derive(Serialize)]
pub struct ReportJson<'a> {
    #[serde(flatten)]
    dashboard: DashboardView,
    /// The output of `loop status --json`, or `None` if the loop's state is unknown.
    status: Option<StatusJson<'a>>,
}

impl<'a> ReportJson<'a> {
    pub fn new(data: &'a DashboardData) -> Self {
        let DashboardData { overview, ticks, totals, config, .. } = data;
        let is_known = overview.is_some() || data.is_unarmed();
        Self {
            dashboard: DashboardView::new(data),
            status: totals
                .as_ref()
                .filter(|_| is_known)
                .map(|totals| StatusJson::new(overview.as_ref(), ticks.last(), totals, config)),
        }
    }
}

pub fn render_markdown(data: &DashboardData) -> String {
    template::render_built_in("report.md", include_str!("report.md"), DashboardView::new(data)).trim().to_owned()
}
