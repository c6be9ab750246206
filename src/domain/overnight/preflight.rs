//! The result of a run's preflight.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::domain::model::diagnostic::{Diagnostic, DiagnosticLevel};

/// Waiving this check lets a session work without a usage signal.
pub const USAGE_CHECK: &str = "usage";
/// Waiving this check lets a run work in a checkout with uncommitted changes.
pub const DIRECTORY_CHECK: &str = "directory";
/// Waiving this check lets a run work while its repository's loop state is unavailable.
pub const LEDGER_CHECK: &str = "ledger";

/// A preflight has no warnings: the user must fix or waive every check that did not pass.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<StoredDiagnostic>", into = "Vec<StoredDiagnostic>")]
pub struct PreflightResults(Vec<Diagnostic>);

/// The form in `record.jsonl` and `--json`. It has no level: a check passed if it has no `fix`.
#[derive(Serialize, Deserialize)]
struct StoredDiagnostic {
    name: String,
    found: String,
    fix: Option<String>,
}

impl From<Vec<Diagnostic>> for PreflightResults {
    fn from(mut diagnostics: Vec<Diagnostic>) -> Self {
        for diagnostic in diagnostics.iter_mut().filter(|diagnostic| diagnostic.level == DiagnosticLevel::Warn) {
            diagnostic.level = DiagnosticLevel::NeedsHuman;
        }
        Self(diagnostics)
    }
}

impl From<Vec<StoredDiagnostic>> for PreflightResults {
    fn from(stored: Vec<StoredDiagnostic>) -> Self {
        let restore = |StoredDiagnostic { name, found, fix }| match fix {
            None => Diagnostic::pass(&name, found),
            Some(remedy) => Diagnostic::needs_human(&name, found, remedy),
        };
        Self(stored.into_iter().map(restore).collect())
    }
}

impl From<PreflightResults> for Vec<StoredDiagnostic> {
    fn from(results: PreflightResults) -> Self {
        let store = |Diagnostic { name, message, remedy, .. }| StoredDiagnostic { name, found: message, fix: remedy };
        results.0.into_iter().map(store).collect()
    }
}

impl Deref for PreflightResults {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn warning_blocks_before_and_after_storage() {
        let results = PreflightResults::from(vec![
            Diagnostic::pass("agent", "installed"),
            Diagnostic::warn("usage", "no", "log in"),
        ]);
        assert_eq!(results.iter().map(Diagnostic::is_blocking).collect::<Vec<_>>(), [false, true]);

        let stored = json!(results);
        let expected = json!([
            { "name": "agent", "found": "installed", "fix": null },
            { "name": "usage", "found": "no", "fix": "log in" },
        ]);
        assert_eq!(stored, expected);
        assert_eq!(serde_json::from_value::<PreflightResults>(stored).unwrap(), results);
    }
}
