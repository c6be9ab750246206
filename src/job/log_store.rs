//! A directory of numbered job logs, of which only the newest are retained.

use std::{fs, path::PathBuf};

use anyhow::Result;

use crate::{agent::JobLog, domain::text::redact::Redactor, os::log_error::LogError};

const MAX_LABEL_CHARS: usize = 40;

pub struct LogStore {
    directory: PathBuf,
    /// The size of each file is limited by `JobLog`.
    max_file_count: usize,
    /// Takes the log's number and label. The name must start with the number.
    format_file_stem: fn(u32, &str) -> String,
}

impl LogStore {
    /// The files are named like `7.log`.
    pub fn for_issue(directory: PathBuf) -> Self {
        Self { directory, max_file_count: 10, format_file_stem: |number, _| number.to_string() }
    }

    /// The files are named like `000007-T3.log`.
    pub fn for_overnight_run(directory: PathBuf) -> Self {
        let format_file_stem = |number, label: &str| {
            let characters = label.chars().take(MAX_LABEL_CHARS);
            let slug: String = characters.map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
            format!("{number:06}-{slug}")
        };
        Self { directory, max_file_count: 200, format_file_stem }
    }

    /// Creates the next log, and removes the oldest ones beyond `max_file_count`.
    pub fn create_log(&self, label: &str, redactor: &Redactor) -> Result<JobLog> {
        let logs = self.list_logs();
        for (_, path) in logs.iter().rev().skip(self.max_file_count - 1) {
            fs::remove_file(path).or_log("remove an old job log");
        }
        let number = logs.last().map_or(1, |(last_number, _)| last_number + 1);
        JobLog::create(&self.directory.join((self.format_file_stem)(number, label) + ".log"), label, redactor)
    }

    pub fn find_latest_log(&self) -> Option<PathBuf> {
        self.list_logs().pop().map(|(_, path)| path)
    }

    /// Returns each log's number and path, oldest first.
    fn list_logs(&self) -> Vec<(u32, PathBuf)> {
        let parse_number = |name: &str| name.strip_suffix(".log")?.split('-').next()?.parse().ok();
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let mut logs: Vec<_> =
            entries.filter_map(|entry| Some((parse_number(entry.file_name().to_str()?)?, entry.path()))).collect();
        logs.sort();
        logs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_newest_logs_are_retained_and_other_files_stay() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("notes.txt"), "").unwrap();
        let store = LogStore::for_issue(directory.path().into());
        (0..12).for_each(|_| drop(store.create_log("advance #1", &Redactor::default()).unwrap()));
        assert!(store.list_logs().into_iter().map(|(number, _)| number).eq(3..=12));
        assert_eq!(store.find_latest_log(), Some(directory.path().join("12.log")));
        assert!(directory.path().join("notes.txt").exists());
    }

    #[test]
    fn overnight_log_name_has_number_and_escaped_label() {
        let directory = tempfile::tempdir().unwrap();
        let store = LogStore::for_overnight_run(directory.path().into());
        ["setup", "../QA lead"].iter().for_each(|label| drop(store.create_log(label, &Redactor::default()).unwrap()));
        assert_eq!(store.find_latest_log(), Some(directory.path().join("000002----QA-lead.log")));
    }
}
