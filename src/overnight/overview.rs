//! Text summaries of a run, shared by the status output, the report and notifications.

use serde::Serialize;

use crate::domain::{
    budget::UNREPORTED_LABEL,
    council::verdict::ReviewStatus,
    model::{TimeZone, time},
    overnight::{OvernightRun, RunBudget, RunLimit, StopCause, TaskId, TaskStatus},
    text,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskState {
    Done,
    #[serde(rename = "in-hand")]
    InProgress,
    Open,
    Blocked,
    OutOfAttempts,
    #[serde(rename = "parked")]
    NeedsInput,
}

#[derive(Debug, Clone, Serialize)]
pub struct TaskRow<'a> {
    pub id: &'a TaskId,
    pub title: String,
    pub state: TaskState,
    /// The reason for `state`. May be empty.
    #[serde(rename = "why")]
    pub reason: String,
    pub note: &'a str,
}

/// The first line of a report.
pub fn format_headline(run: &OvernightRun, timezone: TimeZone) -> String {
    let is_unreviewed = run.verdicts.last().is_none_or(|verdict| verdict.status == ReviewStatus::Unreviewed);
    match &run.stop_cause {
        Some(StopCause::Met) => "Objective met, by the council's verdict".into(),
        Some(StopCause::Usage { until }) => {
            format!("Not finished: the usage brake holds it until {}", time::format_local_time(*until, timezone))
        }
        Some(StopCause::Outage { until, message: reason }) => {
            format!(
                "Not finished: it cannot work, and tries again {} ({reason})",
                time::format_local_time(*until, timezone)
            )
        }
        Some(StopCause::Ceiling { message, until: Some(until), .. }) => {
            format!("Not finished: {message}, so it sleeps until {}", time::format_local_time(*until, timezone))
        }
        Some(StopCause::Ceiling { message, until: None, .. }) => format!("Not finished: {message}"),
        Some(StopCause::Paused) => "Not finished: paused".into(),
        Some(StopCause::NeedsInput) => "Not finished: nothing can proceed without you".into(),
        Some(StopCause::Limit { limit }) => {
            let prefix = match (limit, is_unreviewed) {
                (RunLimit::Rounds, true) => "Unreviewed",
                (RunLimit::Rounds, false) => "Objective not met",
                _ => "Not finished",
            };
            format!("{prefix}: {} ({})", limit.exceeded_message(), limit.key())
        }
        Some(StopCause::Aborted) => "Not finished: aborted".into(),
        None if run.phase.is_before_go() => "Not started".into(),
        None => "Not finished: in progress".into(),
    }
}

pub fn format_progress(run: &OvernightRun) -> String {
    let needs_input = Some(run.count_tasks(TaskStatus::NeedsInput))
        .filter(|needs_input| *needs_input > 0)
        .map(|needs_input| format!(", {needs_input} parked"));
    format!(
        "{} of {} done{}",
        run.count_tasks(TaskStatus::Done),
        text::pluralize(run.progress.len(), "task"),
        needs_input.unwrap_or_default()
    )
}

/// Formats the limits in `budget`.
pub fn format_limits(budget: &RunBudget) -> String {
    format!(
        "{} per task, {}, {}, {} in all; winds down at {} usage and stops at {}",
        text::pluralize(budget.attempts_per_task, "attempt"),
        text::pluralize(budget.council_rounds, "council round"),
        budget.usd.map_or("no dollar ceiling".into(), |usd| usd.to_string()),
        time::format_duration(budget.stop_after_days.to_time_delta()),
        budget.brake_at.min(budget.hard_at),
        budget.hard_at,
    )
}

pub fn format_cost(run: &OvernightRun) -> String {
    let mut cost = format!("{} reported by agents, at list prices", run.reported_cost);
    if !run.unsettled_cost.is_zero() {
        cost += &format!(", and {} {UNREPORTED_LABEL}", run.unsettled_cost);
    }
    if run.has_had_session {
        cost += "; the session's own cost is not included";
    }
    cost
}

pub fn list_task_rows<'a>(run: &'a OvernightRun, budget: &RunBudget) -> Vec<TaskRow<'a>> {
    let build_row = |(index, blocker): (usize, Option<usize>)| {
        let (task, progress) = (&run.plan.tasks[index], &run.progress[index]);
        let format_attempts = || match (progress.failures, progress.interruptions) {
            (0, 0) => "not started".into(),
            (0, interruptions) => format!("interrupted {}", text::pluralize(interruptions, "time")),
            (failures, _) => text::pluralize(failures, "failed attempt"),
        };
        let (state, reason) = match (progress.status, blocker) {
            (TaskStatus::Done, _) => {
                (TaskState::Done, if task.is_checked { "checked off before the run" } else { "" }.into())
            }
            (TaskStatus::NeedsInput, _) => (TaskState::NeedsInput, String::new()),
            _ if run.current_task == Some(index) => (TaskState::InProgress, "in progress".into()),
            _ if run.is_out_of_attempts(index, budget) => {
                (TaskState::OutOfAttempts, format!("{}, and no more allowed", format_attempts()))
            }
            (_, Some(other)) => (TaskState::Blocked, format!("waits for {}", run.plan.tasks[other].id)),
            (_, None) => (TaskState::Open, format_attempts()),
        };
        TaskRow { id: &task.id, title: task.short_title(), state, reason, note: &progress.note }
    };
    run.blockers().enumerate().map(build_row).collect()
}
