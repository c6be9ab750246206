//! Builds the policy of a process from the configuration and this machine.

use std::{env, path::Path};

use anyhow::Result;

use super::{
    policy::{SandboxPolicy, resolve_path},
    readable_paths, toolchains,
    user_paths::{expand_entry, get_home_directory, list_configured_paths},
};
use crate::{
    context::AppContext,
    os::{files, log_error::LogError},
};

/// Set in every confined process.
pub(super) const CONFINED_VAR: &str = "LOOP_SANDBOX";
/// Lowers the Landlock ABI version, so that tests can exercise the code for older kernels.
const MAX_ABI_VAR: &str = "LOOP_LANDLOCK_ABI";
/// Directories with logins, which can be below a system directory, as `CARGO_HOME` is in a container.
const CREDENTIAL_DIRECTORY_VARS: &str =
    "$CLAUDE_CONFIG_DIR $CODEX_HOME $GH_CONFIG_DIR $GNUPGHOME $XDG_CONFIG_HOME $CARGO_HOME $GRADLE_USER_HOME";
const WRITABLE_DEVICES: &str =
    "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx /dev/pts /dev/shm";

/// Returns the policy for a process in `workspace`, and prepares the repository's cache. It grants access to neither
/// `workspace` nor a `TMPDIR`. `scratch_directory` belongs to the process, which can only read it.
pub fn build_policy(context: &AppContext, workspace: &Path, scratch_directory: &Path) -> Result<SandboxPolicy> {
    let mut policy = build_system_policy(context);
    readable_paths::allow_user_toolchains(&mut policy, context);
    readable_paths::allow_agent_command(&mut policy, context);
    context.sandbox_scope.object_directories.iter().for_each(|directory| policy.allow_read(directory));
    context.sandbox_scope.attachment_directory.iter().for_each(|directory| policy.allow_read(directory));
    policy.allow_read(scratch_directory);
    allow_configured_paths(&mut policy, context);
    toolchains::configure_toolchains(&mut policy, context, workspace, scratch_directory)?;
    Ok(policy)
}

/// Grants `sandbox.read` and `sandbox.write`.
pub fn allow_configured_paths(policy: &mut SandboxPolicy, context: &AppContext) {
    let read_paths = list_configured_paths(context, &context.config.sandbox.read);
    let write_paths = list_configured_paths(context, &context.config.sandbox.write);
    read_paths.iter().for_each(|path| policy.allow_read(path));
    for path in &write_paths {
        // Landlock can grant only a path that exists.
        if path.symlink_metadata().is_err() {
            files::create_directory(path).or_log("create a directory of sandbox.write");
        }
        policy.allow_write(path);
    }
}

/// Returns a policy that grants only the system, the devices and this package's binaries.
pub(super) fn build_system_policy(context: &AppContext) -> SandboxPolicy {
    let private_paths =
        [get_home_directory(context), context.home.path().into(), context.checkout_root.clone(), env::temp_dir()];
    let credential_paths = CREDENTIAL_DIRECTORY_VARS.split(' ').flat_map(|entry| expand_entry(context, entry));
    let private_paths: Vec<_> = private_paths.into_iter().chain(credential_paths).collect();
    // A service may have `/` as its home or working directory.
    let private = private_paths.iter().map(|path| resolve_path(path)).filter(|path| path.parent().is_some()).collect();
    let max_landlock_abi = context.variables.get(MAX_ABI_VAR).and_then(|value| value.parse().ok());
    let mut policy = SandboxPolicy { private, max_landlock_abi, ..Default::default() };
    readable_paths::allow_system(&mut policy, context);
    WRITABLE_DEVICES.split(' ').for_each(|path| policy.allow_write(path.as_ref()));
    policy.set_variable(CONFINED_VAR, "1");
    policy
}
