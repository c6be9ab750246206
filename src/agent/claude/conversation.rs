//! The input of a job's Claude Code: its prompts, and the control messages of the `stream-json` protocol.

use std::{collections::HashSet, time::Duration};

use serde_json::{Value, json};

use super::{
    file_access::{self, DeniedAccess},
    monitor::StreamMonitor,
    stream::StreamEvent,
};
use crate::{
    agent::{
        request::{AgentRequest, ExecutionContext},
        result::{AgentExit, AgentResult},
    },
    claude_code::GuardFile,
    context::AppContext,
    process::{OutputHandler, OutputStream, ProcessControl, ProcessExit},
    sandbox::{SandboxPolicy, denial},
};

pub struct Conversation<'a> {
    app: &'a AppContext,
    execution: &'a ExecutionContext<'a>,
    request: &'a AgentRequest<'a>,
    guard_file: &'a GuardFile,
    /// `None` if the sandbox is disabled.
    sandbox_policy: Option<SandboxPolicy>,
    monitor: StreamMonitor<'a>,
    control: ProcessControl,
    control_request_count: usize,
    has_unanswered_result: bool,
    /// True from a follow-up prompt until its turn starts.
    is_awaiting_turn: bool,
    /// Set if the brake prevented a follow-up prompt.
    brake_exit: Option<AgentExit>,
    logged_denials: HashSet<String>,
}

impl<'a> Conversation<'a> {
    /// Queues the first prompt.
    pub fn start(
        app: &'a AppContext,
        execution: &'a ExecutionContext<'a>,
        request: &'a AgentRequest<'a>,
        guard_file: &'a GuardFile,
        sandbox_policy: Option<SandboxPolicy>,
        monitor: StreamMonitor<'a>,
    ) -> Self {
        let mut conversation = Self {
            app,
            execution,
            request,
            guard_file,
            sandbox_policy,
            monitor,
            control: ProcessControl::default(),
            control_request_count: 0,
            has_unanswered_result: false,
            is_awaiting_turn: false,
            brake_exit: None,
            logged_denials: HashSet::new(),
        };
        if conversation.sandbox_policy.is_some() {
            let hooks = file_access::build_hook_registration();
            conversation.send_control_request(json!({ "subtype": "initialize", "hooks": hooks }));
        }
        conversation.send_prompt(request.prompt);
        conversation
    }

    pub fn into_result(mut self, exit: &ProcessExit<AgentExit>) -> AgentResult {
        let result = self.monitor.build_result(exit, self.guard_file.was_warned());
        AgentResult { exit: self.brake_exit.unwrap_or(result.exit), ..result }
    }

    /// `client_composed` stops Claude Code from attaching the file that an `@path` in an issue names.
    fn send_prompt(&self, prompt: &str) {
        let message = json!({ "role": "user", "content": prompt });
        self.control.write_json(&json!({ "type": "user", "message": message, "client_composed": true }));
    }

    fn send_control_request(&mut self, request: Value) {
        self.control_request_count += 1;
        let request_id = format!("{}-{}", request["subtype"].as_str().unwrap_or_default(), self.control_request_count);
        self.control.write_json(&json!({ "type": "control_request", "request_id": request_id, "request": request }));
    }

    fn handle_event(&mut self, event: StreamEvent) {
        match &event {
            StreamEvent::Init { .. } => self.is_awaiting_turn = false,
            StreamEvent::Result(_) => self.has_unanswered_result = true,
            StreamEvent::ToolResults { errors } => {
                errors.iter().for_each(|output| self.log_denied_path(output));
                // No event has a cost before the end of a turn.
                if self.monitor.needs_cost() {
                    self.send_control_request(json!({ "subtype": "get_usage", "skip_behaviors": true }));
                }
            }
            StreamEvent::HookCallback { request_id, input } => self.answer_hook_callback(request_id, input),
            _ => {}
        }
        self.monitor.handle_event(event);
    }

    fn answer_hook_callback(&mut self, request_id: &str, call: &Value) {
        let denial = self.sandbox_policy.as_ref().and_then(|policy| file_access::check_tool_call(policy, call).err());
        let output = denial.map_or(json!({}), |DeniedAccess { path, is_write }| {
            let operation = if is_write { "write" } else { "read" };
            let reason = format!("The sandbox cannot {operation} '{}': permission denied", path.display());
            self.log_denied_path(&reason);
            json!({ "hookSpecificOutput": {
                "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason,
            } })
        });
        let response = json!({ "subtype": "success", "request_id": request_id, "response": output });
        self.control.write_json(&json!({ "type": "control_response", "response": response }));
    }

    fn log_denied_path(&mut self, output: &str) {
        let explanation =
            self.sandbox_policy.as_ref().and_then(|policy| denial::explain_denial(self.app, policy, output));
        if let Some(explanation) = explanation.filter(|explanation| self.logged_denials.insert(explanation.clone())) {
            self.execution.log.write_message(&explanation);
        }
    }

    /// Sends the caller's next prompt, or ends the input.
    fn answer_result(&mut self) {
        let running = ProcessExit { code: None, termination_reason: None };
        let turn = self.monitor.build_result(&running, self.guard_file.was_warned());
        if turn.exit == AgentExit::Finished && self.request.turn_handler.is_some() {
            self.control.terminate_orphans();
            if let Some(prompt) = self.request.request_next_prompt(&turn) {
                self.brake_exit = self.monitor.check_brake();
                if self.brake_exit.is_none() {
                    self.is_awaiting_turn = true;
                    return self.send_prompt(&prompt);
                }
            }
        }
        self.control.close_stdin();
    }
}

impl OutputHandler for Conversation<'_> {
    type StopReason = AgentExit;

    fn process_control(&self) -> Option<ProcessControl> {
        Some(self.control.clone())
    }

    fn handle_lines(&mut self, stream: OutputStream, lines: &[u8]) {
        self.monitor.parse_lines(stream, lines).into_iter().for_each(|event| self.handle_event(event));
    }

    fn should_terminate(&mut self, idle_duration: Duration) -> Option<AgentExit> {
        if std::mem::take(&mut self.has_unanswered_result) {
            self.answer_result();
            return None;
        }
        if self.is_awaiting_turn {
            return (idle_duration > self.app.config.agent.stall.0).then_some(AgentExit::Stalled);
        }
        self.monitor.should_terminate(idle_duration)
    }
}
