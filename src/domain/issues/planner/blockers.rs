//! Parses "Blocked by #12" and "Depends on #12" in the prose of an issue body.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::domain::{model::repo_snapshot::IssueRef, text::markdown};

const MAX_BLOCKERS: usize = 50;
const KEYWORD_PATTERN: &str = "(?:blocked[ -]by|depends[ -](?:up)?on)";
const REFERENCE_PATTERN: &str = r"(?:https?://[^/\s]+/([\w.-]+/[\w.-]+)/(?:issues|pull)/|([\w.-]+/[\w.-]+)?#)(\d+)";
/// Punctuation, "and", and the checkboxes of lists in HTML, which the Markdown parser leaves as text.
const SEPARATOR_PATTERN: &str = r"(?:[\s,;:&*_+-]|\[[ x]\]|and\b)*";

static BLOCKER_LIST_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?i)(not |no longer |[a-z])?{KEYWORD_PATTERN}((?:{SEPARATOR_PATTERN}{REFERENCE_PATTERN})+)"))
        .expect("the blocker list pattern is valid")
});
static REFERENCE_REGEX: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(REFERENCE_PATTERN).expect("the reference pattern is valid"));

fn may_contain_keyword(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    text.contains("blocked") || text.contains("depends")
}

/// Returns the issue that a link's `url` names, unless its `text` is itself a declaration.
fn resolve_issue_link(text: &str, url: &str) -> Option<String> {
    let captures = REFERENCE_REGEX.captures(url).filter(|_| !may_contain_keyword(text))?;
    Some(format!("{}#{} ", captures.get(1)?.as_str(), &captures[3]))
}

pub(super) fn parse_blockers(body: &str) -> Vec<IssueRef> {
    // Avoids parsing and compiling the regular expressions in most ticks.
    if !may_contain_keyword(body) {
        return Vec::new();
    }
    let passages = markdown::extract_passages(body, resolve_issue_link);
    let matches = passages.iter().flat_map(|passage| BLOCKER_LIST_REGEX.captures_iter(passage));
    // Group 1 is a negation.
    let lists = matches.filter(|list| list.get(1).is_none()).filter_map(|list| list.get(2));
    let parse_reference = |captures: regex_lite::Captures| {
        let repo = captures.get(1).or(captures.get(2)).map(|name| name.as_str().trim_start_matches('-').parse());
        Some(IssueRef { repo: repo.transpose().ok()?, number: captures[3].parse().ok()? })
    };
    let mut blockers: Vec<_> =
        lists.flat_map(|list| REFERENCE_REGEX.captures_iter(list.as_str())).filter_map(parse_reference).collect();
    blockers.sort();
    blockers.dedup();
    blockers.truncate(MAX_BLOCKERS);
    blockers
}

#[cfg(test)]
mod tests {
    fn format_blockers(body: &str) -> String {
        super::parse_blockers(body).iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn parses_blockers_in_all_list_formats() {
        assert_eq!(format_blockers("Blocked by #7."), "#7");
        assert_eq!(format_blockers("**BLOCKED BY:** #9, #7 and #7; see #3"), "#7 #9");
        assert_eq!(
            format_blockers("## Blocked-by\r\n- [ ] #1\r\n- [x] acme/gears#2\r\n\r\nFixes #5"),
            "#1 acme/gears#2"
        );
        assert_eq!(format_blockers("blocked by https://github.com/acme/gears/pull/4"), "acme/gears#4");
    }

    #[test]
    fn finds_blockers_in_all_prose() {
        for body in [
            "> Blocked by #1",
            "1. Blocked by #1",
            "# Blocked by #1",
            "Depends on #1",
            "**Depends-on:** #1",
            "Blocked by <!-- an issue --> #1",
            "<p>Depends on <b>#1</b></p>",
            "<code>a</code> is blocked by #1",
            "[Blocked by #1](https://example.com)",
            "| State |\n|---|\n| Blocked by #1 |",
            "<details>\nBlocked by:\n- [x] #1\n</details>",
            "Summary\n- Blocked by\n  - _#1_",
        ] {
            assert_eq!(format_blockers(body), "#1", "{body}");
        }
    }

    #[test]
    fn link_counts_as_the_issue_that_it_targets() {
        let body =
            "Depends on [the `gear` parser](https://github.com/acme/gears/pull/4/files) and [#2](https://example.com)";
        assert_eq!(format_blockers(body), "#2 acme/gears#4");
    }

    #[test]
    fn ignores_code_comments_and_struck_out_text() {
        for body in [
            "`Blocked by #1`",
            "```\nerror: blocked by #1\n```",
            "Log:\n\n    depends on #1",
            "<pre>\nBlocked by #1\n</pre>",
            "<CODE>Blocked by #1</CODE>",
            "<!-- For example:\r\n\r\nBlocked by #1 -->",
            "Text <!-- Depends on #1 -->",
            "~~Blocked by #1~~",
            "Blocked by ~~#1~~",
        ] {
            assert_eq!(format_blockers(body), "", "{body}");
        }
    }

    #[test]
    fn struck_out_entry_does_not_end_blocker_list() {
        assert_eq!(format_blockers("Blocked by ~~#1~~, #2"), "#2");
    }

    #[test]
    fn blocker_list_ends_at_heading_quote_or_code() {
        for suffix in ["\n## #2", "\n\n> #2", " `#2`", "\n```\n#2\n```", "\n\n1. #2"] {
            assert_eq!(format_blockers(&format!("Blocked by #1{suffix}")), "#1", "{suffix}");
        }
    }

    #[test]
    fn ignores_negated_and_invalid_references() {
        assert_eq!(
            format_blockers("Not blocked by #1, unblocked by #2, no longer blocked by #3. Blocked by a design. #4"),
            ""
        );
        assert_eq!(format_blockers("Blocked by #0 #99999999999999999999"), "");
    }
}
