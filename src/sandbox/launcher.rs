//! The launcher, `loop-hook confine POLICY_FILE PROGRAM...`, and the scripts that call it.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

#[cfg(target_os = "linux")]
use super::linux::execute_confined;
#[cfg(target_os = "macos")]
use super::seatbelt::execute_confined;
use super::{builder::CONFINED_VAR, policy::SandboxPolicy};
use crate::{
    context::AppContext,
    os::{binaries, files},
};

/// Returns the arguments that precede a program to confine it by the policy in `policy_file`.
pub fn build_launcher_argv(context: &AppContext, policy_file: &Path) -> Vec<OsString> {
    vec![binaries::find_hook_binary(&context.loop_binary).into(), "confine".into(), policy_file.into()]
}

/// Applies the policy in `policy_file` to this process, which must have one thread, and executes `program`. Returns its
/// exit code, unless it replaces this process.
pub fn launch(policy_file: &Path, program: &OsStr, arguments: &[OsString]) -> Result<u8> {
    let policy: SandboxPolicy = files::read_json(policy_file)?.context("the sandbox's policy file is missing")?;
    let build_command = |launched_program: &OsStr| {
        let mut command = Command::new(launched_program);
        command.envs(&policy.variables);
        for (name, options) in &policy.appended_options {
            command.env(name, (env::var(name).unwrap_or_default() + options).trim_start());
        }
        policy.removed_variables.iter().for_each(|name| _ = command.env_remove(name));
        command
    };
    execute_confined(&policy, &build_command, program, arguments)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn execute_confined(_: &SandboxPolicy, _: &dyn Fn(&OsStr) -> Command, _: &OsStr, _: &[OsString]) -> Result<u8> {
    anyhow::bail!("there is no sandbox for {}", env::consts::OS)
}

/// Writes a script in `directory`, with the name of `program`, that runs `prologue` and then `program` confined.
pub fn write_wrapper(
    context: &AppContext,
    policy_file: &Path,
    directory: &Path,
    program: &Path,
    prologue: &str,
) -> Result<PathBuf> {
    let quote = |word: &OsStr| shlex::try_quote(&word.to_string_lossy()).map(String::from);
    let launcher =
        build_launcher_argv(context, policy_file).iter().map(|word| quote(word)).collect::<Result<Vec<_>, _>>()?;
    let (launcher, command) = (launcher.join(" "), format!("{} \"$@\"", quote(program.as_ref())?));
    // Sandboxes do not nest. The variable alone is not trusted: only a confined process cannot write `policy_file`.
    let is_confined = format!("[ -n \"${CONFINED_VAR}\" ] && ! (: >> {}) 2>/dev/null", quote(policy_file.as_ref())?);
    let script =
        format!("#!/bin/sh\n{prologue}\nif {is_confined}; then exec {command}; fi\nexec {launcher} {command}\n");
    let path = directory.join(program.file_name().unwrap_or_default());
    files::create_directory(directory)?;
    fs::write(&path, script).with_context(|| format!("cannot write {}", path.display()))?;
    #[cfg(unix)]
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(path)
}
