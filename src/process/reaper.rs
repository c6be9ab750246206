//! The reaper (`loop keep`): the parent of every supervised process.
//!
//! Its stdin is a pipe that only the supervisor holds. When the pipe closes, deliberately or because the supervisor was
//! killed, the reaper terminates the process tree.
//!
//! It uses threads, because tokio can neither reap adopted orphans nor read stdin without one.

use std::{
    fs::{File, TryLockError},
    io,
    path::Path,
    process::{self, Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, SystemTime},
};

use sysinfo::Signal;

use super::{
    control::forward_input,
    platform,
    tree::{ProcessTree, TERMINATION_GRACE_PERIOD, TREE_ID_VAR},
};
use crate::os::{log_error::LogError, poll::poll_until, signals};

/// The exit code when the program cannot be started, as in a shell.
pub const EXIT_SPAWN_FAILED: i32 = 127;
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// The program's standard input.
pub enum ProgramInput {
    File(File),
    /// The file, followed by what the supervisor writes to its `ProcessControl`.
    FileThenPipe(File),
}

enum ReaperEvent {
    Exited(i32),
    StdinClosed,
}

/// Makes this process the reaper of `command`. Returns once the tree is empty, with the program's exit code, or `None`
/// if it did not exit on SIGINT. Fails only if the program cannot be started.
pub fn run_reaper(
    command: &mut Command,
    input: ProgramInput,
    tree_id: &str,
    timeout: Duration,
) -> io::Result<Option<i32>> {
    signals::install_shutdown_handlers();
    platform::become_reaper();
    let _directory_lock =
        File::open(".").inspect(|directory| _ = directory.try_lock_shared().or_log("lock the working directory"));
    let (stdin, initial_input) = match input {
        ProgramInput::File(file) => (file.into(), None),
        ProgramInput::FileThenPipe(file) => (Stdio::piped(), Some(file)),
    };
    let events = watch_events(command.env(TREE_ID_VAR, tree_id).stdin(stdin).spawn()?, initial_input);

    // Wall-clock time, so that the timeout includes system sleep.
    let deadline = SystemTime::now() + timeout;
    let mut event = None;
    while event.is_none() && !signals::is_shutdown_requested() && SystemTime::now() < deadline {
        event = events.recv_timeout(CHECK_INTERVAL).ok();
    }

    let tree = ProcessTree::new(Some(process::id()), (!platform::ADOPTS_ORPHANS).then_some(tree_id));
    let to_exit_code = |event| if let Some(ReaperEvent::Exited(code)) = event { Some(code) } else { None };
    let code = to_exit_code(event).or_else(|| {
        // Claude Code reports its cost on SIGINT, but not on SIGTERM.
        tree.send_signal(Signal::Interrupt);
        to_exit_code(events.recv_timeout(TERMINATION_GRACE_PERIOD).ok())
    });
    if code.is_none() || !platform::has_no_descendants() {
        tree.terminate();
    }
    Ok(code)
}

fn watch_events(mut child: Child, initial_input: Option<File>) -> Receiver<ReaperEvent> {
    let (sender, events) = mpsc::channel();
    let (exit_sender, piped_input) = (sender.clone(), initial_input.zip(child.stdin.take()));
    thread::spawn(move || exit_sender.send(ReaperEvent::Exited(platform::wait_for_child(child))));
    thread::spawn(move || {
        let mut supervisor_pipe = io::stdin().lock();
        if let Some((initial_input, program_stdin)) = piped_input {
            forward_input(initial_input, &mut supervisor_pipe, program_stdin).or_log("forward the program's input");
        }
        io::copy(&mut supervisor_pipe, &mut io::sink()).or_log("read the supervisor's pipe");
        sender.send(ReaperEvent::StdinClosed)
    });
    events
}

/// Waits until no reaper holds the lock on `directory`, as one may after its supervisor was killed. Returns false on
/// timeout.
pub fn wait_for_reapers(directory: &Path) -> bool {
    let is_locked = || File::open(directory).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)));
    poll_until(4 * TERMINATION_GRACE_PERIOD, || (!is_locked()).then_some(())).is_some()
}
