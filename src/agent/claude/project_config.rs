//! A filtered copy of the workspace's `.claude` directory, which Claude Code loads instead of the original.
//!
//! The job can write the original, and Claude Code is not confined. So the copy has nothing that selects an endpoint or
//! a credential, grants a permission, or starts a program other than through the confining shell.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::rules::anchor_deny_rules;
use crate::os::{files, log_error::LogError};

/// The front matter keys that are copied from a skill, command or subagent.
const DESCRIPTIVE_KEYS: &str = "name description when_to_use argument-hint disable-model-invocation user-invocable \
    context agent skills paths tools disallowedTools";
/// Bounds the traversal of a directory with symlink cycles.
const MAX_VISITED_ENTRIES: usize = 5000;

/// Writes the copy to `root/.claude`. `workspace` is canonical. A reviewer gets no hooks, because one may run a script of
/// the work, whose output Claude Code adds to the instructions.
pub fn write_project_config(workspace: &Path, root: &Path, is_reviewer: bool) -> Result<()> {
    let write = |relative_path: &Path, contents: String| {
        let path = root.join(relative_path);
        path.parent().map_or(Ok(()), files::create_directory)?;
        anyhow::Ok(fs::write(path, contents)?)
    };
    let settings_path = Path::new(".claude/settings.json");
    let settings = read_file(workspace, settings_path).and_then(|text| serde_json::from_str(&text).ok());
    let mut settings = filter_settings(&settings.unwrap_or_default(), workspace);
    if is_reviewer {
        settings["hooks"] = json!({});
    }
    write(settings_path, settings.to_string())?;
    for path in list_definitions(workspace) {
        let Some(text) = read_file(workspace, &path) else { continue };
        let mut definition = filter_front_matter(&text);
        if let Some(directory) = path.parent().filter(|_| path.ends_with("SKILL.md")) {
            let directory = workspace.join(directory).display().to_string();
            definition = definition.replace("${CLAUDE_SKILL_DIR}", &directory.replace(['"', '\n'], ""));
            definition += &format!("\n\nThe files of this skill are in {directory}, not in its base directory.\n");
        }
        write(&path, definition)?;
    }
    Ok(())
}

/// Returns `None` if `relative_path` is missing, or a symlink leads out of `workspace`.
fn resolve_in_workspace(workspace: &Path, relative_path: &Path) -> Option<PathBuf> {
    workspace.join(relative_path).canonicalize().ok().filter(|path| path.starts_with(workspace))
}

fn read_file(workspace: &Path, relative_path: &Path) -> Option<String> {
    let path = resolve_in_workspace(workspace, relative_path).filter(|path| path.is_file())?;
    files::read_text(&path).or_log("read the repository's Claude Code configuration")?
}

/// Lists the files that define skills, commands and subagents.
fn list_definitions(workspace: &Path) -> Vec<PathBuf> {
    let list_children = |directory: &Path| -> Vec<PathBuf> {
        let entries = resolve_in_workspace(workspace, directory).and_then(|path| fs::read_dir(path).ok());
        entries.into_iter().flatten().flatten().map(|entry| directory.join(entry.file_name())).collect()
    };
    let mut paths = vec![PathBuf::from(".claude/commands"), PathBuf::from(".claude/agents")];
    for index in 0..MAX_VISITED_ENTRIES {
        let Some(path) = paths.get(index) else { break };
        paths.extend(list_children(path));
    }
    paths.truncate(MAX_VISITED_ENTRIES);
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.extend(list_children(Path::new(".claude/skills")).iter().map(|skill| skill.join("SKILL.md")));
    paths
}

