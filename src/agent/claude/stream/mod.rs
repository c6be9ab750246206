//! Parses Claude Code's `stream-json` output. Unrecognized lines are skipped.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{
    claude_code::HOOK_HANDSHAKE,
    domain::{model::Usd, text},
};

/// A larger event field is treated as missing.
pub const MAX_FIELD_BYTES: usize = 256 << 10;
const MAX_TOOL_CALL_BYTES: usize = 2000;

#[derive(Debug, Clone, PartialEq)]
pub enum StreamEvent {
    /// The guard's hook has run.
    HookHandshake,
    /// A turn starts. `key_source` is the origin of the API key, if one is used.
    Init {
        key_source: Option<String>,
    },
    /// An assistant message: its `text`, and one summary line for each of its `tool_calls`.
    AssistantMessage {
        text: String,
        tool_calls: Vec<String>,
        is_subagent: bool,
    },
    /// Tool calls have ended. `errors` has the output of those that failed.
    ToolResults {
        errors: Vec<String>,
    },
    /// Claude Code waits for the supervisor's decision on the hook `input`.
    HookCallback {
        request_id: String,
        input: Value,
    },
    /// The answer to `get_usage`: the session's cumulative cost.
    SessionCost(Usd),
    /// A control request of the supervisor failed.
    ControlError(String),
    /// A `rate_limit_info`.
    Usage(Value),
    Retry {
        error: String,
    },
    Result(ResultEvent),
}

/// A `result` event.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ResultEvent {
    pub is_error: bool,
    pub terminal_reason: String,
    pub api_error: String,
    pub api_status: Option<u16>,
    pub turn_count: Option<u64>,
    /// Cumulative cost of the session.
    pub cost: Option<Usd>,
    pub text: String,
    pub structured_output: Option<Value>,
    /// One summary line for each tool call of the turn that a hook or a permission rule denied.
    pub denied_calls: Vec<String>,
}

/// Each field is parsed separately, so that one with an unexpected type does not invalidate the others.
#[derive(Clone, Copy, Default, Deserialize)]
struct RawField<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> RawField<'a> {
    fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0.map(RawValue::get).filter(|json| json.len() <= MAX_FIELD_BYTES)?).ok()
    }

    /// Has no size limit, so `T` must not copy every field.
    fn parse_fields<T: Deserialize<'a> + Default>(self) -> T {
        self.0.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
    }

    fn parse_string(self) -> String {
        self.parse().unwrap_or_default()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct RawEvent<'a> {
    r#type: RawField<'a>,
    subtype: RawField<'a>,
    stderr: RawField<'a>,
    #[serde(rename = "apiKeySource")]
    key_source: RawField<'a>,
    error: RawField<'a>,
    message: RawField<'a>,
    parent_tool_use_id: RawField<'a>,
    rate_limit_info: RawField<'a>,
    is_error: RawField<'a>,
    terminal_reason: RawField<'a>,
    api_error: RawField<'a>,
    api_error_status: RawField<'a>,
    num_turns: RawField<'a>,
    total_cost_usd: RawField<'a>,
    result: RawField<'a>,
    errors: RawField<'a>,
    structured_output: RawField<'a>,
    permission_denials: RawField<'a>,
    request_id: RawField<'a>,
    request: RawField<'a>,
    response: RawField<'a>,
}

/// A hook input or a permission denial, whose `tool_input` can hold a whole file.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct RawToolCall<'a> {
    cwd: RawField<'a>,
    tool_name: RawField<'a>,
    tool_input: RawField<'a>,
}

impl RawToolCall<'_> {
    /// Replaces each argument that exceeds `MAX_FIELD_BYTES` with `null`.
    fn to_value(&self) -> Value {
        let arguments: BTreeMap<String, RawField> = self.tool_input.parse_fields();
        let input: Value = arguments.into_iter().map(|(key, field)| (key, field.parse::<Value>())).collect();
        json!({ "cwd": self.cwd.parse_string(), "tool_name": self.tool_name.parse_string(), "tool_input": input })
    }
}

