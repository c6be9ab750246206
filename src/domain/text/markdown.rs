//! Extracts the displayed prose and images of Markdown.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex_lite::Regex;

use super::unrendered::strip_unrendered;

/// Group 1 is the slash of a closing tag, and group 2 the element's name.
static HTML_TAG_REGEX: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<(/?)([a-zA-Z][\w-]*)[^>]*>").expect("the HTML tag pattern is valid"));
static IMAGE_TAG_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)<img\b[^>]*?\ssrc\s*=\s*["']?([^"'\s>]+)"#).expect("the image tag pattern is valid")
});
/// The HTML elements for code and for struck-out text.
const EXCLUDED_ELEMENTS: [&str; 5] = ["code", "pre", "del", "s", "strike"];

#[derive(Default)]
struct PassageBuilder {
    passages: Vec<String>,
    current: String,
    /// The number of open elements whose text is excluded.
    exclusion_depth: usize,
}

impl PassageBuilder {
    fn push_text(&mut self, text: &str) {
        if self.exclusion_depth == 0 {
            self.current.push_str(text);
        }
    }

    fn end_passage(&mut self) {
        self.passages.push(std::mem::take(&mut self.current));
    }

    fn update_exclusion(&mut self, is_start: bool) {
        self.exclusion_depth = self.exclusion_depth.saturating_add_signed(if is_start { 1 } else { -1 });
    }

    fn push_html(&mut self, html: &str) {
        let mut offset = 0;
        for captures in HTML_TAG_REGEX.captures_iter(html) {
            let range = captures.get(0).expect("group 0 is the whole match").range();
            self.push_text(&html[offset..range.start]);
            offset = range.end;
            if EXCLUDED_ELEMENTS.iter().any(|name| name.eq_ignore_ascii_case(&captures[2])) {
                self.update_exclusion(captures[1].is_empty());
            }
        }
        self.push_text(&html[offset..]);
    }
}

/// Returns the prose of `markdown`, without markup, code, comments and struck-out text, split into passages. A passage
/// continues across paragraphs, bullet lists, emphasis and links, and from a heading or block into the text below it.
/// Any other element starts a new one. `replace_link(text, url)` may return a replacement for the text of a link.
pub fn extract_passages(markdown: &str, replace_link: impl Fn(&str, &str) -> Option<String>) -> Vec<String> {
    let (mut builder, mut open_link) = (PassageBuilder::default(), None);
    let options = Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;
    for event in Parser::new_ext(&strip_unrendered(markdown), options) {
        match event {
            Event::Text(text) => builder.push_text(&text),
            Event::Html(html) | Event::InlineHtml(html) => builder.push_html(&html),
            Event::Start(Tag::CodeBlock(_)) => {
                builder.end_passage();
                builder.update_exclusion(true);
            }
            Event::Start(Tag::Strikethrough) => builder.update_exclusion(true),
            Event::End(TagEnd::CodeBlock | TagEnd::Strikethrough) => builder.update_exclusion(false),
            Event::Start(Tag::Link { dest_url, .. }) => open_link = Some((builder.current.len(), dest_url)),
            Event::End(TagEnd::Link) => {
                if let Some((offset, url)) = open_link.take()
                    && let Some(replacement) = builder.current.get(offset..).and_then(|text| replace_link(text, &url))
                {
                    builder.current.truncate(offset);
                    builder.push_text(&replacement);
                }
            }
            Event::Start(Tag::Emphasis | Tag::Strong) | Event::End(TagEnd::Emphasis | TagEnd::Strong) => {}
            Event::Code(_) if open_link.is_some() => {}
            Event::Start(Tag::Paragraph | Tag::List(None) | Tag::Item | Tag::HtmlBlock) => builder.push_text("\n"),
            Event::Code(_) | Event::Start(_) | Event::End(TagEnd::Image) => builder.end_passage(),
            _ => builder.push_text("\n"),
        }
    }
    builder.end_passage();
    builder.passages
}

/// Returns the text of one line of `markdown`, including code.
pub fn strip_markup(markdown: &str) -> String {
    let get_text = |event| match event {
        Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => Some(text.into_string()),
        _ => None,
    };
    Parser::new(markdown).filter_map(get_text).collect()
}

/// Returns the URLs of the images that `markdown` displays, in order.
pub fn list_image_urls(markdown: &str) -> Vec<String> {
    let (mut urls, mut html) = (Vec::new(), String::new());
    for event in Parser::new(&strip_unrendered(markdown)) {
        match event {
            // A block has one event per line, and a tag may span lines.
            Event::Html(text) | Event::InlineHtml(text) => html.push_str(&text),
            event => {
                urls.extend(list_html_image_urls(&std::mem::take(&mut html)));
                if let Event::Start(Tag::Image { dest_url, .. }) = event {
                    urls.push(dest_url.into_string());
                }
            }
        }
    }
    urls
}

/// Returns the `src` attribute of each `img` element in `html`.
pub fn list_html_image_urls(html: &str) -> Vec<String> {
    if html.is_empty() {
        return Vec::new();
    }
    IMAGE_TAG_REGEX.captures_iter(html).map(|captures| captures[1].replace("&amp;", "&")).collect()
}

#[cfg(test)]
mod tests {
    use super::list_image_urls;

    #[test]
    fn lists_displayed_images_in_order() {
        let markdown = "![a](one \"title\") <img width=\"9\" alt=\"b\" src=\"two?a&amp;b\" />\r\n\r\n\
                        <p><IMG\r\n src=\"three\"></p>\r\n\r\n![c][reference]\r\n\r\n[reference]: four";
        assert_eq!(list_image_urls(markdown), ["one", "two?a&b", "three", "four"]);
    }

    #[test]
    fn omits_images_in_code_and_comments() {
        let markdown = "`![a](one)` [link](two)\n\n<!-- <img src=\"three\"> -->\n\n```\n<img src=\"four\">\n```";
        assert_eq!(list_image_urls(markdown), [""; 0]);
    }
}
