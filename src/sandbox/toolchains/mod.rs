//! Redirects what toolchains write in the home directory to the repository's cache, and gives them the user's settings
//! without credentials.
//!
//! A job can write each directory of the cache, but cannot replace one. So the controller creates only their direct
//! entries, and follows no symlink there.

mod cache;
mod credentials;
mod settings;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{
    policy::SandboxPolicy,
    temporary_directory::remove_tree,
    user_paths::{expand_entry, list_configured_paths},
};
use crate::{context::AppContext, os::files};

/// (variable, path in the cache, the user's directory if the variable is unset). The readable entries of a user's
/// directory are linked into the cache.
const CACHE_VARIABLES: [(&str, &str, Option<&str>); 22] = [
    ("XDG_CACHE_HOME", "cache", Some("~/.cache")),
    ("XDG_DATA_HOME", "data", Some("~/.local/share")),
    ("CARGO_HOME", "cargo", Some("~/.cargo")),
    ("GRADLE_USER_HOME", "gradle", Some("~/.gradle")),
    ("MAVEN_USER_HOME", "maven", Some("~/.m2")),
    ("UV_PYTHON_INSTALL_DIR", "python", Some("~/.local/share/uv/python")),
    ("PLAYWRIGHT_BROWSERS_PATH", "playwright", Some(PLAYWRIGHT_DIRECTORY)),
    ("NPM_CONFIG_CACHE", "cache/npm", None),
    ("npm_package_config_node_gyp_devdir", "cache/node-gyp", None),
    ("PNPM_HOME", "cache/pnpm-home", None),
    ("COREPACK_HOME", "cache/corepack", None),
    ("YARN_GLOBAL_FOLDER", "cache/yarn-global", None),
    ("BUN_INSTALL_CACHE_DIR", "cache/bun", None),
    ("DENO_DIR", "cache/deno", None),
    ("PUPPETEER_CACHE_DIR", "cache/puppeteer-browsers", None),
    ("PIP_CACHE_DIR", "cache/pip", None),
    ("UV_CACHE_DIR", "cache/uv", None),
    ("POETRY_CACHE_DIR", "cache/pypoetry", None),
    ("GOPATH", "cache/go", None),
    ("GOMODCACHE", "cache/go/pkg/mod", None),
    ("GOCACHE", "cache/go-build", None),
    ("BUNDLE_USER_HOME", "cache/bundler", None),
];
const PLAYWRIGHT_DIRECTORY: &str =
    if cfg!(target_os = "macos") { "~/Library/Caches/ms-playwright" } else { "~/.cache/ms-playwright" };
/// The same, for directories that belong to one process, because they hold settings that a later job would obey.
const PROCESS_VARIABLES: [(&str, &str, Option<&str>); 5] = [
    ("XDG_CONFIG_HOME", "config", Some("~/.config")),
    ("XDG_STATE_HOME", "state", Some("~/.local/state")),
    ("XDG_RUNTIME_DIR", "run", None),
    ("GH_CONFIG_DIR", "state/gh", None),
    ("GIT_CONFIG_GLOBAL", "state/gitconfig", None),
];
/// Gradle runs these in every build, so an earlier job's must not remain. The user's are linked again.
const GRADLE_INIT_ENTRIES: [&str; 3] = ["init.gradle", "init.gradle.kts", "init.d"];
/// Removed unless they name a writable path, so that the toolchain uses its default.
const OUTPUT_VARIABLES: [&str; 4] = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "GOBIN", "BUNDLE_PATH"];

