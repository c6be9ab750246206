//! Runs one process under a reaper, forwards its output, and terminates it on timeout or cancellation.

use std::{
    collections::{BTreeMap, VecDeque},
    ffi::OsString,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, ChildStdin, Command},
    time::MissedTickBehavior,
};

use super::{
    cancellation::{CancellationToken, is_cancelled},
    control::ProcessControl,
    lines::LineReader,
    spawn::{block_on, log_exit},
    termination::{TerminationReason, Timer},
    tree::{ProcessTree, TERMINATION_GRACE_PERIOD},
};
use crate::os::log_error::LogError;

/// Neither the wall clock nor an `OutputHandler` can wake the supervisor, so both are checked this often.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// The reaper's timeout is this much longer than the supervisor's.
const REAPER_TIMEOUT_MARGIN: Duration = Duration::from_secs(5);

pub struct ProcessSpec<'a> {
    /// The `loop` binary.
    pub reaper_binary: &'a Path,
    /// The program and its arguments. Must not be empty.
    pub argv: &'a [OsString],
    /// The complete environment. Nothing is inherited.
    pub environment: &'a BTreeMap<String, OsString>,
    pub directory: &'a Path,
    pub stdin_file: &'a Path,
    /// Includes time spent in system sleep.
    pub timeout: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputStream {
    Stdout,
    Stderr,
}

pub trait OutputHandler {
    type StopReason;

    /// Receives one or more whole lines.
    fn handle_lines(&mut self, stream: OutputStream, lines: &[u8]);

    /// Called after every output chunk, and at least every 100 ms, until it returns a reason to terminate the process.
    /// `idle_duration` excludes the time spent in the handler's methods.
    fn should_terminate(&mut self, idle_duration: Duration) -> Option<Self::StopReason>;

