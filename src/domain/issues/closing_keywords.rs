//! Decides whether a pull request's description asks to close an issue.

use regex_lite::Regex;

use super::pull_body::PullBody;
use crate::domain::{model::IssueNumber, text::markdown};

/// Returns true if the prose of `body` has one of GitHub's closing keywords for `issue`, and no `Refs` for it. If `body`
/// has the loop's reference line, only that counts, because the rest is the agent's text.
pub fn closes_issue(body: &str, issue: IssueNumber) -> bool {
    let parsed = PullBody::parse("", body);
    let reference = parsed.as_ref().map(|parsed| parsed.reference.text()).filter(|text| !text.is_empty());
    let passages = markdown::extract_passages(reference.unwrap_or(body), |_, _| None);
    let has_keyword = |keywords: &str| {
        let regex = Regex::new(&format!(r"(?i)\b(?:{keywords}):?[ \t]+#{issue}\b")).expect("the pattern is valid");
        passages.iter().any(|passage| regex.is_match(passage))
    };
    has_keyword("close[sd]?|fix(?:e[sd])?|resolve[sd]?") && !has_keyword("refs")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reference_line_overrides_description() {
        for (description, reference, expected) in [("Refs #4", "Closes #4", true), ("Closes #4", "Refs #4", false)] {
            let body = PullBody::new("title", description, reference, "<details></details>").render();
            assert_eq!(closes_issue(&body, IssueNumber(4)), expected, "{reference}");
        }
    }

    #[test]
    fn only_closing_keyword_in_prose_closes_issue() {
        for (description, expected) in [
            ("Closes #4.", true),
            ("Text\r\n\r\nFIXED: #4\r\nRefs #41", true),
            ("Refs #4", false),
            ("Refs #4\n\nFixes #4 in part.", false),
            ("Closes #41", false),
            ("Encloses #4", false),
            ("`Closes #4` <!-- Closes #4 -->\n\n```\nCloses #4\n```", false),
        ] {
            assert_eq!(closes_issue(description, IssueNumber(4)), expected, "{description}");
        }
    }
}
