//! Maps run events to notifications. In `silent` mode, one is sent only when the run cannot proceed.

use super::{RunDirectory, overview, report::REPORT_FILE};
use crate::{
    domain::{
        model::TimeZone,
        overnight::{Mode, OvernightRun, RunEvent, StopCause, TaskOutcome},
        text,
    },
    notify::Notification,
};

pub fn build_notification(
    run: &OvernightRun,
    event: &RunEvent,
    directory: &RunDirectory,
    timezone: TimeZone,
) -> Option<Notification> {
    let is_reachable = run.spec.mode == Mode::Reachable;
    let report = format!("{}. Report: {}", overview::format_progress(run), directory.file(REPORT_FILE).display());
    let build_stop_message =
        |event, hint: &str| (event, overview::format_headline(run, timezone), format!("{report}\n{hint}"));
    let (event, title, body) = match event {
        RunEvent::TaskEnded { task, outcome: TaskOutcome::NeedsInput, note } if is_reachable => {
            let id = &run.plan.tasks[*task].id;
            (
                "run-parked",
                format!("{id} needs you"),
                format!("{note}\nloop run retry {id} --run {} --answer TEXT", run.metadata.id),
            )
        }
        RunEvent::Stopped(StopCause::Met) if is_reachable => build_stop_message("run-done", ""),
        RunEvent::Stopped(StopCause::NeedsInput) => build_stop_message("needs-human", &run.next_step_hint()),
        RunEvent::Stopped(StopCause::Limit { .. } | StopCause::Ceiling { until: None, .. }) => {
            build_stop_message("run-limit", &run.next_step_hint())
        }
        RunEvent::Stopped(StopCause::Outage { .. }) if run.consecutive_outages == 1 => {
            build_stop_message("agent-unavailable", "")
        }
        _ => return None,
    };
    let body = format!("{}\n{body}", text::truncate_chars(&text::to_single_line(&run.spec.objective), 80));
    Some(Notification { event: event.into(), title, body, url: None })
}
