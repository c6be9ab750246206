//! Makes an agent's text safe to post: it renders, but notifies nobody, closes no issue and gives no command.

use std::{ops::Range, sync::LazyLock};

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use regex_lite::Regex;

use super::{strip_control_chars, to_code_block};

const WORD_JOINER: &str = "\u{2060}";
/// GitHub acts on a closing keyword only if the reference follows it directly. The reference remains a link.
const KEYWORD_SEPARATOR: &str = " issue";
/// Escaping HTML can change which text is code, and so expose more HTML.
const MAX_HTML_PASSES: usize = 8;
/// Stands for code in rendered text.
const CODE_PLACEHOLDER: &str = "\u{fffc}";

fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Group 1 is the keyword.
static CLOSING_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r"(?i)(?:\b|_)((?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?:\s*:)?)[\s\u{a0}]*",
        r"(?:(?:[\w.-]+(?:/[\w.-]+)?)?#|gh-|https?://[^\s/]+/[^\s/]+/[^\s/]+/(?:issues|pull)/)\d",
    ))
});
/// A bare URL, in which `@` is no mention, or a mention with its `@` in group 1.
static MENTION_REGEX: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?i)(?:^|[\s(])https?://[a-z0-9.-]+\.[a-z]+/[\w/.@%-]*|(?:\B|_)(@)[a-z0-9]"));
/// GitHub runs no checks on a commit whose message has one of these. Group 1 is the first character.
static SKIP_CI_REGEX: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?i)(\[)(?:skip ci|ci skip|no ci|skip actions|actions skip)\]|(s)kip-checks:"));
/// A comment, a tag that is retained (group 1 is its slash, group 2 its name), or any other `<`.
static HTML_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?is)<!--.*?-->|<(/?)(details|summary|kbd|sub|sup|b|i|strong|em|br)(?: open| ?/)?>|<")
});
/// A line that the loop or another bot could read as a command. Group 1 is the indentation.
static COMMAND_REGEX: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?im)^([ \t]*)/[a-z][\w-]*(?:\s|$)"));

/// Replaces a range of the source.
type Edit = (Range<usize>, &'static str);

fn parse_markdown(markdown: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES | Options::ENABLE_STRIKETHROUGH;
    Parser::new_ext(markdown, options).into_offset_iter()
}

/// Returns `markdown` without HTML comments, with open code blocks and tags closed, and with inert mentions, closing
/// keywords and commands. Other HTML is shown as text. Code is unchanged, so do not truncate the result.
pub fn to_inert_markdown(markdown: &str) -> String {
    let mut markdown = strip_control_chars(markdown.trim());
    for _ in 0..MAX_HTML_PASSES {
        let (edits, closing_tags) = find_html_edits(&markdown);
        if edits.is_empty() {
            let markdown = close_code_block(markdown) + &closing_tags;
            let rendered = RenderedText::new(&markdown);
            let mut edits = rendered.find_mentions();
            edits.extend(rendered.map_edits(find_directives(&rendered.text)));
            edits.extend(rendered.find_commands(&markdown));
            return apply_edits(&markdown, edits).trim().into();
        }
        markdown = apply_edits(&markdown, edits);
    }
    to_code_block(&markdown)
}

/// For a title or a commit message, where GitHub acts on closing keywords in code too.
pub fn to_inert_text(text: &str) -> String {
    let text = strip_control_chars(text);
    let mut edits = RenderedText::new(&text).find_mentions();
    // No team can be mentioned here, so `@scope/name` is a package.
    let is_scope = |rest: &str| rest.trim_start_matches(|c: char| c.is_alphanumeric() || c == '-').starts_with('/');
    edits.retain(|(range, _)| !is_scope(&text[range.end..]));
    edits.extend(find_directives(&text));
    apply_edits(&text, edits)
}

/// Finds closing keywords and skip-CI directives.
fn find_directives(text: &str) -> Vec<Edit> {
    let mut edits = insert_after_group(&CLOSING_REGEX, text, KEYWORD_SEPARATOR);
    edits.extend(insert_after_group(&SKIP_CI_REGEX, text, WORD_JOINER));
    edits
}

/// Inserts `insertion` after the first group that is set in each match of `regex`.
fn insert_after_group(regex: &Regex, text: &str, insertion: &'static str) -> Vec<Edit> {
    let groups = regex.captures_iter(text).filter_map(|captures| captures.iter().skip(1).flatten().next());
    groups.map(|group| (group.end()..group.end(), insertion)).collect()
}

fn apply_edits(source: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut result, mut offset) = (String::new(), 0);
    for (range, replacement) in edits {
        if range.start >= offset {
            result.extend([&source[offset..range.start], replacement]);
            offset = range.end;
        }
    }
    result + &source[offset..]
}

