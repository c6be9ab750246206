//! Processes that run without a reaper.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub use super::platform::start_new_session;
use super::{spawn::log_exit, tree::ProcessTree};
use crate::os::log_error::LogError;

/// Longer than the 90 seconds for which `systemctl` waits for a unit.
pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

/// Returns `None` if no live process has `pid`.
pub fn get_process_name(pid: u32) -> Option<String> {
    inspect_process(pid, |process| Some(process.name().to_string_lossy().into_owned()))
}

pub fn get_process_executable(pid: u32) -> Option<PathBuf> {
    inspect_process(pid, |process| process.exe().map(Path::to_owned))
}

fn inspect_process<T>(pid: u32, inspect: impl FnOnce(&Process) -> Option<T>) -> Option<T> {
    let (mut system, pid) = (System::new().ok()?, Pid::from_u32(pid));
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        true,
        ProcessRefreshKind::nothing().without_tasks().with_exe(UpdateKind::Always),
    );
    inspect(system.process(pid).filter(|process| process.status() != ProcessStatus::Zombie)?)
}

/// Like [`Command::output`], for a command that normally ends at once. It is terminated after [`COMMAND_TIMEOUT`].
pub fn capture_output(command: &mut Command) -> io::Result<Output> {
    let started_at = Instant::now();
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    wait_with_timeout(child, Vec::new(), COMMAND_TIMEOUT)
        .inspect(|output| log_exit(command.get_program(), output.status, started_at))
}

/// Runs `command` with its output discarded. Fails on a non-zero exit status, and terminates it after `timeout`.
pub fn run_with_timeout(mut command: Command, timeout: Duration) -> Result<()> {
    let (program, started_at) = (command.get_program().to_owned(), Instant::now());
    let name = program.display();
    let spawn_result = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let child = spawn_result.with_context(|| format!("cannot start {name}"))?;
    let status = wait_with_timeout(child, Vec::new(), timeout).map_err(|error| anyhow!("{name} {error}"))?.status;
    log_exit(&program, status, started_at);
    ensure!(status.success(), "{name} ended with {status}");
    Ok(())
}

/// Like [`Child::wait_with_output`], and writes `input` to the child's stdin if that is a pipe. After `timeout`,
/// terminates the child and its descendants, and fails with [`io::ErrorKind::TimedOut`].
pub fn wait_with_timeout(mut child: Child, input: Vec<u8>, timeout: Duration) -> io::Result<Output> {
    // The threads are detached, because a process that has left the tree can keep a pipe open indefinitely.
    if let Some(mut stdin) = child.stdin.take() {
        thread::spawn(move || stdin.write_all(&input).or_log("write a process's standard input"));
    }
    let (tree, (sender, receiver)) = (ProcessTree::including_root(child.id()), mpsc::channel());
    thread::spawn(move || sender.send(child.wait_with_output()));
    receiver.recv_timeout(timeout).unwrap_or_else(|_| {
        tree.terminate();
        Err(io::Error::new(io::ErrorKind::TimedOut, format!("timed out after {} seconds", timeout.as_secs())))
    })
}

/// Spawns a process that outlives this one. The child should call [`start_new_session`] first.
pub fn spawn_detached(command: &mut Command) -> Result<()> {
    #[cfg(windows)]
    {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        const CREATE_NO_WINDOW: u32 = 0x0800_0000;
        std::os::windows::process::CommandExt::creation_flags(command, CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW);
    }
    let (program, started_at) = (command.get_program().to_owned(), Instant::now());
    let mut child =
        command.stdin(Stdio::null()).spawn().with_context(|| format!("cannot start {}", program.display()))?;
    tracing::debug!(pid = child.id(), "started {} in the background", program.display());
    // Waits until the child leaves this process group, because a signal to the group would also terminate it.
    #[cfg(unix)]
    crate::os::poll::poll_until(Duration::from_secs(2), || {
        let pid = rustix::process::Pid::from_child(&child);
        (!matches!(child.try_wait(), Ok(None)) || rustix::process::getpgid(Some(pid)) == Ok(pid)).then_some(())
    });
    // Reaps the child, so that a long-running parent such as `loop watch` accumulates no zombies.
    thread::spawn(move || child.wait().map(|status| log_exit(&program, status, started_at)));
    Ok(())
}
