//! Why a Codex execution ended early, and the classification of Codex's typed errors.

use serde_json::Value;

use crate::agent::result::AgentExit;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub exit: AgentExit,
    /// If this is `None`, the result's text is the agent's last message.
    pub message: Option<String>,
}

impl Failure {
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self { exit: AgentExit::Unavailable, message: Some(message.into()) }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self { exit: AgentExit::Failed, message: Some(message.into()) }
    }
}

impl From<AgentExit> for Failure {
    fn from(exit: AgentExit) -> Self {
        Self { exit, message: None }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::unavailable(format!("{error:#}"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorClass {
    /// The account has no usage or quota left.
    UsageLimit,
    Unauthorized,
    /// Any other issue would fail in the same way.
    Outage,
    /// The request's content caused the error.
    Task,
}

/// Classifies a `TurnError`. An unknown `codexErrorInfo` is an outage, which costs no attempt.
pub fn classify_error(error: &Value) -> ErrorClass {
    let info = &error["codexErrorInfo"];
    let status = info.as_object().and_then(|variant| variant.values().next()?["httpStatusCode"].as_u64());
    let message = error["message"].as_str().unwrap_or_default();
    match (info.as_str(), status) {
        (Some("usageLimitExceeded"), _) => ErrorClass::UsageLimit,
        (Some("unauthorized"), _) | (_, Some(401)) => ErrorClass::Unauthorized,
        (
            Some(
                "contextWindowExceeded"
                | "sessionBudgetExceeded"
                | "cyberPolicy"
                | "bioPolicy"
                | "misalignmentPolicyViolation"
                | "inferenceHookDenied"
                | "tooManyDenials",
            ),
            _,
        )
        | (_, Some(400 | 413)) => ErrorClass::Task,
        _ if is_model_error(message) => ErrorClass::Outage,
        (Some("badRequest"), _) => ErrorClass::Task,
        // For HTTP 400 the message is the response's JSON body. A broken stream has the same type.
        (Some("other"), _) if message.trim_start().starts_with('{') => ErrorClass::Task,
        _ => ErrorClass::Outage,
    }
}

/// Returns true if the `message` of an untyped error is about the model or its settings, which all jobs share.
fn is_model_error(message: &str) -> bool {
    const MARKERS: [&str; 4] =
        ["model is not supported", "model_not_found", "requires a newer version", "unsupported_value"];
    MARKERS.iter().any(|marker| message.contains(marker))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn errors_are_classified_by_type_then_status_then_message() {
        let cases = [
            (json!("usageLimitExceeded"), "", ErrorClass::UsageLimit),
            (json!("unauthorized"), "", ErrorClass::Unauthorized),
            (json!({"httpConnectionFailed": {"httpStatusCode": 401}}), "", ErrorClass::Unauthorized),
            (json!({"httpConnectionFailed": {"httpStatusCode": 413}}), "", ErrorClass::Task),
            (json!({"responseStreamDisconnected": {"httpStatusCode": null}}), "", ErrorClass::Outage),
            (json!("serverOverloaded"), "", ErrorClass::Outage),
            (json!("projectSpendLimitExceeded"), "", ErrorClass::Outage),
            (json!("addedInALaterVersion"), "", ErrorClass::Outage),
            (json!(null), "", ErrorClass::Outage),
            (json!("contextWindowExceeded"), "", ErrorClass::Task),
            (json!("other"), r#"{"error": {"message": "Invalid image data"}}"#, ErrorClass::Task),
            (json!("other"), "stream disconnected before completion", ErrorClass::Outage),
            (json!("other"), r#"{"detail": "The 'x' model is not supported"}"#, ErrorClass::Outage),
        ];
        for (info, message, expected) in cases {
            assert_eq!(classify_error(&json!({"codexErrorInfo": info, "message": message})), expected, "{info}");
        }
    }
}