    /// If this returns a value, the program's stdin stays open after `ProcessSpec::stdin_file`.
    fn process_control(&self) -> Option<ProcessControl> {
        None
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct ProcessExit<Reason> {
    /// `None` if the process was not started, or the reaper itself was killed.
    pub code: Option<i32>,
    /// Why the supervisor terminated the process, if it did.
    pub termination_reason: Option<Reason>,
}

/// Blocks until every process of the tree has exited.
pub fn run_supervised<Handler: OutputHandler>(
    spec: &ProcessSpec,
    cancellation: &CancellationToken,
    handler: &mut Handler,
) -> Result<ProcessExit<TerminationReason<Handler::StopReason>>> {
    let (started_at, timer) = (Instant::now(), Timer::start(spec.timeout));
    let check_limits =
        || is_cancelled(cancellation).then_some(TerminationReason::Cancelled).or_else(|| timer.check_expiry());
    if let Some(reason) = check_limits() {
        return Ok(ProcessExit { code: None, termination_reason: Some(reason) });
    }
    let tree_id = uuid::Uuid::new_v4().to_string();
    let (status, termination_reason) = block_on(async {
        let mut reaper = spawn_reaper(spec, &tree_id, handler.process_control().is_some())?;
        let termination_reason = forward_output(&mut reaper, &tree_id, cancellation, handler, check_limits).await;
        Ok((reaper.wait().await?, termination_reason))
    })?;
    log_exit(&spec.argv[0], status, started_at);
    if status.code().is_none() {
        ProcessTree::new(None, Some(&tree_id)).terminate();
    }
    // A signal to the whole service, or the reaper's own timeout, can end the process before the supervisor does.
    let termination_reason = termination_reason.or_else(|| check_limits().filter(|_| !status.success()));
    Ok(ProcessExit { code: status.code(), termination_reason })
}

fn spawn_reaper(spec: &ProcessSpec, tree_id: &str, has_stdin_pipe: bool) -> Result<Child> {
    let timeout_seconds = (spec.timeout + REAPER_TIMEOUT_MARGIN).as_secs().to_string();
    let mut reaper = Command::new(spec.reaper_binary);
    reaper.args(["keep", "--mark", tree_id, "--seconds", &timeout_seconds]);
    reaper.args(has_stdin_pipe.then_some("--pipe"));
    reaper.arg("--input").arg(spec.stdin_file).arg("--").args(spec.argv);
    reaper.env_clear().envs(spec.environment).current_dir(spec.directory);
    reaper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    reaper.spawn().with_context(|| format!("cannot start {}", spec.reaper_binary.display()))
}

/// Passes output to `handler` until both pipes close. Closes the reaper's stdin, which makes it terminate the tree, as
/// soon as `handler` or `check_limits` returns a reason.
async fn forward_output<Handler: OutputHandler>(
    reaper: &mut Child,
    tree_id: &str,
    cancellation: &CancellationToken,
    handler: &mut Handler,
    check_limits: impl Fn() -> Option<TerminationReason<Handler::StopReason>>,
) -> Option<TerminationReason<Handler::StopReason>> {
    let mut reaper_stdin = reaper.stdin.take();
    let (control, mut unsent_input) = (handler.process_control().unwrap_or_default(), VecDeque::new());
    let mut unidentified_program = handler.process_control();
    let mut stdout = LineReader::new(reaper.stdout.take().expect("piped"));
    let mut stderr = LineReader::new(reaper.stderr.take().expect("piped"));
    let mut interval = tokio::time::interval(CHECK_INTERVAL);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut termination_reason, mut exited_at, mut last_output_at) = (None, None, Instant::now());
    loop {
        tokio::select! {
            () = stdout.read_chunk(), if stdout.is_open() => {
                unidentified_program.take().inspect(|control| control.identify_program(reaper.id(), tree_id));
                stdout.emit_lines(|lines| handler.handle_lines(OutputStream::Stdout, lines));
                last_output_at = Instant::now();
            }
            () = stderr.read_chunk(), if stderr.is_open() => {
                stderr.emit_lines(|lines| handler.handle_lines(OutputStream::Stderr, lines));
                last_output_at = Instant::now();
            }
            bytes = control.receive_bytes() => unsent_input.extend(bytes),
            () = write_input(reaper_stdin.as_mut(), &mut unsent_input), if !unsent_input.is_empty() => {}
            _ = reaper.wait(), if exited_at.is_none() => exited_at = Some(Instant::now()),
            () = cancellation.cancelled(), if termination_reason.is_none() => {}
            _ = interval.tick() => {}
        }
        // A process that escaped the tree could hold the pipes open indefinitely.
        let is_drain_expired = exited_at.is_some_and(|exited_at| exited_at.elapsed() >= TERMINATION_GRACE_PERIOD);
        if is_drain_expired || !(stdout.is_open() || stderr.is_open()) {
            break;
        }
        let checked_at = Instant::now();
        termination_reason = termination_reason
            .or_else(|| handler.should_terminate(last_output_at.elapsed()).map(TerminationReason::Requested))
            .or_else(&check_limits);
        last_output_at += checked_at.elapsed();
        reaper_stdin.take_if(|_| termination_reason.is_some());
    }
    stdout.flush(|lines| handler.handle_lines(OutputStream::Stdout, lines));
    stderr.flush(|lines| handler.handle_lines(OutputStream::Stderr, lines));
    termination_reason
}

/// Writes a prefix of `unsent_input` and removes it. Discards all of it if the reaper's stdin is closed. Cancel-safe.
async fn write_input(reaper_stdin: Option<&mut ChildStdin>, unsent_input: &mut VecDeque<u8>) {
    let written_bytes = match reaper_stdin {
        Some(reaper_stdin) => reaper_stdin.write(unsent_input.as_slices().0).await.or_log("write a process's input"),
        None => None,
    };
    unsent_input.drain(..written_bytes.unwrap_or(unsent_input.len()));
}
