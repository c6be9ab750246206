//! Wraps text to the terminal width. Output to a pipe or a file is not wrapped, so that `grep` matches whole sentences.

use std::fmt::Display;

use terminal_size::{Width, terminal_size_of};
use textwrap::{Options, WordSplitter, core::display_width};

use super::terminal::{BOLD, apply_style};

const NAME_WIDTH: usize = 9;
/// Below this width, wrapping is harder to read than overflowing.
const MIN_WRAP_WIDTH: usize = 24;
const NO_BREAK_SPACE: &str = "\u{a0}";

/// Returns the terminal width minus `used_width`, or `None` if stdout is not a terminal.
pub fn available_width(used_width: usize) -> Option<usize> {
    terminal_size_of(std::io::stdout())
        .map(|(Width(width), _)| usize::from(width).saturating_sub(used_width).max(MIN_WRAP_WIDTH))
}

/// Returns `prefix` followed by `text`, wrapped with a hanging indent of the width of `prefix`.
pub fn wrap_with_indent(prefix: &str, text: impl Display) -> String {
    let (indent, text) = (display_width(prefix), text.to_string());
    let options = |width| Options::new(width).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    let wrap = |width| textwrap::fill(&protect_code_spans(&text), options(width)).replace(NO_BREAK_SPACE, " ");
    let text = available_width(indent).map(wrap).unwrap_or(text);
    format!("{prefix}{}", text.replace('\n', &format!("\n{:indent$}", "")))
}

/// Replaces the spaces in short code spans with no-break spaces, so that a command stays on one line for copying.
fn protect_code_spans(text: &str) -> String {
    let protect_span = |(index, part): (usize, &str)| {
        if index % 2 == 1 && part.len() < MIN_WRAP_WIDTH { part.replace(' ', NO_BREAK_SPACE) } else { part.to_owned() }
    };
    text.split('`').enumerate().map(protect_span).collect::<Vec<_>>().join("`")
}

/// Formats one row of a panel, with `name` in a fixed-width column.
pub fn format_row(name: &str, value: impl Display) -> String {
    wrap_with_indent(&format!("{}  ", apply_style(BOLD, format_args!("{name:<NAME_WIDTH$}"))), value)
}
