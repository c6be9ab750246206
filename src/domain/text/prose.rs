//! Extracts the lines that the author of a Markdown text wrote as prose.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex_lite::Regex;

/// An opening or closing (group 1) tag of an element that quotes or retracts text.
static QUOTING_TAG_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)<(/?)(?:blockquote|q|pre|code|tt|kbd|samp|del|s|strike)[\s>]").expect("the tag pattern is valid")
});

/// Returns the non-empty lines of `markdown` without markup. Omits quotes, code blocks, HTML blocks and tables. A code
/// span retains its backticks and loses its `@` characters, and the text of a link or strikethrough becomes `…`.
pub fn extract_prose_lines(markdown: &str) -> Vec<String> {
    let (mut text, mut markdown_depth, mut html_depth) = (String::new(), 0_usize, 0_usize);
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(Tag::BlockQuote(_) | Tag::CodeBlock(_) | Tag::Table(_)) => {
                markdown_depth += 1;
                text.push('\n');
            }
            Event::Start(Tag::Link { .. } | Tag::Image { .. } | Tag::Strikethrough) => {
                text.extend((markdown_depth + html_depth == 0).then_some('…'));
                markdown_depth += 1;
            }
            Event::End(TagEnd::BlockQuote(_) | TagEnd::CodeBlock | TagEnd::Table)
            | Event::End(TagEnd::Link | TagEnd::Image | TagEnd::Strikethrough) => markdown_depth -= 1,
            _ if markdown_depth > 0 => {}
            Event::Html(html) | Event::InlineHtml(html) => {
                for captures in QUOTING_TAG_REGEX.captures_iter(&html) {
                    html_depth = if captures[1].is_empty() { html_depth + 1 } else { html_depth.saturating_sub(1) };
                    text.push('`');
                }
            }
            Event::Text(_) | Event::Code(_) if html_depth > 0 => {}
            Event::Text(fragment) => text.push_str(&fragment),
            Event::Code(code) => text.extend(["`", &code.replace('@', ""), "`"]),
            Event::Start(Tag::Emphasis | Tag::Strong) | Event::End(TagEnd::Emphasis | TagEnd::Strong) => {}
            _ => text.push('\n'),
        }
    }
    text.lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect()
}
