//! State transitions of a run. Each returns events to append atomically, or an error with a hint.

use super::{
    Driver, OvernightRun, Phase, PlanTask, PreflightResults, RunBudget, RunEvent, RunLimit, RunSpec, StopCause, TaskId,
    TaskOutcome, TaskPlan, TaskStatus, task_summary::truncate_note,
};
use crate::domain::{
    budget::{BackoffPolicy, ReservationPolicy},
    council::verdict::CouncilVerdict,
    model::{Time, UserError},
    text,
};

type StepResult = Result<Vec<RunEvent>, UserError>;

#[derive(Debug, Clone, PartialEq)]
pub enum NextAction {
    Task(usize),
    Council,
    Stop(StopCause),
}

impl OvernightRun {
    /// Returns the next action for the user or the session.
    pub fn next_step_hint(&self) -> String {
        match (&self.stop_cause, self.phase) {
            (Some(StopCause::Ceiling { limit, until: None, .. }), _) => format!("raise {}, then `loop run resume`", limit.key()),
            (Some(StopCause::Usage { .. } | StopCause::Outage { .. } | StopCause::Ceiling { .. }), _) => {
                "it continues by itself; if its background process has exited, at a scheduled tick or with `loop run resume`".into()
            }
            (Some(StopCause::Paused), _) => "`loop run resume` continues it".into(),
            (Some(StopCause::NeedsInput), _) => {
                "answer with `loop run retry [TASK] --answer TEXT`, then `loop run resume`".into()
            }
            (Some(StopCause::Limit { limit: RunLimit::Attempts }), _) => {
                format!("`loop run retry`, or raise {} in STATE.json; then `loop run resume`", RunLimit::Attempts.key())
            }
            (Some(StopCause::Limit { limit }), _) => format!("raise {} in STATE.json, then `loop run resume`", limit.key()),
            (Some(StopCause::Aborted | StopCause::Met), _) => {
                "`loop run report` shows what it did, and `loop run new` starts another".into()
            }
            (None, Phase::Intake) => "give it tasks with `loop run plan FILE`, or go on to `loop run preflight`".into(),
            (None, Phase::Plan) => "check it with `loop run preflight`".into(),
            (None, Phase::Preflight) => match self.failing_checks().next() {
                Some(check) => format!("fix that and run `loop run preflight` again, or add `--waive {}`", check.name),
                None if self.is_preflight_headless => "start it with `loop run go --headless`".into(),
                None => "start it with `loop run go`".into(),
            },
            (None, _) => {
                "`loop run pause` stops it for now, and `loop run resume` continues it if its background process or session has exited".into()
            }
        }
    }

    pub fn ensure_allowed(&self, is_allowed: bool, action: &str) -> Result<(), UserError> {
        let build_error = || UserError::new(format!("cannot {action}: run {} is in {}", self.metadata.id, self.phase));
        is_allowed.then_some(()).ok_or_else(|| build_error().with_hint(self.next_step_hint()))
    }

    fn transition_to(&self, phase: Phase) -> Option<RunEvent> {
        (self.phase != phase).then_some(RunEvent::PhaseEntered(phase))
    }

    pub fn update_spec(&self, spec: RunSpec) -> StepResult {
        self.ensure_allowed(self.phase.is_before_go(), "change the brief")?;
        let preflight_reset = (self.phase == Phase::Preflight).then_some(RunEvent::PhaseEntered(Phase::Plan));
        Ok([RunEvent::SpecUpdated(spec)].into_iter().chain(preflight_reset).collect())
    }

    pub fn set_plan(&self, plan: TaskPlan) -> StepResult {
        self.ensure_allowed(self.phase.is_before_go(), "change the plan")?;
        Ok([RunEvent::PlanSet(plan)].into_iter().chain(self.transition_to(Phase::Plan)).collect())
    }

    pub fn record_preflight(&self, headless: bool, checks: PreflightResults) -> StepResult {
        self.ensure_allowed(matches!(self.phase, Phase::Plan | Phase::Preflight), "run the preflight")?;
        Ok(self
            .transition_to(Phase::Preflight)
            .into_iter()
            .chain([RunEvent::PreflightCompleted { headless, checks }])
            .collect())
    }

    pub fn waive_checks(&self, names: &[String]) -> StepResult {
        let waive_check =
            |name: &String| match self.checks.iter().find(|check| check.name.eq_ignore_ascii_case(name.trim())) {
                Some(check) => Ok(RunEvent::CheckWaived(check.name.clone())),
                None => Err(UserError::new(format!("the preflight has no check {name:?}"))
                    .with_hint("PREFLIGHT.md has their names")),
            };
        names.iter().map(waive_check).collect()
    }

