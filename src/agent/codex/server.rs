//! Runs a Codex server process on its own thread, so that the caller can read its output with blocking calls.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::Duration,
};

use super::failure::Failure;
use crate::{
    agent::{process_builder::ProcessBuilder, request::ExecutionContext, result::AgentExit},
    process::{OutputHandler, OutputStream, ProcessControl, lines::TailBuffer},
};

const MAX_STDERR_BYTES: usize = 4 << 10;

pub struct Server {
    pub control: ProcessControl,
    /// Lines of stdout, then the reason why the process ended.
    output: Receiver<Result<String, Failure>>,
}

struct LineForwarder {
    control: ProcessControl,
    output: Sender<Result<String, Failure>>,
    /// Not logged, because Codex reports harmless conditions there as errors.
    stderr_tail: TailBuffer,
}

/// Starts `process`, calls `action`, and then terminates the process tree. `name` identifies the server in errors.
pub fn with_server<T>(
    name: &str,
    mut process: ProcessBuilder,
    execution: &ExecutionContext,
    action: impl FnOnce(&Server) -> T,
) -> T {
    let (cancellation, (sender, output)) = (execution.cancellation.child_token(), mpsc::channel());
    let execution = ExecutionContext { cancellation: &cancellation, ..*execution };
    let server = Server { control: ProcessControl::default(), output };
    let mut forwarder = LineForwarder {
        control: server.control.clone(),
        output: sender,
        stderr_tail: TailBuffer::new(MAX_STDERR_BYTES),
    };
    thread::scope(|scope| {
        let _cancel_on_drop = cancellation.clone().drop_guard();
        scope.spawn(move || {
            let failure = match process.run(&execution, "", &mut forwarder).map(|exit| exit.termination_reason) {
                Ok(Some(exit)) => Failure::from(exit),
                Ok(None) => Failure::unavailable(format!(
                    "`codex {name}` exited unexpectedly. Check agent.command, and that Codex is version {} or later.\n{}",
                    super::CODEX_VERSION,
                    forwarder.stderr_tail.to_text()
                )),
                Err(error) => error.into(),
            };
            forwarder.output.send(Err(failure))
        });
        action(&server)
    })
}

impl Server {
    /// Returns the next line of stdout, or `None` after `timeout`. Fails once the process has ended.
    pub fn receive_line(&self, timeout: Duration) -> Result<Option<String>, Failure> {
        match self.output.recv_timeout(timeout) {
            Ok(line) => line.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Failure::unavailable("Codex has exited")),
        }
    }
}

impl OutputHandler for LineForwarder {
    type StopReason = AgentExit;

    fn handle_lines(&mut self, stream: OutputStream, lines: &[u8]) {
        match stream {
            OutputStream::Stderr => self.stderr_tail.push(lines),
            // The receiver outlives this thread, so sending cannot fail.
            OutputStream::Stdout => {
                String::from_utf8_lossy(lines).lines().for_each(|line| _ = self.output.send(Ok(line.into())));
            }
        }
    }

    fn should_terminate(&mut self, _idle_duration: Duration) -> Option<AgentExit> {
        None
    }

    fn process_control(&self) -> Option<ProcessControl> {
        Some(self.control.clone())
    }
}