/// Also returns the end tags of the elements that `markdown` leaves open.
fn find_html_edits(markdown: &str) -> (Vec<Edit>, String) {
    let (mut edits, mut open_tags) = (Vec::new(), Vec::new());
    let is_html = |event: &Event| matches!(event, Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock));
    for (_, range) in parse_markdown(markdown).filter(|(event, _)| is_html(event)) {
        for captures in HTML_REGEX.captures_iter(&markdown[range.clone()]) {
            let start = range.start + captures.get(0).map_or(0, |tag| tag.start());
            match captures.get(2).map(|name| name.as_str().to_lowercase()) {
                Some(name) if name == "br" => {}
                Some(name) if captures[1].is_empty() => open_tags.push(name),
                Some(name) if open_tags.last() == Some(&name) => drop(open_tags.pop()),
                None if captures[0].len() > 1 => edits.push((start..start + captures[0].len(), "")),
                _ => edits.push((start..start + 1, "&lt;")),
            }
        }
    }
    (edits, open_tags.iter().rev().map(|name| format!("\n\n</{name}>")).collect())
}

/// Closes a fenced code block that would include the text after `markdown`.
fn close_code_block(markdown: String) -> String {
    let extended = format!("{markdown}\n\nx");
    let open_block = parse_markdown(&extended).find(|(event, range)| {
        matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))) && range.end == extended.len()
    });
    let Some((_, range)) = open_block else { return markdown };
    let block = extended[range].trim_start();
    let fence: String = block.chars().take_while(|c| block.starts_with(*c)).collect();
    format!("{markdown}\n{fence}")
}

/// The text that GitHub searches for mentions and references: without code, and with character references decoded.
struct RenderedText {
    text: String,
    /// For each byte of `text`, the source offset after it.
    source_offsets: Vec<usize>,
    code_ranges: Vec<Range<usize>>,
}

impl RenderedText {
    fn new(markdown: &str) -> Self {
        let mut rendered = Self { text: String::new(), source_offsets: Vec::new(), code_ranges: Vec::new() };
        let mut is_in_code_block = false;
        for (event, range) in parse_markdown(markdown) {
            match event {
                Event::End(TagEnd::CodeBlock) => is_in_code_block = false,
                _ if is_in_code_block => {}
                Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => {
                    is_in_code_block = matches!(event, Event::Start(_));
                    rendered.push_text(CODE_PLACEHOLDER, range.end);
                    rendered.code_ranges.push(range);
                }
                Event::Text(text) if *text != markdown[range.clone()] => rendered.push_text(&text, range.end),
                Event::Text(_) => rendered.push_source(markdown, range),
                Event::Html(_) => rendered.push_html(markdown, range),
                Event::Start(Tag::Link { link_type, dest_url, .. })
                    if link_type != LinkType::Autolink && CLOSING_REGEX.is_match(&format!("fix {dest_url}")) =>
                {
                    rendered.push_text(" #0 ", range.start)
                }
                _ => rendered.push_text(" ", range.start),
            }
        }
        rendered
    }

    fn push_text(&mut self, text: &str, source_offset: usize) {
        self.text += text;
        self.source_offsets.resize(self.text.len(), source_offset);
    }

    fn push_source(&mut self, markdown: &str, range: Range<usize>) {
        self.text += &markdown[range.clone()];
        self.source_offsets.extend(range.start + 1..=range.end);
    }

    /// Pushes a line of an HTML block, whose tags and character references the parser leaves as they are.
    fn push_html(&mut self, markdown: &str, range: Range<usize>) {
        static MARKUP_REGEX: LazyLock<Regex> =
            LazyLock::new(|| compile_regex(r"<[^<>@#]*>|&#\d+;?|&#[xX][0-9a-fA-F]+;?|&\w+;"));
        let mut offset = range.start;
        for markup in MARKUP_REGEX.find_iter(&markdown[range.clone()]) {
            self.push_source(markdown, offset..range.start + markup.start());
            offset = range.start + markup.end();
            let reference = format!("{};", markup.as_str().trim_end_matches(';'));
            match Parser::new(&reference).nth(1) {
                Some(Event::Text(text)) if reference.starts_with('&') => self.push_text(&text, offset),
                _ => self.push_text(" ", offset),
            }
        }
        self.push_source(markdown, offset..range.end);
    }