    pub fn start(&self, driver: Driver) -> StepResult {
        self.ensure_allowed(self.phase == Phase::Preflight, "go")?;
        let failures: Vec<_> =
            self.failing_checks().map(|check| format!("{}: {}", check.name, check.message)).collect();
        if !failures.is_empty() {
            return Err(UserError::new(format!("cannot go: NEEDS-HUMAN {}", failures.join("; ")))
                .with_hint(self.next_step_hint()));
        }
        Ok(vec![
            RunEvent::PhaseEntered(Phase::Go),
            RunEvent::DriverAssigned(driver),
            RunEvent::PhaseEntered(Phase::Work),
        ])
    }

    /// Returns the next action, ignoring the brake.
    pub fn next_action(&self, budget: &RunBudget, now: Time) -> NextAction {
        let limit = |limit| NextAction::Stop(StopCause::Limit { limit });
        let all_done = self.count_tasks(TaskStatus::Done) == self.progress.len();
        if self.deadline(budget).is_some_and(|deadline| now >= deadline) {
            return limit(RunLimit::Deadline);
        }
        if ReservationPolicy::UNCAPPED.compute_remainder(&self.build_account(budget)).is_err() {
            return limit(RunLimit::Cost);
        }
        // Gap tasks are not started if no council round remains to review them.
        if self.verdicts.len() >= budget.council_rounds as usize && (all_done || !self.verdicts.is_empty()) {
            return limit(RunLimit::Rounds);
        }
        let is_ready = |(index, blocker): &(usize, Option<usize>)| {
            blocker.is_none()
                && self.progress[*index].status == TaskStatus::Open
                && !self.is_out_of_attempts(*index, budget)
        };
        match self.blockers().enumerate().find(is_ready) {
            Some((task, _)) => NextAction::Task(task),
            None if all_done => NextAction::Council,
            None if self.count_tasks(TaskStatus::NeedsInput) > 0 => NextAction::Stop(StopCause::NeedsInput),
            None => limit(RunLimit::Attempts),
        }
    }

    /// Starts the next action, or winds down. `braked_until` is set while the brake is engaged.
    pub fn advance(&self, budget: &RunBudget, braked_until: Option<Time>, now: Time) -> Vec<RunEvent> {
        if !self.phase.is_working() || self.current_task.is_some() {
            return vec![];
        }
        match (self.next_action(budget, now), braked_until) {
            (NextAction::Stop(stop_cause), _) => self.wind_down(stop_cause),
            (_, Some(until)) => self.sleep(StopCause::Usage { until }, budget),
            (NextAction::Task(task), None) => vec![RunEvent::TaskStarted(task)],
            (NextAction::Council, None) if self.phase == Phase::Council => vec![],
            (NextAction::Council, None) => {
                vec![RunEvent::PhaseEntered(Phase::Winddown), RunEvent::PhaseEntered(Phase::Council)]
            }
        }
    }

    fn wind_down(&self, stop_cause: StopCause) -> Vec<RunEvent> {
        let wind_down_event = self.phase.is_working().then_some(RunEvent::PhaseEntered(Phase::Winddown));
        let final_phase_event = self.transition_to(stop_cause.phase());
        wind_down_event.into_iter().chain([RunEvent::Stopped(stop_cause)]).chain(final_phase_event).collect()
    }

    /// Puts the run to sleep. If the wake time is not before the deadline, stops at the deadline limit immediately
    /// instead.
    pub fn sleep(&self, stop_cause: StopCause, budget: &RunBudget) -> Vec<RunEvent> {
        match (stop_cause.wake_at(), self.deadline(budget)) {
            _ if !self.phase.is_working() => vec![],
            (Some(wake), Some(deadline)) if wake >= deadline => {
                self.wind_down(StopCause::Limit { limit: RunLimit::Deadline })
            }
            _ => self.wind_down(stop_cause),
        }
    }

    pub fn back_off(&self, reason: &str, budget: &RunBudget, now: Time) -> Vec<RunEvent> {
        let until = now + BackoffPolicy::OVERNIGHT_RUN.compute_delay(self.consecutive_outages);
        self.sleep(StopCause::Outage { until, message: truncate_note(reason) }, budget)
    }

