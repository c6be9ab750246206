//! The state of a run, built from its events, and queries on that state.

use serde::Serialize;

use super::{
    ClaudeSession, Driver, Phase, PreflightResults, RunBudget, RunEvent, RunMetadata, RunSpec, StopCause, TaskId,
    TaskOutcome, TaskPlan,
};
use crate::domain::{
    budget::{CostAccount, Limit, Reservation, Spending},
    council::verdict::{CouncilVerdict, ReviewerResult},
    model::{Oid, Time, Usd, UserError, diagnostic::Diagnostic},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskStatus {
    #[default]
    Open,
    Done,
    #[serde(rename = "parked")]
    NeedsInput,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct TaskProgress {
    pub status: TaskStatus,
    pub failures: u32,
    pub interruptions: u32,
    /// The task's summary, its question, or how its last attempt ended.
    pub note: String,
    /// The user's answer from `loop run retry --answer`.
    pub answer: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct OvernightRun {
    pub metadata: RunMetadata,
    pub spec: RunSpec,
    pub phase: Phase,
    pub plan: TaskPlan,
    /// One for each task of the plan.
    pub progress: Vec<TaskProgress>,
    /// Index of the task in progress.
    pub current_task: Option<usize>,
    /// Index of the last task that ended, whose changes are committed next. Cleared when the council starts.
    pub previous_task: Option<usize>,
    pub checks: PreflightResults,
    pub is_preflight_headless: bool,
    pub waived_checks: Vec<String>,
    pub driver: Option<Driver>,
    pub has_had_session: bool,
    pub branch: Option<String>,
    pub base: Option<Oid>,
    pub stop_cause: Option<StopCause>,
    pub started_at: Option<Time>,
    pub updated_at: Time,
    pub reported_cost: Usd,
    /// The sum of the reservations of jobs that have not reported a cost.
    pub unsettled_cost: Usd,
    last_reservation: Reservation,
    reviewer_results: Vec<(Option<Oid>, ReviewerResult)>,
    pub verdicts: Vec<CouncilVerdict>,
    /// The wake time of each sleep caused by the usage brake.
    pub brake_wake_times: Vec<Time>,
    pub consecutive_outages: u32,
}

impl OvernightRun {
    /// Applies `event`. Fails if it is invalid in the current state.
    pub fn apply_event(&mut self, timestamp: Time, event: RunEvent) -> Result<(), String> {
        self.updated_at = timestamp;
        match event {
            RunEvent::Created(metadata) => self.metadata = metadata,
            RunEvent::SpecUpdated(spec) => self.spec = spec,
            RunEvent::PlanSet(plan) => {
                (self.progress, self.checks, self.waived_checks) = Default::default();
                self.plan = plan;
                self.track_new_tasks()?;
            }
            RunEvent::TasksAdded(tasks) => {
                self.plan.tasks.extend(tasks);
                self.track_new_tasks()?;
            }
            RunEvent::PreflightCompleted { headless, checks } => {
                (self.is_preflight_headless, self.checks) = (headless, checks)
            }
            RunEvent::CheckWaived(name) => self.waived_checks.push(name),
            RunEvent::PhaseEntered(phase) if !self.phase.can_transition_to(phase) => {
                return Err(format!("invalid phase transition from {} to {phase}", self.phase));
            }
            RunEvent::PhaseEntered(phase) => {
                self.phase = phase;
                self.previous_task.take_if(|_| phase == Phase::Council);
                self.stop_cause.take_if(|_| phase == Phase::Resume);
                self.started_at = self.started_at.or((phase == Phase::Go).then_some(timestamp));
            }
            RunEvent::DriverAssigned(driver) => {
                self.has_had_session |= driver.session().is_some();
                self.driver = Some(driver);
            }
            RunEvent::BranchSet { branch, base } => (self.branch, self.base) = (Some(branch), Some(base)),
            RunEvent::TaskStarted(task) => self.current_task = self.task_progress_mut(task).map(|_| Some(task))?,
            RunEvent::TaskEnded { task, outcome, note } => self.record_task_outcome(task, outcome, note)?,
            RunEvent::TaskRetried { task, answer } => {
                let progress = self.task_progress_mut(task)?;
                let answer = answer.or(progress.answer.take());
                *progress =
                    TaskProgress { note: std::mem::take(&mut progress.note), answer, ..TaskProgress::default() };
            }
            RunEvent::BudgetReserved(cost_limit) => {
                self.last_reservation = Reservation { cost_limit };
                self.unsettled_cost += self.last_reservation.settle(None).settled;
            }
            RunEvent::CostSettled(cost) => {
                let reservation = std::mem::take(&mut self.last_reservation);
                self.unsettled_cost = self.unsettled_cost - reservation.settle(None).settled;
                self.reported_cost += cost;
            }
            RunEvent::ReviewerFinished { head, result } => {
                self.consecutive_outages = 0;
                self.reviewer_results.push((head, result));
            }
            RunEvent::ReviewFinished(verdict) => {
                // Gaps can be closed without a new commit, so the same commit must be reviewed again.
                self.reviewer_results.retain(|_| verdict.gaps.is_empty());
                self.verdicts.push(verdict);
            }
            RunEvent::Stopped(stop_cause) => {
                self.brake_wake_times
                    .extend(stop_cause.wake_at().filter(|_| matches!(stop_cause, StopCause::Usage { .. })));
                self.brake_wake_times.dedup();
                self.consecutive_outages += u32::from(matches!(stop_cause, StopCause::Outage { .. }));
                self.stop_cause = Some(stop_cause);
            }
        }
        Ok(())
    }

    fn track_new_tasks(&mut self) -> Result<(), String> {
        for task in &self.plan.tasks[self.progress.len()..] {
            if task.depends_on.iter().any(|other| *other >= self.plan.tasks.len()) {
                return Err(format!("{} depends on a task that does not exist", task.id));
            }
            let status = if task.is_checked { TaskStatus::Done } else { TaskStatus::Open };
            self.progress.push(TaskProgress { status, ..TaskProgress::default() });
        }
        Ok(())
    }

    fn task_progress_mut(&mut self, task: usize) -> Result<&mut TaskProgress, String> {
        self.progress.get_mut(task).ok_or_else(|| format!("the plan has no task number {task}"))
    }

    fn record_task_outcome(&mut self, task: usize, outcome: TaskOutcome, note: String) -> Result<(), String> {
        (self.current_task, self.previous_task) = (None, Some(task));
        if matches!(outcome, TaskOutcome::Done | TaskOutcome::Failed | TaskOutcome::NeedsInput) {
            self.consecutive_outages = 0;
        }
        let progress = self.task_progress_mut(task)?;
        match outcome {
            TaskOutcome::Done => progress.status = TaskStatus::Done,
            TaskOutcome::NeedsInput => progress.status = TaskStatus::NeedsInput,
            TaskOutcome::Failed => progress.failures += 1,
            TaskOutcome::Interrupted => progress.interruptions += 1,
            TaskOutcome::Outage => return Ok(()),
        }
        progress.note = note;
        Ok(())
    }

    pub fn find_task_index(&self, id: &str) -> Result<usize, UserError> {
        let requested_id = TaskId::parse(id.trim());
        let index = requested_id
            .and_then(|requested_id| self.plan.tasks.iter().position(|task| task.id.is_equivalent(&requested_id)));
        index.ok_or_else(|| {
            UserError::new(format!("the plan has no task {id:?}")).with_hint("`loop run status` shows its tasks")
        })
    }

    pub fn count_tasks(&self, status: TaskStatus) -> usize {
        self.progress.iter().filter(|progress| progress.status == status).count()
    }

    pub fn is_out_of_attempts(&self, task: usize, budget: &RunBudget) -> bool {
        let progress = &self.progress[task];
        progress.status == TaskStatus::Open
            && (progress.failures >= budget.attempts_per_task
                || progress.interruptions >= budget.max_interruptions_per_task())
    }

    /// Yields, for each task, the index of an unfinished task that it depends on, if any.
    pub fn blockers(&self) -> impl Iterator<Item = Option<usize>> {
        let (tasks, is_unfinished) =
            (&self.plan.tasks, |index: &usize| self.progress[*index].status != TaskStatus::Done);
        let foundation = (0..tasks.len()).filter(is_unfinished).find(|index| tasks[*index].is_foundation);
        tasks.iter().map(move |task| {
            task.depends_on
                .iter()
                .copied()
                .find(is_unfinished)
                .or(foundation.filter(|index| tasks[*index].stage < task.stage))
        })
    }

    pub fn failing_checks(&self) -> impl Iterator<Item = &Diagnostic> {
        self.checks.iter().filter(|check| check.is_blocking() && !self.has_waived(&check.name))
    }

    pub fn has_waived(&self, check: &str) -> bool {
        self.waived_checks.iter().any(|name| name == check)
    }

    pub fn reviewer_results_for(&self, head: Option<&Oid>) -> Vec<ReviewerResult> {
        self.reviewer_results
            .iter()
            .filter(|(reviewed_head, _)| reviewed_head.as_ref() == head)
            .map(|(_, result)| result.clone())
            .collect()
    }

    pub fn total_cost(&self) -> Usd {
        self.reported_cost + self.unsettled_cost
    }

    pub fn build_account(&self, budget: &RunBudget) -> CostAccount {
        CostAccount::new(Limit::Run, budget.usd, Spending::from_settled(self.total_cost()))
    }

    pub fn deadline(&self, budget: &RunBudget) -> Option<Time> {
        self.started_at.map(|start| start + budget.stop_after_days.to_time_delta())
    }

    pub fn session(&self) -> Option<&ClaudeSession> {
        self.driver.as_ref()?.session()
    }

    pub fn wake_at(&self) -> Option<Time> {
        self.stop_cause.as_ref()?.wake_at()
    }

    /// Returns true if the run is working, or will resume without user action.
    pub fn is_active(&self) -> bool {
        self.phase.is_working() || self.wake_at().is_some()
    }
}
