//! Monitors one Claude Code process: records its usage, applies the brake, and classifies its exit.

use std::time::Duration;

use super::{
    exit::classify_result,
    stream::{self, ResultEvent, StreamEvent},
    unmetered_cost::UnmeteredCost,
};
use crate::{
    agent::{
        brake_monitor::{BLIND_USD_MESSAGE, BrakeMonitor},
        log::JobLog,
        result::{AgentExit, AgentResult},
    },
    context::AppContext,
    domain::{
        brake::{BrakeDecision, BrakePolicy},
        config::Billing,
        model::Usd,
    },
    process::{OutputHandler, OutputStream, ProcessExit, lines::TailBuffer},
};

/// Maximum idle time after the `result` event before the process is terminated.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// Maximum wait for the `result` event after a final message, once the brake says stop.
const RESULT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_STDERR_BYTES: usize = 8 << 10;
const HOOK_INACTIVE_MESSAGE: &str = "Claude Code did not run the loop's hook, so it was stopped. Update it, check that no \
    managed setting disables hooks, and that a wrapper in agent.command can reach `loop` and LOOP_HOME";

pub fn format_billing_error(key_source: &str) -> String {
    format!(
        "Claude Code is paying with an API key from {key_source}, which the usage brake cannot measure. Remove the key, \
         or set agent.billing = \"api\""
    )
}

pub struct StreamMonitor<'a> {
    app: &'a AppContext,
    log: &'a JobLog,
    /// `None` for the usage probe, which runs without the hook and ignores the brake.
    policy: Option<&'a BrakePolicy>,
    brake: BrakeMonitor<'a>,
    unmetered_cost: UnmeteredCost,
    is_hook_active: bool,
    has_started: bool,
    /// True if the last assistant message called no tool, so no further request follows.
    is_final_message: bool,
    /// True while Claude Code retries a failed API request.
    is_retrying: bool,
    pub has_reading: bool,
    /// An error that requires terminating the process.
    fatal_error: Option<String>,
    last_message: String,
    /// The latest `result` event. Cleared when another turn starts.
    result_event: Option<ResultEvent>,
    stderr_tail: TailBuffer,
}

impl<'a> StreamMonitor<'a> {
    pub fn new(app: &'a AppContext, log: &'a JobLog, policy: Option<&'a BrakePolicy>) -> Self {
        Self {
            app,
            log,
            policy,
            brake: BrakeMonitor::new(app, log, policy),
            unmetered_cost: UnmeteredCost::new(),
            is_hook_active: false,
            has_started: false,
            is_final_message: false,
            is_retrying: false,
            has_reading: false,
            fatal_error: None,
            last_message: String::new(),
            result_event: None,
            stderr_tail: TailBuffer::new(MAX_STDERR_BYTES),
        }
    }

    /// Returns the events in `lines`, and logs standard error.
    pub fn parse_lines(&mut self, stream: OutputStream, lines: &[u8]) -> Vec<StreamEvent> {
        if stream == OutputStream::Stderr {
            self.log.write_lines(lines);
            self.stderr_tail.push(lines);
            return Vec::new();
        }
        let mut start = 0;
        let parse_line = |end| stream::parse_event(&lines[std::mem::replace(&mut start, end + 1)..end]);
        memchr::memchr_iter(b'\n', lines).filter_map(parse_line).collect()
    }

    pub fn handle_event(&mut self, event: StreamEvent) {
        match event {
            StreamEvent::HookHandshake => self.is_hook_active = true,
            StreamEvent::Init { key_source } => {
                (self.has_started, self.is_final_message, self.result_event) = (true, false, None);
                if self.policy.is_some() && !self.is_hook_active {
                    self.fatal_error = Some(HOOK_INACTIVE_MESSAGE.into());
                }
                if let Some(source) = key_source.filter(|_| self.app.config.agent.billing != Billing::Api) {
                    self.fatal_error = Some(format_billing_error(&source));
                }
            }
            StreamEvent::AssistantMessage { text, tool_calls, is_subagent } => {
                self.is_retrying = false;
                let indent = if is_subagent { "  " } else { "" };
                tool_calls.iter().for_each(|call| self.log.write_lines(format!("{indent}> {call}\n").as_bytes()));
                self.is_final_message = tool_calls.is_empty() && !is_subagent && !text.is_empty();
                if !is_subagent && !text.is_empty() {
                    self.log.write_lines(format!("{text}\n").as_bytes());
                    self.last_message = text;
                }
            }
            StreamEvent::Usage(info) => {
                let report =
                    self.brake.record_usage(|account| account.record_stream_event(&info, self.app.clock.now()));
                let has_reading = report.is_some_and(|report| report.five_hour.is_some());
                self.unmetered_cost.record_reply(has_reading);
                self.has_reading |= has_reading;
            }
            StreamEvent::SessionCost(cost) => self.record_session_cost(cost),
            StreamEvent::ControlError(error) => {
                self.fatal_error = Some(format!("Claude Code refused a control request, so update it: {error}"));
            }
            StreamEvent::Retry { error } => {
                self.is_retrying = true;
                self.log.write_message(&format!("the model's service failed ({error}); retrying"));
            }
            StreamEvent::Result(result_event) => self.record_result(result_event),
            StreamEvent::ToolResults { .. } | StreamEvent::HookCallback { .. } => {}
        }
    }

