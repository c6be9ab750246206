//! Prepares diagnostics for output and storage.

use serde::{Deserialize, Serialize};

use crate::{
    context::AppContext,
    domain::{model::diagnostic::Diagnostic, text},
};

/// What `loop doctor --json` prints.
#[derive(Serialize, Deserialize)]
pub struct DoctorReport {
    /// True if no diagnostic needs user action.
    pub ok: bool,
    #[serde(rename = "findings")]
    pub diagnostics: Vec<Diagnostic>,
}

impl DoctorReport {
    pub fn new(diagnostics: Vec<Diagnostic>) -> Self {
        Self { ok: !diagnostics.iter().any(Diagnostic::is_blocking), diagnostics }
    }
}

/// Redacts secrets, removes control characters, expands `LOOP_HOME/env` and truncates each field to `max_chars`.
pub fn sanitize_diagnostics(context: &AppContext, diagnostics: Vec<Diagnostic>, max_chars: usize) -> Vec<Diagnostic> {
    let secrets_file = context.home.path().join("env").display().to_string();
    let sanitize = |field: &str| {
        text::truncate_chars(&context.redactor.redact(field).replace("LOOP_HOME/env", &secrets_file), max_chars)
    };
    let sanitize_diagnostic = |diagnostic: Diagnostic| Diagnostic {
        name: text::to_single_line(&sanitize(&diagnostic.name)),
        level: diagnostic.level,
        message: text::to_single_line(&sanitize(&diagnostic.message)),
        // A remedy has one line per step.
        remedy: diagnostic.remedy.map(|remedy| text::strip_control_chars(&sanitize(&remedy))),
    };
    diagnostics.into_iter().map(sanitize_diagnostic).collect()
}
