//! Matches paths against `agent.protected_paths`.

use anyhow::{Context, Result};
use globset::GlobSet;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::domain::config::Globs;

/// Patterns have gitignore semantics and ignore case. A pattern also protects what it matches as a plain glob, in which
/// `*` matches `/`, unless a `!` pattern exempts the path.
pub struct ProtectedPaths {
    gitignore: Gitignore,
    globs: GlobSet,
}

impl ProtectedPaths {
    pub fn new(patterns: &Globs) -> Result<Self> {
        let build_gitignore = || {
            let mut builder = GitignoreBuilder::new(".");
            builder.case_insensitive(true)?;
            for pattern in patterns.patterns() {
                builder.add_line(None, pattern.trim())?;
            }
            builder.build()
        };
        let gitignore = build_gitignore().context("agent.protected_paths is not a list of gitignore patterns")?;
        Ok(Self { gitignore, globs: patterns.build_matcher() })
    }

    /// `is_link` is true for a symlink or a submodule, which can take the path of a protected directory.
    pub fn is_protected(&self, path: &str, is_link: bool) -> bool {
        let matches = |path: &str| {
            let gitignore_match = self.gitignore.matched_path_or_any_parents(path.trim_start_matches('/'), false);
            gitignore_match.is_ignore() || (gitignore_match.is_none() && self.globs.is_match(path))
        };
        matches(path) || (is_link && matches(&format!("{path}/_")))
    }
}
