//! The bounded history that all hosts share.

use serde::{Deserialize, Serialize};

use super::{DailyUsage, JobOutcome};
use crate::domain::model::{Action, IssueNumber, PrNumber, Time, Usd};

const MAX_JOB_ENTRIES: usize = 100;
const MAX_MERGE_ENTRIES: usize = 50;
const MAX_DAY_ENTRIES: usize = 30;

/// Each list is ordered oldest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    #[serde(rename = "runs")]
    pub jobs: Vec<HistoryEntry>,
    #[serde(rename = "merged")]
    pub merges: Vec<MergeRecord>,
    /// Only days with at least one job or a non-zero cost.
    pub days: Vec<DailyUsage>,
}

/// A finished job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry {
    #[serde(rename = "at")]
    pub finished_at: Time,
    pub issue: IssueNumber,
    pub pr: Option<PrNumber>,
    pub action: Action,
    pub result: JobOutcome,
    pub usd: Usd,
    /// The job reported no cost, so `usd` is its whole reservation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cost_unreported: bool,
}

impl HistoryEntry {
    pub fn get_reported_cost(&self) -> Option<Usd> {
        (!self.is_cost_unreported).then_some(self.usd)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MergeRecord {
    #[serde(rename = "at")]
    pub merged_at: Time,
    pub issue: IssueNumber,
    pub pr: PrNumber,
    pub usd: Usd,
}

pub(super) fn truncate_front<T>(list: &mut Vec<T>, max_length: usize) {
    list.drain(..list.len().saturating_sub(max_length));
}

impl History {
    pub(super) fn record_job(&mut self, entry: HistoryEntry) {
        self.jobs.push(entry);
        truncate_front(&mut self.jobs, MAX_JOB_ENTRIES);
    }

    pub fn record_merge(&mut self, merge: MergeRecord) {
        self.merges.push(merge);
        truncate_front(&mut self.merges, MAX_MERGE_ENTRIES);
    }

    pub(super) fn record_day(&mut self, day: DailyUsage) {
        if day.actions > 0 || !day.usd.is_zero() {
            self.days.push(DailyUsage { announced: Vec::new(), ..day });
            truncate_front(&mut self.days, MAX_DAY_ENTRIES);
        }
    }
}
