//! A job's size-limited, redacted log file, and its progress line on a terminal.

use std::{fs::File, io::Write, path::Path, sync::Mutex, time::Duration};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::result::strip_ansi;
use crate::{
    domain::text::{self, redact::Redactor},
    os::{files, log_error::LogError, progress::SPINNERS},
    process::lines::TailBuffer,
};

/// This many bytes are written immediately. Of later output, only the last `TAIL_BYTES` are written, on drop.
const HEAD_BYTES: usize = 2 << 20;
const TAIL_BYTES: usize = 256 << 10;
const MAX_PROGRESS_LINE_BYTES: usize = 1000;

pub struct JobLog {
    sink: Option<Mutex<Sink>>,
    redactor: Redactor,
    spinner: ProgressBar,
}

struct Sink {
    file: File,
    /// The unused part of `HEAD_BYTES`.
    remaining_bytes: usize,
    tail: TailBuffer,
}

impl JobLog {
    /// Appends to the file at `path`. On a terminal, `label` prefixes the progress line.
    pub fn create(path: &Path, label: &str, redactor: &Redactor) -> Result<Self> {
        let sink =
            Sink { file: files::open_append(path)?, remaining_bytes: HEAD_BYTES, tail: TailBuffer::new(TAIL_BYTES) };
        let style = ProgressStyle::with_template("{spinner:.cyan} {prefix:.bold} {elapsed:.dim} {wide_msg}")?;
        let spinner =
            SPINNERS.add(ProgressBar::new_spinner().with_style(style).with_prefix(text::to_single_line(label)));
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(120));
        }
        Ok(Self { sink: Some(Mutex::new(sink)), redactor: redactor.clone(), spinner })
    }

    /// Returns a log that discards all output.
    pub fn null() -> Self {
        Self { sink: None, redactor: Redactor::default(), spinner: ProgressBar::hidden() }
    }

    /// Logs a controller message, prefixed with `==`.
    pub fn write_message(&self, line: &str) {
        self.write_lines(format!("== {line}\n").as_bytes());
    }

    /// `lines` must be whole lines. Write errors are ignored, so that a full disk does not fail the job.
    pub(super) fn write_lines(&self, lines: &[u8]) {
        let Some(mut sink) = self.sink.as_ref().and_then(|sink| sink.lock().ok()) else { return };
        if lines.len() <= sink.remaining_bytes {
            sink.remaining_bytes -= lines.len();
            sink.file.write_all(self.sanitize(&String::from_utf8_lossy(lines)).as_bytes()).or_log("write the job log");
        } else {
            sink.remaining_bytes = 0;
            sink.tail.push(lines);
        }
        if !self.spinner.is_hidden() {
            let last_line = lines.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
            if (1..=MAX_PROGRESS_LINE_BYTES).contains(&last_line.len()) {
                self.spinner.set_message(text::to_single_line(&self.sanitize(&String::from_utf8_lossy(last_line))));
            }
        }
    }

    fn sanitize(&self, lines: &str) -> String {
        self.redactor.redact(&strip_ansi(lines))
    }
}

impl Drop for JobLog {
    fn drop(&mut self) {
        self.spinner.finish_and_clear();
        SPINNERS.remove(&self.spinner);
        let Some(Ok(mut sink)) = self.sink.take().map(Mutex::into_inner) else { return };
        if sink.tail.dropped_bytes > 0 {
            writeln!(sink.file, "== {} bytes were omitted here", sink.tail.dropped_bytes).or_log("write the job log");
        }
        if sink.remaining_bytes == 0 {
            writeln!(sink.file, "{}", self.sanitize(&sink.tail.to_text())).or_log("write the job log");
        }
    }
}
