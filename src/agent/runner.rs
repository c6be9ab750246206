//! Runs the configured agent, and its setup and gate commands.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{
    backend::AgentBackend,
    claude::ClaudeBackend,
    codex::CodexBackend,
    command::CommandBackend,
    conversation, process_builder,
    request::{AgentRequest, ExecutionContext},
    result::{AgentExit, AgentResult, AgentUnavailable},
    shell::{self, CommandResults},
};
use crate::{
    context::AppContext,
    domain::config::{AgentConfig, AgentKind},
    process::CancellationToken,
    storage::build_output,
};

pub fn select_backend(kind: AgentKind) -> &'static dyn AgentBackend {
    match kind {
        AgentKind::Claude => &ClaudeBackend,
        AgentKind::Codex => &CodexBackend,
        AgentKind::Command => &CommandBackend,
    }
}

/// Returns true if `agent` or one of its profiles is given the variable `name` as its credential.
pub fn is_forwarded_credential(agent: &AgentConfig, name: &str) -> bool {
    agent.list_profiles().any(|(_, agent)| select_backend(agent.kind).credentials().is_forwarded(name, agent.billing))
}

#[derive(Clone, Copy)]
pub struct AgentRunner<'a> {
    app: &'a AppContext,
    backend: &'static dyn AgentBackend,
}

impl<'a> AgentRunner<'a> {
    pub fn new(app: &'a AppContext) -> Self {
        Self { app, backend: select_backend(app.config.agent.kind) }
    }

    /// Resolves the path of `agent.command` without starting a process.
    pub fn find_agent_binary(&self) -> Result<PathBuf, AgentUnavailable> {
        process_builder::find_agent_binary(self.app)
    }

    /// Checks that the agent is installed and logged in, without a model request.
    pub fn check_availability(&self) -> Result<(), AgentUnavailable> {
        self.backend.check_availability(self.app)
    }

    /// Makes the cheapest possible request, and stores the reported usage in the account's record.
    pub fn probe_usage(&self, cancellation: &CancellationToken) -> Result<(), AgentUnavailable> {
        self.backend.probe_usage(self.app, cancellation)
    }

    /// Runs the agent until it exits. All of its descendant processes are terminated before this returns.
    pub fn run_agent(&self, execution: &ExecutionContext, request: &AgentRequest) -> AgentResult {
        let result = self
            .backend
            .run(self.app, execution, request)
            .unwrap_or_else(|error| AgentResult::not_started(AgentExit::Unavailable, format!("{error:#}")))
            .sanitize(&self.app.redactor);
        execution.log.write_message(&format!("the agent {}", result.exit));
        if result.exit == AgentExit::Unavailable {
            execution.log.write_message(&result.text);
        }
        result
    }

    /// Like `run_agent`, but a backend that can continue a conversation passes each finished turn to `handle_turn`, and
    /// sends the prompt that it returns. `request.cost_limit` applies to all turns together.
    pub fn run_conversation(
        &self,
        execution: &ExecutionContext,
        request: &AgentRequest,
        mut handle_turn: impl FnMut(AgentResult) -> Option<String>,
    ) -> AgentResult {
        conversation::run_conversation(
            |turn_handler| self.run_agent(execution, &AgentRequest { turn_handler: Some(turn_handler), ..*request }),
            |turn| handle_turn(turn.sanitize(&self.app.redactor)),
        )
    }

    pub fn run_setup(&self, execution: &ExecutionContext) -> CommandResults {
        build_output::record_interval(execution.directory, || {
            self.run_commands(execution, &self.app.config.agent.setup)
        })
    }

    pub fn run_gates(&self, execution: &ExecutionContext) -> CommandResults {
        build_output::record_interval(execution.directory, || {
            self.run_commands(execution, &self.app.config.agent.gates)
        })
    }

    /// Runs `argv` on this process's terminal, confined as a gate in `workspace`, and returns its exit code.
    pub fn run_in_foreground(&self, workspace: &Path, argv: &[OsString]) -> anyhow::Result<u8> {
        shell::run_in_foreground(self.app, workspace, argv)
    }

    /// Runs `commands` in a shell until one fails. Only the deadline applies, not `agent.stall`, because a build may
    /// print nothing.
    pub fn run_commands(&self, execution: &ExecutionContext, commands: &[String]) -> CommandResults {
        shell::run_commands(self.app, execution, commands)
    }
}
