//! Terminal output for overnight runs.

pub mod json;

use super::{
    doctor,
    terminal::{BOLD, DIM, ERROR, SUCCESS, WARN, apply_style, render_bar},
};
use crate::{
    app::overnight::status::RunStatus,
    domain::{
        model::{TimeZone, diagnostic::DiagnosticLevel, time},
        overnight::{Driver, OvernightRun, Phase, StopCause},
        text,
    },
    overnight::{
        RunListing,
        overview::{self, TaskState},
    },
};

const MAX_TASKS_SHOWN: usize = 12;

fn format_row(label: &str, value: impl std::fmt::Display) -> String {
    format!("  {}  {value}", apply_style(DIM, format_args!("{label:<7}")))
}

fn format_phase(listing: &RunListing) -> String {
    let style = match (listing.state.phase, listing.state.needs_attention()) {
        (Phase::Done, _) => SUCCESS,
        (Phase::Aborted, _) => ERROR,
        (_, true) => WARN,
        _ => BOLD,
    };
    apply_style(style, listing.state.phase)
}

fn format_plan(run: &OvernightRun) -> String {
    match (run.plan.tasks.len(), run.plan.source.as_str()) {
        (0, _) => "none yet".into(),
        (_, "") => "the objective, as one task".into(),
        (task_count, source) => {
            format!("{} from {}", text::pluralize(task_count, "task"), text::to_single_line(source))
        }
    }
}

/// The output of `loop run new`, `brief` and `plan`.
pub fn render_intake(run: &OvernightRun) -> String {
    let title = format!("Run {} is in {}", apply_style(BOLD, &run.metadata.id), run.phase);
    [title, format_row("Plan", format_plan(run)), format_row("Next", run.next_step_hint())].join("\n")
}

pub fn render_preflight(RunStatus { run, listing, .. }: &RunStatus) -> String {
    let mode = if run.is_preflight_headless { "headless" } else { "in this session" };
    let mut lines = vec![format!("Preflight of run {}, {mode}\n", apply_style(BOLD, &run.metadata.id))];
    let rows = run.checks.iter().map(|check| {
        let remedy = check.remedy.as_deref().filter(|_| !run.has_waived(&check.name));
        let label = match (&check.remedy, remedy) {
            (None, _) => doctor::get_level_label(DiagnosticLevel::Pass),
            (_, None) => (WARN, "WAIVED"),
            _ => doctor::get_level_label(DiagnosticLevel::NeedsHuman),
        };
        doctor::DiagnosticRow { label, name: &check.name, message: &check.message, remedy }
    });
    lines.push(doctor::render_table(&rows.collect::<Vec<_>>()));
    lines.extend([
        String::new(),
        format_row("Plan", format_plan(run)),
        format_row("Limits", overview::format_limits(&listing.state.budget)),
        format_row("Next", run.next_step_hint()),
    ]);
    lines.join("\n")
}

pub fn render_background_start(status: &RunStatus) -> String {
    let (run_id, limits) = (&status.run.metadata.id, overview::format_limits(&status.listing.state.budget));
    format!("Run {run_id} continues in the background: {limits}.\n`loop run status` shows its progress.")
}

pub fn render_foreground_start(status: &RunStatus) -> String {
    let (run_id, limits) = (&status.run.metadata.id, overview::format_limits(&status.listing.state.budget));
    format!("Run {run_id}: {limits}. {}", apply_style(DIM, "Ctrl-C pauses it."))
}

pub fn render_status(status: &RunStatus) -> String {
    let RunStatus { ref run, ref listing, timezone, now } = *status;
    let state = &listing.state;
    let mut lines = vec![
        format!(
            "Run {}  {}  {}",
            apply_style(BOLD, &state.id),
            format_phase(listing),
            overview::format_headline(run, timezone)
        ),
        format!("{}\n", text::truncate_chars(&state.objective, 110)),
        format_row(
            "Tasks",
            format_args!(
                "{}  {}",
                render_bar(state.tasks.done as f64, state.tasks.total.max(1) as f64, 20),
                overview::format_progress(run)
            ),
        ),
    ];
    lines.extend(state.wake_at.map(|wake_at| {
        format_row(
            "Wakes",
            format_args!("{}, in {}", time::format_local_time(wake_at, timezone), time::format_duration(wake_at - now)),
        )
    }));
    lines.extend(state.driver.as_ref().filter(|_| state.is_active()).map(|driver| {
        let kind = if *driver == Driver::Headless { "headless" } else { "a session of Claude Code" };
        format_row("Process", if listing.has_driver { kind.into() } else { apply_style(WARN, "not running") })
    }));
    lines.extend(state.branch.as_ref().map(|branch| format_row("Branch", branch)));
    lines.extend([
        format_row("Cost", overview::format_cost(run)),
        format_row("Limits", overview::format_limits(&state.budget)),
    ]);
    let next_step = match (&state.stop_cause, state.is_active() && !listing.has_driver) {
        (None, true) => "`loop run resume` continues it, and so does a scheduled tick".into(),
        (Some(StopCause::Usage { .. } | StopCause::Outage { .. } | StopCause::Ceiling { .. }) | None, false)
            if listing.has_driver =>
        {
            "nothing; `loop run pause` stops it".into()
        }
        _ => run.next_step_hint(),
    };
    lines.push(format_row("Next", next_step));

    let mut unfinished = overview::list_task_rows(run, &state.budget);
    unfinished.retain(|task| task.state != TaskState::Done);
    unfinished.sort_by_key(|task| matches!(task.state, TaskState::Open | TaskState::Blocked));
    lines.extend((!unfinished.is_empty()).then(String::new));
    for task in unfinished.iter().take(MAX_TASKS_SHOWN) {
        let needs_attention = matches!(task.state, TaskState::NeedsInput | TaskState::OutOfAttempts);
        let reason = if task.state == TaskState::NeedsInput { "parked for you" } else { &task.reason };
        lines.push(format!(
            "  {:<7}  {}  {}",
            task.id,
            text::truncate_chars(&task.title, 60),
            apply_style(if needs_attention { WARN } else { DIM }, reason)
        ));
        lines.extend(
            (needs_attention && !task.note.is_empty()).then(|| format_row("", format_args!("→ {}", task.note))),
        );
    }
    let hidden_count = unfinished.len().saturating_sub(MAX_TASKS_SHOWN);
    lines.extend((hidden_count > 0).then(|| format_row("", apply_style(DIM, format_args!("and {hidden_count} more")))));
    lines.join("\n")
}

pub fn render_list(runs: &[RunListing], timezone: TimeZone) -> String {
    let format_listing = |listing: &RunListing| {
        let state = &listing.state;
        let padding = " ".repeat(9 - state.phase.to_string().len());
        let mut details = vec![format!("{}/{} tasks", state.tasks.done, state.tasks.total)];
        details.extend(state.wake_at.map(|wake_at| format!("wakes {}", time::format_local_time(wake_at, timezone))));
        details.extend(state.needs_attention().then(|| "needs you".into()));
        details.push(text::to_single_line(&state.project.to_string_lossy()));
        let objective = text::truncate_chars(&text::to_single_line(&state.objective), 70);
        format!(
            "{}  {}{padding}  {objective}\n  {}",
            apply_style(BOLD, text::to_single_line(&state.id)),
            format_phase(listing),
            apply_style(DIM, details.join(", "))
        )
    };
    if runs.is_empty() {
        return "No run has been started on this machine. `loop run new \"OBJECTIVE\"` makes one.".into();
    }
    runs.iter().map(format_listing).collect::<Vec<_>>().join("\n")
}
