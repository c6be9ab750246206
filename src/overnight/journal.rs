//! The append-only files `JOURNAL.md` and `lessons.md`. Only their tails are ever read.

use std::io::Write;

use anyhow::Result;
use chrono::SecondsFormat;

use super::{RunDirectory, overview};
use crate::{
    domain::{
        model::{Time, TimeZone},
        overnight::{Driver, OvernightRun, RunEvent, TaskOutcome},
        text,
    },
    os::files,
};

const LESSONS_FILE: &str = "lessons.md";
/// Size of the tail of `lessons.md` that each task prompt includes.
const MAX_LESSONS_BYTES: u64 = 8_000;

fn append_to_file(directory: &RunDirectory, name: &str, lines: &str) -> Result<()> {
    Ok(files::open_append(&directory.file(name))?.write_all(lines.as_bytes())?)
}

pub fn append_lesson(directory: &RunDirectory, lesson: Option<&str>) -> Result<()> {
    let existing = read_lessons(directory)?;
    let line = lesson.filter(|lesson| !existing.contains(lesson)).map(|lesson| format!("- {lesson}\n"));
    append_to_file(directory, LESSONS_FILE, &line.unwrap_or_default())
}

pub fn read_lessons(directory: &RunDirectory) -> Result<String> {
    Ok(files::read_tail(&directory.file(LESSONS_FILE), MAX_LESSONS_BYTES)?.trim_start_matches('\u{feff}').trim().into())
}

pub fn append_entries(directory: &RunDirectory, timestamp: Time, entries: &[String]) -> Result<()> {
    let timestamp = timestamp.to_rfc3339_opts(SecondsFormat::Secs, true);
    append_to_file(
        directory,
        "JOURNAL.md",
        &entries.iter().map(|entry| format!("- {timestamp} {entry}\n")).collect::<String>(),
    )
}

/// Formats the journal line for `event`, which has been applied to `run`. Returns `None` for events that are not
/// journaled.
pub fn format_entry(run: &OvernightRun, event: &RunEvent, timezone: TimeZone) -> Option<String> {
    let id = |task: &usize| &run.plan.tasks[*task].id;
    let entry = match event {
        RunEvent::Created(metadata) => format!("INTAKE of run {}", metadata.id),
        RunEvent::SpecUpdated(spec) => format!("Objective: {}", text::truncate_chars(&spec.objective, 200)),
        RunEvent::PlanSet(plan) => format!("Planned {}", text::pluralize(plan.tasks.len(), "task")),
        RunEvent::PreflightCompleted { checks, .. } => {
            format!(
                "Passed {} of {} checks",
                checks.iter().filter(|check| check.remedy.is_none()).count(),
                checks.len()
            )
        }
        RunEvent::CheckWaived(name) => format!("Waived {name}"),
        RunEvent::PhaseEntered(phase) => phase.to_string(),
        RunEvent::DriverAssigned(Driver::Headless) => "Running headless".into(),
        RunEvent::DriverAssigned(Driver::Session(session)) => format!("Running in session {}", session.id),
        RunEvent::BranchSet { branch, .. } => format!("Working on the branch {branch}"),
        RunEvent::TaskStarted(task) => format!("{} started: {}", id(task), run.plan.tasks[*task].short_title()),
        RunEvent::TaskEnded { task, outcome, note } => {
            let outcome_text = match outcome {
                TaskOutcome::Done => "done",
                TaskOutcome::Failed => "failed",
                TaskOutcome::NeedsInput => "parked",
                TaskOutcome::Interrupted => "interrupted",
                TaskOutcome::Outage => "could not run",
            };
            format!("{} {outcome_text}{}{note}", id(task), if note.is_empty() { "" } else { ": " })
        }
        RunEvent::TaskRetried { task, .. } => format!("{} has fresh attempts", id(task)),
        RunEvent::BudgetReserved(_) | RunEvent::CostSettled(_) => return None,
        RunEvent::ReviewerFinished { result, .. } => {
            let refuted = result.finding.as_ref()?.refuted;
            format!("{} {}", result.role, if refuted { "refuted it" } else { "could not refute it" })
        }
        RunEvent::ReviewFinished(verdict) => {
            format!("Round {} of the council: {}", run.verdicts.len(), verdict.summary)
        }
        RunEvent::TasksAdded(tasks) => format!("Added {} for the gaps", text::pluralize(tasks.len(), "task")),
        RunEvent::Stopped(_) => overview::format_headline(run, timezone),
    };
    Some(text::to_single_line(&entry))
}
