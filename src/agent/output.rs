//! Captures the plain-text output of a command.

use std::time::Duration;

use super::{
    log::JobLog,
    result::{AgentExit, strip_ansi},
};
use crate::{
    domain::text::{self, redact::Redactor},
    process::{OutputHandler, OutputStream, lines::TailBuffer},
};

const MAX_OUTPUT_BYTES: usize = 4000;
const CAPTURE_BYTES: usize = 256 << 10;

/// Logs a process's output and retains its tail.
pub struct OutputCapture<'a> {
    log: &'a JobLog,
    stall_timeout: Option<Duration>,
    pub stdout: TailBuffer,
    pub combined: TailBuffer,
}

impl<'a> OutputCapture<'a> {
    pub fn new(log: &'a JobLog, stall_timeout: Option<Duration>) -> Self {
        Self { log, stall_timeout, stdout: TailBuffer::new(CAPTURE_BYTES), combined: TailBuffer::new(CAPTURE_BYTES) }
    }
}

impl OutputHandler for OutputCapture<'_> {
    type StopReason = AgentExit;

    fn handle_lines(&mut self, stream: OutputStream, lines: &[u8]) {
        self.log.write_lines(lines);
        self.combined.push(lines);
        if stream == OutputStream::Stdout {
            self.stdout.push(lines);
        }
    }

    fn should_terminate(&mut self, idle_duration: Duration) -> Option<AgentExit> {
        self.stall_timeout.filter(|stall_timeout| idle_duration > *stall_timeout).map(|_| AgentExit::Stalled)
    }
}

/// Returns the tail of `output`, redacted and without ANSI escape sequences.
pub fn extract_redacted_tail(output: &str, redactor: &Redactor) -> String {
    text::tail_bytes(redactor.redact(&strip_ansi(output)).trim(), MAX_OUTPUT_BYTES).to_owned()
}
