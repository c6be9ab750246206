//! Formats Claude Code's permission rules and path patterns.

use std::path::Path;

use serde_json::Value;

/// Returns a glob that matches `path`. Claude Code's matchers differ in their escapes, so `?` replaces special characters.
pub fn format_path_pattern(path: &Path) -> String {
    let path = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    path.replace(|character| r"*[](){}!+@|\".contains(character), "?")
}

/// Returns the deny rules of `settings` for use in another file. A pattern with one leading `/` is relative to `root`.
pub fn anchor_deny_rules(settings: &Value, root: &Path) -> Vec<String> {
    let anchor = |rule: &str| match rule.split_once("(/") {
        Some((tool @ ("Read" | "Edit" | "Write"), pattern)) if !pattern.starts_with('/') => {
            format!("{tool}(/{}/{pattern}", format_path_pattern(root))
        }
        _ => rule.to_owned(),
    };
    settings["permissions"]["deny"].as_array().into_iter().flatten().filter_map(Value::as_str).map(anchor).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_rules_relative_to_their_settings_file_are_anchored() {
        let settings = json!({"permissions": {"deny": ["Read(/a)", "Edit(//b)", "Read(./c)", "Bash(/bin/rm *)", 1]}});
        let expected = ["Read(//my ?repo?/a)", "Edit(//b)", "Read(./c)", "Bash(/bin/rm *)"];
        assert_eq!(anchor_deny_rules(&settings, Path::new("/my [repo]")), expected);
    }
}
