//! The cockpit page: one self-contained HTML document.

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::digest::{SHA256, digest};
use serde::Serialize;

use super::charts::Charts;
use crate::{
    app::dashboard::DashboardData,
    domain::text::template,
    view::dashboard::{DashboardView, format_age},
};

const PAGE_TEMPLATE: &str = concat!(include_str!("templates/parts.html"), include_str!("templates/page.html"));
const STYLE: &str = include_str!("templates/style.css");
const SCRIPT: &str = include_str!("templates/refresh.js");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PageMode {
    /// Served over HTTP; refreshes itself.
    Live,
    /// A static file without a script.
    Snapshot,
}

/// Normalizes CRLF, which a Windows checkout introduces, because browsers normalize line endings before hashing.
fn compute_csp_hash(source: &str) -> String {
    format!("'sha256-{}'", STANDARD.encode(digest(&SHA256, source.replace("\r\n", "\n").as_bytes())))
}

/// The Content-Security-Policy, which allows only the page's own style and script.
pub(super) fn build_content_security_policy(mode: PageMode) -> String {
    let script = match mode {
        PageMode::Live => format!("; script-src {}; connect-src 'self'", compute_csp_hash(SCRIPT)),
        PageMode::Snapshot => String::new(),
    };
    format!(
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src {}{script}",
        compute_csp_hash(STYLE)
    )
}

pub fn render(data: &DashboardData, mode: PageMode) -> String {
    #[derive(Serialize)]
    struct PageContext {
        #[serde(flatten)]
        dashboard: DashboardView,
        charts: Charts,
        attempt_budget: u32,
        overview_age: Option<String>,
        policy: String,
        style: &'static str,
        script: Option<&'static str>,
    }
    let page = PageContext {
        dashboard: DashboardView::new(data),
        charts: Charts::new(data),
        attempt_budget: data.config.budget.per_issue_attempts,
        overview_age: data.overview.as_ref().map(|overview| format_age(data.now - overview.generated_at)),
        policy: build_content_security_policy(mode),
        style: STYLE,
        script: (mode == PageMode::Live).then_some(SCRIPT),
    };
    template::render_built_in("cockpit.html", PAGE_TEMPLATE, page)
}
