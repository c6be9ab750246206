//! Checks the work after each turn of the agent, and returns held work and failing gates to it.

use anyhow::Result;
use serde_json::json;

use super::{
    JobSpec, JobWorkspace, SnapshotStatus, gates, holds,
    pipeline::{record_backup_notes, record_error},
};
use crate::{
    agent::{AgentRequest, AgentResult, AgentRunner, ExecutionContext, ResultFile},
    context::AppContext,
    domain::{
        model::{
            hold,
            job::{JobResult, JobStatus},
            report::{RESULT_FILE_VARIABLE, ReportStatus},
        },
        text::template,
    },
    os::log_error::LogError,
};

const MAX_REPORTED_CONFLICTS: usize = 20;

/// A job from the end of its setup on.
pub(super) struct TurnSequence<'a> {
    context: &'a AppContext,
    spec: &'a JobSpec<'a>,
    execution: &'a ExecutionContext<'a>,
    workspace: &'a mut dyn JobWorkspace,
    result: JobResult,
    /// `None` if the job's `TMPDIR` could not be created.
    result_file: Option<ResultFile>,
    /// The last message of each turn so far.
    messages: Vec<String>,
    gate_retry_count: u32,
    has_returned_holds: bool,
    has_returned_report: bool,
    /// True if `result` includes the checks of the agent's latest changes.
    is_checked: bool,
}

impl<'a> TurnSequence<'a> {
    pub fn new(
        context: &'a AppContext,
        spec: &'a JobSpec<'a>,
        execution: &'a ExecutionContext<'a>,
        workspace: &'a mut dyn JobWorkspace,
        result: JobResult,
    ) -> Self {
        Self {
            context,
            spec,
            execution,
            workspace,
            result,
            result_file: context.sandbox_scope.temporary_directory.as_deref().map(ResultFile::new),
            messages: Vec::new(),
            gate_retry_count: 0,
            has_returned_holds: false,
            has_returned_report: false,
            is_checked: false,
        }
    }

    pub fn run(mut self) -> JobResult {
        let Some(request) = self.spec.agent.filter(|_| self.result.status == JobStatus::Done) else {
            self.check_work();
            return self.result;
        };
        let mut prompt = self
            .result_file
            .as_ref()
            .map_or_else(|| request.prompt.into(), |file| file.complete_prompt(request.prompt));
        // An agent's file tools do not expand variables.
        if let Some(directory) = &self.context.sandbox_scope.attachment_directory
            && prompt.contains("LOOP_ATTACHMENTS")
        {
            prompt += &format!("\n`LOOP_ATTACHMENTS` is `{}`.\n", directory.display());
        }
        let request = AgentRequest { prompt: &prompt, ..request };
        let mut variables = self.execution.variables.to_vec();
        variables.extend(self.result_file.as_ref().map(ResultFile::to_variable));
        let execution = ExecutionContext { variables: &variables, ..*self.execution };
        if self.spec.takes_snapshot {
            self.run_conversation(&execution, &request);
        } else {
            self.finish_turn(AgentRunner::new(self.context).run_agent(&execution, &request));
        }
        self.result
    }

    fn run_conversation(&mut self, execution: &ExecutionContext, request: &AgentRequest) {
        let last_turn = AgentRunner::new(self.context).run_conversation(execution, request, |turn| {
            self.record_turn(turn);
            let prompt = self.prepare_report_prompt(request).or_else(|| {
                self.check_work();
                self.prepare_follow_up(request)
            });
            self.is_checked = prompt.is_none();
            prompt
        });
        if self.is_checked {
            self.result.cost = self.result.cost.max(last_turn.cost);
            return;
        }
        self.finish_turn(last_turn);
        self.restart_with_holds(execution, request);
    }

    fn is_at_cost_limit(&self, request: &AgentRequest) -> bool {
        request.cost_limit.zip(self.result.cost).is_some_and(|(limit, cost)| cost >= limit)
    }

    /// Returns the prompt that asks the agent to repair its result file, at most once.
    fn prepare_report_prompt(&mut self, request: &AgentRequest) -> Option<String> {
        let problems = &self.result.report.problems;
        let may_return =
            self.result.status == JobStatus::Done && !self.has_returned_report && !self.is_at_cost_limit(request);
        if problems.is_empty() || !may_return {
            return None;
        }
        self.has_returned_report = true;
        let values = json!({ "problems": problems });
        Some(template::render_built_in("result_file.md", include_str!("result_file.md"), values))
    }

    /// Returns the prompt that asks the agent to repair its work, if it may.
    fn prepare_follow_up(&mut self, request: &AgentRequest) -> Option<String> {
        if self.is_at_cost_limit(request) {
            return None;
        }
        self.prepare_hold_prompt().or_else(|| self.prepare_gate_prompt())
    }

    fn prepare_hold_prompt(&mut self) -> Option<String> {
        if self.has_returned_holds || !holds::can_be_returned(&self.result) {
            return None;
        }
        self.has_returned_holds = true;
        Some(holds::build_prompt(&self.result.holds, self.spec.log))
    }

