//! Safe wrappers for seccomp user notifications (`seccomp_unotify(2)`), which `rustix` does not have.
#![expect(unsafe_code, reason = "system calls through libc")]

use std::{
    fs, io, mem,
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
};

use seccompiler::sock_filter;

/// A system call that is suspended until [`Self::respond`].
pub struct Notification<'a> {
    listener: BorrowedFd<'a>,
    request: libc::seccomp_notif,
}

pub enum Response {
    /// The kernel executes the call. Only for a decision that read nothing from the caller's memory, which can change.
    Continue,
    /// The mediator has executed the call.
    Success,
}

fn check_result<T: PartialOrd + Default>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Installs `program` for the calling thread and its future children.
pub fn create_listener(program: &[sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    // Without the second flag, a signal would restart a call that the mediator is already executing.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: `program` points to `len` instructions with the kernel's layout, and the result is a new descriptor.
    unsafe {
        let result = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program);
        Ok(OwnedFd::from_raw_fd(check_result(result)? as _))
    }
}

/// Calls `connect(2)` with the bytes of a `sockaddr`.
pub fn connect_socket(socket: &OwnedFd, address: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel copies `address.len()` bytes, at any alignment.
    check_result(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _) }).map(drop)
}

/// Returns the value of `field` in `/proc/PID/status`. Fails with `ESRCH` if there is no such process.
pub fn read_status_field(pid: i32, field: &str) -> io::Result<String> {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.map(|value| value.trim().to_owned()).ok_or(rustix::io::Errno::SRCH.into())
}

/// Returns the first process id in `field`, such as `PPid`.
pub fn read_status_pid(pid: i32, field: &str) -> io::Result<i32> {
    read_status_field(pid, field)?.split('\t').next().unwrap_or_default().parse().map_err(io::Error::other)
}

impl<'a> Notification<'a> {
    pub fn receive(listener: BorrowedFd<'a>) -> io::Result<Self> {
        // SAFETY: the structure holds only integers, and is the argument type of this request.
        unsafe {
            let mut request: libc::seccomp_notif = mem::zeroed();
            check_result(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request))?;
            Ok(Self { listener, request })
        }
    }

    pub fn syscall_number(&self) -> libc::c_long {
        self.request.data.nr.into()
    }

    pub fn thread_id(&self) -> i32 {
        self.request.pid as i32
    }

    pub fn arguments(&self) -> [u64; 6] {
        self.request.data.args
    }

    /// Fails if the caller has died, after which its thread id can belong to another process.
    pub fn check_validity(&self) -> io::Result<()> {
        let id = &raw const self.request.id;
        // SAFETY: this request reads one `u64`.
        check_result(unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, id) })
            .map(drop)
    }

    /// Makes the call fail with the `errno` of an error. Does nothing if the caller has died.
    pub fn respond(self, result: io::Result<Response>) {
        let (error, flags) = match result {
            Ok(Response::Continue) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Response::Success) => (0, 0),
            Err(error) => (-error.raw_os_error().unwrap_or(libc::EACCES), 0),
        };
        let response = libc::seccomp_notif_resp { id: self.request.id, val: 0, error, flags };
        // SAFETY: `response` is the argument type of this request.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const response) };
    }
}
