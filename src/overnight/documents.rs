//! Renders `BRIEF.md`, `PREFLIGHT.md`, task prompts and the council's objective.

use anyhow::Result;
use serde_json::{Value, json};

use super::{RunHandle, RunStatusFile, journal, report};
use crate::{
    domain::{
        overnight::{OvernightRun, Phase, RunEvent, TaskStatus},
        text::{self, template::render_built_in as render},
    },
    os::files::{self, Durability},
};

const WORKER_RULES: &str = include_str!("../../skill/skills/aperture/references/rules.md");
/// A task prompt includes the summaries of up to this many dependencies, and of `MAX_PRECEDING_SUMMARIES` preceding
/// tasks.
const MAX_DEPENDENCY_SUMMARIES: usize = 40;
const MAX_PRECEDING_SUMMARIES: usize = 3;
const MAX_TASKS_FOR_COUNCIL: usize = 200;

/// Renders the objective, success criteria and constraints for workers and the council.
pub fn render_spec(run: &OvernightRun) -> String {
    render("brief.md", include_str!("templates/brief.md"), &run.spec).trim_end().into()
}

/// Renders the specification, the plan and the user's answers. Task summaries are omitted because they are unverified.
pub fn render_review_objective(run: &OvernightRun) -> String {
    let task_lines = run.plan.tasks.iter().zip(&run.progress).take(MAX_TASKS_FOR_COUNCIL).map(|(task, progress)| {
        let answer =
            progress.answer.as_ref().map(|answer| format!(" (the user said: {})", text::to_single_line(answer)));
        format!("- {} {}{}\n", task.id, text::truncate_chars(task.title(), 300), answer.unwrap_or_default())
    });
    let omitted = run
        .plan
        .tasks
        .len()
        .checked_sub(MAX_TASKS_FOR_COUNCIL + 1)
        .map(|omitted| format!("- and {} more", omitted + 1));
    format!(
        "{}\n\n## The plan, all of it said to be done\n\n{}",
        render_spec(run),
        task_lines.chain(omitted).collect::<String>()
    )
}

pub(super) fn write_document(handle: &RunHandle, name: &str, contents: &str) -> Result<()> {
    files::write_atomic(&handle.directory().file(name), contents.as_bytes(), Durability::Cache)
}

/// Rewrites the documents that `events` made stale.
pub(super) fn update_documents(handle: &RunHandle, events: &[RunEvent], state: &RunStatusFile) -> Result<()> {
    let (run, has_event) = (handle.run(), |predicate: fn(&RunEvent) -> bool| events.iter().any(predicate));
    if has_event(|event| matches!(event, RunEvent::SpecUpdated(_) | RunEvent::PlanSet(_) | RunEvent::TasksAdded(_))) {
        let values = json!({
            "id": run.metadata.id, "brief": render_spec(run), "mode": run.spec.mode, "hours": run.spec.hours,
            "roles": run.spec.roles, "source": run.plan.source,
            "tasks": run.plan.tasks.iter().map(|task| json!({ "id": task.id, "text": task.text, "ticked": task.is_checked })).collect::<Value>(),
        });
        write_document(handle, "BRIEF.md", &render("brief-file.md", include_str!("templates/brief-file.md"), values))?;
    }
    if has_event(|event| matches!(event, RunEvent::PreflightCompleted { .. } | RunEvent::CheckWaived(_))) {
        let values = json!({ "id": run.metadata.id, "headless": run.is_preflight_headless, "checks": run.checks, "waived": run.waived_checks });
        write_document(
            handle,
            "PREFLIGHT.md",
            &render("preflight.md", include_str!("templates/preflight.md"), values),
        )?;
    }
    if run.stop_cause.is_some()
        || has_event(|event| {
            matches!(event, RunEvent::PhaseEntered(Phase::Go | Phase::Winddown) | RunEvent::ReviewFinished(_))
        })
    {
        report::write_report(handle, state)?;
    }
    Ok(())
}

/// Renders the complete prompt for the task at `index`.
pub(super) fn render_task_prompt(handle: &RunHandle, index: usize, state: &RunStatusFile) -> Result<String> {
    let run = handle.run();
    let (task, progress) = (&run.plan.tasks[index], &run.progress[index]);
    let has_summary =
        |other: &usize| run.progress[*other].status == TaskStatus::Done && !run.progress[*other].note.is_empty();
    let mut related_tasks: Vec<_> =
        task.depends_on.iter().copied().rev().filter(has_summary).take(MAX_DEPENDENCY_SUMMARIES).collect();
    related_tasks.extend((0..index).rev().filter(has_summary).take(MAX_PRECEDING_SUMMARIES));
    related_tasks.sort_unstable();
    related_tasks.dedup();
    let format_summary = |other: usize| {
        let task = &run.plan.tasks[other];
        format!("{} ({}): {}", task.id, task.short_title(), run.progress[other].note)
    };
    let Value::Object(autonomy) = json!(state.autonomy) else { unreachable!("Autonomy serializes to an object") };
    let values = json!({
        "task": { "id": task.id, "text": task.text, "section": task.section },
        "note": progress.note,
        "answer": progress.answer,
        "brief": render_spec(run),
        "digests": related_tasks.into_iter().map(format_summary).collect::<Vec<_>>(),
        "lessons": journal::read_lessons(handle.directory())?,
        "in_session": run.session().is_some(),
        "sandboxed": handle.context.config.sandbox.enabled,
        "branch": run.branch,
        "allowed": autonomy.iter().filter(|(_, allowed)| **allowed == true).map(|(name, _)| name).collect::<Vec<_>>(),
        "rules": WORKER_RULES,
    });
    Ok(render("task.md", include_str!("templates/task.md"), values))
}
