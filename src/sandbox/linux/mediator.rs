//! Enforces the rules for sockets and signals on a kernel whose Landlock does not.
//!
//! The launcher forks the mediator, which starts the command and answers its seccomp notifications. The launcher exits
//! with the command, and the mediator with the last of its descendants. Both are already confined by Landlock.
#![expect(unsafe_code, reason = "fork, dup2 and signal dispositions")]

use std::{
    fs::{self, File},
    io::{self, PipeWriter, Read, Write},
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    process::{self, Command},
    thread,
};

use anyhow::{Context, Result, bail, ensure};
use landlock::ABI;
use rustix::process::{DumpableBehavior, PidfdFlags, PidfdGetfdFlags, WaitOptions};

use super::{filter, notification::Notification, signals, sockets};
use crate::{process::platform, sandbox::policy::SandboxPolicy};

/// Returns the exit code of `command`.
pub fn run_mediated(mut command: Command, policy: &SandboxPolicy, abi: ABI) -> Result<u8> {
    let (mut exit_code_reader, mut exit_code_writer) = io::pipe()?;
    check_descendant_access(exit_code_reader.as_fd())?;
    // Neither process has the notification filter, so the command must not be able to trace them.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // SAFETY: this process has one thread.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()).context("cannot start the mediator"),
        0 => {
            if let Err(error) = serve_command(&mut command, policy, abi, &mut exit_code_writer) {
                _ = exit_code_writer.write_all(format!("{error:#}").as_bytes());
            }
            process::exit(0)
        }
        _ => {
            ignore_termination_signals();
            drop(exit_code_writer);
            // The mediator writes once: a byte for the exit code, or an error message.
            let mut buffer = [0; libc::PIPE_BUF];
            match exit_code_reader.read(&mut buffer)? {
                0 => bail!("the sandbox's mediator was killed"),
                1 => Ok(buffer[0]),
                length => bail!("{}", String::from_utf8_lossy(&buffer[..length])),
            }
        }
    }
}

/// Fails unless the mediator will be allowed to duplicate a descendant's descriptors and read its memory.
fn check_descendant_access(descriptor: BorrowedFd) -> Result<()> {
    let ptrace_scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    ensure!(!matches!(ptrace_scope.trim(), "2" | "3"), "this kernel needs kernel.yama.ptrace_scope to be 0 or 1");
    rustix::process::pidfd_open(rustix::process::getpid(), PidfdFlags::empty())
        .and_then(|pidfd| rustix::process::pidfd_getfd(pidfd, descriptor.as_raw_fd(), PidfdGetfdFlags::empty()))
        .map(drop)
        .context("this kernel needs pidfd_getfd, which a container's seccomp profile may deny")
}

/// The command gets these signals too, and its exit code must still be reported.
fn ignore_termination_signals() {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGPIPE] {
        // SAFETY: no handler is installed.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

/// Exits this process once it has no descendant. Returns only if `command` cannot be started.
fn serve_command(
    command: &mut Command,
    policy: &SandboxPolicy,
    abi: ABI,
    exit_code_writer: &mut PipeWriter,
) -> Result<()> {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let null_device = File::options().read(true).write(true).open("/dev/null")?;
    // The filter applies only to the thread that installs it, and to the command.
    let start_command = || -> Result<_> {
        let listener = filter::install_notification_filter(abi).context("cannot install the seccomp filter")?;
        let child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok((listener, child))
    };
    let (listener, child) = thread::scope(|scope| scope.spawn(start_command).join().expect("it does not panic"))?;
    ignore_termination_signals();
    // A reader of the command's output must see its end while background processes still need the mediator.
    for descriptor in 0..=2 {
        // SAFETY: nothing in this process owns the standard descriptors.
        unsafe { libc::dup2(null_device.as_raw_fd(), descriptor) };
    }
    thread::scope(|scope| {
        scope.spawn(|| {
            _ = exit_code_writer.write_all(&[platform::wait_for_child(child) as u8]);
            while rustix::process::wait(WaitOptions::empty()).is_ok() {}
            process::exit(0)
        });
        loop {
            // Fails if the caller was interrupted or killed before this.
            let Ok(notification) = Notification::receive(listener.as_fd()) else { continue };
            if notification.syscall_number() == libc::SYS_connect {
                // A connection can block.
                scope.spawn(move || {
                    let result = sockets::connect_for_caller(&notification, policy, abi);
                    notification.respond(result);
                });
            } else {
                let result = signals::check_signal(&notification);
                notification.respond(result);
            }
        }
    })
}
