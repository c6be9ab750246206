//! Reads this machine's tick log and job logs. Sends no request to GitHub.

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    domain::model::{IssueNumber, ItemNumber},
    os::files,
    storage::repo_cache::TickLogEntry,
    tick::{LocalHost, OVERVIEW_FILE, Overview},
};

const TICK_LOG_TAIL_BYTES: u64 = 256 << 10;

pub struct IssueLog {
    pub issue: IssueNumber,
    /// The recent ticks that dispatched `issue`.
    pub ticks: Vec<TickLogEntry>,
    pub latest_job_log: Option<JobLogTail>,
}

pub struct JobLogTail {
    pub path: PathBuf,
    /// Untrusted agent output.
    pub text: String,
}

/// Returns the recent ticks, oldest first.
pub fn read_recent_ticks(host: &LocalHost) -> Result<Vec<TickLogEntry>> {
    host.repo_cache.read_tick_log(TICK_LOG_TAIL_BYTES)
}

pub fn read_issue_log(host: &LocalHost, number: ItemNumber) -> Result<IssueLog> {
    let overview: Option<Overview> = host.repo_cache.load(OVERVIEW_FILE);
    let issue = overview.and_then(|overview| overview.resolve_issue_number(number)).unwrap_or(IssueNumber(number.0));
    let ticks = read_recent_ticks(host)?.into_iter().filter(|entry| entry.issues.contains(&issue)).collect();
    let latest_job_log = match host.create_job_runner().find_latest_log(issue) {
        Some(path) => Some(JobLogTail { text: files::read_tail(&path, files::MAX_FILE_BYTES)?, path }),
        None => None,
    };
    Ok(IssueLog { issue, ticks, latest_job_log })
}
