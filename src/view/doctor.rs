//! Renders diagnostics.

use anstyle::Style;

use super::{
    layout::wrap_with_indent,
    terminal::{ERROR, SUCCESS, WARN, apply_style},
};
use crate::domain::{
    model::diagnostic::{Diagnostic, DiagnosticLevel},
    text,
};

const MAX_NAME_WIDTH: usize = 24;

pub struct DiagnosticRow<'a> {
    pub label: (Style, &'static str),
    pub name: &'a str,
    pub message: &'a str,
    pub remedy: Option<&'a str>,
}

pub fn get_level_label(level: DiagnosticLevel) -> (Style, &'static str) {
    match level {
        DiagnosticLevel::Pass => (SUCCESS, "PASS"),
        DiagnosticLevel::Warn => (WARN, "WARN"),
        DiagnosticLevel::NeedsHuman => (ERROR, "NEEDS-HUMAN"),
    }
}

/// Renders `rows` in columns, with each remedy below its message.
pub fn render_table(rows: &[DiagnosticRow]) -> String {
    let label_width = rows.iter().map(|row| row.label.1.len()).max().unwrap_or(0);
    let name_width = rows.iter().map(|row| row.name.chars().count()).max().unwrap_or(0).min(MAX_NAME_WIDTH);
    let indent = " ".repeat(label_width + name_width + 6);
    // Insert the arrow after wrapping, because `wrap_with_indent` would count it as two columns.
    let format_remedy = |remedy| {
        format!(
            "{indent}→{}",
            &wrap_with_indent(&format!("{indent}  "), text::to_single_line(remedy))[indent.len() + 1..]
        )
    };
    let mut lines = Vec::new();
    for DiagnosticRow { label: (style, label), name, message, remedy } in rows {
        let prefix = format!("  {}  {name:name_width$}  ", apply_style(*style, format_args!("{label:label_width$}")));
        lines.push(wrap_with_indent(&prefix, text::to_single_line(message)));
        lines.extend(remedy.iter().flat_map(|remedy| remedy.lines()).map(format_remedy));
    }
    lines.join("\n")
}

pub fn render_diagnostics(diagnostics: &[Diagnostic]) -> String {
    let rows = diagnostics.iter().map(|diagnostic| DiagnosticRow {
        label: get_level_label(diagnostic.level),
        name: &diagnostic.name,
        message: &diagnostic.message,
        remedy: diagnostic.remedy.as_deref(),
    });
    render_table(&rows.collect::<Vec<_>>())
}

pub fn render_report(diagnostics: &[Diagnostic]) -> String {
    let count_level = |level| diagnostics.iter().filter(|diagnostic| diagnostic.level == level).count();
    let verdict = match count_level(DiagnosticLevel::NeedsHuman) {
        0 => apply_style(SUCCESS, "Nothing was found that would fail unattended."),
        count => apply_style(ERROR, format_args!("{} would fail unattended.", text::pluralize(count, "thing"))),
    };
    let warnings = Some(count_level(DiagnosticLevel::Warn)).filter(|count| *count > 0);
    let warnings = warnings.map(|count| format!(" {} to review.", text::pluralize(count, "warning")));
    format!("{}\n\n{verdict}{}", render_diagnostics(diagnostics), warnings.unwrap_or_default())
}