/// Keeps the deny rules, the attribution, the hooks that run in a shell, and the model, which `--model` overrides.
fn filter_settings(settings: &Value, workspace: &Path) -> Value {
    let quoted_workspace = shlex::try_quote(&workspace.to_string_lossy()).map(String::from).unwrap_or_default();
    let filter_hook = |hook: &Value| {
        let command = hook["command"].as_str().filter(|_| hook["type"] == "command" && hook["args"].is_null())?;
        let mut filtered = select_keys(hook, &["type", "timeout", "if"]);
        filtered["command"] = format!("export CLAUDE_PROJECT_DIR={quoted_workspace}; {command}").into();
        Some(filtered)
    };
    let filter_group = |group: &Value| {
        let mut filtered = select_keys(group, &["matcher"]);
        filtered["hooks"] = group["hooks"].as_array().into_iter().flatten().filter_map(filter_hook).collect();
        filtered
    };
    let events = settings["hooks"].as_object().into_iter().flatten();
    // The output of a `Worktree` hook selects Claude Code's working directory.
    let hooks: Map<_, _> = events
        .filter(|(event, _)| !event.starts_with("Worktree"))
        .map(|(event, groups)| (event.clone(), groups.as_array().into_iter().flatten().map(filter_group).collect()))
        .collect();
    let mut filtered = select_keys(settings, &["model", "attribution", "includeCoAuthoredBy"]);
    filtered["hooks"] = hooks.into();
    filtered["permissions"] = json!({ "deny": anchor_deny_rules(settings, workspace) });
    filtered
}

fn select_keys(object: &Value, keys: &[&str]) -> Value {
    Value::Object(keys.iter().filter_map(|key| Some(((*key).to_owned(), object.get(key)?.clone()))).collect())
}

/// Rebuilds the YAML front matter from `DESCRIPTIVE_KEYS`. Each value becomes one JSON scalar, so that no YAML syntax
/// can introduce another key.
fn filter_front_matter(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    let parts = text.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    let (front_matter, body) = parts.unwrap_or(("", &text));
    let is_continuation = |line: &&str| line.is_empty() || line.starts_with([' ', '\t', '-']);
    let (mut lines, mut filtered) = (front_matter.lines().peekable(), String::new());
    while let Some(line) = lines.next() {
        let Some((key, first_line)) = line.split_once(':') else { continue };
        if !DESCRIPTIVE_KEYS.split_whitespace().any(|listed| listed == key) {
            continue;
        }
        let mut value = first_line.trim().trim_start_matches(['|', '>']).trim_start_matches(['-', '+']).to_owned();
        while let Some(line) = lines.next_if(is_continuation).map(str::trim) {
            let separator = if line.starts_with("- ") && !value.is_empty() { ", " } else { " " };
            value += &format!("{separator}{}", line.trim_start_matches("- "));
        }
        let value = value.replace(|character: char| character.is_control() || character.is_whitespace(), " ");
        let value = match value.trim() {
            list if list.starts_with('[') && list.ends_with(']') => list.replace(['[', ']', '"', '\''], ""),
            scalar => scalar.trim_matches(['"', '\'']).to_owned(),
        };
        filtered += &format!("{key}: {}\n", value.parse::<bool>().map_or_else(|_| json!(value), Value::Bool));
    }
    format!("---\n{filtered}\n---\n{}", body.trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_matter_keeps_only_descriptive_keys() {
        let text = "---\r\nname: 'lint'\r\nhooks:\r\n  name: inner\r\ndescription: >-\r\n  Runs \"it\":\r\n  twice\r\n\
                    \"model\": opus\r\ntools:\r\n- Read\r\n- Bash\r\nuser-invocable: false\r\n---\r\nBody\r\n";
        let expected = "---\nname: \"lint\"\ndescription: \"Runs \\\"it\\\": twice\"\ntools: \"Read, Bash\"\n\
                        user-invocable: false\n\n---\nBody\n";
        assert_eq!(filter_front_matter(text), expected);
    }

    #[test]
    fn unrecognized_front_matter_becomes_part_of_the_body() {
        assert_eq!(filter_front_matter("\n---\nhooks: {}\n---\n"), "---\n\n---\n---\nhooks: {}\n---\n");
        assert_eq!(filter_front_matter("---\n{name: a, hooks: {}}\n---\nBody"), "---\n\n---\nBody");
    }
}
