//! Mediates `connect(2)`. The mediator makes every connection itself, because the caller could change the address or
//! the descriptor after a check.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::FileExt},
    },
    path::Path,
};

use landlock::ABI;
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
    process::{Pid, PidfdFlags, PidfdGetfdFlags},
};

use super::{
    SCOPE_ABI, SYSTEM_SOCKET_DIRECTORIES,
    notification::{Notification, Response, connect_socket, read_status_pid},
};
use crate::sandbox::policy::{SandboxPolicy, is_below_any};

const UNIX_FAMILY: [u8; 2] = (libc::AF_UNIX as libc::sa_family_t).to_ne_bytes();

pub fn connect_for_caller(notification: &Notification, policy: &SandboxPolicy, abi: ABI) -> io::Result<Response> {
    let (thread_id, [descriptor, pointer, length, ..]) = (notification.thread_id(), notification.arguments());
    let mut buffer = [0; size_of::<libc::sockaddr_storage>()];
    let address = buffer.get_mut(..length as u32 as usize).ok_or(Errno::INVAL)?;
    File::open(format!("/proc/{thread_id}/mem"))?.read_exact_at(address, pointer).map_err(|_| Errno::FAULT)?;
    let pid = Pid::from_raw(read_status_pid(thread_id, "Tgid")?).ok_or(Errno::SRCH)?;
    let pidfd = rustix::process::pidfd_open(pid, PidfdFlags::empty())?;
    let socket = rustix::process::pidfd_getfd(pidfd, descriptor as i32, PidfdGetfdFlags::empty())?;
    notification.check_validity()?;

    match address.strip_prefix(&UNIX_FAMILY) {
        // An abstract socket. From `SCOPE_ABI`, Landlock restricts the mediator as it does the caller.
        Some([0, ..]) if abi < SCOPE_ABI => Err(Errno::PERM.into()),
        Some(path @ [1..=u8::MAX, ..]) => {
            let path = OsStr::from_bytes(path.split(|byte| *byte == 0).next().unwrap_or_default());
            connect_to_path(&socket, &Path::new(&format!("/proc/{thread_id}/cwd")).join(path), policy)
        }
        _ => connect_socket(&socket, address),
    }
    .map(|()| Response::Success)
}

/// Connects through a descriptor of `path`, so that a symlink cannot be changed after the check.
fn connect_to_path(socket: &OwnedFd, path: &Path, policy: &SandboxPolicy) -> io::Result<()> {
    let file = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let descriptor_path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let target = fs::read_link(&descriptor_path)?;
    if !is_below_any(&target, &policy.write) && !SYSTEM_SOCKET_DIRECTORIES.iter().any(|path| target.starts_with(path)) {
        return Err(Errno::ACCESS.into());
    }
    connect_socket(socket, &[&UNIX_FAMILY, descriptor_path.as_bytes(), &[0]].concat())
}
