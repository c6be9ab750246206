//! A reason why a job's work must not be published as it is.

use serde::{Deserialize, Serialize};

use crate::domain::text;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// The file or directory concerned, relative to the workspace. Empty if the hold applies to the whole work.
    pub path: String,
    /// Names the rule or the cause, and the remedy. It never quotes the file's content.
    pub reason: String,
    /// Whether the agent can remove the cause by changing the work. False once it has failed to do so.
    pub is_fixable_by_agent: bool,
}

impl Hold {
    pub fn fixable(path: &str, reason: impl Into<String>) -> Self {
        Self { path: path.into(), reason: reason.into(), is_fixable_by_agent: true }
    }
}

/// Returns true if one of `holds` cannot be left to the agent.
pub fn needs_user(holds: &[Hold]) -> bool {
    holds.iter().any(|hold| !hold.is_fixable_by_agent)
}

/// Leaves `holds` to a user.
pub fn escalate_holds(holds: &mut [Hold]) {
    holds.iter_mut().for_each(|hold| hold.is_fixable_by_agent = false);
}

/// Formats `holds` as plain text, with a line for each.
pub fn format_holds(holds: &[Hold]) -> String {
    text::format_list(holds.iter().map(
        |Hold { path, reason, .. }| {
            if path.is_empty() { reason.clone() } else { format!("{path}: {reason}") }
        },
    ))
}
