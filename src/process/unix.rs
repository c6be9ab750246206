//! Process management on Linux and macOS.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use crate::os::log_error::LogError;

pub const SHELL: [&str; 2] = ["/bin/sh", "-c"];
pub const SLEEP_INHIBITOR: &[&str] = if cfg!(target_os = "macos") {
    &["caffeinate", "-i", "cat"]
} else {
    &["systemd-inhibit", "--what=idle:sleep", "--who=loop-tick", "--why=An agent is working", "cat"]
};
/// True if orphans are reparented to the reaper, so that none can leave its tree.
pub const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");

pub fn start_new_session() {
    rustix::process::setsid().or_log("start a new session");
}

/// Starts a new session, so that signals to the supervisor's process group miss the reaper and no agent can access the
/// terminal.
pub fn become_reaper() {
    start_new_session();
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).or_log("become a subreaper");
}

/// Denies other processes of the same user access to `/proc/PID/environ` and this process's memory, which hold the
/// token.
pub fn hide_own_environment() {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
        .or_log("disable core dumps and tracing");
}

/// Waits for `child`, reaping adopted orphans meanwhile. Returns its exit code, or 128 plus the signal number.
pub fn wait_for_child(child: std::process::Child) -> i32 {
    loop {
        match rustix::process::wait(rustix::process::WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == rustix::process::Pid::from_child(&child) => {
                let status = ExitStatus::from_raw(status.as_raw());
                return status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
            }
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(_) => return 1,
        }
    }
}

/// Returns true if the reaper's tree is known to be empty without scanning all processes.
pub fn has_no_descendants() -> bool {
    let reaped = rustix::process::wait(rustix::process::WaitOptions::NOHANG);
    ADOPTS_ORPHANS && reaped.is_err_and(|error| error == rustix::io::Errno::CHILD)
}
