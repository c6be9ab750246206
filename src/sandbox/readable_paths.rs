//! What a job may read without configuration: the system, the user's toolchains and the agent's program.

use std::path::Path;

use super::{
    policy::{SandboxPolicy, is_below_any, resolve_path},
    user_paths::{expand_entry, get_home_directory},
};
use crate::{
    context::AppContext,
    os::{binaries, files},
};

const READABLE_PATHS: &str = include_str!("readable-paths.txt");
/// What the programs in `PREFIX/bin` load from `PREFIX`. Not `etc`, which holds settings with credentials.
const PREFIX_ENTRIES: &str = "bin lib lib64 libexec include share ssl conf go.env VERSION pyvenv.cfg codex-path";
/// Part of Go's own installation. In a `GOPATH` they hold the user's repositories.
const GO_PREFIX_ENTRIES: &str = "pkg src";

fn list_entries() -> impl Iterator<Item = &'static str> {
    READABLE_PATHS.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace)
}

pub fn allow_system(policy: &mut SandboxPolicy, context: &AppContext) {
    for entry in list_entries().filter(|entry| entry.starts_with('/')) {
        policy.allow_read_except_private(entry.as_ref());
    }
    for name in binaries::BINARY_NAMES {
        policy.allow_read(&binaries::get_sibling_path(&context.loop_binary, name));
    }
}

pub fn allow_user_toolchains(policy: &mut SandboxPolicy, context: &AppContext) {
    hide_nvm_settings(policy, context);
    let path_directories = expand_entry(context, "$PATH").into_iter().filter(|path| !policy.is_readable(path));
    let path_directories: Vec<_> = path_directories.filter(|path| !is_excluded(policy, path)).collect();
    for path in list_entries().flat_map(|entry| expand_entry(context, entry)) {
        allow_toolchain_path(policy, &path);
    }
    for directory in path_directories {
        allow_toolchain_path(policy, &directory);
        allow_prefix(policy, context, &directory);
        let entries = directory.read_dir().into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|file_type| file_type.is_symlink())) {
            allow_program(policy, context, &link.path());
        }
    }
}

/// `npm config set --global` writes its token into the installation.
fn hide_nvm_settings(policy: &mut SandboxPolicy, context: &AppContext) {
    for root in ["~/.nvm", "$NVM_DIR"].into_iter().flat_map(|entry| expand_entry(context, entry)) {
        let paths = files::list_entries(&root.join("versions/node")).map(|entry| entry.path().join("etc/npmrc"));
        let paths: Vec<_> = paths.filter_map(|path| path.canonicalize().ok()).collect();
        if !paths.is_empty() {
            policy.private.extend(paths);
            policy.allow_read_except_private(&root);
        }
    }
}

/// Grants the program of `agent.command`, and each file that an argument names by its absolute path, such as a script.
pub fn allow_agent_command(policy: &mut SandboxPolicy, context: &AppContext) {
    let command = &context.config.agent.command;
    if let Ok(program) = which::which_in(command.name(), context.variables.get("PATH"), &context.checkout_root) {
        allow_program(policy, context, &program);
    }
    let files = command.arguments().iter().map(Path::new).filter(|path| path.is_absolute() && path.is_file());
    files.for_each(|path| policy.allow_read(path));
}

/// Returns true if `path` is or contains a private path, as when the home directory itself is on `PATH`.
fn is_excluded(policy: &SandboxPolicy, path: &Path) -> bool {
    let path = resolve_path(path);
    policy.private.iter().any(|private_path| private_path.starts_with(&path))
}

fn allow_toolchain_path(policy: &mut SandboxPolicy, path: &Path) {
    if path.exists() && !is_excluded(policy, path) {
        policy.allow_read(path);
    }
}

/// Grants the target of `program`, and the installation that it belongs to.
fn allow_program(policy: &mut SandboxPolicy, context: &AppContext, program: &Path) {
    let Some(target) = program.canonicalize().ok().filter(|target| target.is_file()) else { return };
    if is_below_any(&target, &policy.read) {
        return;
    }
    policy.allow_read(&target);
    match target.ancestors().filter(|directory| directory.ends_with("node_modules")).last() {
        Some(packages_directory) => allow_toolchain_path(policy, packages_directory),
        None => target.parent().into_iter().for_each(|directory| allow_prefix(policy, context, directory)),
    }
}

fn allow_prefix(policy: &mut SandboxPolicy, context: &AppContext, bin_directory: &Path) {
    let Some(prefix) = bin_directory.parent().filter(|_| bin_directory.ends_with("bin")) else { return };
    // `~/.local/share` holds keyrings and application data.
    let is_user_data = prefix == get_home_directory(context).join(".local");
    if !is_user_data && !is_excluded(policy, prefix) && !prefix.join(".git").exists() {
        let go_entries = GO_PREFIX_ENTRIES.split(' ').filter(|_| prefix.join("pkg/tool").is_dir());
        PREFIX_ENTRIES.split(' ').chain(go_entries).for_each(|name| allow_toolchain_path(policy, &prefix.join(name)));
    }
}
