//! Escaping and truncation of untrusted text.

pub mod inert;
pub mod markdown;
pub mod prose;
pub mod redact;
pub mod secret_formats;
pub mod template;
pub mod unrendered;

fn is_unsafe(c: char) -> bool {
    // Control characters, bidirectional overrides, and line and paragraph separators.
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

/// Replaces line breaks and control characters with spaces, for terminals, titles and log lines.
pub fn to_single_line(text: &str) -> String {
    text.trim().replace(is_unsafe, " ")
}

/// Removes control characters other than newline and tab.
pub fn strip_control_chars(text: &str) -> String {
    text.replace(|c| is_unsafe(c) && c != '\n' && c != '\t', "")
}

/// Truncates `text` to `max_chars` characters, the last of which is an ellipsis if it was truncated.
pub fn truncate_chars(text: &str, max_chars: usize) -> String {
    match text.chars().nth(max_chars) {
        None => text.to_owned(),
        Some(_) => text.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect(),
    }
}

/// Returns at most the last `max_bytes` bytes of `text`.
pub fn tail_bytes(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

fn build_fence(text: &str, min_length: usize) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(min_length.max(longest_run + 1))
}

/// Wraps `text` in a Markdown code block that it cannot close. GitHub ignores mentions, keywords and tags in code
/// blocks.
pub fn to_code_block(text: &str) -> String {
    let text = strip_control_chars(text);
    let fence = build_fence(&text, 3);
    format!("{fence}text\n{}\n{fence}", text.trim_end())
}

/// Like [`to_code_block`], but returns an inline code span.
pub fn to_code_span(text: &str) -> String {
    let text = to_single_line(text);
    let fence = build_fence(&text, 1);
    let padding = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// Inserts word joiners so that GitHub detects no mention or issue reference. For commit messages and titles, where
/// code blocks have no effect.
pub fn escape_github_references(text: &str) -> String {
    const WORD_JOINER: char = '\u{2060}';
    let mut result = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        result.push(c);
        let next = chars.peek().copied().unwrap_or(' ');
        let ends_with = |suffix: &str| {
            result
                .len()
                .checked_sub(suffix.len())
                .is_some_and(|index| result.as_bytes()[index..].eq_ignore_ascii_case(suffix.as_bytes()))
        };
        let starts_reference = next.is_ascii_digit() && ["#", "gh-", "issues/", "pull/"].into_iter().any(ends_with);
        if starts_reference || (c == '@' && next.is_ascii_alphanumeric()) {
            result.push(WORD_JOINER);
        }
    }
    strip_control_chars(&result)
}

/// Formats `entries` with a line for each, and limits their number and length.
pub fn format_list(entries: impl ExactSizeIterator<Item = String>) -> String {
    const MAX_ENTRIES: usize = 30;
    const MAX_ENTRY_CHARS: usize = 600;
    let omitted_count = entries.len().saturating_sub(MAX_ENTRIES);
    let lines = entries.take(MAX_ENTRIES).map(|entry| truncate_chars(&to_single_line(&entry), MAX_ENTRY_CHARS));
    lines.chain((omitted_count > 0).then(|| format!("and {omitted_count} more"))).collect::<Vec<_>>().join("\n")
}

/// `1 attempt`, `2 attempts`.
pub fn pluralize(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(0);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fence_is_longer_than_inner_backtick_runs() {
        assert_eq!(to_code_block("a\n```\n@all\u{1b}[31m"), "````text\na\n```\n@all[31m\n````");
        assert_eq!(to_code_span("`x`\ny"), "`` `x` y ``");
    }

    #[test]
    fn escapes_only_references_and_mentions() {
        let result = escape_github_references("closes #1, fixes GH-2 and https://x/a/b/issues/3 @all");
        assert!(["#1", "GH-2", "issues/3", "@all"].iter().all(|reference| !result.contains(reference)), "{result}");
        assert_eq!(escape_github_references("C# @ é # 1"), "C# @ é # 1");
    }

    #[test]
    fn truncation_respects_char_boundaries() {
        assert_eq!(truncate_chars("ééé", 2), "é…");
        assert_eq!(truncate_chars("ééé", 3), "ééé");
        assert_eq!(tail_bytes("aéé", 3), "é");
    }
}
