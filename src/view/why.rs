//! The output of `loop why`: the status of one issue or pull request, and the reason.

use serde::Serialize;

use super::{
    history,
    layout::{format_row, wrap_with_indent},
    status::{self, IssueJson},
    terminal::{BOLD, apply_style},
};
use crate::{
    app::{status::IssueExplanation, verdict},
    domain::{
        config::Config,
        issues::{planner::StopReason, state::HistoryEntry},
        model::time,
        text,
    },
};

#[derive(Serialize)]
pub struct WhyJson<'a> {
    #[serde(flatten)]
    issue: IssueJson,
    held_by: Option<&'a StopReason>,
    kept_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sandbox_denial: Option<&'a str>,
    runs: Vec<&'a HistoryEntry>,
}

impl<'a> WhyJson<'a> {
    pub fn new(explanation: &'a IssueExplanation, config: &Config) -> Self {
        let mut issue = IssueJson::new(explanation.issue, explanation.find_item_status(), &explanation.overview.state);
        issue.why = Some(format_reason(explanation, config));
        Self {
            issue,
            held_by: explanation.find_blocking_stop(),
            kept_at: explanation.unpublished_work_path.as_ref().map(|path| path.display().to_string()),
            sandbox_denial: explanation.sandbox_denial.as_deref(),
            runs: explanation.list_jobs().collect(),
        }
    }
}

fn format_reason(explanation: &IssueExplanation, config: &Config) -> String {
    let (label, prefix) = (&config.queue.label, &config.queue.branch_prefix);
    if let Some(merge) = explanation.find_merge() {
        let merged_at = time::format_local_time(merge.merged_at, config.budget.timezone);
        let remedy =
            explanation.find_item_status().map(|_| format!("; for more work, remove `{label}` and add it again"));
        return format!("its pull request #{} was merged {merged_at}{}", merge.pr, remedy.unwrap_or_default());
    }
    match explanation.find_item_status() {
        Some(status) => status.reason.clone(),
        None => format!(
            "it is neither an open issue labelled `{label}` (queue.label) nor an open pull request from a branch \
             `{prefix}N` of this repository"
        ),
    }
}

pub fn render_panel(explanation: &IssueExplanation, config: &Config) -> String {
    let IssueExplanation { issue, unpublished_work_path, sandbox_denial, overview } = explanation;
    let (item_status, zone) = (explanation.find_item_status(), config.budget.timezone);
    let title = item_status.map(|status| text::to_single_line(&status.title)).unwrap_or_default();
    let (style, label) = match explanation.find_merge() {
        Some(_) => (Default::default(), "merged".into()),
        None => item_status.map_or_else(|| (Default::default(), "not queued".into()), status::get_status_label),
    };
    let reason = text::to_single_line(&format_reason(explanation, config));
    let mut rows = vec![
        wrap_with_indent("", apply_style(BOLD, format!("#{issue} {title}").trim_end())),
        format_row("Now", format_args!("{}: {reason}", apply_style(style, label))),
    ];
    if let Some(stop) = explanation.find_blocking_stop() {
        rows.push(format_row("Held", verdict::format_stop_reason(stop, zone)));
    }
    if let Some(item_status) = item_status {
        let issue_state = overview.state.items.get(issue).cloned().unwrap_or_default();
        rows.extend(item_status.pr.map(|pr| format_row("PR", format_args!("{}/pull/{pr}", overview.url))));
        rows.push(format_row("Budget", status::format_budget_usage(&issue_state, config)));
    }
    if let Some(path) = unpublished_work_path {
        rows.push(format_row("Kept", format_args!("its unpublished work is in {}", path.display())));
    }
    rows.extend(sandbox_denial.as_deref().map(|denial| format_row("Denied", text::to_single_line(denial))));
    for (index, entry) in explanation.list_jobs().enumerate() {
        let (finished_at, result) =
            (time::format_local_time(entry.finished_at, zone), history::format_job_result(entry));
        rows.push(format_row(if index == 0 { "Jobs" } else { "" }, format_args!("{finished_at}  {result}")));
    }
    rows.join("\n")
}
