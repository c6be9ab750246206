//! The usage record on disk. Writers hold an exclusive lock; readers take no lock.
//!
//! Each write appends the whole record as one line, and readers use the last complete line. This is as crash-safe as an
//! atomic rename, which on ext4 would take longer than the rest of the status line command.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Account, UsageSample};
use crate::{
    domain::{
        brake::AccountUsage,
        model::{
            Time, UserError,
            versioned::{self, Versioned},
        },
        text,
    },
    os::{
        files::{self, Durability, Lock},
        log_error::LogError,
    },
    storage::versioned_file,
};

const USAGE_FILE: &str = "usage.jsonl";
/// At this size, the file is replaced by its last line.
const COMPACTION_THRESHOLD_BYTES: u64 = 32 << 10;
/// Enough for a typical record. Reading the whole file would cost the hook a page fault per 4 KiB.
const TAIL_BYTES: u64 = 4 << 10;
const MAX_RAW_SAMPLE_CHARS: usize = 2000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UsageRecord {
    version: u32,
    pub usage: AccountUsage,
    pub loop_state: Option<LoopState>,
    pub status_line: Option<RawUsageSample>,
    pub stream: Option<RawUsageSample>,
}

impl Versioned for UsageRecord {
    const FORMAT_VERSION: u32 = 1;

    fn version(&self) -> u32 {
        self.version
    }
}

impl Default for UsageRecord {
    fn default() -> Self {
        Self {
            version: Self::FORMAT_VERSION,
            usage: AccountUsage::default(),
            loop_state: None,
            status_line: None,
            stream: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoopState {
    pub line: String,
    #[serde(rename = "at")]
    pub timestamp: Time,
}

/// The raw usage fields last received from a source, for `loop usage --discover`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RawUsageSample {
    pub json: String,
    #[serde(rename = "at")]
    pub timestamp: Time,
}

impl RawUsageSample {
    pub fn new(fields: &Value, timestamp: Time) -> Self {
        Self { json: text::truncate_chars(&fields.to_string(), MAX_RAW_SAMPLE_CHARS), timestamp }
    }
}

/// The end of the usage file, which includes its last complete line if it has one.
struct FileTail {
    offset: u64,
    bytes: Vec<u8>,
}

impl FileTail {
    /// Returns `None` if `path` does not exist.
    fn read(path: &Path) -> Result<Option<Self>> {
        let read_tail = |file: File| {
            let tail = Self::read_from(&file, file.metadata()?.len().saturating_sub(TAIL_BYTES))?;
            let has_complete_line = memchr::memchr_iter(b'\n', &tail.bytes).nth(1).is_some();
            if has_complete_line || tail.offset == 0 { Ok(tail) } else { Self::read_from(&file, 0) }
        };
        files::ignore_not_found(File::open(path).and_then(read_tail))
            .with_context(|| format!("cannot read {}", path.display()))
    }

    fn read_from(mut file: &File, offset: u64) -> io::Result<Self> {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(offset))?;
        file.read_to_end(&mut bytes)?;
        Ok(Self { offset, bytes })
    }

    fn last_complete_line(&self) -> &[u8] {
        let complete_lines = &self.bytes[..memchr::memrchr(b'\n', &self.bytes).unwrap_or(self.bytes.len())];
        &complete_lines[memchr::memrchr(b'\n', complete_lines).map_or(0, |index| index + 1)..]
    }

    fn allows_append(&self) -> bool {
        self.bytes.ends_with(b"\n") && self.offset + (self.bytes.len() as u64) < COMPACTION_THRESHOLD_BYTES
    }
}

fn parse_or_default(tail: Option<&FileTail>, path: &Path) -> Result<UsageRecord, UserError> {
    let Some(tail) = tail else { return Ok(UsageRecord::default()) };
    Ok(versioned_file::decode_unless_corrupt(path, tail.last_complete_line())?.unwrap_or_default())
}

impl Account {
    /// A corrupt record is read as empty, and the next write replaces it.
    pub fn read_record(&self) -> Result<UsageRecord> {
        let path = self.directory.join(USAGE_FILE);
        Ok(parse_or_default(FileTail::read(&path)?.as_ref(), &path)?)
    }

    /// Fails on a corrupt record. For the hook, which cannot probe and so must not treat corruption as no readings.
    pub fn read_record_strict(&self) -> Result<UsageRecord> {
        let path = self.directory.join(USAGE_FILE);
        let Some(tail) = FileTail::read(&path)? else { return Ok(UsageRecord::default()) };
        Ok(versioned::decode(tail.last_complete_line())
            .map_err(|error| versioned_file::to_user_error(&path, &error))?)
    }

    pub fn update_record(&self, now: Time, update: impl FnOnce(&mut UsageRecord)) -> Result<UsageRecord> {
        let _lock = Lock::acquire(&self.directory.join("usage.lock"))?;
        let path = self.directory.join(USAGE_FILE);
        let tail = FileTail::read(&path)?;
        let mut record = parse_or_default(tail.as_ref(), &path)?;
        let previous_sample = UsageSample::from_usage(&record.usage, now);
        update(&mut record);
        let line = serde_json::to_string(&record)? + "\n";
        if tail.is_some_and(|tail| tail.allows_append()) {
            let write_result = files::open_append(&path)?.write_all(line.as_bytes());
            write_result.with_context(|| format!("cannot write {}", path.display()))?;
        } else {
            files::write_atomic(&path, line.as_bytes(), Durability::Cache)?;
        }
        let current_sample = UsageSample::from_usage(&record.usage, now);
        if current_sample != previous_sample {
            // The history is only for the chart, so a write error must not fail the job.
            self.append_history_sample(current_sample).or_log("append to the usage history");
        }
        Ok(record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_complete_line_is_found_at_any_length_and_before_a_partial_line() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join(USAGE_FILE);
        let tail_length = TAIL_BYTES as usize;
        for length in [1, tail_length - 2, tail_length - 1, tail_length, 3 * tail_length] {
            for partial_length in [0, 1, tail_length] {
                let expected = "b".repeat(length);
                let contents = format!("{}\n{expected}\n{}", "a".repeat(tail_length), "c".repeat(partial_length));
                std::fs::write(&path, contents).unwrap();

                let tail = FileTail::read(&path).unwrap().unwrap();

                assert!(tail.last_complete_line() == expected.as_bytes(), "{length}, {partial_length}");
                assert_eq!(tail.allows_append(), partial_length == 0);
            }
        }
    }
}