    fn record_result(&mut self, result_event: ResultEvent) {
        result_event.denied_calls.iter().for_each(|call| self.log.write_message(&format!("denied: {call}")));
        if result_event.api_error == "usage_limit_reached" {
            self.brake.record_usage(|account| account.record_rejection(None, self.app.clock.now()));
        }
        result_event.cost.into_iter().for_each(|cost| self.record_session_cost(cost));
        self.result_event = Some(result_event);
    }

    /// Returns true while the brake can only estimate the subscription's usage from the session's cost.
    pub fn needs_cost(&self) -> bool {
        self.app.config.meters_usage() && self.unmetered_cost.is_accruing
    }

    fn record_session_cost(&mut self, session_cost: Usd) {
        if self.needs_cost() {
            let cost = self.unmetered_cost.record_session_cost(session_cost);
            self.brake.record_unmetered_cost(cost);
        }
    }

    /// Returns `AgentExit::Braked` if no new work may start.
    pub fn check_brake(&mut self) -> Option<AgentExit> {
        self.brake.check_brake();
        self.brake.brake_exit()
    }

    /// Returns true if the API rejected the request with 400, 403 or 404, as when the account cannot use the model.
    pub fn was_rejected(&self) -> bool {
        self.result_event.as_ref().is_some_and(|result| matches!(result.api_status, Some(400 | 403 | 404)))
    }

    /// Builds the result of the latest turn. `was_warned` means that the hook told the model to wind down, so a normal
    /// exit is not completion.
    pub fn build_result(&mut self, exit: &ProcessExit<AgentExit>, was_warned: bool) -> AgentResult {
        if self.is_retrying && matches!(exit.termination_reason, Some(AgentExit::TimedOut | AgentExit::Stalled)) {
            self.fatal_error.get_or_insert("The model's service kept failing until the job's deadline".into());
        }
        let brake_exit = self.check_brake();
        let fatal_error = self.fatal_error.as_deref().or(self.brake.error());
        let result_event = self.result_event.as_ref();
        let cost = result_event.map_or((!self.has_started).then_some(Usd::ZERO), |result| result.cost);
        let reported_exit = result_event.and_then(|result| classify_result(result, was_warned, brake_exit));
        let fallback_exit = if self.has_started { AgentExit::Failed } else { AgentExit::Unavailable };
        let agent_exit = fatal_error
            .map(|_| AgentExit::Unavailable)
            .or(reported_exit)
            .or(exit.termination_reason)
            .unwrap_or(fallback_exit);

        let (result_text, structured_output) =
            result_event.map(|result| (result.text.clone(), result.structured_output.clone())).unwrap_or_default();
        let has_result_text = reported_exit.is_some()
            && !(agent_exit != AgentExit::Finished && reported_exit == brake_exit)
            && !result_text.trim().is_empty();
        let mut text = match fatal_error {
            Some(fatal_error) => fatal_error.to_owned(),
            None if has_result_text => result_text,
            None if self.last_message.is_empty() => self.stderr_tail.to_text(),
            None => self.last_message.clone(),
        };
        if agent_exit == AgentExit::Unavailable && text.trim().is_empty() {
            text = "Claude Code exited with no output: check agent.command".into();
        } else if agent_exit == AgentExit::Failed && self.brake.check_blind_usd().is_some() {
            text = format!("{BLIND_USD_MESSAGE}\n\n{text}");
        }
        AgentResult { exit: agent_exit, cost, text, structured_output }
    }
}

impl OutputHandler for StreamMonitor<'_> {
    type StopReason = AgentExit;

    fn handle_lines(&mut self, stream: OutputStream, lines: &[u8]) {
        self.parse_lines(stream, lines).into_iter().for_each(|event| self.handle_event(event));
    }

    fn should_terminate(&mut self, idle_duration: Duration) -> Option<AgentExit> {
        self.brake.check_brake_if_due();
        let stall_timeout = self.app.config.agent.stall.0;
        match self.brake.decision() {
            _ if self.fatal_error.is_some() || self.brake.error().is_some() => Some(AgentExit::Unavailable),
            _ if self.result_event.is_some() => {
                (idle_duration > EXIT_TIMEOUT.min(stall_timeout)).then_some(AgentExit::Stalled)
            }
            BrakeDecision::Stop { until } if !self.is_final_message || idle_duration > RESULT_TIMEOUT => {
                Some(AgentExit::Braked { until })
            }
            _ => {
                let blind_usd_exit = self.brake.check_blind_usd().filter(|_| !self.is_final_message);
                blind_usd_exit.or((idle_duration > stall_timeout).then_some(AgentExit::Stalled))
            }
        }
    }
}
