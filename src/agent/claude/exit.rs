//! Classifies the end of a turn from its `result` event. The exit code is not informative.

use super::stream::ResultEvent;
use crate::agent::result::AgentExit;

/// HTTP 400 also reports these faults of the account or the installation, with which every issue would fail.
const ACCOUNT_ERROR_PHRASES: [&str; 11] = [
    "credit balance",
    "usage limit",
    "extra usage",
    "spend limit",
    "organization",
    "terms of service",
    "consumer terms",
    "model identifier",
    "invalid model",
    "anthropic-beta",
    "claude update",
];

/// Returns `None` if the process was aborted externally.
pub fn classify_result(result: &ResultEvent, was_warned: bool, brake_exit: Option<AgentExit>) -> Option<AgentExit> {
    Some(match result.terminal_reason.as_str() {
        "aborted_tools" | "aborted_streaming" => return None,
        _ if result.api_error == "usage_limit_reached" => brake_exit.unwrap_or(AgentExit::Unavailable),
        "api_error" if is_content_error(result) => AgentExit::Failed,
        "api_error" => AgentExit::Unavailable,
        "hook_stopped" | "tool_deferred" | "budget_exhausted" => brake_exit.unwrap_or(AgentExit::Failed),
        "" if result.turn_count == Some(0) => AgentExit::Unavailable,
        _ if result.is_error => AgentExit::Failed,
        _ => brake_exit.filter(|_| was_warned).unwrap_or(AgentExit::Finished),
    })
}

/// Returns true if the API refused the content of this conversation, as a content filter or a size limit does.
fn is_content_error(result: &ResultEvent) -> bool {
    let message = result.text.to_lowercase();
    match result.api_status {
        Some(400) => !ACCOUNT_ERROR_PHRASES.iter().any(|phrase| message.contains(phrase)),
        status => status == Some(413),
    }
}
