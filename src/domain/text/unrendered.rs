//! Removes what GitHub does not display, so that an agent gets only the text that a user could have read.

use std::{collections::HashSet, ops::Range, sync::LazyLock};

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use regex_lite::Regex;

/// A comment, a processing instruction, a declaration, or a tag (group 1) with attributes.
static HTML_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)<!--.*?(?:-->|\z)|<[?!][^>]*>?|(</?[a-zA-Z][\w-]*)[\s/](?:"[^"]*"|'[^']*'|[^>])*(?:>|\z)"#)
        .expect("the HTML pattern is valid")
});
static TARGET_ATTRIBUTE_REGEX: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)\s(?:href|src)="[^"\s]*""#).expect("the attribute pattern is valid"));

/// Characters that can encode arbitrary text. They are removed from code too.
fn is_tag_character(c: char) -> bool {
    matches!(c, '\u{e0000}'..='\u{e0fff}')
}

/// Unicode's `Default_Ignorable_Code_Point`.
fn is_invisible(c: char) -> bool {
    is_tag_character(c)
        || matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}')
        || matches!(c, '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}')
        || matches!(c, '\u{fff0}'..='\u{fff8}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}')
}

/// Retains one joiner or emoji selector after a non-ASCII character, where it changes how the text looks.
pub fn strip_invisible_chars(text: &str) -> String {
    let mut previous = ' ';
    let is_retained = |c: &char| {
        let is_modifier = matches!(c, '\u{200c}' | '\u{200d}' | '\u{fe0f}') && !previous.is_ascii();
        let is_retained = !is_invisible(*c) || is_modifier && !is_invisible(previous);
        previous = *c;
        is_retained
    };
    text.chars().filter(is_retained).collect()
}

/// Returns `markdown` with its formatting and code, and without comments, invisible characters, link definitions,
/// titles, alternative text, HTML attributes and unused footnotes. Link targets are retained.
pub fn strip_unrendered(markdown: &str) -> String {
    let options = Options::ENABLE_TASKLISTS | Options::ENABLE_FOOTNOTES | Options::ENABLE_TABLES;
    let events: Vec<_> = Parser::new_ext(markdown, options).into_offset_iter().collect();
    let mut replacements = find_definitions(markdown, &events);
    let (mut footnotes, mut cell_end) = (HashSet::new(), 0);
    for (event, _) in &events {
        if let Event::FootnoteReference(label) = event {
            footnotes.insert(label.to_lowercase());
        }
    }
    for (index, (event, range)) in events.iter().enumerate() {
        let source = &markdown[range.clone()];
        let mut replace = |range: Range<usize>, text: &str| replacements.push((range, text.to_owned()));
        match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => replace(range.clone(), source),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                let language = info.split_whitespace().next().unwrap_or_default();
                let fence_end = source.find(|c| c != '`' && c != '~').unwrap_or(source.len());
                let code = source.find(['\r', '\n']).map_or("", |offset| &source[offset..]);
                replace(range.clone(), &[&source[..fence_end], language, code].concat());
            }
            Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock) => replacements.extend(find_html(markdown, range)),
            // A character reference, such as `&#xE0041;`.
            Event::Text(text) if source.starts_with('&') && text.chars().all(is_invisible) => {
                replace(range.clone(), "")
            }
            Event::Start(Tag::FootnoteDefinition(label)) if !footnotes.contains(&label.to_lowercase()) => {
                replace(range.clone(), "");
            }
            Event::Start(Tag::Image { dest_url, .. }) => {
                replace(range.clone(), &format!("!{}", format_target("[]", dest_url)))
            }
            Event::Start(Tag::Link { link_type: LinkType::Autolink | LinkType::Email, .. }) => {}
            Event::Start(Tag::Link { dest_url, .. }) => {
                let end_index = events[index..].iter().position(|(event, _)| *event == Event::End(TagEnd::Link));
                match end_index.filter(|offset| *offset > 1) {
                    Some(offset) => replace(events[index + offset - 1].1.end..range.end, &format_target("]", dest_url)),
                    None => replace(range.clone(), ""),
                }
            }
            Event::End(TagEnd::TableCell) => cell_end = range.end,
            // A row may have more cells than the header.
            Event::End(TagEnd::TableRow) if cell_end < range.end => {
                replace(cell_end..range.start + source.trim_end().len().max(cell_end - range.start), "|");
            }
            _ => {}
        }
    }
    apply_replacements(markdown, replacements)
}

/// A target with spaces may be prose.
fn format_target(prefix: &str, url: &str) -> String {
    format!("{prefix}({})", strip_invisible_chars(url.split_whitespace().next().unwrap_or_default()))
}

