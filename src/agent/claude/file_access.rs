//! Applies the sandbox's policy to the files that Claude Code opens in its own process, which is not confined.

use std::{
    collections::BTreeSet,
    fs,
    path::{Component, Path, PathBuf},
};

use serde_json::{Value, json};

use super::rules::format_path_pattern;
use crate::sandbox::SandboxPolicy;

const READING_TOOLS: [&str; 4] = ["Read", "Grep", "Glob", "LSP"];
const WRITING_TOOLS: [&str; 5] = ["Write", "Edit", "MultiEdit", "NotebookEdit", "EnterWorktree"];
const PATH_KEYS: [&str; 4] = ["file_path", "notebook_path", "filePath", "path"];
/// For Claude Code's own process, these expose its environment, memory and open files.
const PROCESS_DIRECTORIES: [&str; 2] = ["/proc", "/dev"];
/// A larger directory, such as a shared `/tmp`, would slow every permission check. Hidden files sort first.
const MAX_RULES_PER_DIRECTORY: usize = 500;

/// A path that a tool call may not access.
#[derive(Debug, PartialEq)]
pub struct DeniedAccess {
    pub path: PathBuf,
    pub is_write: bool,
}

/// The `hooks` of the `initialize` request. They make Claude Code ask the supervisor before each call of a file tool.
pub fn build_hook_registration() -> Value {
    let matcher = [&READING_TOOLS[..], &WRITING_TOOLS].concat().join("|");
    json!({ "PreToolUse": [{ "matcher": matcher, "hookCallbackIds": ["file-access"], "onFailure": "block" }] })
}

/// Checks the paths in the `PreToolUse` input `call`. A denial by a hook overrides every permission mode and rule.
pub fn check_tool_call(policy: &SandboxPolicy, call: &Value) -> Result<(), DeniedAccess> {
    let (input, tool_name) = (&call["tool_input"], call["tool_name"].as_str().unwrap_or_default());
    let directory = Path::new(call["cwd"].as_str().unwrap_or_default());
    let is_write = !READING_TOOLS.contains(&tool_name);
    let join = |directory: &Path, text: &str| match text.trim() {
        text if text == "~" || text.starts_with("~/") => PathBuf::from(text),
        text => directory.join(text),
    };
    let mut paths: Vec<_> = PATH_KEYS.iter().filter_map(|key| Some(join(directory, input[key].as_str()?))).collect();
    if paths.is_empty() {
        paths.push(directory.to_owned());
    }
    if let Some(pattern) = input["pattern"].as_str().filter(|_| tool_name == "Glob") {
        paths.push(join(&paths[0], pattern));
    }
    let denied_path = paths.iter().map(|path| normalize_path(path)).find(|path| !is_allowed(policy, path, is_write));
    denied_path.map_or(Ok(()), |path| Err(DeniedAccess { path, is_write }))
}

/// Removes `..` without following symlinks, as Claude Code does.
fn normalize_path(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut normalized, component| {
        match component {
            Component::ParentDir => _ = normalized.pop(),
            _ => normalized.push(component),
        }
        normalized
    })
}

fn is_process_path(path: &Path) -> bool {
    PROCESS_DIRECTORIES.iter().any(|directory| path.starts_with(directory)) && !path.starts_with("/dev/shm")
}

fn is_allowed(policy: &SandboxPolicy, path: &Path, is_write: bool) -> bool {
    // A dangling symlink has no canonical path, and a write would create its target.
    let existing_path = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok());
    let is_ordinary =
        existing_path.and_then(|path| path.canonicalize().ok()).is_some_and(|path| !is_process_path(&path));
    let is_granted = if is_write { policy.is_writable(path) } else { policy.is_readable(path) };
    path.is_absolute() && !is_process_path(path) && is_ordinary && is_granted
}

