//! Confinement on Linux: Landlock, and seccomp for what the kernel's Landlock ABI does not cover.

mod filter;
mod mediator;
mod notification;
mod signals;
mod sockets;

use std::{
    ffi::{OsStr, OsString},
    os::unix::process::CommandExt,
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use landlock::{
    ABI, Access, AccessFs, LandlockStatus, RestrictSelf, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::policy::SandboxPolicy;

/// ABI 1 denies every rename between directories.
const MIN_ABI: ABI = ABI::V2;
const TRUNCATE_ABI: ABI = ABI::V3;
/// Restricts signals and abstract Unix sockets.
const SCOPE_ABI: ABI = ABI::V6;
/// Restricts Unix sockets by path.
const SOCKET_ABI: ABI = ABI::V9;
/// The services that resolve host and user names.
const SYSTEM_SOCKET_DIRECTORIES: [&str; 4] =
    ["/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/var/lib/sss/pipes/nss"];

/// Returns the ABI to enforce, which is never newer than the one that this code was written for.
fn detect_abi(policy: &SandboxPolicy) -> ABI {
    let abi = match RestrictSelf::default().no_new_privs(false).apply().map(|status| status.landlock) {
        Ok(LandlockStatus::Available { effective_abi, .. }) => effective_abi.min(SOCKET_ABI),
        _ => ABI::Unsupported,
    };
    policy.max_landlock_abi.map_or(abi, |version| abi.min(version.into()))
}

pub fn describe_mechanism(policy: &SandboxPolicy) -> String {
    match detect_abi(policy) {
        SOCKET_ABI => "Landlock".into(),
        abi => format!("Landlock ABI {abi} with seccomp"),
    }
}

pub fn execute_confined(
    policy: &SandboxPolicy,
    build_command: &dyn Fn(&OsStr) -> Command,
    program: &OsStr,
    arguments: &[OsString],
) -> Result<u8> {
    let abi = detect_abi(policy);
    ensure!(abi != ABI::Unsupported, "this kernel has no Landlock, or it is not enabled");
    ensure!(abi >= MIN_ABI, "this kernel has Landlock ABI {abi}, and ABI {MIN_ABI} is required");
    drop_capabilities().context("cannot drop capabilities")?;
    apply_landlock(policy, abi).context("cannot apply the Landlock rules")?;
    filter::install_denial_filter(abi).context("cannot install the seccomp filter")?;
    let mut command = build_command(program);
    command.args(arguments);
    if abi < SOCKET_ABI {
        return mediator::run_mediated(command, policy, abi);
    }
    bail!("cannot start {}: {}", program.display(), command.exec())
}

/// With the others, root could read outside processes or change the kernel. `no_new_privs` keeps `execve` from
/// restoring them.
fn drop_capabilities() -> rustix::io::Result<()> {
    let retained = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::KILL
        | CapabilitySet::SETGID
        | CapabilitySet::SETUID
        | CapabilitySet::NET_BIND_SERVICE;
    let permitted = rustix::thread::capabilities(None)?.permitted & retained;
    let sets = CapabilitySets { effective: permitted, permitted, inheritable: CapabilitySet::empty() };
    rustix::thread::set_capabilities(None, sets)
}

fn apply_landlock(policy: &SandboxPolicy, abi: ABI) -> Result<()> {
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if abi >= SCOPE_ABI {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let write_access = AccessFs::from_all(abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let socket_directories = SYSTEM_SOCKET_DIRECTORIES.iter().filter(|_| abi >= SOCKET_ABI);
    // Chromium's own sandbox writes `/proc/self/uid_map`. Root could also write the kernel's settings there.
    let writable_proc = (!rustix::process::geteuid().is_root()).then_some("/proc");
    let status = ruleset
        .create()?
        .add_rules(path_beneath_rules(&policy.read, AccessFs::from_read(abi)))?
        .add_rules(path_beneath_rules(&policy.write, write_access))?
        .add_rules(path_beneath_rules(socket_directories, AccessFs::ResolveUnix))?
        .add_rules(path_beneath_rules(
            writable_proc,
            AccessFs::from_all(abi) & (AccessFs::WriteFile | AccessFs::Truncate),
        ))?
        .restrict_self()?;
    ensure!(status.ruleset == RulesetStatus::FullyEnforced && status.no_new_privs, "they are not fully enforced");
    Ok(())
}