/// The parser reports no event for a link definition, so it is what remains between the events.
fn find_definitions(markdown: &str, events: &[(Event, Range<usize>)]) -> Vec<(Range<usize>, String)> {
    let (mut definitions, mut offset) = (Vec::new(), 0);
    let covered_ranges = events.iter().filter_map(|(event, range)| match event {
        Event::End(_) | Event::Start(Tag::BlockQuote(_) | Tag::List(_) | Tag::Item) => None,
        Event::Start(Tag::FootnoteDefinition(_)) => Some(range.start..range.start + markdown[range.clone()].find(']')?),
        _ => Some(range.clone()),
    });
    for range in covered_ranges.chain(std::iter::once(markdown.len()..markdown.len())) {
        let gap = markdown.get(offset..range.start).unwrap_or_default();
        if let Some(start) = gap.find('[') {
            let end = if range.start == markdown.len() { gap.len() } else { gap.rfind('\n').unwrap_or(start) };
            definitions.push((offset + start..offset + end.max(start), String::new()));
        }
        offset = offset.max(range.end);
    }
    definitions
}

fn find_html(markdown: &str, range: &Range<usize>) -> Vec<(Range<usize>, String)> {
    let to_replacement = |captures: regex_lite::Captures| {
        let (text, start) = (&captures[0], range.start + captures.get(0)?.start());
        // A comment that its block does not close also hides the following blocks.
        let length = match text.starts_with("<!--") {
            true => markdown[start + 2..].find("-->").map_or(markdown.len() - start, |offset| offset + 5),
            false => text.len(),
        };
        let target = TARGET_ATTRIBUTE_REGEX.find(text).map_or("", |attribute| attribute.as_str());
        let tag = captures.get(1).map(|name| format!("{}{}>", name.as_str(), strip_invisible_chars(target)));
        Some((start..start + length, tag.unwrap_or_default()))
    };
    HTML_REGEX.captures_iter(&markdown[range.clone()]).filter_map(to_replacement).collect()
}

/// Of overlapping `replacements`, only the text of the first is used.
fn apply_replacements(markdown: &str, mut replacements: Vec<(Range<usize>, String)>) -> String {
    replacements.sort_by_key(|(range, _)| range.start);
    let (mut result, mut offset) = (String::new(), 0);
    for (range, text) in replacements {
        if range.start >= offset {
            result += &strip_invisible_chars(&markdown[offset..range.start]);
            result.extend(text.chars().filter(|c| !is_tag_character(*c)));
        }
        offset = offset.max(range.end);
    }
    result + &strip_invisible_chars(&markdown[offset..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_text_that_is_not_rendered() {
        for hidden in [
            "<!-- HIDDEN -->",
            "a <!-- HIDDEN\nHIDDEN --> b",
            "> - <!--\n>   HIDDEN\n>   -->",
            "<div>\n<!-- x\n\nHIDDEN\n\n<p>--></p>",
            "<?HIDDEN?>",
            "[x]: # (HIDDEN)",
            "[x]: https://example.com\n[x]: # (HIDDEN)\n\n[x]",
            "- [x y]: <HIDDEN HIDDEN>",
            "> [x]: #\n> 'HIDDEN'",
            "[a](https://example.com \"HIDDEN\") [](HIDDEN) [b](<x HIDDEN>)",
            "![HIDDEN](https://example.com/a.png)",
            "<img alt='> HIDDEN' src=\"a.png\">",
            "[^note]: HIDDEN HIDDEN",
            "```sh HIDDEN\nls\n```",
            "| a |\n|---|\n| b | HIDDEN |",
        ] {
            for line_ending in ["\n", "\r\n"] {
                let text = strip_unrendered(&format!("Before\n\n{hidden}\n\nAfter").replace('\n', line_ending));
                assert!(text.starts_with("Before") && text.ends_with("After") && !text.contains("HIDDEN"), "{text:?}");
            }
        }
    }

    #[test]
    fn retains_rendered_text_and_code_unchanged() {
        let markdown = "# A *b*\n\n- [ ] `<!-- c -->` \\[d] Vec<T> [e `f`](https://example.com) <https://example.com>[^1]\n\n\
            ```html\n<!-- g\u{200b} -->\n[h]: i\n```\n\n    <!-- j -->\n\n| k | l |\n|---|---|\n| m | n |\n\n\
            [^1]: o \u{1f469}\u{200d}\u{1f4bb}\n";
        assert_eq!(strip_unrendered(markdown), markdown);
    }

    #[test]
    fn reference_link_keeps_its_target() {
        let text = strip_unrendered("See [the guide][1].\n\n[1]: https://example.com/guide 'title'\n");
        assert_eq!(text.trim_end(), "See [the guide](https://example.com/guide).");
    }

    #[test]
    fn removes_invisible_characters() {
        assert_eq!(strip_unrendered("a\u{200b}\u{200d}\u{e0041}&#xE0041;b `c\u{e0041}`"), "ab `c`");
    }

    #[test]
    fn random_markup_does_not_panic() {
        let tokens = [
            "[", "]", "(", ")", "!", ":", "<", ">", "<!--", "-->", "<a ", "\n", "\r\n", "\n\n", "|", "|-|", "`", "```",
            "- ", "[^é]", "[é]", "é", " ", "\t", "\\", "\"", "&#8203;", "*",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let markdown: String = (0..random.usize(..24)).map(|_| tokens[random.usize(..tokens.len())]).collect();
            assert!(!strip_unrendered(&format!("<!-- HIDDEN -->\n{markdown}")).contains("HIDDEN"), "{markdown:?}");
        }
    }
}