/// Adds the permission rules that correspond to `policy` to `settings`. Without a tool call, Claude Code also reads the
/// target of a `CLAUDE.md` symlink, and the files that a skill mentions. Only deny rules prevent that.
pub fn add_permission_rules(policy: &SandboxPolicy, settings: &mut Value) {
    let readable_paths: Vec<_> = policy.read.iter().chain(&policy.write).map(PathBuf::as_path).collect();
    let format_rule = |path: &Path, suffix: &str| format!("Read(/{}{suffix})", format_path_pattern(path));
    let permissions = &mut settings["permissions"];
    let denied_paths = list_unreadable_paths(policy, &readable_paths);
    let deny_rules = denied_paths.iter().map(|path| format_rule(path, "")).chain(["Read(//proc/*/**/environ)".into()]);
    let earlier_rules = permissions["deny"].as_array().cloned().unwrap_or_default();
    permissions["deny"] = earlier_rules.into_iter().chain(deny_rules.map(Value::from)).collect();
    let allowed_paths = readable_paths.iter().filter(|path| !is_process_path(path));
    permissions["allow"] =
        allowed_paths.map(|path| format_rule(path, if path.is_dir() { "/**" } else { "" })).collect();
    let writable_directories = policy.write.iter().filter(|path| path.is_dir() && !is_process_path(path));
    permissions["additionalDirectories"] = writable_directories.map(|path| path.to_string_lossy()).collect();
}

/// A deny rule has no exceptions, so this lists the siblings of the `readable_paths` and of their ancestors.
fn list_unreadable_paths(policy: &SandboxPolicy, readable_paths: &[&Path]) -> Vec<PathBuf> {
    // Rules ignore case.
    let to_key = |path: &Path| path.to_string_lossy().to_lowercase();
    let ancestors: BTreeSet<&Path> = readable_paths.iter().flat_map(|path| path.ancestors()).collect();
    let ancestor_keys: BTreeSet<String> = ancestors.iter().map(|path| to_key(path)).collect();
    let list_children = |directory: &&Path| {
        // A symlink is matched by its target.
        let entries =
            fs::read_dir(directory).into_iter().flatten().flatten().filter(|entry| !entry.path().is_symlink());
        let paths: BTreeSet<_> = entries.map(|entry| entry.path()).collect();
        paths.into_iter().take(MAX_RULES_PER_DIRECTORY)
    };
    let children = ancestors.iter().filter(|directory| !policy.is_readable(directory)).flat_map(list_children);
    let candidates = children.chain(policy.private.iter().cloned());
    candidates
        .filter(|path| !ancestor_keys.contains(&to_key(path)) && !is_process_path(path) && !policy.is_readable(path))
        .collect()
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn tool_call_is_checked_by_its_resolved_path() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        ["workspace", "system", "private"].iter().for_each(|name| fs::create_dir(root.join(name)).unwrap());
        let workspace = root.join("workspace");
        for (target, name) in [("../private", "link"), ("../private/new", "dangling"), ("/proc/self", "process")] {
            symlink(target, workspace.join(name)).unwrap();
        }
        let (read, write) = (vec![root.join("system"), "/proc".into()], vec![workspace.clone()]);
        let policy = SandboxPolicy { read, write, ..Default::default() };
        for (tool_name, input, expected) in [
            ("Write", json!({"file_path": "new/a.txt"}), true),
            ("Read", json!({"file_path": "../system/a.txt"}), true),
            ("Grep", json!({"pattern": "/etc"}), true),
            ("Glob", json!({"pattern": "**/*.rs"}), true),
            ("Write", json!({"file_path": "../system/a.txt"}), false),
            ("Write", json!({"file_path": "dangling"}), false),
            ("Write", json!({"file_path": "missing/../../private/a.txt"}), false),
            ("NotebookEdit", json!({"notebook_path": "link/a.ipynb"}), false),
            ("Read", json!({"file_path": "process/environ"}), false),
            ("Grep", json!({"pattern": "a", "path": "~/"}), false),
            ("Grep", json!({"pattern": "a", "path": ".."}), false),
            ("Glob", json!({"pattern": root.join("private/*")}), false),
        ] {
            let call = json!({"cwd": workspace, "tool_name": tool_name, "tool_input": input});
            assert_eq!(check_tool_call(&policy, &call).is_ok(), expected, "{call}");
        }
    }
}
