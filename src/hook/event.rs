//! The hook input from Claude Code. A tool's input can be very large, so only the required fields are deserialized.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::MAX_INPUT_BYTES;
use crate::{domain::brake::ToolCall, os::environment};

const RESULT_TOOL: &str = "StructuredOutput";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum HookEventKind {
    #[default]
    PreToolUse,
    PostToolBatch,
    SessionStart,
    StopFailure,
    Stop,
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub(super) struct HookEvent {
    pub session_id: Option<String>,
    #[serde(default)]
    pub hook_event_name: HookEventKind,
    pub cwd: Option<PathBuf>,
    #[serde(default)]
    transcript_path: serde_json::Value,
    /// Set within a subagent.
    pub agent_id: Option<String>,
    #[serde(default)]
    pub permission_mode: serde_json::Value,
    /// Why the turn failed, at `StopFailure`.
    #[serde(default)]
    pub error: serde_json::Value,
    #[serde(default)]
    background_tasks: serde_json::Value,
    tool_name: Option<String>,
    #[serde(default)]
    tool_input: ToolInput,
    #[serde(default)]
    tool_calls: Vec<BatchedToolCall>,
}

/// Other tools may use these field names with any value type.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ToolInput {
    command: serde_json::Value,
    file_path: serde_json::Value,
    notebook_path: serde_json::Value,
    path: serde_json::Value,
}

#[derive(Debug, Deserialize)]
struct BatchedToolCall {
    tool_name: String,
}

impl HookEvent {
    pub fn parse(input: &[u8]) -> Result<Self> {
        ensure!(input.len() as u64 <= MAX_INPUT_BYTES, "the hook input is larger than {} MiB", MAX_INPUT_BYTES >> 20);
        serde_json::from_slice(input).context("the hook input is not a valid Claude Code event")
    }

    pub fn is_result_submission(&self) -> bool {
        self.tool_name.iter().chain(self.tool_calls.iter().map(|call| &call.tool_name)).any(|name| name == RESULT_TOOL)
    }

    /// The command line of a shell call.
    pub fn command(&self) -> Option<&str> {
        self.tool_input.command.as_str()
    }

    /// Returns the path of the transcript of the calling subagent, or else of the session.
    pub fn get_transcript_path(&self) -> Option<PathBuf> {
        let session_transcript = PathBuf::from(self.transcript_path.as_str()?);
        Some(match &self.agent_id {
            Some(id) => session_transcript.with_extension("").join(format!("subagents/agent-{id}.jsonl")),
            None => session_transcript,
        })
    }

    pub fn has_background_subagent(&self) -> bool {
        self.background_tasks.as_array().into_iter().flatten().any(|task| task["type"] == "subagent")
    }

    pub fn to_tool_call(&self) -> Result<ToolCall> {
        let name = self.tool_name.as_deref().context("the hook input has no tool_name")?;
        let ToolInput { command, file_path, notebook_path, path } = &self.tool_input;
        let require_string = |value: &serde_json::Value| {
            value
                .as_str()
                .map(String::from)
                .with_context(|| format!("tool_input of {name} has no command or path string"))
        };
        Ok(match name {
            "Bash" | "PowerShell" => ToolCall::Shell(require_string(command)?),
            "Monitor" if command.is_string() => ToolCall::Shell(require_string(command)?),
            "Write" | "Edit" | "MultiEdit" => ToolCall::Edit(require_string(file_path)?),
            "NotebookEdit" => ToolCall::Edit(require_string(notebook_path)?),
            "Read" => ToolCall::Read(require_string(file_path).unwrap_or_default()),
            "Glob" => ToolCall::Read(require_string(path).unwrap_or_default()),
            "Grep" => ToolCall::Search(require_string(path).unwrap_or_default()),
            "Skill" | "ToolSearch" | "TodoWrite" | "TaskCreate" | "TaskUpdate" | "TaskGet" | "TaskList"
            | "TaskOutput" | "TaskStop" | "AskUserQuestion" | "ExitPlanMode" | "ScheduleWakeup" | "CronCreate"
            | "CronDelete" | "CronList" => ToolCall::LowCost,
            _ => ToolCall::HighCost(name.into()),
        })
    }
}

/// Extracts the session id from `input` that failed to parse as a `HookEvent`.
pub(super) fn recover_session_id(input: &[u8]) -> Option<String> {
    const SESSION_ID_KEY: &[u8] = b"\"session_id\"";
    #[derive(Deserialize)]
    struct SessionIdField {
        session_id: String,
    }
    // A tool's input may contain another session's id, so the text is searched only if JSON parsing fails.
    if let Ok(SessionIdField { session_id }) = serde_json::from_slice(input) {
        return Some(session_id);
    }
    let search_text = || {
        let after_key = &input[memchr::memmem::find(input, SESSION_ID_KEY)? + SESSION_ID_KEY.len()..];
        let value = after_key.trim_ascii_start().strip_prefix(b":")?;
        String::deserialize(&mut serde_json::Deserializer::from_slice(value)).ok()
    };
    search_text().or_else(|| environment::get_var("CLAUDE_CODE_SESSION_ID"))
}