    /// Records the outcome of `task`. Idempotent, and also valid after a pause.
    pub fn end_task(&self, task: usize, outcome: TaskOutcome, note: &str) -> StepResult {
        match (self.current_task, self.progress[task].status, outcome) {
            (Some(current), ..) if current == task => {
                Ok(vec![RunEvent::TaskEnded { task, outcome, note: truncate_note(note) }])
            }
            (_, TaskStatus::Done, TaskOutcome::Done) | (_, TaskStatus::NeedsInput, TaskOutcome::NeedsInput) => {
                Ok(vec![])
            }
            _ => Err(UserError::new(format!("{} is not the task in progress", self.plan.tasks[task].id))
                .with_hint("`loop run next` shows the current task")),
        }
    }

    pub fn record_verdict(&self, verdict: CouncilVerdict) -> Vec<RunEvent> {
        if self.phase != Phase::Council {
            return vec![];
        }
        let max_task_number = self.plan.tasks.iter().map(|task| task.id.number()).max().unwrap_or(0);
        let section = format!("A gap that the council found in round {}", self.verdicts.len() + 1);
        let to_task = |(number, gap): (usize, &String)| PlanTask {
            id: TaskId::from_number(number),
            text: gap.clone(),
            section: section.clone(),
            ..PlanTask::default()
        };
        let gaps: Vec<_> = (max_task_number + 1..).zip(&verdict.gaps).map(to_task).collect();
        let follow_up_events = match (verdict.is_met(), gaps.is_empty()) {
            (true, _) => vec![RunEvent::Stopped(StopCause::Met), RunEvent::PhaseEntered(Phase::Done)],
            (false, true) => vec![],
            (false, false) => vec![RunEvent::TasksAdded(gaps), RunEvent::PhaseEntered(Phase::Work)],
        };
        [vec![RunEvent::ReviewFinished(verdict)], follow_up_events].concat()
    }

    pub fn pause(&self) -> StepResult {
        self.ensure_allowed(self.phase.is_working() || self.phase == Phase::Sleep, "pause")?;
        Ok(self.wind_down(StopCause::Paused))
    }

    pub fn abort(&self) -> StepResult {
        self.ensure_allowed(!self.phase.is_finished(), "abort")?;
        Ok(self.wind_down(StopCause::Aborted))
    }

    /// The caller must ensure that no other driver is running.
    pub fn resume(&self, driver: Driver, budget: &RunBudget, now: Time) -> StepResult {
        self.ensure_allowed(
            !self.phase.is_before_go() && !matches!(self.stop_cause, Some(StopCause::Aborted | StopCause::Met)),
            "resume",
        )?;
        if self.stop_cause.clone().map(NextAction::Stop) == Some(self.next_action(budget, now)) {
            self.ensure_allowed(false, "resume while nothing can proceed")?;
        }
        let note = "It was interrupted. Part of its work may be there already.";
        let interruption_event = self.current_task.map(|task| RunEvent::TaskEnded {
            task,
            outcome: TaskOutcome::Interrupted,
            note: note.into(),
        });
        let wake_events =
            [Phase::Resume, Phase::Work].map(RunEvent::PhaseEntered).into_iter().filter(|_| self.stop_cause.is_some());
        Ok(interruption_event.into_iter().chain([RunEvent::DriverAssigned(driver)]).chain(wake_events).collect())
    }

    /// Resets the attempts of `only_task`, or of all tasks that need input or are out of attempts.
    pub fn retry_tasks(&self, only_task: Option<usize>, answer: Option<&str>, budget: &RunBudget) -> StepResult {
        self.ensure_allowed(!matches!(self.stop_cause, Some(StopCause::Aborted | StopCause::Met)), "retry")?;
        let is_retryable = |task: &usize| {
            self.progress[*task].status == TaskStatus::NeedsInput || self.is_out_of_attempts(*task, budget)
        };
        let retryable = (0..self.progress.len())
            .filter(|task| only_task.is_none_or(|only_task| only_task == *task))
            .filter(is_retryable);
        let events: Vec<_> = retryable
            .map(|task| RunEvent::TaskRetried { task, answer: answer.map(text::strip_control_chars) })
            .collect();
        if events.is_empty() {
            let subject = only_task.map_or("no task is".into(), |task| format!("{} is not", self.plan.tasks[task].id));
            return Err(UserError::new(format!("{subject} parked or out of attempts"))
                .with_hint("`loop run status` shows those that are"));
        }
        Ok(events)
    }
}
