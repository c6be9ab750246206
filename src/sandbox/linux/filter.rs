//! The seccomp filters.

use std::{collections::BTreeMap, env, os::fd::OwnedFd};

use anyhow::Result;
use landlock::ABI;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use super::{SCOPE_ABI, SOCKET_ABI, TRUNCATE_ABI, notification};

/// A system call with no rule always matches.
type Rules = BTreeMap<i64, Vec<SeccompRule>>;

const X32_SYSCALL_BIT: u32 = 0x4000_0000;
// These set the process that receives `SIGIO`. `libc` does not define them for every target.
const F_SETOWN_EX: u64 = 15;
const FIOSETOWN: u64 = 0x8901;
const SIOCSPGRP: u64 = 0x8902;

fn build_rule(argument_index: u8, operator: SeccompCmpOp, value: u64) -> Result<SeccompRule> {
    Ok(SeccompRule::new(vec![SeccompCondition::new(argument_index, SeccompCmpArgLen::Dword, operator, value)?])?)
}

fn match_second_argument(values: &[u64]) -> Result<Vec<SeccompRule>> {
    values.iter().map(|value| build_rule(1, SeccompCmpOp::Eq, *value)).collect()
}

#[allow(clippy::useless_conversion, reason = "`c_long` has 32 bits on some targets")]
fn match_always(numbers: &[libc::c_long]) -> Rules {
    numbers.iter().map(|number| (i64::from(*number), Vec::new())).collect()
}

fn compile(rules: Rules, action: SeccompAction) -> Result<BpfProgram> {
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, action, env::consts::ARCH.try_into()?)?.try_into()?)
}

/// Makes the system calls that bypass Landlock fail with `ENOSYS`, from which libraries fall back to others.
pub fn install_denial_filter(abi: ABI) -> Result<()> {
    // The kernel's keyrings hold credentials, and these two requests type into the user's terminal.
    let mut rules = match_always(&[libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key]);
    let mut ioctl_requests = vec![libc::TIOCSTI as _, libc::TIOCLINUX as _];
    if abi < SOCKET_ABI {
        rules.extend(match_always(&[libc::SYS_io_uring_setup]));
    }
    if abi < SCOPE_ABI {
        rules.extend(match_always(&[libc::SYS_pidfd_send_signal]));
        rules.insert(libc::SYS_fcntl, match_second_argument(&[F_SETOWN_EX])?);
        ioctl_requests.extend([FIOSETOWN, SIOCSPGRP]);
    }
    if abi < TRUNCATE_ABI {
        rules.extend(match_always(&[libc::SYS_truncate, libc::SYS_openat2]));
        // Landlock checks the write access of `O_WRONLY` and `O_RDWR` only.
        let match_truncation = |flags_index| -> Result<Vec<_>> {
            let mask = SeccompCmpOp::MaskedEq((libc::O_TRUNC | 3) as u64);
            [libc::O_RDONLY, 3]
                .iter()
                .map(|mode| build_rule(flags_index, mask.clone(), (libc::O_TRUNC | mode) as u64))
                .collect()
        };
        rules.insert(libc::SYS_openat, match_truncation(2)?);
        #[cfg(target_arch = "x86_64")]
        rules.insert(libc::SYS_open, match_truncation(1)?);
    }
    rules.insert(libc::SYS_ioctl, match_second_argument(&ioctl_requests)?);

    // x32 system calls have the architecture of x86-64, but other numbers.
    let build_instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut program = vec![
        build_instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        build_instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, X32_SYSCALL_BIT),
        build_instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];
    program.extend(compile(rules, SeccompAction::Errno(libc::ENOSYS as u32))?);
    Ok(seccompiler::apply_filter(&program)?)
}

/// Sends the calling thread's connections, and before `SCOPE_ABI` its signals, to the returned listener.
pub fn install_notification_filter(abi: ABI) -> Result<OwnedFd> {
    let mut rules = match_always(&[libc::SYS_connect]);
    if abi < SCOPE_ABI {
        rules.extend(match_always(&[libc::SYS_kill, libc::SYS_tkill, libc::SYS_tgkill]));
        rules.extend(match_always(&[libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo]));
        rules.insert(libc::SYS_fcntl, match_second_argument(&[libc::F_SETOWN as u64])?);
    }
    // seccompiler has no action for a notification, so another one stands in for it.
    let mut program = compile(rules, SeccompAction::Trace(0))?;
    for instruction in program.iter_mut().filter(|instruction| instruction.k == libc::SECCOMP_RET_TRACE) {
        instruction.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Ok(notification::create_listener(&program)?)
}
