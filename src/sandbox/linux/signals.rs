//! Mediates signals: a confined process may signal only the mediator's descendants.

use std::{fs, io, iter, process};

use rustix::{
    io::Errno,
    process::{Pid, Signal},
};

use super::notification::{Notification, Response, read_status_field, read_status_pid};

pub fn check_signal(notification: &Notification) -> io::Result<Response> {
    let (number, arguments, caller) =
        (notification.syscall_number(), notification.arguments(), notification.thread_id());
    let target = arguments[if number == libc::SYS_fcntl { 2 } else { 0 }] as i32;
    let count_namespaces = |pid| read_status_field(pid, "NSpid").map(|ids| ids.split('\t').count()).ok();
    match target {
        // In its own PID namespace, as in Chromium's sandbox, the caller can name only confined processes.
        1.. if count_namespaces(caller) > count_namespaces(process::id() as i32) => Ok(Response::Continue),
        1.. if is_descendant(target) => Ok(Response::Continue),
        1.. => read_status_pid(target, "PPid").and(Err(Errno::PERM.into())),
        0 if number == libc::SYS_fcntl => Ok(Response::Continue),
        _ if number != libc::SYS_kill => Err(Errno::PERM.into()),
        0 => signal_group(Some(read_status_pid(caller, "NSpgid")?), caller, arguments[1] as i32),
        -1 => signal_group(None, caller, arguments[1] as i32),
        _ => signal_group(Some(target.saturating_neg()), caller, arguments[1] as i32),
    }
}

fn is_descendant(pid: i32) -> bool {
    let ancestors = iter::successors(Some(pid), |pid| read_status_pid(*pid, "PPid").ok());
    ancestors.skip(1).any(|ancestor| ancestor as u32 == process::id())
}

/// Signals the confined members of `group`, which can also have outside members. `None` is every process but `caller`.
fn signal_group(group: Option<i32>, caller: i32, signal_number: i32) -> io::Result<Response> {
    let signal = (signal_number != 0).then(|| Signal::from_named_raw(signal_number).ok_or(Errno::INVAL)).transpose()?;
    let caller_pid = read_status_pid(caller, "Tgid")?;
    let is_member =
        |pid: &i32| group.map_or(*pid != caller_pid, |group| read_status_pid(*pid, "NSpgid").ok() == Some(group));
    let pids = fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let members: Vec<_> = pids.filter(is_member).filter(|pid| is_descendant(*pid)).filter_map(Pid::from_raw).collect();
    for (pid, signal) in members.iter().zip(signal.iter().cycle()) {
        // Fails if the process has exited meanwhile.
        _ = rustix::process::kill_process(*pid, *signal);
    }
    if members.is_empty() { Err(Errno::SRCH.into()) } else { Ok(Response::Success) }
}
