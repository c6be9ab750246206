//! Parses bash, with limits that keep the parse time linear in the input size.

use std::{cell::Cell, ops::ControlFlow};

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

use super::Denial;

/// Linux itself limits the argument of `bash -c` to half of this.
pub const MAX_COMMAND_BYTES: usize = 256 << 10;
/// The parser's memory use is quadratic in the length of a pipeline.
const MAX_PIPES: usize = 2000;
const READ_CHUNK_BYTES: usize = 64;
/// The parser re-reads some constructs. This limit on the total is far above what real commands need.
const MAX_BYTES_READ: usize = 16 * MAX_COMMAND_BYTES;

pub(super) fn complexity_denial() -> Denial {
    Denial::new(
        "This command is too complex for the guard to check. Split it, and write long text with the Write tool.".into(),
    )
}

pub(super) fn parse_script(script: &str) -> Result<Tree, Denial> {
    if script.len() > MAX_COMMAND_BYTES {
        let max_kib = MAX_COMMAND_BYTES >> 10;
        return Err(Denial::new(format!(
            "The guard checks commands of up to {max_kib} KiB. Write long text with the Write tool."
        )));
    }
    if script.matches('|').count() > MAX_PIPES {
        return Err(complexity_denial());
    }
    // The grammar's scanner passes any character to C's `isdigit`, which can crash. Non-ASCII bytes have no special
    // meaning in bash, so they are replaced with `x`.
    let ascii: String = script.bytes().map(|byte| if byte.is_ascii() { byte.into() } else { 'x' }).collect();
    let tree = match try_parse(&ascii)? {
        None if ascii.contains("<<") => try_parse(&simplify_here_documents(&ascii))?,
        tree => tree,
    };
    tree.ok_or_else(|| {
        Denial::new(
            "The guard cannot parse this command as bash. Check its quotes, or split it into simpler ones.".into(),
        )
    })
}

/// The grammar rejects `<<EOF 2>&1 | tail` and `<<EOF; next`. The replacements preserve the commands and their byte
/// offsets.
fn simplify_here_documents(script: &str) -> String {
    let simplify_line = |line: &str| {
        let (before, after) = line.split_at(line.find("<<").unwrap_or(line.len()));
        let replace_with_spaces = |text: String, redirect: &str| text.replace(redirect, &" ".repeat(redirect.len()));
        before.to_owned() + &[" 2>&1", " 2>/dev/null"].into_iter().fold(after.replace("; ", "&&"), replace_with_spaces)
    };
    script.split_inclusive('\n').map(simplify_line).collect()
}

/// Returns `None` on a syntax error.
fn try_parse(script: &str) -> Result<Option<Tree>, Denial> {
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .expect("the bash grammar version is compatible with tree-sitter");
    let bytes_read = Cell::new(0);
    let is_over_read_limit = || bytes_read.get() > MAX_BYTES_READ;
    let mut read_chunk = |offset: usize, _| {
        let remaining = script.as_bytes().get(offset..).filter(|_| !is_over_read_limit()).unwrap_or_default();
        let chunk = &remaining[..remaining.len().min(READ_CHUNK_BYTES)];
        bytes_read.set(bytes_read.get() + chunk.len());
        chunk
    };
    // Error recovery is slow, and a tree with errors is denied anyway.
    let mut on_progress =
        |state: &ParseState| if state.has_error() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let tree =
        parser.parse_with_options(&mut read_chunk, None, Some(ParseOptions::new().progress_callback(&mut on_progress)));
    if is_over_read_limit() {
        return Err(complexity_denial());
    }
    Ok(tree.filter(|tree| !tree.root_node().has_error()))
}

/// Removes escaping backslashes. If `is_quoted`, only the characters that are special in double quotes are unescaped.
pub(super) fn unescape(text: &str, is_quoted: bool) -> String {
    let mut unescaped = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match chars.next_if(|next| c == '\\' && (!is_quoted || "$`\"\\\n".contains(*next))) {
            Some('\n') => {}
            Some(escaped_char) => unescaped.push(escaped_char),
            None => unescaped.push(c),
        }
    }
    unescaped
}
