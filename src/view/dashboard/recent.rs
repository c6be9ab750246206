//! Recent activity, from the history that all machines share.

use serde::Serialize;

use super::Severity;
use crate::{
    app::dashboard::{DEFAULT_REPORT_PERIOD, DashboardData},
    domain::{
        issues::state::{HistoryEntry, JobOutcome, MergeRecord, RepoState},
        model::{Time, Usd, time},
        text,
    },
    view::history,
};

#[derive(Serialize)]
pub(super) struct RecentActivity {
    since: Time,
    title: String,
    summary: String,
    usd: Usd,
    /// True if jobs may be missing, because the history was truncated or the data is stale.
    is_partial: bool,
    /// Newest first.
    runs: Vec<ActivityEntry<HistoryEntry>>,
    merged: Vec<ActivityEntry<MergeRecord>>,
}

#[derive(Serialize)]
struct ActivityEntry<T> {
    #[serde(flatten)]
    record: T,
    #[serde(rename = "when")]
    local_time: String,
    #[serde(rename = "words")]
    description: String,
    #[serde(rename = "tone")]
    severity: Severity,
}

fn get_severity(result: JobOutcome) -> Severity {
    match result {
        JobOutcome::Done | JobOutcome::CouncilPassed => Severity::Success,
        JobOutcome::Braked | JobOutcome::Interrupted | JobOutcome::NoChange => Severity::Dim,
        JobOutcome::NeedsHuman | JobOutcome::NotPushed | JobOutcome::CouncilGaps => Severity::Warn,
        _ => Severity::Error,
    }
}

impl RecentActivity {
    pub fn new(state: &RepoState, data: &DashboardData) -> Self {
        let (job_history, since) = (&state.history, data.now - data.report_period);
        let format_time = |timestamp: Time| timestamp.with_timezone(&data.timezone()).format("%a %H:%M").to_string();
        let to_job_entry = |entry: &HistoryEntry| ActivityEntry {
            record: entry.clone(),
            local_time: format_time(entry.finished_at),
            description: history::format_job_result(entry),
            severity: get_severity(entry.result),
        };
        let to_merge_entry = |merged: &MergeRecord| {
            let cost = if merged.usd.is_zero() { String::new() } else { format!(", {} in all", merged.usd) };
            let description = format!("merged #{} for #{}{cost}", merged.pr, merged.issue);
            ActivityEntry {
                record: merged.clone(),
                local_time: format_time(merged.merged_at),
                description,
                severity: Severity::Success,
            }
        };
        let runs: Vec<_> =
            job_history.jobs.iter().rev().filter(|run| run.finished_at >= since).map(to_job_entry).collect();
        let merged: Vec<_> =
            job_history.merges.iter().rev().filter(|merged| merged.merged_at >= since).map(to_merge_entry).collect();
        let usd: Usd = runs.iter().map(|run| run.record.usd).sum();
        let days = job_history.days.iter().chain([&state.today]).filter(|day| day.ends_at > since);
        let started_count: usize = days.map(|day| day.actions as usize).sum();
        let is_truncated =
            !runs.is_empty() && runs.len() == job_history.jobs.len() && started_count > runs.len() + state.leases.len();
        let is_partial = is_truncated || data.fetch_failure().is_some();
        let summary = format!(
            "{}{} ended{}, and {} merged",
            if is_partial { "At least " } else { "" },
            text::pluralize(runs.len(), "job"),
            if usd.is_zero() { String::new() } else { format!(", for {usd}") },
            text::pluralize(merged.len(), "pull request"),
        );
        let title = match data.report_period {
            period if period == DEFAULT_REPORT_PERIOD => "Since yesterday".into(),
            period => format!("In the last {}", time::format_duration(period)),
        };
        Self { since, title, summary, usd, is_partial, runs, merged }
    }
}