pub fn parse_event(line: &[u8]) -> Option<StreamEvent> {
    let line = line.trim_ascii_start();
    let fields: RawEvent = line.starts_with(b"{").then(|| serde_json::from_slice(line).ok())??;
    Some(match (fields.r#type.parse()?, fields.subtype.parse().unwrap_or("")) {
        ("system", "hook_response") if fields.stderr.parse_string().contains(HOOK_HANDSHAKE) => {
            StreamEvent::HookHandshake
        }
        ("system", "init") => {
            StreamEvent::Init { key_source: fields.key_source.parse().filter(|source| source != "none") }
        }
        ("system", "api_retry") => StreamEvent::Retry { error: fields.error.parse_string() },
        ("assistant", _) => parse_assistant_message(&fields),
        ("user", _) => parse_tool_results(&fields),
        ("control_request", _) => {
            let call: RawToolCall =
                fields.request.parse_fields::<BTreeMap<&str, RawField>>().get("input")?.parse_fields();
            StreamEvent::HookCallback { request_id: fields.request_id.parse()?, input: call.to_value() }
        }
        ("control_response", _) => {
            let response: Value = fields.response.parse()?;
            match response["error"].as_str() {
                Some(error) => StreamEvent::ControlError(error.into()),
                None => StreamEvent::SessionCost(
                    Usd::deserialize(response.pointer("/response/session/total_cost_usd")?).ok()?,
                ),
            }
        }
        ("rate_limit_event", _) => StreamEvent::Usage(fields.rate_limit_info.parse()?),
        ("result", _) => StreamEvent::Result(ResultEvent {
            is_error: fields.is_error.parse().unwrap_or(true),
            terminal_reason: fields.terminal_reason.parse_string(),
            api_error: fields.api_error.parse_string(),
            api_status: fields.api_error_status.parse(),
            turn_count: fields.num_turns.parse(),
            cost: fields.total_cost_usd.parse(),
            text: fields
                .result
                .parse()
                .unwrap_or_else(|| fields.errors.parse::<Vec<String>>().unwrap_or_default().join("\n")),
            structured_output: fields.structured_output.parse(),
            denied_calls: (fields
                .permission_denials
                .parse_fields::<Vec<RawToolCall>>()
                .iter()
                .map(RawToolCall::to_value))
            .map(|call| format_tool_call(&call["tool_name"], &call["tool_input"]))
            .collect(),
        }),
        _ => return None,
    })
}

fn parse_assistant_message(fields: &RawEvent) -> StreamEvent {
    let message: Value = fields.message.parse().unwrap_or_default();
    let blocks = message["content"].as_array().map_or(&[][..], Vec::as_slice);
    let blocks_of_type = |kind: &'static str| blocks.iter().filter(move |block| block["type"] == kind);
    StreamEvent::AssistantMessage {
        text: blocks_of_type("text").filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n"),
        tool_calls: blocks_of_type("tool_use").map(|block| format_tool_call(&block["name"], &block["input"])).collect(),
        is_subagent: fields.parent_tool_use_id.parse::<String>().is_some(),
    }
}

fn parse_tool_results(fields: &RawEvent) -> StreamEvent {
    let message: Value = fields.message.parse().unwrap_or_default();
    let failed_results = message["content"].as_array().into_iter().flatten().filter(|block| block["is_error"] == true);
    StreamEvent::ToolResults {
        errors: failed_results.filter_map(|block| Some(block["content"].as_str()?.into())).collect(),
    }
}

fn format_tool_call(name: &Value, input: &Value) -> String {
    let input_keys = ["command", "file_path", "pattern", "url", "description"];
    let argument = input_keys.iter().find_map(|key| input[key].as_str()).unwrap_or_default();
    // Truncate at whitespace, because a partial secret cannot be redacted.
    let truncated = if argument.len() <= MAX_TOOL_CALL_BYTES { argument } else { truncate_at_whitespace(argument) };
    text::to_single_line(&format!("{} {truncated}", name.as_str().unwrap_or("tool")))
}

fn truncate_at_whitespace(text: &str) -> &str {
    text[..text.floor_char_boundary(MAX_TOOL_CALL_BYTES)].rsplit_once(char::is_whitespace).unwrap_or_default().0
}

#[cfg(test)]
mod tests;
