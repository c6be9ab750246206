//! Evaluates whether Claude Code's permission rules allow a shell command without a prompt.
//!
//! The result is conservative: Claude Code also allows some read-only commands that are not listed here.

use serde::Deserialize;

const READ_ONLY_COMMANDS: [&str; 14] = [
    "cd",
    "ls",
    "cat",
    "echo",
    "pwd",
    "head",
    "tail",
    "grep",
    "wc",
    "which",
    "diff",
    "git status",
    "git log",
    "git diff",
];

/// The `permissions` object of a settings file.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Permissions {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    pub default_mode: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum PermissionDecision<'a> {
    Allow,
    /// No rule allows it.
    Prompt,
    /// This `ask` or `deny` rule matches, and takes precedence over `allow` rules.
    BlockedBy(&'a str),
}

impl Permissions {
    /// Merges the rules of a settings file with higher precedence.
    pub fn merge(&mut self, overrides: Self) {
        self.allow.extend(overrides.allow);
        self.ask.extend(overrides.ask);
        self.deny.extend(overrides.deny);
        self.default_mode = overrides.default_mode.or(self.default_mode.take());
    }

    fn skips_prompts(&self) -> bool {
        matches!(self.default_mode.as_deref(), Some("bypassPermissions" | "auto"))
    }

    /// Returns true if `allow` contains one of `rules` verbatim, or the mode never prompts.
    pub fn allows_any(&self, rules: &[&str]) -> bool {
        self.skips_prompts() || self.allow.iter().any(|rule| rules.contains(&rule.trim()))
    }

    pub fn can_edit(&self) -> bool {
        self.default_mode.as_deref() == Some("acceptEdits")
            || self.allows_any(&["Edit", "Edit(**)", "Edit(./**)", "Edit(/**)"])
    }

    /// `command` is one simple command, with no `&&` or `|`.
    pub fn evaluate_command(&self, command: &str) -> PermissionDecision<'_> {
        let is_match = |rule: &&String| rule_matches(rule, command);
        if let Some(rule) = self.deny.iter().chain(&self.ask).find(is_match) {
            return PermissionDecision::BlockedBy(rule);
        }
        let is_read_only = READ_ONLY_COMMANDS.iter().any(|prefix| rule_matches(&format!("Bash({prefix} *)"), command));
        if is_read_only || self.skips_prompts() || self.allow.iter().any(|rule| is_match(&rule)) {
            PermissionDecision::Allow
        } else {
            PermissionDecision::Prompt
        }
    }
}

/// Returns an `allow` rule for `command`: its program, and its subcommand if it has one.
pub fn suggest_rule(command: &str) -> String {
    let mut argv = command.split_whitespace();
    let program = argv.next().unwrap_or("");
    match argv
        .next()
        .filter(|argument| !argument.starts_with('-') && argument.chars().all(|c| c.is_ascii_lowercase() || c == '-'))
    {
        Some(subcommand) => format!("Bash({program} {subcommand} *)"),
        None => format!("Bash({program} *)"),
    }
}

fn rule_matches(rule: &str, command: &str) -> bool {
    let Some(pattern) = rule.trim().strip_prefix("Bash(").and_then(|rest| rest.strip_suffix(')')) else {
        return rule.trim() == "Bash";
    };
    match pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")) {
        Some(prefix) => wildcard_matches(prefix, command) || wildcard_matches(&format!("{prefix} *"), command),
        None => wildcard_matches(pattern, command),
    }
}

/// `*` in `pattern` matches any text.
fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(prefix).and_then(|text| text.strip_suffix(suffix));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_match_whole_words_and_ask_overrides_allow() {
        let to_strings = |rules: &[&str]| rules.iter().map(ToString::to_string).collect();
        let allow = to_strings(&["Bash(npm run:*)", "Bash(git * main)", "Bash(make)", "Read"]);
        let rules = Permissions { allow, ask: to_strings(&["Bash(npm run deploy *)"]), ..Permissions::default() };
        for command in ["npm run", "npm run test", "git merge --ff main", "make", "ls -l"] {
            assert_eq!(rules.evaluate_command(command), PermissionDecision::Allow, "{command}");
        }
        for command in ["npm runner", "make all", "git merge next", "lsof"] {
            assert_eq!(rules.evaluate_command(command), PermissionDecision::Prompt, "{command}");
            assert!(rule_matches(&suggest_rule(command), command));
        }
        assert_eq!(rules.evaluate_command("npm run deploy"), PermissionDecision::BlockedBy("Bash(npm run deploy *)"));
    }
}
