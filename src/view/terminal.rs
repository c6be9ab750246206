//! Styles, progress bars, and writing to stdout and stderr. Styles are stripped for pipes and when `NO_COLOR` is set.

use std::{fmt::Display, io::Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

pub const SUCCESS: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

pub fn apply_style(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Renders `used` as a fraction of `total`, `width` columns wide: `████░░░░░░`.
pub fn render_bar(used: f64, total: f64, width: usize) -> String {
    let fraction = if total > 0.0 { (used / total).clamp(0.0, 1.0) } else { 1.0 };
    let filled_width = ((fraction * width as f64) as usize).max(usize::from(used > 0.0));
    "█".repeat(filled_width) + &apply_style(DIM, "░".repeat(width - filled_width))
}

/// Writes a line to stdout. A closed pipe, as after `| head`, is not an error.
pub fn print_stdout(text: impl Display) {
    let _ = writeln!(anstream::stdout(), "{text}");
}

pub fn print_json(value: &impl Serialize) {
    print_stdout(serde_json::to_string_pretty(value).expect("reports have only string keys"));
}

/// Writes a human-readable line to stderr.
pub fn print_stderr(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{text}");
}
