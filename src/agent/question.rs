//! Detects a request for user input in an agent's last message.

use std::{ops::Range, sync::LazyLock};

use pulldown_cmark::{Event, Parser, Tag};
use regex_lite::Regex;

/// The marker with its formatting (group 1), at the start of a line or a sentence. Unless it is uppercase and followed
/// by a colon, it may be a reference to the `needs-human` label, so the other forms must start a line.
static MARKER_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        r"(?:^[^\w\n]*?(?:\d+[.)] +)?|[.!?] +)([#*_`\[ ]*NEEDS[-_ ‑]HUMAN[*_`\] ]*[:：][*_`]*)",
        r"^[^\w\n]*?([#*_`\[ ]*NEEDS[-_ ‑]HUMAN[*_`\]]*(?: +[-–—] | *$))",
        r"^([#*_ ]*(?i:needs[-_ ]human)[*_]*(?::[*_]*| *$))",
    ];
    Regex::new(&format!("(?m){}", alternatives.join("|"))).expect("the marker pattern is valid")
});
/// The text after a marker that an agent writes to say that it has no question.
const NEGATIONS: [&str; 4] = ["none", "no", "n/a", "nothing"];

/// Returns `message` without its `NEEDS-HUMAN:` marker, or `None` if it has none. A code block may quote the issue, so a
/// marker in one counts only if it starts the block and the block ends the message.
pub(super) fn extract_question(message: &str) -> Option<String> {
    let code_blocks = Parser::new(message)
        .into_offset_iter()
        .filter_map(|(event, range)| matches!(event, Event::Start(Tag::CodeBlock(_))).then_some(range));
    let code_blocks: Vec<_> = code_blocks.collect();
    let is_quoted = |marker: &Range<usize>| {
        code_blocks.iter().filter(|block| block.contains(&(marker.end - 1))).any(|block| {
            let preceding_text = message.get(block.start..marker.start).unwrap_or_default();
            preceding_text.trim_end().contains('\n') || !message[block.end..].trim().is_empty()
        })
    };
    let is_negated = |marker: &Range<usize>| {
        let line = message[marker.end..].lines().next().unwrap_or_default();
        NEGATIONS.contains(&line.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase().as_str())
    };
    let mut markers = MARKER_REGEX
        .captures_iter(message)
        .filter_map(|captures| Some(captures.iter().skip(1).flatten().next()?.range()));
    let marker = markers.find(|marker| !is_quoted(marker) && !is_negated(marker))?;
    // Retain a delimiter that opens at the marker and closes after the question.
    let marker_text = message[marker.clone()].trim_start_matches(['#', ' ']);
    let opening = marker_text.split(['N', 'n']).next()?;
    let is_closed = marker_text.rsplit(['N', 'n']).next()?.contains(['*', '_', '`', ']']);
    let indentation = &message[marker.start..marker.start + usize::from(message[marker.start..].starts_with(' '))];
    let opening = if is_closed { "" } else { opening };
    Some([&message[..marker.start], indentation, opening, message[marker.end..].trim_start()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formatted_marker_is_removed_and_options_are_retained() {
        for marker in [
            "NEEDS-HUMAN: ",
            "**NEEDS-HUMAN:** ",
            "**NEEDS-HUMAN**: ",
            "`NEEDS-HUMAN:` ",
            "__NEEDS_HUMAN:__ ",
            "## NEEDS-HUMAN\n\n",
            "[NEEDS HUMAN] - ",
            "Needs-human: ",
        ] {
            let question = extract_question(&format!("1. Cache\n2. Trie\n\n{marker}Which?\nOr neither?"));
            assert_eq!(question.as_deref(), Some("1. Cache\n2. Trie\n\nWhich?\nOr neither?"), "{marker:?}");
        }
    }

    #[test]
    fn surrounding_markup_is_retained() {
        for (message, expected) in [
            ("**NEEDS-HUMAN: Which?**", "**Which?**"),
            ("> NEEDS-HUMAN: Which?", "> Which?"),
            ("- ⚠️ NEEDS-HUMAN: Which?", "- ⚠️ Which?"),
            ("I stopped. NEEDS-HUMAN: Which?", "I stopped. Which?"),
            ("Stopped.\n```\nNEEDS-HUMAN: Which?\n```\n", "Stopped.\n```\nWhich?\n```\n"),
        ] {
            assert_eq!(extract_question(message).as_deref(), Some(expected));
        }
    }

    #[test]
    fn quoted_negated_and_mid_sentence_markers_are_not_questions() {
        for message in [
            "I did not need NEEDS-HUMAN: at all",
            "````text\n```\nNEEDS-HUMAN: quoted\n````",
            "~~~\nNEEDS-HUMAN: quoted\n~~~\nDone",
            "Done.\n\n**NEEDS-HUMAN:** None.",
            "Labels:\n- `needs-human`: pauses the issue",
        ] {
            assert_eq!(extract_question(message), None, "{message:?}");
        }
    }
}
