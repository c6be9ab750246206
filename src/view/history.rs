//! Renders past ticks and jobs.

use serde::Serialize;

use super::{
    layout::wrap_with_indent,
    terminal::{BOLD, DIM, apply_style},
};
use crate::{
    app::history::IssueLog,
    domain::{
        budget::UNREPORTED_LABEL,
        issues::state::{HistoryEntry, JobOutcome},
        model::{
            IssueNumber, TimeZone, Usd,
            job::{JobOrder, JobResult},
            time,
        },
        text,
    },
    storage::repo_cache::TickLogEntry,
};

const MAX_ENTRIES_SHOWN: usize = 40;

/// `advance #42: finished, in #43, for $1.25`
pub fn format_job_result(entry: &HistoryEntry) -> String {
    let pr = entry.pr.map(|pr| format!(", in #{pr}")).unwrap_or_default();
    let label = if entry.is_cost_unreported { format!(" {UNREPORTED_LABEL}") } else { String::new() };
    format!("{} #{}: {}{pr}{}{label}", entry.action, entry.issue, entry.result, format_cost_suffix(entry.usd))
}

/// Describes the result of `loop work`.
pub fn format_unsettled_job_result(JobOrder { action, issue, .. }: &JobOrder, result: &JobResult) -> String {
    let (outcome, cost) = (JobOutcome::from(result.status), format_cost_suffix(result.cost.unwrap_or_default()));
    format!("{action} #{issue}: {outcome}{cost}; next, run `loop finish {issue}`")
}

fn format_cost_suffix(usd: Usd) -> String {
    if usd.is_zero() { String::new() } else { format!(", for {usd}") }
}

/// Renders `ticks` oldest first. Consecutive ticks with the same verdict that started no job are collapsed into one
/// entry.
pub fn render_tick_log(ticks: &[TickLogEntry], zone: TimeZone) -> String {
    let groups: Vec<_> =
        ticks.chunk_by(|previous, next| previous.issues.is_empty() && previous.verdict == next.verdict).collect();
    let format_group = |group: &&[TickLogEntry]| {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let repeat_suffix = match group.len() {
            1 => String::new(),
            count => apply_style(
                DIM,
                format_args!("  {count} times, until {}", time::format_local_time(last.timestamp, zone)),
            ),
        };
        let (local_time, verdict) =
            (time::format_local_time(first.timestamp, zone), apply_style(BOLD, text::to_single_line(&first.verdict)));
        let heading = wrap_with_indent(&format!("{local_time}  "), format_args!("{verdict}{repeat_suffix}"));
        format!("{heading}\n{}", wrap_with_indent("    ", text::strip_control_chars(&last.explanation)))
    };
    if groups.is_empty() {
        return "No tick has run for this repository on this machine.".into();
    }
    groups[groups.len().saturating_sub(MAX_ENTRIES_SHOWN)..].iter().map(format_group).collect::<Vec<_>>().join("\n")
}

pub fn render_issue_log(IssueLog { issue, ticks, latest_job_log }: &IssueLog, zone: TimeZone) -> String {
    let job_log = match latest_job_log {
        Some(log) => text::strip_control_chars(log.text.trim_end()),
        None => {
            format!("No agent has run for #{issue} on this machine. `loop why {issue}` shows its jobs on all machines.")
        }
    };
    if ticks.is_empty() { job_log } else { format!("{}\n\n{job_log}", render_tick_log(ticks, zone)) }
}

/// The output of `loop log N --json`.
#[derive(Serialize)]
pub struct IssueLogJson<'a> {
    issue: IssueNumber,
    ticks: &'a [TickLogEntry],
    log_file: Option<String>,
    log: Option<&'a str>,
}

impl<'a> IssueLogJson<'a> {
    pub fn new(IssueLog { issue, ticks, latest_job_log }: &'a IssueLog) -> Self {
        let job_log = latest_job_log.as_ref();
        Self {
            issue: *issue,
            ticks,
            log_file: job_log.map(|log| log.path.display().to_string()),
            log: job_log.map(|log| log.text.as_str()),
        }
    }
}
