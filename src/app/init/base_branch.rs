//! Detects a base branch other than the default branch, from the checkout alone.

use std::path::Path;

use regex_lite::Regex;

use crate::{
    context::AppContext,
    domain::config::BranchName,
    git::Git,
    os::{file_system::read_default_branch, files},
};

const GUIDE_DIRECTORIES: [&str; 3] = ["", ".github", "docs"];
const GUIDE_NAMES: [&str; 4] = ["contributing.md", "contributing.rst", "contributing", "pull_request_template.md"];
/// Matches "pull requests against the `develop` branch", and captures the name.
const GUIDE_PATTERN: &str = r#"(?i)\b(?:pull requests?|PRs?)\b[^.]{0,60}?\b(?:against|target(?:s|ing)?|into|to)\s+(?:the\s+)?[`*_"']*([\w./-]*[a-z0-9])"#;
const NEGATION_PATTERN: &str = r"(?i)\b(?:not|never|no)\b|n't";
const INTEGRATION_BRANCHES: [&str; 3] = ["develop", "development", "dev"];

/// Returns the branch and the source that it was detected from.
pub fn detect_base(context: &AppContext) -> Option<(BranchName, String)> {
    let root = &context.checkout_root;
    let (branches, default_branch) =
        (Git::new(&context.variables).list_origin_branches(root), read_default_branch(root));
    let documented_bases: Vec<_> =
        list_documented_bases(root).into_iter().filter(|(name, _)| branches.contains(name)).collect();
    let (name, source) = match documented_bases.first() {
        // A guide that names several branches has no single convention.
        Some(first) => Some(first.clone()).filter(|_| documented_bases.iter().all(|(name, _)| *name == first.0))?,
        None => {
            // `branches` is ordered by recency, so an abandoned branch follows the default branch.
            let newer_branches = &branches[..branches.iter().position(|name| *name == default_branch)?];
            let name = newer_branches.iter().find(|name| INTEGRATION_BRANCHES.contains(&name.as_str()))?;
            (name.clone(), format!("origin/{name}, which is newer than origin/{default_branch}"))
        }
    };
    (name != default_branch).then_some((name.try_into().ok()?, source))
}

/// Returns each word that a contribution guide names as the target of pull requests, with the guide's path.
fn list_documented_bases(root: &Path) -> Vec<(String, String)> {
    let [guide_regex, negation_regex] =
        [GUIDE_PATTERN, NEGATION_PATTERN].map(|pattern| Regex::new(pattern).expect("the pattern is valid"));
    let entries = GUIDE_DIRECTORIES.iter().flat_map(|directory| root.join(directory).read_dir()).flatten().flatten();
    let is_guide =
        |entry: &std::fs::DirEntry| GUIDE_NAMES.iter().any(|name| entry.file_name().eq_ignore_ascii_case(name));
    let mut bases = Vec::new();
    for path in entries.filter(is_guide).map(|entry| entry.path()) {
        let text = files::read_text(&path).ok().flatten().unwrap_or_default().replace("\r\n", "\n");
        let source = path.strip_prefix(root).unwrap_or(&path).display().to_string();
        let paragraphs = text.split("\n\n").flat_map(|block| block.split("\n- ")).map(|block| block.replace('\n', " "));
        for paragraph in paragraphs {
            for sentence in paragraph.split(". ") {
                let is_affirmed = |captures: &regex_lite::Captures| {
                    captures.get(1).is_some_and(|name| !negation_regex.is_match(&sentence[..name.start()]))
                };
                let names = guide_regex.captures_iter(sentence).filter(is_affirmed);
                bases.extend(names.map(|captures| (captures[1].to_owned(), source.clone())));
            }
        }
    }
    bases
}
