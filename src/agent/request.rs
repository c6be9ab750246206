//! The input of one agent execution.

use std::path::Path;

use serde_json::Value;

use super::{conversation::TurnHandler, log::JobLog, result::AgentResult};
use crate::{
    domain::{
        brake::Guard,
        model::{Time, Usd},
    },
    process::CancellationToken,
};

/// The working directory, deadline, cancellation and log of a process.
#[derive(Clone, Copy)]
pub struct ExecutionContext<'a> {
    pub directory: &'a Path,
    /// In `AppContext::clock` time, which advances during system sleep.
    pub deadline: Time,
    pub cancellation: &'a CancellationToken,
    pub log: &'a JobLog,
    /// Added to the environment.
    pub variables: &'a [(&'a str, String)],
}

/// What the agent is asked to do, and its limits.
#[derive(Clone, Copy, Default)]
pub struct AgentRequest<'a> {
    pub prompt: &'a str,
    pub cost_limit: Option<Usd>,
    /// The JSON schema of the expected structured output.
    pub schema: Option<&'a Value>,
    /// The agent may build and test, but not edit. Not enforced for a `command` agent, which only gets
    /// `LOOP_READ_ONLY`.
    pub read_only: bool,
    /// What the hook enforces. Defaults to the configured brake, with pushing denied.
    pub guard: Option<&'a Guard>,
    /// Set by `AgentRunner::run_conversation`.
    pub turn_handler: Option<&'a TurnHandler<'a>>,
}

impl AgentRequest<'_> {
    /// A backend that can continue a conversation calls this after each finished `turn`, with the conversation's total
    /// cost, once no process of the agent's commands is left. It blocks while the work is checked.
    pub fn request_next_prompt(&self, turn: &AgentResult) -> Option<String> {
        self.turn_handler?(turn)
    }
}