pub fn configure_toolchains(
    policy: &mut SandboxPolicy,
    context: &AppContext,
    workspace: &Path,
    scratch_directory: &Path,
) -> Result<()> {
    let cache_directory = cache::open_cache(context)?;
    let is_user_value_writable = |policy: &SandboxPolicy, name| {
        let value = context.variables.get(name).map(Path::new);
        value.is_some_and(|path| path.is_relative() || path.starts_with(workspace) || policy.is_writable(path))
    };
    settings::allow_settings_without_credentials(policy, context);
    for name in GRADLE_INIT_ENTRIES {
        remove_tree(&cache_directory.join("gradle").join(name))?;
    }
    for (name, path, default) in CACHE_VARIABLES {
        if !is_user_value_writable(policy, name) {
            redirect_variable(policy, context, &cache_directory, (name, path, default))?;
        }
    }
    for variable in PROCESS_VARIABLES {
        redirect_variable(policy, context, scratch_directory, variable)?;
    }
    for name in OUTPUT_VARIABLES {
        if !is_user_value_writable(policy, name) {
            policy.removed_variables.push(name.into());
        }
    }
    settings::install_settings(policy, context, workspace, scratch_directory)?;
    // npm also reads its variables in lower case.
    let npm_variables = policy.variables.keys().filter(|name| name.starts_with("NPM_CONFIG_"));
    policy.removed_variables.extend(npm_variables.map(|name| name.to_lowercase()));
    configure_java(policy, &cache_directory)?;
    // mise trusts a configuration by its path, and the sandbox confines whatever it runs.
    policy.set_variable("MISE_TRUSTED_CONFIG_PATHS", workspace);
    if !expand_entry(context, "~/.netrc").iter().any(|path| policy.is_readable(path)) {
        policy.set_variable("NETRC", "/dev/null");
    }
    Ok(())
}

/// Returns the directory that the variable `name` has for the user, or else `default`.
fn find_user_path(context: &AppContext, name: &str, default: &str) -> Option<PathBuf> {
    expand_entry(context, &format!("${name}")).into_iter().chain(expand_entry(context, default)).next()
}

fn redirect_variable(
    policy: &mut SandboxPolicy,
    context: &AppContext,
    root: &Path,
    (name, path, default): (&str, &str, Option<&str>),
) -> Result<()> {
    policy.set_variable(name, root.join(path));
    if path.contains('/') {
        return Ok(());
    }
    let directory = root.join(path);
    files::create_directory(&directory)?;
    policy.allow_write(&directory);

    let sandbox = &context.config.sandbox;
    let configured_paths = list_configured_paths(context, &[&sandbox.read[..], &sandbox.write].concat());
    let user_directory = default.and_then(|default| find_user_path(context, name, default));
    for entry in user_directory.into_iter().flat_map(|path| path.read_dir()).flatten().flatten() {
        let (source, link) = (entry.path(), directory.join(entry.file_name()));
        let is_configured = configured_paths.iter().any(|path| path.starts_with(&source));
        // Hidden entries are lock files, and `cargo install` writes `bin`, of which the user's is on `PATH`.
        let must_be_writable = entry.file_name().as_encoded_bytes().starts_with(b".") || entry.file_name() == "bin";
        if is_configured || (!must_be_writable && policy.is_readable(&source)) {
            // Fails if a job has its own entry of that name, which then stays.
            _ = create_symlink(&source, &link);
        } else if link.read_link().is_ok_and(|target| target == source) {
            files::remove_if_present(&link)?;
        }
    }
    Ok(())
}

/// The JVM ignores `HOME`, and a Gradle daemon would serve other jobs from inside this one's sandbox.
fn configure_java(policy: &mut SandboxPolicy, cache_directory: &Path) -> Result<()> {
    let java_home = cache_directory.join("java");
    files::create_directory(&java_home)?;
    policy.allow_write(&java_home);
    replace_symlink(&cache_directory.join("maven"), &java_home.join(".m2"))?;
    policy.append_option("JAVA_TOOL_OPTIONS", &format!("-Duser.home=\"{}\"", java_home.display()));
    policy.append_option("GRADLE_OPTS", "-Dorg.gradle.daemon=false");
    Ok(())
}

fn replace_symlink(target: &Path, link: &Path) -> Result<()> {
    let is_current = || link.read_link().is_ok_and(|current_target| current_target == target);
    if is_current() {
        return Ok(());
    }
    // A concurrent job's controller may create the same link.
    let result = remove_tree(link).and_then(|()| create_symlink(target, link));
    result
        .or_else(|error| is_current().then_some(()).ok_or(error))
        .with_context(|| format!("cannot create {}", link.display()))
}

fn create_symlink(target: &Path, link: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_file(target, link);
}
