//! The guard: the usage brake and the guard policy, applied to the tool calls of one session.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{BrakeDecision, BrakePolicy, BrakeStatus};
use crate::domain::guard::{Denial, FileSystem, GuardPolicy};

const WIND_DOWN_INSTRUCTIONS: &str = include_str!("messages/wind-down.txt");
const STOP_INSTRUCTIONS: &str = include_str!("messages/stop.txt");

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    #[serde(rename = "policy")]
    pub brake_policy: BrakePolicy,
    #[serde(rename = "rail")]
    pub guard_policy: GuardPolicy,
    /// The directory of the overnight run that this session belongs to.
    #[serde(rename = "run")]
    pub run_directory: Option<PathBuf>,
}

/// A tool call, classified for the guard.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ToolCall {
    Shell(String),
    Edit(String),
    /// Reads a file, or lists the names in a directory.
    Read(String),
    /// Searches the contents of a file, or of every file in a directory.
    Search(String),
    /// Task-list tools, and the tools that a session uses to respond or wait.
    LowCost,
    /// Subagent, web, MCP and unknown tools. Contains the tool name.
    HighCost(String),
}

/// No variant grants permission: the user's own permission settings still apply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GuardDecision {
    Pass,
    /// Passes, with a warning to send to the model once.
    WindDown(String),
    /// Denied by the guard policy, regardless of usage.
    Deny(Denial),
    /// Denied by the brake.
    Stop(String),
}

impl BrakeStatus {
    /// The message that tells an agent to wind down.
    pub fn format_wind_down_message(&self) -> String {
        self.format_message(WIND_DOWN_INSTRUCTIONS)
    }

    fn format_message(&self, instructions: &str) -> String {
        format!("Usage brake: {self} {}", instructions.trim_end())
    }
}

impl Guard {
    pub fn evaluate_tool_call(
        &self,
        tool_call: &ToolCall,
        directory: &Path,
        brake_status: &BrakeStatus,
        file_system: &dyn FileSystem,
    ) -> GuardDecision {
        let format_message = |instructions| brake_status.format_message(instructions);
        match (self.check_and_classify(tool_call, directory, file_system), brake_status.decision) {
            (Err(denial), _) => GuardDecision::Deny(denial),
            (Ok(_), BrakeDecision::Go) => GuardDecision::Pass,
            (Ok(true), BrakeDecision::Stop { .. }) => GuardDecision::Stop(format_message(STOP_INSTRUCTIONS)),
            (Ok(false), BrakeDecision::Stop { .. }) => GuardDecision::WindDown(format_message(STOP_INSTRUCTIONS)),
            (Ok(_), BrakeDecision::WindDown { .. }) => GuardDecision::WindDown(format_message(WIND_DOWN_INSTRUCTIONS)),
        }
    }

    /// Checks `tool_call` against the guard policy. If it is allowed, returns whether it is high-cost.
    fn check_and_classify(
        &self,
        tool_call: &ToolCall,
        directory: &Path,
        file_system: &dyn FileSystem,
    ) -> Result<bool, Denial> {
        match tool_call {
            ToolCall::Shell(command_line) => {
                let commands = self.guard_policy.parse_commands(command_line, directory)?;
                self.guard_policy
                    .check_commands(&commands, file_system)
                    .map(|()| !self.guard_policy.is_run_control_or_handoff(&commands))
            }
            ToolCall::Edit(file) => self.guard_policy.check_edit(file, directory, file_system).map(|()| false),
            ToolCall::Read(file) => self.guard_policy.check_read(file, directory, file_system).map(|()| false),
            ToolCall::Search(root) => self.guard_policy.check_search(root, directory, file_system).map(|()| false),
            ToolCall::LowCost => Ok(false),
            ToolCall::HighCost(name) => self.guard_policy.check_other_tool(name).map(|()| true),
        }
    }
}
