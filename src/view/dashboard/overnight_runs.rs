//! This machine's overnight runs.

use serde::Serialize;

use super::{Badge, Severity, to_percent};
use crate::{
    app::dashboard::{DashboardData, OvernightRunData},
    domain::{
        model::{Time, Usd},
        overnight::Phase,
        text,
    },
    overnight::overview,
};

#[derive(Serialize)]
pub(super) struct OvernightRunView {
    id: String,
    /// The project directory's name only. The page may be shared, so it contains no paths.
    project: String,
    objective: String,
    badge: Badge,
    verdict: String,
    progress: String,
    /// Tasks done, in percent.
    #[serde(rename = "done")]
    done_percent: f64,
    usd: Usd,
    #[serde(rename = "next")]
    next_step: String,
    #[serde(rename = "needs_you")]
    needs_attention: bool,
    is_recent: bool,
    updated_at: Time,
}

impl OvernightRunView {
    pub fn new(run_data: &OvernightRunData, data: &DashboardData) -> Self {
        let (state, run) = (&run_data.listing.state, run_data.run.as_ref());
        let (is_orphaned, needs_attention) = (run_data.is_orphaned, run_data.needs_attention());
        let badge = match state.phase {
            _ if needs_attention => Badge::new(Severity::Error, "needs you"),
            Phase::Done => Badge::new(Severity::Success, "done"),
            Phase::Aborted => Badge::new(Severity::Dim, "aborted"),
            phase if phase.is_working() => Badge::new(Severity::Success, "running"),
            _ => Badge::new(Severity::Normal, "waiting"),
        };
        let format_verdict = |run| {
            if is_orphaned {
                "Its background process or session has ended".into()
            } else {
                overview::format_headline(run, data.timezone())
            }
        };
        Self {
            id: text::to_single_line(&state.id),
            project: text::to_single_line(&state.project.file_name().unwrap_or_default().to_string_lossy()),
            objective: text::to_single_line(&state.objective),
            badge,
            verdict: text::to_single_line(&run.map_or_else(|| "Its event log cannot be read".into(), format_verdict)),
            progress: run.map(overview::format_progress).unwrap_or_default(),
            done_percent: to_percent(state.tasks.done as f64, state.tasks.total.max(1) as f64),
            usd: state.spent_usd,
            next_step: match run {
                Some(_) if is_orphaned => "`loop run resume` continues it, and so does a scheduled tick".into(),
                Some(run) if state.tasks.needs_input == 0 || state.stop_cause.is_some() => {
                    text::to_single_line(&run.next_step_hint())
                }
                _ => "`loop run status` in its project says more".into(),
            },
            needs_attention,
            is_recent: needs_attention
                || state.is_active()
                || data.machine_now - state.updated_at <= data.report_period,
            updated_at: state.updated_at,
        }
    }
}
