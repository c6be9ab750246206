//! Controls a supervised process that receives messages while it runs.
//!
//! Its input travels over the reaper's stdin. EOF there means termination, so `CLOSE_MARKER` closes the program's input.

use std::{
    io::{self, BufRead, Read, Write},
    mem,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc},
    thread,
};

use serde_json::Value;
use tokio::sync::Notify;

use super::tree::ProcessTree;
use crate::os::log_error::LogError;

/// Serialized JSON never contains this byte.
const CLOSE_MARKER: u8 = 0;

/// Clones refer to the same process.
#[derive(Clone, Default)]
pub struct ProcessControl(Arc<SharedState>);

#[derive(Default)]
struct SharedState {
    bytes: Mutex<Vec<u8>>,
    on_write: Notify,
    /// The processes that started after the program's first output.
    new_processes: OnceLock<ProcessTree>,
}

impl ProcessControl {
    /// Writes `message` to stdin as one line, without blocking. It is discarded if stdin is closed.
    pub fn write_json(&self, message: &Value) {
        self.append_bytes(format!("{message}\n").as_bytes());
    }

    /// The program reads EOF after the messages written so far. It is not terminated.
    pub fn close_stdin(&self) {
        self.append_bytes(&[CLOSE_MARKER]);
    }

    /// Terminates the processes of the tree that do not descend from the program, such as a server that one of its
    /// commands left in the background. Blocks until they have exited.
    pub fn terminate_orphans(&self) {
        if let Some(new_processes) = self.0.new_processes.get() {
            new_processes.clone().excluding_descendants().terminate();
        }
    }

    /// Terminates every process of the tree that started after the program's first output, including the program's own
    /// children. Blocks until they have exited.
    pub fn terminate_new_processes(&self) {
        self.0.new_processes.get().inspect(|new_processes| new_processes.terminate());
    }

    /// Call this on the program's first output, before it runs any command.
    pub(super) fn identify_program(&self, reaper_pid: Option<u32>, tree_id: &str) {
        self.0.new_processes.get_or_init(|| ProcessTree::new(reaper_pid, Some(tree_id)).excluding_current_processes());
    }

    /// Waits for the next write, and returns all unsent bytes. Cancel-safe.
    pub(super) async fn receive_bytes(&self) -> Vec<u8> {
        self.0.on_write.notified().await;
        mem::take(&mut self.lock_bytes())
    }

    fn append_bytes(&self, bytes: &[u8]) {
        self.lock_bytes().extend_from_slice(bytes);
        self.0.on_write.notify_one();
    }

    fn lock_bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        self.0.bytes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// In the reaper: copies `initial_input` to `program_stdin`, then `supervisor_pipe` up to `CLOSE_MARKER`. Writes on
/// another thread, so that a program that does not read cannot delay the detection of EOF on `supervisor_pipe`.
pub(super) fn forward_input(
    mut initial_input: impl Read + Send + 'static,
    supervisor_pipe: &mut impl BufRead,
    mut program_stdin: impl Write + Send + 'static,
) -> io::Result<()> {
    let (sender, chunks) = mpsc::channel::<Vec<u8>>();
    thread::spawn(move || {
        io::copy(&mut initial_input, &mut program_stdin)
            .and_then(|_| chunks.iter().try_for_each(|chunk| program_stdin.write_all(&chunk)))
            .or_log("write the program's standard input")
    });
    loop {
        let buffer = supervisor_pipe.fill_buf()?;
        let length = memchr::memchr(CLOSE_MARKER, buffer).unwrap_or(buffer.len());
        if length == 0 || sender.send(buffer[..length].to_vec()).is_err() {
            return Ok(());
        }
        supervisor_pipe.consume(length);
    }
}
