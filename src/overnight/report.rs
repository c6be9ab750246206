//! The morning report and the handoff file. Their facts come from the event log and git, never from a model.

use std::{borrow::Cow, fmt::Write, thread};

use anyhow::Result;
use serde_json::json;

use super::{
    RunHandle, RunStatusFile, documents, journal,
    overview::{self, TaskRow, TaskState},
    profiles,
};
use crate::{
    council,
    domain::{
        model::time,
        overnight::StopCause,
        text::{self, template},
    },
    os::{files, log_error::LogError},
};

pub const REPORT_FILE: &str = "MORNING-REPORT.md";
pub const HANDOFF_FILE: &str = "HANDOFF.md";
const NOTES_MARKER: &str = "<!-- What is written below this line is kept. -->";
const MAX_NOTES_BYTES: usize = 20_000;

/// Wraps an untrusted `line` in a code span if Markdown would parse a tag, a link or an image in it.
fn escape_markup(line: &str) -> Cow<'_, str> {
    let is_markup = line.contains('<') || (line.contains(']') && (line.contains("](") || line.contains("]:")));
    if is_markup { text::to_code_span(line).into() } else { line.into() }
}

/// Does not use a template, which for 1,000 tasks would take longer than the rest of a step.
fn append_task_sections(markdown: &mut String, tasks: &[TaskRow]) -> Result<()> {
    let get_heading = |task: &TaskRow| match task.state {
        TaskState::Done => "Done",
        TaskState::NeedsInput => "Parked for you",
        _ => "Not done",
    };
    for heading in ["Done", "Not done", "Parked for you"] {
        let section_tasks: Vec<_> = tasks.iter().filter(|task| get_heading(task) == heading).collect();
        write!(markdown, "\n## {heading}\n\n{}", if section_tasks.is_empty() { "Nothing.\n" } else { "" })?;
        for task in section_tasks {
            let reason = if task.reason.is_empty() { String::new() } else { format!(" *({})*", task.reason) };
            writeln!(markdown, "- **{}** {}{reason}", task.id, escape_markup(&task.title))?;
            if !task.note.is_empty() {
                writeln!(markdown, "  - {}", escape_markup(task.note))?;
            }
        }
    }
    Ok(())
}

/// Writes the report and the handoff file, and returns the report. The handoff also contains the full specification
/// and the lessons.
pub(super) fn write_report(handle: &RunHandle, state: &RunStatusFile) -> Result<String> {
    let (run, timezone) = (handle.run(), handle.timezone());
    let (headline, as_of) = (overview::format_headline(run, timezone), time::format_local_time(handle.now(), timezone));
    let header = format!(
        "# {}\n\nRun {}, as of {as_of}: {}.\n",
        escape_markup(&headline),
        run.metadata.id,
        overview::format_progress(run)
    );
    let lessons =
        Some(handle.redact(&journal::read_lessons(handle.directory())?)).filter(|lessons| !lessons.is_empty());
    let lessons =
        lessons.map(|lessons| format!("\n## Lessons\n\n{}\n", text::to_code_block(&lessons))).unwrap_or_default();
    let mut markdown = format!("{header}\n{}\n{lessons}", documents::render_spec(run));
    let introduction = header.len()..markdown.len();
    // The footer calls git, which takes as long as listing 1,000 tasks, so the two run in parallel.
    let footer = thread::scope(|scope| {
        let footer = scope.spawn(|| render_footer(handle, state));
        append_task_sections(&mut markdown, &overview::list_task_rows(run, &state.budget))
            .map(|()| footer.join().expect("the footer thread panicked"))
    })?;
    writeln!(markdown, "\n{}", footer.trim_end())?;
    documents::write_document(
        handle,
        HANDOFF_FILE,
        &format!("{markdown}\n{NOTES_MARKER}\n{}", read_handoff_notes(handle)),
    )?;
    markdown.replace_range(introduction, &format!("\n{}\n", text::to_code_block(&run.spec.objective)));
    documents::write_document(handle, REPORT_FILE, &markdown).map(|()| markdown)
}

