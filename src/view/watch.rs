//! The output of `loop watch`.

use anstyle::Style;
use chrono::DateTime;

use super::{
    layout::wrap_with_indent,
    logging,
    terminal::{BOLD, DIM, ERROR, SUCCESS, WARN, apply_style, print_stdout},
};
use crate::{
    app::{log_record::LogRecord, verdict, watch::WatchEvent},
    domain::{
        model::{RepoName, TimeZone},
        text,
    },
};

pub fn render_heading(repo: Option<&RepoName>) -> String {
    match repo {
        Some(repo) => format!("Watching {}. Ctrl-C stops it.", apply_style(BOLD, repo)),
        None => "Watching this machine's overnight runs, and no GitHub repository. Ctrl-C stops it.".into(),
    }
}

/// Prints `event` on stdout, except that a tick's diagnostic log stays on stderr.
pub fn print_event(time: DateTime<TimeZone>, event: WatchEvent) {
    let print_row = |style: Style, label: &str, message: &str| {
        let (time, label) =
            (apply_style(DIM, time.format("%a %H:%M %Z")), apply_style(style, format_args!("{label:<9}")));
        print_stdout(wrap_with_indent(&format!("{time}  {label}  "), text::to_single_line(message)));
    };
    match event {
        WatchEvent::JobStarted { action, issue, item_status } => {
            print_row(SUCCESS, &action.to_string(), &verdict::format_dispatched_item(issue, item_status.as_ref()))
        }
        WatchEvent::StopReasonChanged(stop) => {
            let style = if stop.code.is_failure() { ERROR } else { WARN };
            print_row(style, &stop.code.to_string(), &verdict::format_stop_reason(&stop, time.timezone()))
        }
        WatchEvent::TickLog(LogRecord::Error { message, hint }) => {
            for (index, line) in message.lines().enumerate() {
                print_row(ERROR, if index == 0 { "error" } else { "" }, line);
            }
            hint.into_iter().for_each(|hint| print_row(WARN, "hint", &hint));
        }
        WatchEvent::TickLog(LogRecord::Warning { message }) => print_row(WARN, "warning", &message),
        WatchEvent::TickLog(LogRecord::Info { message }) => print_row(DIM, "", &message),
        WatchEvent::TickLog(record @ LogRecord::Diagnostic { .. }) => logging::print_record(&record),
        WatchEvent::OvernightRunResumed { run_id } => {
            print_row(SUCCESS, "overnight", &format!("continuing run {run_id}"))
        }
        WatchEvent::OvernightRunFailed { run_id, error } => {
            print_row(ERROR, "overnight", &format!("run {run_id} cannot continue: {error}"))
        }
        WatchEvent::Stopping { job_count } => {
            print_row(WARN, "stopping", &format!("saving the work of {}", text::pluralize(job_count, "job")))
        }
        WatchEvent::Stopped => print_row(DIM, "stopped", "no tick of this watch is left running"),
    }
}
