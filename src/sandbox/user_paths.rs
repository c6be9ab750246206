//! Resolves paths that depend on the user's home directory and variables.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::policy::resolve_path;
use crate::context::AppContext;

/// Returns true if `directory` is or contains the user's home directory or `LOOP_HOME`.
pub fn contains_home(context: &AppContext, directory: &Path) -> bool {
    [&get_home_directory(context), context.home.path()]
        .iter()
        .any(|home| resolve_path(home).starts_with(resolve_path(directory)))
}

pub fn get_home_directory(context: &AppContext) -> PathBuf {
    context.variables.get("HOME").map(PathBuf::from).or_else(env::home_dir).unwrap_or_else(|| "/nonexistent".into())
}

/// Resolves the `entries` of `sandbox.read` or `sandbox.write`: `~` is the home directory, and a relative path starts at
/// the checkout.
pub fn list_configured_paths(context: &AppContext, entries: &[String]) -> Vec<PathBuf> {
    let resolve = |entry: &str| match Path::new(entry).strip_prefix("~") {
        Ok(relative_path) => get_home_directory(context).join(relative_path),
        Err(_) => context.checkout_root.join(entry),
    };
    entries.iter().map(|entry| entry.trim()).filter(|entry| !entry.is_empty()).map(resolve).collect()
}

/// Returns the absolute paths that a `~/PATH` or `$NAME/PATH` entry stands for.
pub fn expand_entry(context: &AppContext, entry: &str) -> Vec<PathBuf> {
    let (root, relative_path) = entry.split_once('/').unwrap_or((entry, ""));
    let roots = match root.strip_prefix('$') {
        Some(name) => context.variables.get(name).into_iter().flat_map(env::split_paths).collect(),
        None if root == "~" => vec![get_home_directory(context)],
        None => Vec::new(),
    };
    let join = |root: PathBuf| if relative_path.is_empty() { root } else { root.join(relative_path) };
    roots.into_iter().filter(|root| root.is_absolute()).map(join).collect()
}
