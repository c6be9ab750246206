//! One Codex thread: runs its turns under the brake and the cost limit, and classifies how they end.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    app_server::LOGIN_HINT,
    client::{Client, Notification},
    exec_server::ExecServer,
    failure::{ErrorClass, Failure, classify_error},
    mcp::allows_mcp_servers,
    structured_output::parse_structured_output,
    usage::UsageTracker,
};
use crate::{
    agent::{
        log::JobLog,
        request::AgentRequest,
        result::{AgentExit, AgentResult},
    },
    domain::{config::AgentConfig, model::Usd, text},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Maximum wait for `turn/completed` after a final message or an interrupt.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Conversation<'a, 'server> {
    pub client: &'a mut Client<'server>,
    pub exec_server: &'a ExecServer<'a>,
    pub log: &'a JobLog,
    pub usage: UsageTracker<'a>,
    pub agent: &'a AgentConfig,
    pub thread_id: String,
    pub state: TurnState,
}

#[derive(Default)]
pub struct TurnState {
    /// The running turn of each thread, including subagents.
    active_turns: BTreeMap<String, String>,
    /// The turns to which the wind-down message was sent.
    steered_turns: BTreeSet<String>,
    /// True if the main thread accepted the wind-down message, so that a completed turn is not finished work.
    was_warned: bool,
    last_message: String,
    /// When the main thread sent a message after which no further request is expected.
    final_message_at: Option<Instant>,
    /// True while Codex retries a failed request.
    is_retrying: bool,
}

impl Conversation<'_, '_> {
    /// Runs the request's prompt and every follow-up prompt, then closes the connection.
    pub fn run_request(mut self, request: &AgentRequest) -> AgentResult {
        let outcome = self.run_turns(request);
        // Codex reports no tokens for a request that is aborted, but the provider may bill it.
        let has_aborted_request = !self.state.active_turns.is_empty() && !self.state.is_retrying;
        let aborted_cost = self.usage.cost.estimate_next_responses(self.state.active_turns.keys());
        let minimum_cost = if has_aborted_request { self.usage.cost.total() + aborted_cost } else { Usd::ZERO };
        self.interrupt_turns();
        for notification in self.client.close_connection() {
            _ = self.handle_notification(notification);
        }
        self.usage.record_pending_cost();
        let cost =
            (self.usage.cost.has_usage() || !has_aborted_request).then(|| self.usage.cost.total().max(minimum_cost));
        match outcome {
            Ok(result) => AgentResult { cost, ..result },
            Err(Failure { exit, message }) => {
                AgentResult { exit, cost, text: message.unwrap_or(self.state.last_message), structured_output: None }
            }
        }
    }

    fn run_turns(&mut self, request: &AgentRequest) -> Result<AgentResult, Failure> {
        let mut prompt = request.prompt.to_owned();
        loop {
            self.run_turn(&prompt, request.schema)?;
            let structured_output = request.schema.map(|schema| self.obtain_structured_output(schema)).transpose()?;
            let (cost, text) = (Some(self.usage.cost.total()), self.state.last_message.clone());
            let result = AgentResult { exit: AgentExit::Finished, cost, text, structured_output };
            // Nothing may change the workspace during the snapshot and the gates.
            self.stop_subagents()?;
            self.exec_server.terminate_commands();
            match request.request_next_prompt(&result) {
                Some(next_prompt) if self.check_cost_of_next_turn().is_ok() => prompt = next_prompt,
                _ => return Ok(result),
            }
            // The MCP servers were terminated with the commands.
            if allows_mcp_servers(self.agent) {
                self.client.call_method("config/mcpServer/reload", Value::Null)?;
            }
        }
    }

    /// Parses the last message. If it is invalid, the model gets one more turn.
    fn obtain_structured_output(&mut self, schema: &Value) -> Result<Value, Failure> {
        parse_structured_output(&self.state.last_message, schema).or_else(|error| {
            self.log.write_message(&format!("the answer does not match its schema: {error}"));
            let prompt =
                format!("Your answer is invalid: {error}. Reply with only a JSON value of this schema: {schema}");
            self.run_turn(&prompt, Some(schema))?;
            parse_structured_output(&self.state.last_message, schema)
                .map_err(|error| Failure::failed(format!("Codex's answer does not match its schema: {error}")))
        })
    }

    fn check_cost_of_next_turn(&self) -> Result<(), Failure> {
        self.usage.check_cost_limit(self.usage.cost.estimate_next_responses([&self.thread_id]))
    }

    fn run_turn(&mut self, prompt: &str, schema: Option<&Value>) -> Result<(), Failure> {
        self.usage.check_before_turn()?;
        self.check_cost_of_next_turn()?;
        let params = json!({ "threadId": self.thread_id, "input": build_input(prompt), "outputSchema": schema });
        // The server rejects a prompt that exceeds its size limit.
        let response = self.client.try_call_method("turn/start", params)?.map_err(Failure::failed)?;
        self.state.active_turns.insert(self.thread_id.clone(), get_string(&response["turn"]["id"]));
        self.state.last_message.clear();
        self.state.final_message_at = None;
        let turn = self.wait_for_completion().map_err(|failure| match failure.exit {
            AgentExit::TimedOut | AgentExit::Stalled if self.state.is_retrying => {
                Failure::unavailable("The model's service kept failing until the job's deadline")
            }
            _ => failure,
        })?;
        self.classify_turn(&turn)
    }

    /// Returns the main thread's completed turn.
    fn wait_for_completion(&mut self) -> Result<Value, Failure> {
        // After a turn has started, a crash may be the task's fault, as when a command exhausts the memory.
        let to_task_failure = |failure: Failure| match failure.exit {
            AgentExit::Unavailable => Failure { exit: AgentExit::Failed, ..failure },
            _ => failure,
        };
        let mut last_output_at = Instant::now();
        loop {
            if let Some(notification) = self.client.receive_notification(POLL_INTERVAL).map_err(to_task_failure)? {
                last_output_at = Instant::now();
                if let Some(turn) = self.handle_notification(notification)? {
                    return Ok(turn);
                }
            }
            self.exec_server.check_running().map_err(to_task_failure)?;
            if self.state.final_message_at.is_none_or(|sent_at| sent_at.elapsed() > COMPLETION_TIMEOUT) {
                self.enforce_limits()?;
            }
            if last_output_at.elapsed() > self.agent.stall.0 {
                return Err(AgentExit::Stalled.into());
            }
        }
    }

    fn enforce_limits(&mut self) -> Result<(), Failure> {
        self.usage.check_hard_limit()?;
        // When a response is reported, the next request is already being sent. Continuing now therefore commits to
        // that request and to the one after it.
        self.usage.check_cost_limit(self.usage.cost.estimate_next_responses(self.state.active_turns.keys()) * 2)?;
        let Some(status) = self.usage.brake.status() else { return Ok(()) };
        for (thread_id, turn_id) in &self.state.active_turns {
            if self.state.steered_turns.insert(turn_id.clone()) {
                let input = build_input(&status.format_wind_down_message());
                let params = json!({ "threadId": thread_id, "expectedTurnId": turn_id, "input": input });
                // This is rejected if the turn has just ended.
                let is_accepted = self.client.try_call_method("turn/steer", params)?.is_ok();
                self.state.was_warned |= is_accepted && *thread_id == self.thread_id;
            }
        }
        Ok(())
    }

    /// Interrupts the turns that outlive the main thread's, and waits up to `COMPLETION_TIMEOUT` for them to end.
    fn stop_subagents(&mut self) -> Result<(), Failure> {
        self.interrupt_turns();
        let started_at = Instant::now();
        while !self.state.active_turns.is_empty() && started_at.elapsed() < COMPLETION_TIMEOUT {
            if let Some(notification) = self.client.receive_notification(POLL_INTERVAL)? {
                self.handle_notification(notification)?;
            }
        }
        Ok(())
    }

    fn interrupt_turns(&mut self) {
        for (thread_id, turn_id) in &self.state.active_turns {
            self.client.send_request("turn/interrupt", json!({ "threadId": thread_id, "turnId": turn_id }));
        }
    }

    /// Returns the turn if the notification completes one of the main thread.
    fn handle_notification(&mut self, Notification { method, params }: Notification) -> Result<Option<Value>, Failure> {
        let thread_id = get_string(&params["threadId"]);
        let is_main_thread = thread_id == self.thread_id;
        match method.as_str() {
            "turn/started" => _ = self.state.active_turns.insert(thread_id, get_string(&params["turn"]["id"])),
            "turn/completed" => {
                self.state.active_turns.remove(&thread_id);
                return Ok(is_main_thread.then(|| params["turn"].clone()));
            }
            "item/started" => {
                (self.state.final_message_at, self.state.is_retrying) = (None, false);
                if let Some((tool, argument)) = describe_tool_call(&params["item"]) {
                    let indent = if is_main_thread { "" } else { "  " };
                    self.log.write_lines(format!("{indent}> {tool} {}\n", text::to_single_line(&argument)).as_bytes());
                }
            }
            "item/completed" if is_main_thread && params["item"]["type"] == "agentMessage" => {
                self.state.last_message = get_string(&params["item"]["text"]);
                self.state.final_message_at = (params["item"]["phase"] != "commentary").then(Instant::now);
                self.log.write_lines(format!("{}\n", self.state.last_message).as_bytes());
            }
            "thread/tokenUsage/updated" => self.usage.record_tokens(&thread_id, &params["tokenUsage"])?,
            "account/rateLimits/updated" => self.usage.record_rate_limits(&params["rateLimits"]),
            "error" if params["willRetry"] == true => {
                self.state.is_retrying = true;
                let error = text::to_single_line(&format_error(&params["error"]));
                self.log.write_message(&format!("the model's service failed ({error}); retrying"));
            }
            _ => {}
        }
        Ok(None)
    }

    fn classify_turn(&mut self, turn: &Value) -> Result<(), Failure> {
        if turn["status"] == "completed" {
            return self
                .usage
                .brake
                .brake_exit()
                .filter(|_| self.state.was_warned)
                .map_or(Ok(()), |exit| Err(exit.into()));
        }
        let error = &turn["error"];
        if error.is_null() {
            return Err(Failure::failed(format!("Codex ended its turn with the status {}", turn["status"])));
        }
        let message = format_error(error);
        Err(match classify_error(error) {
            ErrorClass::UsageLimit => self.usage.record_rejection(message),
            ErrorClass::Unauthorized => Failure::unavailable(format!("Codex's login failed ({message}): {LOGIN_HINT}")),
            ErrorClass::Outage => Failure::unavailable(message),
            ErrorClass::Task => Failure::failed(message),
        })
    }
}

fn get_string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn build_input(text: &str) -> Value {
    json!([{ "type": "text", "text": text }])
}

fn format_error(error: &Value) -> String {
    [&error["message"], &error["additionalDetails"]]
        .into_iter()
        .filter_map(Value::as_str)
        .collect::<Vec<_>>()
        .join(": ")
}

/// Returns the tool name and main argument of a `ThreadItem` that is a tool call.
fn describe_tool_call(item: &Value) -> Option<(&str, String)> {
    let argument = match item["type"].as_str()? {
        "commandExecution" => get_string(&item["command"]),
        "fileChange" => item["changes"]
            .as_array()?
            .iter()
            .filter_map(|change| change["path"].as_str())
            .collect::<Vec<_>>()
            .join(" "),
        "mcpToolCall" | "collabAgentToolCall" => get_string(&item["tool"]),
        "webSearch" => get_string(&item["query"]),
        _ => return None,
    };
    Some((item["type"].as_str()?, argument))
}
