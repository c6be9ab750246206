//! A `loop-tick` child process. It reports its verdict early, and keeps running until its jobs finish.

use std::{future, process::Stdio};

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    process::{Child, Command},
};
use tokio_util::sync::CancellationToken;

use crate::{
    app::{log_record::LogRecord, verdict::VerdictJson},
    domain::text,
    os::{log_error::LogError, secrets},
};

pub enum ChildEvent {
    Verdict(VerdictJson),
    Log(LogRecord),
    /// Always the last event.
    Exited,
}

pub fn spawn_tick(mut command: Command) -> Result<Child> {
    // Use a separate process group, so that Ctrl-C does not kill a git process that is saving a job's work.
    // `supervise_tick` signals the tick instead.
    #[cfg(unix)]
    command.process_group(0);
    let result = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    result.with_context(|| format!("cannot start {}", command.as_std().get_program().display()))
}

/// Emits the events of `child` until it exits. Asks it to stop once `shutdown` is cancelled.
pub async fn supervise_tick(mut child: Child, shutdown: CancellationToken, emit: impl Fn(ChildEvent)) {
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).expect("stdout and stderr are piped");
    let pid = child.id().expect("the child has not been awaited");
    let wait_for_exit = async {
        let read_verdict = for_each_line(stdout, |line| {
            if let Some(verdict) = serde_json::from_slice(line).or_log("parse the tick's verdict") {
                emit(ChildEvent::Verdict(verdict));
            }
        });
        // Read stdout first, so that the verdict precedes the log records that were written after it.
        tokio::join!(biased; read_verdict, for_each_line(stderr, |line| emit(ChildEvent::Log(parse_log_record(line)))));
        child.wait().await.or_log("wait for the tick");
    };
    let forward_shutdown = async {
        shutdown.cancelled().await;
        request_termination(pid);
        future::pending().await
    };
    tokio::select! {
        () = wait_for_exit => {}
        () = forward_shutdown => {}
    }
    emit(ChildEvent::Exited);
}

async fn for_each_line(stream: impl AsyncRead + Unpin, handle_line: impl Fn(&[u8])) {
    let mut lines = BufReader::new(stream).split(b'\n');
    while let Some(line) = lines.next_segment().await.or_log("read the tick's output").flatten() {
        handle_line(&line);
    }
}

/// Output that bypassed the tick's log, such as a panic message, is kept as text.
fn parse_log_record(line: &[u8]) -> LogRecord {
    serde_json::from_slice(line).unwrap_or_else(|_| {
        let message = secrets::create_redactor().redact(&String::from_utf8_lossy(line));
        LogRecord::Info { message: text::to_single_line(&message) }
    })
}

/// Makes the tick stop its agents and save their work.
#[cfg(unix)]
fn request_termination(pid: u32) {
    use rustix::process::{Pid, Signal, kill_process};
    let pid = Pid::from_raw(pid.cast_signed()).expect("a child's process id is positive");
    kill_process(pid, Signal::TERM).or_log("send SIGTERM to the tick");
}

/// The console has already sent Ctrl-C to the tick.
#[cfg(windows)]
fn request_termination(_pid: u32) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn record_kind_comes_from_json_and_never_from_message_text() {
        let record = LogRecord::Info { message: "error: an issue title".into() };
        assert_eq!(parse_log_record(&serde_json::to_vec(&record).unwrap()), record);
        let expected = LogRecord::Info { message: "warning:  [2J\u{fffd}".into() };
        assert_eq!(parse_log_record(b"warning: \x1b[2J\xff\r"), expected);
    }
}