    /// Converts insertions in `text` to insertions in the source.
    fn map_edits(&self, edits: Vec<Edit>) -> Vec<Edit> {
        let map_edit = |(range, insertion): Edit| {
            let offset = self.source_offsets[range.end - 1];
            (offset..offset, insertion)
        };
        edits.into_iter().map(map_edit).collect()
    }

    fn find_mentions(&self) -> Vec<Edit> {
        self.map_edits(insert_after_group(&MENTION_REGEX, &self.text, WORD_JOINER))
    }

    /// Bots read the source, so a backslash disables a command without changing how it renders.
    fn find_commands(&self, markdown: &str) -> Vec<Edit> {
        let mut edits = insert_after_group(&COMMAND_REGEX, markdown, "\\");
        edits.retain(|(range, _)| !self.code_ranges.iter().any(|code_range| code_range.contains(&range.start)));
        edits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Shows each word joiner as `·`.
    fn convert_markdown(markdown: &str) -> String {
        to_inert_markdown(markdown).replace(WORD_JOINER, "·")
    }

    #[test]
    fn formatting_code_addresses_and_plain_references_are_unchanged() {
        let markdown = "## A\n\n- [x] **b** `npm i @types/node` a@example.com https://example.com/@c see #3, prefix #4\n\n\
            ```python\n@property  # fixes #7 <!-- d -->\n/loop merge\n```\n\n    @indented\n\n\
            <details><summary>e</summary>\n\nf<br>g\n\n</details>";
        assert_eq!(convert_markdown(markdown), markdown);
    }

    #[test]
    fn mentions_keywords_markers_and_commands_are_inert() {
        for (markdown, expected) in [
            ("@a, _@b_ (@org/team) \\@c &#64;d", "@·a, _@·b_ (@·org/team) \\@·c &#64;·d"),
            (
                "Fixes #1, closes: a/b#2, **RESOLVED** GH-3",
                "Fixes issue #1, closes: issue a/b#2, **RESOLVED issue** GH-3",
            ),
            (
                "fix\n&#35;1 fix <https://g.test/a/b/issues/2>",
                "fix issue\n&#35;1 fix issue <https://g.test/a/b/issues/2>",
            ),
            ("Fixes [it](https://g.test/a/b/issues/2)", "Fixes issue [it](https://g.test/a/b/issues/2)"),
            ("<!-- loop-tick:key -->\na <!-- b --> c", "a  c"),
            ("<!-- open\n\n@a", "&lt;!-- open\n\n@·a"),
            ("<summary>`@a` &#64b fixes <b>#1</b></summary>", "<summary>`@·a` &#64·b fixes issue <b>#1</b></summary>"),
            ("Vec<T> <img src=x> </details>", "Vec&lt;T> &lt;img src=x> &lt;/details>"),
            ("/loop merge\n/approve\n/usr/bin [skip ci]", "\\/loop merge\n\\/approve\n/usr/bin [·skip ci]"),
        ] {
            assert_eq!(convert_markdown(markdown), expected);
        }
    }

    #[test]
    fn open_code_block_and_tags_are_closed() {
        assert_eq!(convert_markdown("<details>\n\n````sh\n@a"), "<details>\n\n````sh\n@a\n````\n\n</details>");
    }

    #[test]
    fn commit_message_keeps_trailers_and_code() {
        let message = "build: bump @types/node\n\nUse `@property`.\n\nRefs: #2\nCo-authored-by: A <a@example.com>";
        assert_eq!(to_inert_text(message), message);
        let inert_text = to_inert_text("[Skip CI] `closes #1` @all\n\nskip-checks: true");
        assert_eq!(inert_text.replace(WORD_JOINER, "·"), "[·Skip CI] `closes issue #1` @·all\n\ns·kip-checks: true");
        assert_eq!(to_inert_text(&inert_text), inert_text);
    }

    #[test]
    fn random_markup_leaves_no_mention_and_hides_no_following_text() {
        let tokens = [
            "@a",
            "fixes ",
            "#1",
            "<",
            ">",
            "<!--",
            "-->",
            "<details>",
            "</details>",
            "<div>",
            "\n",
            "\n\n",
            "`",
            "```",
            "~~~",
            "- ",
            "é",
            " ",
            "    ",
            "\\",
            "&#64;",
            "*",
            "|",
            "[",
            "](x)",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let markdown: String = (0..random.usize(..16)).map(|_| tokens[random.usize(..tokens.len())]).collect();
            let rendered = RenderedText::new(&format!("{}\n\nAFTER", to_inert_markdown(&markdown)));
            let is_inert = rendered.find_mentions().is_empty() && !CLOSING_REGEX.is_match(&rendered.text);
            assert!(is_inert && rendered.text.contains("AFTER"), "{markdown:?}");
        }
    }
}