/// Returns the text that an agent or the user appended to the handoff file, or replaced it with.
fn read_handoff_notes(handle: &RunHandle) -> String {
    let existing = files::read_text(&handle.directory().file(HANDOFF_FILE))
        .or_log("read the handoff notes")
        .flatten()
        .unwrap_or_default();
    let notes = existing.rsplit(NOTES_MARKER).next().unwrap_or_default();
    text::tail_bytes(&handle.redact(notes), MAX_NOTES_BYTES).trim_start().into()
}

fn render_footer(handle: &RunHandle, state: &RunStatusFile) -> String {
    let run = handle.run();
    let commits = run.base.as_ref().zip(run.branch.as_ref()).map(|(base, branch)| {
        let result = handle.git().list_branch_commits(&run.metadata.project, base, branch);
        result.unwrap_or_else(|error| vec![format!("They cannot be listed: {error:#}")])
    });
    let sanitize_line = |text: &str| escape_markup(&text::to_single_line(&handle.redact(text))).into_owned();
    let waived = run.checks.iter().filter(|check| check.remedy.is_some() && run.has_waived(&check.name));
    let values = json!({
        "rounds": run.verdicts.iter().map(council::render_verdict).collect::<Vec<_>>(),
        "waived": waived.map(|check| sanitize_line(&format!("{} ({})", check.name, check.message))).collect::<Vec<_>>(),
        "branch": run.branch,
        "base": run.base,
        "commits": commits.iter().flatten().map(|commit| sanitize_line(commit)).collect::<Vec<_>>(),
        "usage": format_usage_lines(handle, state),
        "how_to_continue": format_next_steps(handle),
    });
    template::render_built_in("closing.md", include_str!("templates/closing.md"), values)
}

fn format_usage_lines(handle: &RunHandle, state: &RunStatusFile) -> Vec<String> {
    let run = handle.run();
    let usage = profiles::assess_usage(handle, &state.budget).or_log("read the usage record");
    let windows = usage.iter().flat_map(|usage| [("Five-hour", usage.five_hour), ("Seven-day", usage.seven_day)]);
    let mut lines = vec![format!("Cost: {}", overview::format_cost(run))];
    lines.extend(windows.filter_map(|(name, window)| {
        let reading = window?.reading;
        Some(format!(
            "{name} window: {}, resets {}",
            reading.percent,
            time::format_local_time(reading.resets_at, handle.timezone())
        ))
    }));
    lines.extend(usage.filter(|usage| usage.decision.until().is_some()).map(|usage| format!("Brake: {usage}")));
    lines.extend(run.started_at.map(|start| {
        let estimate = run.spec.hours.map(|hours| format!(" (estimated: {hours}h)")).unwrap_or_default();
        let sleeps = text::pluralize(run.brake_wake_times.len(), "sleep");
        format!(
            "Time: {} since the go{estimate}, with {sleeps} for the brake",
            time::format_duration(run.updated_at - start)
        )
    }));
    lines.push(format!("Limits: {}", overview::format_limits(&state.budget)));
    lines
}

fn format_next_steps(handle: &RunHandle) -> Vec<String> {
    let (run, workspace) = (handle.run(), handle.workspace_path());
    let format_path = |path: &std::path::Path| text::to_code_span(&path.to_string_lossy());
    let mut lines = Vec::new();
    if !matches!(run.stop_cause, Some(StopCause::Met | StopCause::Aborted)) {
        lines.push(format!("In {}, {}.", format_path(&run.metadata.project), run.next_step_hint()));
    }
    if let Some((base, branch)) = run.base.as_ref().zip(run.branch.as_ref()) {
        lines.push(format!("Review the work with `git diff {:.10} {branch}`.", base.0));
        lines.push(format!("Take it, from your own branch, with `git merge {branch}`."));
        lines.extend(workspace.exists().then(|| format!("Its workspace is {}.", format_path(&workspace))));
    }
    lines.push(format!("Every step is in {}.", format_path(&handle.directory().file("JOURNAL.md"))));
    lines
}
