//! The local cache of one repository between ticks. Losing it costs at most an extra request.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::LoopHome;
use crate::{
    domain::{
        issues::planner::StopCode,
        model::{IssueNumber, PrNumber, RepoName, Time, repo_snapshot::IssueRef},
    },
    os::{
        files::{self, Durability},
        log_error::LogError,
    },
};

const MAX_TICK_LOG_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub struct RepoCache(PathBuf);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CachedMetadata {
    /// GitHub's rate limit forbids requests before this time.
    #[serde(rename = "not_before")]
    pub rate_limited_until: Option<Time>,
    /// When the server's schema was found not to support issue dependencies.
    #[serde(rename = "lacked_dependencies_at")]
    pub dependencies_unsupported_at: Option<Time>,
    /// At that time, the schema did not support sub-issues either.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_sub_issues: bool,
    /// The API URL of an origin that was verified to be a GitHub server.
    #[serde(rename = "recognised")]
    pub verified_api_url: Option<String>,
    #[serde(rename = "watched")]
    pub watched_issues: Vec<IssueRef>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub watched_bases: Vec<String>,
    /// The ongoing failure for which a `[notify]` notification was sent.
    #[serde(rename = "alerted")]
    pub notified_failure: Option<StopCode>,
    /// Pull requests with unknown mergeability, each with its tick count.
    #[serde(rename = "undecided")]
    pub unknown_mergeability: Vec<(PrNumber, u32)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TickLogEntry {
    #[serde(rename = "at")]
    pub timestamp: Time,
    /// The printed verdict, one line per dispatch.
    pub verdict: String,
    #[serde(rename = "why")]
    pub explanation: String,
    /// The issues that the tick dispatched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub issues: Vec<IssueNumber>,
}

impl RepoCache {
    pub fn new(home: &LoopHome, repo: &RepoName) -> Self {
        Self(home.path().join("repos").join(repo.to_string().to_lowercase()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A corrupt file is treated as missing.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        files::read_json(&self.0.join(name)).or_log("read a cache file").flatten()
    }

    pub fn store(&self, name: &str, value: &impl Serialize) -> Result<()> {
        files::write_json_atomic(&self.0.join(name), value, Durability::Cache)
    }

    pub fn load_metadata(&self) -> CachedMetadata {
        self.load("notes.json").unwrap_or_default()
    }

    pub fn update_metadata(&self, update: impl FnOnce(&mut CachedMetadata)) -> Result<()> {
        let original = self.load_metadata();
        let mut updated = original.clone();
        update(&mut updated);
        if updated == original { Ok(()) } else { self.store("notes.json", &updated) }
    }

    pub fn append_tick_log(&self, entry: &TickLogEntry) -> Result<()> {
        let path = self.0.join("ticks.jsonl");
        let mut log = files::open_append(&path)?;
        log.write_all(format!("{}\n", serde_json::to_string(entry)?).as_bytes())?;
        if log.metadata()?.len() > MAX_TICK_LOG_BYTES {
            files::write_atomic(&path, files::read_tail(&path, MAX_TICK_LOG_BYTES / 2)?.as_bytes(), Durability::Cache)?;
        }
        Ok(())
    }

    /// Returns the entries in the last `max_bytes` of the tick log, oldest first.
    pub fn read_tick_log(&self, max_bytes: u64) -> Result<Vec<TickLogEntry>> {
        let tail = files::read_tail(&self.0.join("ticks.jsonl"), max_bytes)?;
        Ok(tail.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }
}