    fn prepare_gate_prompt(&mut self) -> Option<String> {
        let retry_limit = self.context.config.agent.gate_retries;
        if self.result.status != JobStatus::GatesFailed || self.gate_retry_count >= retry_limit {
            return None;
        }
        let failed_gate = self.result.gates.iter().find(|gate| !gate.passed)?;
        self.workspace.resume_after_gates().or_log("discard the changes of the gates")?;
        self.gate_retry_count += 1;
        let retry_number = self.gate_retry_count;
        self.spec
            .log
            .write_message(&format!("returning the failed gate to the agent ({retry_number} of {retry_limit})"));
        Some(gates::build_retry_prompt(failed_gate, retry_number == retry_limit))
    }

    /// Runs an agent that cannot continue a conversation again, with the whole prompt and the rest of its cost limit.
    fn restart_with_holds(&mut self, execution: &ExecutionContext, request: &AgentRequest) {
        let first_cost = self.result.cost;
        let cost_limit = match (request.cost_limit, first_cost) {
            (None, _) => None,
            (Some(limit), Some(cost)) if cost < limit => Some(limit - cost),
            _ => return,
        };
        let Some(hold_prompt) = self.prepare_hold_prompt() else { return };
        let prompt = format!("{}\n{hold_prompt}", request.prompt);
        let request = AgentRequest { prompt: &prompt, cost_limit, ..*request };
        let mut turn = AgentRunner::new(self.context).run_agent(execution, &request);
        turn.cost = match (first_cost, turn.cost) {
            (Some(first_cost), Some(retry_cost)) => Some(first_cost + retry_cost),
            // An unknown cost charges the whole limit, if there is one.
            (first_cost, retry_cost) => first_cost.or(retry_cost).filter(|_| cost_limit.is_none()),
        };
        self.finish_turn(turn);
    }

    fn finish_turn(&mut self, turn: AgentResult) {
        self.record_turn(turn);
        self.check_work();
    }

    fn remove_workspace_path(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.execution.directory.display()), "")
    }

    /// Retains the report of an earlier turn if a gate has removed the file.
    fn read_report(&mut self) {
        let Some(mut report) = self.result_file.as_ref().and_then(ResultFile::read_report) else { return };
        report.sanitize(&|text| self.remove_workspace_path(&self.context.redactor.redact(text)));
        for problem in &report.problems {
            self.spec.log.write_message(&format!("{RESULT_FILE_VARIABLE}: {problem}"));
        }
        self.result.report = report;
    }

    /// The cost of `turn` includes the earlier turns.
    fn record_turn(&mut self, turn: AgentResult) {
        self.read_report();
        let status = match (JobStatus::from(turn.exit), self.result.report.status) {
            (JobStatus::Done | JobStatus::Failed, Some(ReportStatus::NeedsHuman)) => JobStatus::NeedsHuman,
            (status, _) => status,
        };
        let message = self.remove_workspace_path(&turn.text);
        if self.messages.last() != Some(&message) {
            self.messages.push(message);
        }
        (self.result.status, self.result.cost) = (status, turn.cost);
        self.result.summary = self.messages.join("\n\n").trim().into();
        // An answer given after a wind-down request may be incomplete, so it is discarded.
        self.result.structured_output = turn.structured_output.filter(|_| status == JobStatus::Done);
    }

    fn check_work(&mut self) {
        if let Err(error) = self.snapshot_and_run_gates() {
            record_error(&mut self.result, &error, self.spec.log, self.execution.cancellation);
        }
    }

    /// The snapshot precedes the gates, so that files they write are not committed. If it fails, earlier holds remain.
    fn snapshot_and_run_gates(&mut self) -> Result<()> {
        let Self { context, spec, result, workspace, .. } = self;
        let mut snapshot =
            if spec.takes_snapshot { workspace.take_snapshot(result)? } else { SnapshotStatus::default() };
        let was_preempted =
            matches!(result.status, JobStatus::Braked { .. } | JobStatus::Interrupted | JobStatus::AgentUnavailable);
        if self.has_returned_holds && !was_preempted {
            hold::escalate_holds(&mut snapshot.holds);
        }
        // The handoff of an unfinished retry keeps the gate that failed.
        if result.status == JobStatus::Done || !snapshot.holds.is_empty() {
            result.gates.clear();
        }
        (result.holds, result.ignored_new_paths) = (snapshot.holds, snapshot.ignored_new_paths);
        record_conflicts(result, &snapshot.unresolved_conflicts);
        record_backup_notes(result, &snapshot.backup_notes);
        let has_gates = spec.runs_gates && !context.config.agent.gates.is_empty();
        if !result.holds.is_empty() {
            spec.log.write_message(&format!("the work is held:\n{}", hold::format_holds(&result.holds)));
        } else if has_gates && result.status == JobStatus::Done && !snapshot.is_empty {
            workspace.save_checkpoint(result)?;
            let needs_setup = !context.config.agent.setup.is_empty() && workspace.remove_modified_packages()?;
            gates::run_gates(AgentRunner::new(context), self.execution, needs_setup, result)?;
        }
        Ok(())
    }
}

fn record_conflicts(result: &mut JobResult, unresolved_conflicts: &[String]) {
    if result.status == JobStatus::Done && !unresolved_conflicts.is_empty() {
        let paths = unresolved_conflicts[..unresolved_conflicts.len().min(MAX_REPORTED_CONFLICTS)].join(", ");
        result.status = JobStatus::Failed;
        result.summary = format!("Conflicts remain in {paths}.\n\n{}", result.summary);
    }
}
