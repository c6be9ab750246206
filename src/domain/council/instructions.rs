//! The files that coding agents load as instructions or settings.

/// Files, and directories with all their contents, at any depth.
const INSTRUCTION_NAMES: &str = "CLAUDE.md CLAUDE.local.md AGENTS.md AGENTS.override.md AGENT.md GEMINI.md .mcp.json \
    .claude .codex .agents .gemini .cursor .cursorrules .windsurfrules .clinerules .opencode opencode.json \
    .aider.conf.yml copilot-instructions.md";

/// Ignores case where file systems do by default.
pub fn is_instruction_name(name: &str) -> bool {
    INSTRUCTION_NAMES
        .split_whitespace()
        .any(|listed| listed == name || (!cfg!(target_os = "linux") && listed.eq_ignore_ascii_case(name)))
}

pub fn is_instruction_path(path: &str) -> bool {
    path.split('/').any(is_instruction_name)
}

/// Resolves `relative_path` against the directory of `file`. Returns `None` if it leaves the repository.
pub fn resolve_reference(file: &str, relative_path: &str) -> Option<String> {
    let mut components: Vec<_> = file.split('/').collect();
    components.pop();
    for component in relative_path.split('/') {
        match component {
            "" | "." => {}
            ".." => _ = components.pop()?,
            name => components.push(name),
        }
    }
    (!relative_path.starts_with(['/', '~'])).then(|| components.join("/"))
}

/// Replaces each `@path` import of the Markdown `text` for which `redirect` returns another path.
pub fn redirect_imports(text: &str, mut redirect: impl FnMut(&str) -> Option<String>) -> String {
    let pattern = regex_lite::Regex::new(r"\B@((?:[^\s\\#*)\]`]|\\ )+)").expect("a valid pattern");
    let replace = |captures: &regex_lite::Captures| match redirect(&captures[1].replace("\\ ", " ")) {
        Some(path) => format!("@{}", path.replace(' ', "\\ ")),
        None => captures[0].to_owned(),
    };
    pattern.replace_all(text, replace).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_are_redirected_but_addresses_are_not() {
        let redirect = |path: &str| resolve_reference("docs/CLAUDE.md", path).map(|path| format!("base/{path}"));
        let text = redirect_imports(r"@a.md **@../my\ b.md#top** me@example.test @../../c.md @~/d.md", redirect);
        assert_eq!(text, r"@base/docs/a.md **@base/my\ b.md#top** me@example.test @../../c.md @~/d.md");
    }
}
