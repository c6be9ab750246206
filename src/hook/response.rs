//! The hook's response. There is no "allow" variant, because it would bypass the user's permission prompts.

use serde_json::{Value, json};

use super::HookEventKind;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum HookResponse {
    None,
    /// Adds text to the model's next request.
    AddContext(HookEventKind, String),
    Deny {
        reason: String,
        ends_job: bool,
    },
    /// Stops Claude Code, which ends a supervised job.
    Halt(String),
    /// Blocks a `Stop` event, with instructions for continuing.
    BlockStop(String),
    /// The response of `loop hook` to a delegated event.
    Relayed(Value),
}

impl HookResponse {
    /// Fails closed: denies the tool call, and also ends the job if `is_supervised`.
    pub fn from_failure(kind: HookEventKind, reason: &str, is_supervised: bool) -> Self {
        let reason = format!("The loop's guard could not check this call: {reason}.");
        match (kind, is_supervised) {
            (HookEventKind::PreToolUse, true) => Self::Deny { reason, ends_job: true },
            (HookEventKind::PreToolUse, false) => {
                let reason = format!(
                    "{reason} If this repeats, tell the user: `loop guard on` repairs the guard, and `loop guard off` disables it."
                );
                Self::Deny { reason, ends_job: false }
            }
            (_, true) => Self::Halt(reason),
            (_, false) => Self::None,
        }
    }

    fn into_json(self) -> Option<Value> {
        let build_stop_response = |reason: &str| json!({ "continue": false, "stopReason": reason });
        match self {
            Self::None => None,
            Self::AddContext(kind, context) => {
                Some(json!({ "hookSpecificOutput": { "hookEventName": kind, "additionalContext": context } }))
            }
            Self::Deny { reason, ends_job } => {
                let mut response = if ends_job { build_stop_response(&reason) } else { json!({}) };
                response["hookSpecificOutput"] = json!({
                    "hookEventName": HookEventKind::PreToolUse,
                    "permissionDecision": "deny",
                    "permissionDecisionReason": reason,
                });
                Some(response)
            }
            Self::Halt(reason) => Some(build_stop_response(&reason)),
            Self::BlockStop(reason) => Some(json!({ "decision": "block", "reason": reason })),
            Self::Relayed(response) => Some(response),
        }
    }

    pub fn write_to_stdout(self) {
        if let Some(response) = self.into_json() {
            super::print_line(response);
        }
    }
}
