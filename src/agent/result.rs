//! The result of one agent execution.

use std::fmt;

use serde_json::Value;

use super::question::extract_question;
use crate::{
    domain::{
        model::{Time, Usd, job::JobStatus},
        text::{self, redact::Redactor},
    },
    process::TerminationReason,
};

const MAX_TEXT_CHARS: usize = 16_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AgentExit {
    Finished,
    NeedsHuman,
    /// The agent reported a failure, or reached its own turn or cost limit.
    Failed,
    TimedOut,
    Stalled,
    Braked {
        until: Time,
    },
    /// The agent was cancelled, or its deadline passed during system sleep.
    Interrupted,
    /// The agent is not installed or not logged in, its service is down, or the hook did not run.
    Unavailable,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AgentResult {
    pub exit: AgentExit,
    /// `None` is unknown, not zero.
    pub cost: Option<Usd>,
    /// The last message, the question, or the error. Redacted and truncated.
    pub text: String,
    /// Redacted output for the request's `schema`. The caller validates it.
    pub structured_output: Option<Value>,
}

/// Why the agent cannot run, with a remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct AgentUnavailable(pub String);

impl AgentResult {
    pub(super) fn not_started(exit: AgentExit, text: String) -> Self {
        Self { exit, cost: Some(Usd::ZERO), text, structured_output: None }
    }

    /// Redacts and truncates the output, and sets `exit` to `NeedsHuman` if `text` contains a question.
    pub(super) fn sanitize(mut self, redactor: &Redactor) -> Self {
        self.text = redactor.redact(&strip_ansi(&self.text));
        if let Some(question) =
            extract_question(&self.text).filter(|_| matches!(self.exit, AgentExit::Finished | AgentExit::Failed))
        {
            // The question is usually at the end.
            let skipped_char_count = question.chars().count().saturating_sub(MAX_TEXT_CHARS);
            (self.exit, self.text) = (AgentExit::NeedsHuman, question.chars().skip(skipped_char_count).collect());
        }
        self.text = text::truncate_chars(self.text.trim(), MAX_TEXT_CHARS);
        self.structured_output.iter_mut().for_each(|structured_output| redact_json(structured_output, redactor));
        self
    }
}

/// Removes ANSI escape sequences and control characters from `output`.
pub(super) fn strip_ansi(output: &str) -> String {
    text::strip_control_chars(&anstream::adapter::strip_str(output).to_string())
}

fn redact_json(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) => *text = redactor.redact(text),
        Value::Array(items) => items.iter_mut().for_each(|item| redact_json(item, redactor)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redact_json(field, redactor)),
        _ => {}
    }
}

impl fmt::Display for AgentExit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Finished => "finished",
            Self::NeedsHuman => "needs user action",
            Self::Failed => "failed",
            Self::TimedOut => "timed out (agent.timeout)",
            Self::Stalled => "was silent for too long (agent.stall)",
            Self::Braked { .. } => "was stopped by the usage brake",
            Self::Interrupted => "was interrupted",
            Self::Unavailable => "is unavailable",
        })
    }
}

impl From<TerminationReason<Self>> for AgentExit {
    fn from(reason: TerminationReason<Self>) -> Self {
        match reason {
            TerminationReason::Cancelled | TerminationReason::SystemSleep => Self::Interrupted,
            TerminationReason::TimedOut => Self::TimedOut,
            TerminationReason::Requested(exit) => exit,
        }
    }
}

impl From<AgentExit> for JobStatus {
    fn from(exit: AgentExit) -> Self {
        match exit {
            AgentExit::Finished => Self::Done,
            AgentExit::NeedsHuman => Self::NeedsHuman,
            AgentExit::Failed => Self::Failed,
            AgentExit::TimedOut => Self::TimedOut,
            AgentExit::Stalled => Self::Stalled,
            AgentExit::Braked { until } => Self::Braked { until },
            AgentExit::Interrupted => Self::Interrupted,
            AgentExit::Unavailable => Self::AgentUnavailable,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timeout_during_system_sleep_is_interruption() {
        assert_eq!(AgentExit::from(TerminationReason::SystemSleep), AgentExit::Interrupted);
    }
}
