//! The status of the loop, and of one issue. Both come from a dry run of the tick.

use std::path::PathBuf;

use anyhow::Result;

use super::repo_context::RepoContext;
use crate::{
    domain::{
        issues::{
            planner::{ItemStatus, QueueStatus, StopReason},
            state::{HistoryEntry, MergeRecord},
        },
        model::{IssueNumber, ItemNumber},
    },
    os::files,
    sandbox::denial,
    storage::repo_cache::TickLogEntry,
    tick::{Overview, TickError},
};

/// Bytes to read from the end of the tick log; enough for its last line.
const TICK_LOG_TAIL_BYTES: u64 = 16 << 10;

pub struct LoopStatus {
    /// `None` if the loop was never armed.
    pub overview: Option<Overview>,
    /// The last tick on this machine.
    pub last_tick: Option<TickLogEntry>,
}

pub struct IssueExplanation {
    pub issue: IssueNumber,
    /// The path of local work that has not been pushed to GitHub.
    pub unpublished_work_path: Option<PathBuf>,
    /// The path that the sandbox denied to the issue's last job on this machine, and the key that grants it.
    pub sandbox_denial: Option<String>,
    pub overview: Overview,
}

pub fn fetch_status(repo_context: &RepoContext) -> Result<LoopStatus> {
    let overview = match repo_context.fetch_overview(None) {
        Err(TickError::NotArmed) => None,
        result => Some(result?),
    };
    Ok(LoopStatus { overview, last_tick: repo_context.host.repo_cache.read_tick_log(TICK_LOG_TAIL_BYTES)?.pop() })
}

pub fn explain_item(repo_context: &RepoContext, number: ItemNumber) -> Result<IssueExplanation> {
    let overview = repo_context.fetch_overview(Some(number))?;
    let issue = overview.resolve_issue_number(number).unwrap_or(IssueNumber(number.0));
    let workspaces = repo_context.host.create_job_runner().list_unpublished_workspaces();
    let unpublished_work_path = workspaces.into_iter().find_map(|(owner, path)| (owner == issue).then_some(path));
    let log_path = repo_context.host.create_job_runner().find_latest_log(issue);
    let log = log_path.and_then(|path| files::read_tail(&path, files::MAX_FILE_BYTES).ok()).unwrap_or_default();
    let sandbox_denial = denial::find_explanation(&log).map(String::from);
    Ok(IssueExplanation { issue, unpublished_work_path, sandbox_denial, overview })
}

impl IssueExplanation {
    /// Returns `None` if the issue is not queued and has no open pull request.
    pub fn find_item_status(&self) -> Option<&ItemStatus> {
        self.overview.item_statuses.iter().find(|status| status.issue == self.issue)
    }

    /// Returns the merge of the issue's last pull request, unless a job has run since or the issue is queued again.
    pub fn find_merge(&self) -> Option<&MergeRecord> {
        let merge = self.overview.observed_merges.iter().rfind(|merge| merge.issue == self.issue)?;
        let is_inactive = self.find_item_status().is_none_or(|status| status.status == QueueStatus::Ignored);
        let has_later_job = self.list_jobs().any(|job| job.pr != Some(merge.pr) && job.finished_at > merge.merged_at);
        (is_inactive && !has_later_job).then_some(merge)
    }

    /// Returns the loop-wide stop reason that blocks this issue, if it is queued.
    pub fn find_blocking_stop(&self) -> Option<&StopReason> {
        let is_queued = self.find_item_status().is_some_and(|status| status.status == QueueStatus::Queued);
        self.overview.stop.as_ref().filter(|stop| is_queued && stop.code.is_loop_wide())
    }

    /// Returns the issue's settled jobs on all machines.
    pub fn list_jobs(&self) -> impl Iterator<Item = &HistoryEntry> {
        self.overview.state.history.jobs.iter().filter(|entry| entry.issue == self.issue)
    }
}
