//! Usage history for the cockpit chart.

use std::{io::Write, path::PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Account;
use crate::{
    domain::{
        brake::{AccountUsage, UsageWindow},
        model::{Percent, Time},
    },
    os::files::{self, Durability},
};

/// About 3,500 samples. The file is truncated to this size when it reaches twice this size.
const RETAINED_HISTORY_BYTES: u64 = 256 << 10;

/// The usage of both windows at a time when one of them changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsageSample {
    #[serde(rename = "at")]
    pub timestamp: Time,
    pub five_hour: Option<Percent>,
    pub seven_day: Option<Percent>,
}

impl UsageSample {
    pub(super) fn from_usage(usage: &AccountUsage, timestamp: Time) -> Self {
        let [five_hour, seven_day] =
            UsageWindow::ALL.map(|window| Some(usage.current_reading(window, timestamp)?.percent));
        Self { timestamp, five_hour, seven_day }
    }
}

impl Account {
    fn history_path(&self) -> PathBuf {
        self.directory.join("history.jsonl")
    }

    /// The samples taken at `since` or later, oldest first.
    pub fn read_history(&self, since: Time) -> Result<Vec<UsageSample>> {
        let lines = files::read_tail(&self.history_path(), 2 * RETAINED_HISTORY_BYTES)?;
        let samples = lines.lines().filter_map(|line| serde_json::from_str::<UsageSample>(line).ok());
        Ok(samples.filter(|sample| sample.timestamp >= since).collect())
    }

    /// The caller must hold the usage record lock.
    pub(super) fn append_history_sample(&self, sample: UsageSample) -> Result<()> {
        let path = self.history_path();
        let mut file = files::open_append(&path)?;
        file.write_all((serde_json::to_string(&sample)? + "\n").as_bytes())?;
        if file.metadata()?.len() >= 2 * RETAINED_HISTORY_BYTES {
            files::write_atomic(&path, files::read_tail(&path, RETAINED_HISTORY_BYTES)?.as_bytes(), Durability::Cache)?;
        }
        Ok(())
    }
}
