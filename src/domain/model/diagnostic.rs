//! The result of one `loop doctor` or preflight check.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DiagnosticLevel {
    Pass,
    /// The loop works, with a limitation.
    Warn,
    /// The loop would fail when unattended.
    NeedsHuman,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic {
    /// The name of the check, which `--waive` accepts.
    pub name: String,
    pub level: DiagnosticLevel,
    #[serde(rename = "found")]
    pub message: String,
    #[serde(rename = "fix")]
    pub remedy: Option<String>,
}

impl Diagnostic {
    pub fn pass(name: &str, message: impl Into<String>) -> Self {
        Self { name: name.into(), level: DiagnosticLevel::Pass, message: message.into(), remedy: None }
    }

    pub fn warn(name: &str, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { level: DiagnosticLevel::Warn, remedy: Some(remedy.into()), ..Self::pass(name, message) }
    }

    pub fn needs_human(name: &str, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { level: DiagnosticLevel::NeedsHuman, ..Self::warn(name, message, remedy) }
    }

    pub fn is_blocking(&self) -> bool {
        self.level == DiagnosticLevel::NeedsHuman
    }
}
