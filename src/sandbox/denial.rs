//! Finds the denied path in the output of a failed command. Neither kernel reports denials to an unprivileged process.

use std::path::{Path, PathBuf};

use regex_lite::Regex;

use super::{policy::SandboxPolicy, user_paths::get_home_directory};
use crate::{context::AppContext, domain::text};

const MESSAGE_PREFIX: &str = "the sandbox denied access to ";
const DENIAL_PHRASES: [&str; 5] = ["permission denied", "operation not permitted", "eacces", "eperm", "accessdenied"];
const WRITE_WORDS: [&str; 11] =
    ["creat", "writ", "mkdir", "touch", "remov", "unlink", "renam", "move", "install", "lock ", "connect"];
/// Cargo prints the path three lines before the cause.
const CONTEXT_LINE_COUNT: usize = 4;
const MAX_EXAMINED_DENIALS: usize = 20;
const MAX_PATH_CHARS: usize = 200;

/// Returns a sentence that names the last path in `output` that `policy` denied, and the key that grants it.
pub fn explain_denial(context: &AppContext, policy: &SandboxPolicy, output: &str) -> Option<String> {
    let (path, key) = find_denied_path(policy, output)?;
    let path = path.strip_prefix(get_home_directory(context)).map_or(path.clone(), |rest| Path::new("~").join(rest));
    let path = text::truncate_chars(&text::to_single_line(&path.to_string_lossy()), MAX_PATH_CHARS);
    Some(format!("{MESSAGE_PREFIX}{path}: if jobs need it, add it to {key}"))
}

/// Returns the last explanation in a job's log, or in the output of a gate.
pub fn find_explanation(text: &str) -> Option<&str> {
    let mut notes = text
        .lines()
        .rev()
        .filter_map(|line| line.strip_prefix("== ").or_else(|| line.strip_prefix('(')?.strip_suffix(')')));
    notes.find(|note| note.starts_with(MESSAGE_PREFIX))
}

fn find_denied_path(policy: &SandboxPolicy, output: &str) -> Option<(PathBuf, &'static str)> {
    let contains_any = |line: &str, words: &[&str]| words.iter().any(|word| line.to_ascii_lowercase().contains(word));
    let lines: Vec<_> = output.lines().collect();
    let denial_indexes = (0..lines.len()).rev().filter(|index| contains_any(lines[*index], &DENIAL_PHRASES));
    let mut candidate_lines = denial_indexes.take(MAX_EXAMINED_DENIALS).filter_map(|index| {
        let mut context_lines = lines[..=index].iter().rev().take(CONTEXT_LINE_COUNT);
        context_lines.find(|line| !extract_paths(line).is_empty())
    });
    candidate_lines.find_map(|line| {
        let paths = extract_paths(line);
        let message = paths.iter().fold((*line).to_owned(), |message, path| message.replace(path, ""));
        let is_write = contains_any(&message, &WRITE_WORDS);
        paths.into_iter().rev().filter(|path| !policy.is_writable(path.as_ref())).find_map(|text| {
            let (path, is_program_name) = (PathBuf::from(text), line.starts_with(text));
            match policy.is_readable(&path) {
                false if path.exists() && !is_write => Some((path, "sandbox.read")),
                true if is_program_name || (path.exists() && !is_write) => None,
                _ => Some((path, "sandbox.write")),
            }
        })
    })
}

/// Returns the absolute paths in `line`. An unquoted path contains a space only if it then exists.
fn extract_paths(line: &str) -> Vec<&str> {
    let pattern = Regex::new(r#"['"`‘](/[^'"`’]+)['"`’]|(?:^|[\s(=])(/[^:'"`(),]+)"#).expect("a valid pattern");
    let paths = pattern.captures_iter(line).filter_map(|captures| match captures.get(1) {
        Some(quoted) => Some(quoted.as_str()),
        None => {
            let text = captures.get(2)?.as_str().trim_end();
            if Path::new(text).exists() { Some(text) } else { text.split(' ').next() }
        }
    });
    paths.collect()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// `ROOT/private` is denied, `ROOT/system` is readable and `ROOT/workspace` is writable. Each contains `a b`.
    fn find_in_output(output: &str) -> Option<String> {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        for name in ["private", "system", "workspace"] {
            std::fs::create_dir_all(root.join(name).join("a b")).unwrap();
        }
        let (read, write) = (vec![root.join("system")], vec![root.join("workspace")]);
        let policy = SandboxPolicy { read, write, ..Default::default() };
        let (path, key) = find_denied_path(&policy, &output.replace("ROOT", root.to_str().unwrap()))?;
        Some(format!("{} {key}", path.strip_prefix(root).unwrap().display()))
    }

    #[test]
    fn denied_path_and_key_are_found_in_common_error_formats() {
        for (output, expected) in [
            ("cat: ROOT/private/a b: Permission denied", "private/a b sandbox.read"),
            ("PermissionError: [Errno 13] Permission denied: 'ROOT/private'", "private sandbox.read"),
            ("Error: EACCES: permission denied, mkdir 'ROOT/system/new'", "system/new sandbox.write"),
            ("ROOT/system: 1: cannot create ROOT/private/x: Operation not permitted", "private/x sandbox.write"),
            (
                "error: failed to read `ROOT/private`\n\nCaused by:\n  Permission denied (os error 13)",
                "private sandbox.read",
            ),
            ("java.io.FileNotFoundException: ROOT/private (Permission denied)", "private sandbox.read"),
        ] {
            assert_eq!(find_in_output(output).as_deref(), Some(expected), "{output}");
        }
    }

    #[test]
    fn failure_that_the_sandbox_did_not_cause_is_not_explained() {
        for output in [
            "ROOT/system: 1: ./test.sh: Permission denied",
            "sh: ROOT/workspace/test.sh: Permission denied",
            "cat: ROOT/private/missing: No such file or directory",
            "git@example.test: Permission denied (publickey).",
        ] {
            assert_eq!(find_in_output(output), None, "{output}");
        }
    }
}
