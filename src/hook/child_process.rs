//! The child processes of the hook and the status line.

use std::{
    env, io,
    path::PathBuf,
    process::{Command, Output, Stdio},
    time::Duration,
};

use crate::{os::binaries, process::unsupervised};

pub(super) fn find_loop_binary() -> io::Result<PathBuf> {
    Ok(binaries::get_sibling_path(&env::current_exe()?.canonicalize()?, "loop"))
}

/// Runs `command` with `input` on stdin. After `timeout`, terminates it with its descendants and fails with
/// [`io::ErrorKind::TimedOut`].
pub(super) fn run_with_input(command: &mut Command, input: &[u8], timeout: Duration) -> io::Result<Output> {
    // The child may exit without reading stdin, and `loop-hook` starts with the default action for SIGPIPE.
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGPIPE, std::sync::Arc::default())?;
    unsupervised::wait_with_timeout(command.stdin(Stdio::piped()).spawn()?, input.to_vec(), timeout)
}
