//! Gives package managers the user's settings files: the original if it holds no credential or is listed in
//! `sandbox.read`, and otherwise a copy without credentials.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    credentials::{
        SettingsFormat::{self, GitConfig, GradleProperties, Lines, MavenXml, Toml},
        remove_credentials,
    },
    replace_symlink,
};
use crate::{
    context::AppContext,
    os::files::{self, Durability},
    sandbox::{
        policy::{SandboxPolicy, resolve_path},
        temporary_directory::remove_tree,
        user_paths::{expand_entry, get_home_directory},
    },
};

/// How a package manager finds its settings in the sandbox.
#[derive(Clone, Copy)]
enum Destination {
    /// The variable names the file.
    Variable(&'static str),
    /// The file of this name in the directory that the variable names.
    Cache(&'static str, &'static str),
    /// This path in `XDG_CONFIG_HOME`, which has one directory.
    Config(&'static str),
}
use Destination::{Cache, Config, Variable};

/// (the paths of the file, of which the first that exists applies; its format; its destination).
const SETTINGS_FILES: [(&str, SettingsFormat, Destination); 9] = [
    (
        "$CARGO_HOME/config $CARGO_HOME/config.toml ~/.cargo/config ~/.cargo/config.toml",
        Toml,
        Cache("CARGO_HOME", "config.toml"),
    ),
    ("$NPM_CONFIG_USERCONFIG $npm_config_userconfig ~/.npmrc", Lines, Variable("NPM_CONFIG_USERCONFIG")),
    ("$XDG_CONFIG_HOME/pnpm/rc ~/.config/pnpm/rc ~/Library/Preferences/pnpm/rc", Lines, Config("pnpm/rc")),
    (
        "$PIP_CONFIG_FILE $XDG_CONFIG_HOME/pip/pip.conf ~/.config/pip/pip.conf ~/.pip/pip.conf",
        Lines,
        Variable("PIP_CONFIG_FILE"),
    ),
    ("$UV_CONFIG_FILE $XDG_CONFIG_HOME/uv/uv.toml ~/.config/uv/uv.toml", Toml, Config("uv/uv.toml")),
    (
        "$GOENV $XDG_CONFIG_HOME/go/env ~/.config/go/env ~/Library/Application%20Support/go/env",
        Lines,
        Variable("GOENV"),
    ),
    ("~/.m2/settings.xml", MavenXml, Cache("MAVEN_USER_HOME", "settings.xml")),
    (
        "$GRADLE_USER_HOME/gradle.properties ~/.gradle/gradle.properties",
        GradleProperties,
        Cache("GRADLE_USER_HOME", "gradle.properties"),
    ),
    ("$XDG_CONFIG_HOME/mise/config.toml ~/.config/mise/config.toml", Toml, Config("mise/config.toml")),
];
/// Files that cannot be filtered or redirected. Each is readable only if it holds no credential.
const UNFILTERED_FILES: &str =
    "~/.yarnrc ~/.yarnrc.yml ~/.gradle/init.gradle ~/.gradle/init.gradle.kts ~/.gradle/init.d";

fn list_existing_paths(context: &AppContext, entries: &str) -> Vec<PathBuf> {
    let paths = entries.split(' ').flat_map(|entry| expand_entry(context, &entry.replace("%20", " ")));
    paths.filter(|path| path.exists()).collect()
}

fn has_no_credentials(path: &Path, format: SettingsFormat) -> bool {
    match path.read_dir() {
        Ok(entries) => {
            entries.flatten().all(|entry| entry.path().is_file() && has_no_credentials(&entry.path(), format))
        }
        Err(_) => files::read_text(path).ok().flatten().is_some_and(|text| remove_credentials(&text, format) == text),
    }
}

/// Some programs read these files by their path in the home directory, and fail if that is denied.
pub fn allow_settings_without_credentials(policy: &mut SandboxPolicy, context: &AppContext) {
    let settings_files = SETTINGS_FILES.iter().map(|(entries, format, _)| (*entries, *format));
    for (entries, format) in settings_files.chain([(UNFILTERED_FILES, Lines)]) {
        let paths = list_existing_paths(context, entries);
        paths.iter().filter(|path| has_no_credentials(path, format)).for_each(|path| policy.allow_read(path));
    }
    // libgit2, with which Cargo fetches git dependencies, ignores `GIT_CONFIG_GLOBAL`.
    let git_files = list_existing_paths(context, "~/.gitconfig")
        .into_iter()
        .flat_map(|path| list_git_includes(context, &path).into_iter().chain([path]));
    git_files.filter(|path| has_no_credentials(path, GitConfig)).for_each(|path| policy.allow_read(&path));
}

fn list_git_includes(context: &AppContext, file: &Path) -> Vec<PathBuf> {
    let text = files::read_text(file).ok().flatten().unwrap_or_default();
    let assignments = text.lines().filter_map(|line| line.split_once('='));
    let values = assignments.filter(|(key, _)| key.trim() == "path").map(|(_, value)| value.trim().trim_matches('"'));
    let paths = values.map(|value| get_home_directory(context).join(value.strip_prefix("~/").unwrap_or(value)));
    paths.filter(|path| path.is_file()).collect()
}

pub fn install_settings(
    policy: &mut SandboxPolicy,
    context: &AppContext,
    workspace: &Path,
    scratch_directory: &Path,
) -> Result<()> {
    let settings_directory = scratch_directory.join("settings");
    for (entries, format, destination) in SETTINGS_FILES {
        let source = list_existing_paths(context, entries).into_iter().find(|path| path.is_file());
        let source = source.filter(|path| !is_cargo_config_of_ancestor(path, workspace));
        let text = source.as_ref().and_then(|path| {
            let text = files::read_text(path).ok()??;
            Some(if policy.is_readable(path) { text } else { remove_credentials(&text, format) })
        });
        text.iter().flat_map(|text| list_certificate_files(text)).for_each(|path| policy.allow_read(path));
        let write_copy = |path: &Path, text: &str| files::write_atomic(path, text.as_bytes(), Durability::Cache);
        match (destination, text) {
            (Cache(variable, name), text) => {
                // Unset if the user's own directory is writable.
                let Some(path) = policy.variables.get(variable).map(|directory| Path::new(directory).join(name)) else {
                    continue;
                };
                // What an earlier job wrote must not configure this one. Cargo also reads the name without extension.
                remove_tree(&path.with_extension(""))?;
                if text.is_none() || path.is_dir() {
                    remove_tree(&path)?;
                }
                text.map_or(Ok(()), |text| write_copy(&path, &text))?;
            }
            (Variable(variable), Some(text)) => {
                write_copy(&settings_directory.join(variable), &text)?;
                policy.set_variable(variable, settings_directory.join(variable));
            }
            (Config(relative_path), Some(text)) => {
                write_copy(&settings_directory.join(relative_path), &text)?;
                let name = relative_path.split('/').next().unwrap_or_default();
                let link = scratch_directory.join("config").join(name);
                // A link to the user's own directory exists if that is listed.
                if !link.is_symlink() {
                    replace_symlink(&settings_directory.join(name), &link)?;
                }
            }
            (_, None) => {}
        }
    }
    Ok(())
}

/// Returns the certificate authorities that npm's, Cargo's or pip's settings name, without which a mirror is unreachable.
fn list_certificate_files(text: &str) -> impl Iterator<Item = &Path> {
    let assignments = text.lines().filter_map(|line| line.split_once('='));
    let values = assignments.filter(|(key, _)| matches!(key.trim(), "cafile" | "cainfo" | "http.cainfo" | "cert"));
    let paths = values.map(|(_, value)| Path::new(value.trim().trim_matches(['"', '\''])));
    paths.filter(|path| path.is_absolute() && path.is_file())
}

/// Cargo reads such a file by itself, and would concatenate its arrays with those of a copy.
fn is_cargo_config_of_ancestor(path: &Path, workspace: &Path) -> bool {
    let cargo_directory = path.parent().filter(|directory| directory.ends_with(".cargo"));
    cargo_directory.and_then(Path::parent).is_some_and(|root| resolve_path(workspace).starts_with(resolve_path(root)))
}
