//! The output of `loop arm`, `loop disarm` and `loop stop`.

use super::{
    layout::format_row,
    terminal::{BOLD, apply_style},
    totals::render_worst_case,
};
use crate::{
    app::{
        github_actions::WorkflowActivation,
        stop::{DisarmOutcome, StopOutcome},
    },
    domain::{
        budget::TotalWorstCase,
        config::Config,
        issues::state::RepoState,
        model::{RepoName, time},
        text,
    },
    github::WORKFLOW_FILE,
};

/// Renders the worst case that `loop arm` has permitted.
pub fn render_armed(repo: &RepoName, state: &RepoState, total: &TotalWorstCase, config: &Config) -> String {
    let (arming, budget, worst_case) = (&state.arming, &config.budget, state.compute_worst_case(&config.budget));
    let dollars = match worst_case.usd {
        Some(usd) => format!("{usd}, and what the requests in flight cost when a job reaches its cap"),
        None if config.meters_usage() => {
            format!(
                "no ceiling in dollars; nothing starts above {} of a usage window (brake.brake_at)",
                config.brake.brake_at
            )
        }
        None => "no ceiling in dollars (budget.daily_usd)".into(),
    };
    let until = time::format_local_time(arming.expires_at, budget.timezone);
    let (per_day, per_issue) = (budget.daily_action_ceiling, text::pluralize(budget.per_issue_attempts, "attempt"));
    [
        format!("Armed {} until {until}. The worst case:", apply_style(BOLD, repo)),
        format_row(
            "Time",
            format_args!(
                "{}, touching {}",
                time::format_duration(arming.expires_at - arming.armed_at),
                text::pluralize(worst_case.days, "calendar day")
            ),
        ),
        format_row("Actions", format_args!("{} in all: {per_day} a day, and {per_issue} an issue", worst_case.actions)),
        format_row("Dollars", dollars),
        render_worst_case("Total", total),
    ]
    .join("\n")
}

pub fn list_workflow_changes(activation: WorkflowActivation) -> Vec<String> {
    let enabled_line = activation.was_reenabled.then(|| format!("Enabled {WORKFLOW_FILE} again."));
    let started_line = activation.was_dispatched.then(|| "Started a tick on GitHub Actions.".to_owned());
    enabled_line.into_iter().chain(started_line).collect()
}

pub fn render_disarmed(outcome: &DisarmOutcome) -> String {
    let (repo, job_count, is_stopped) = match outcome {
        DisarmOutcome::NeverArmed => return "The loop was never armed, so there is nothing to disarm.".into(),
        DisarmOutcome::Disarmed { repo, job_count } => (repo, *job_count, false),
        DisarmOutcome::Stopped { repo, job_count } => (repo, *job_count, true),
    };
    let (heading, jobs) = (format!("Disarmed {repo}. `loop arm` starts it again."), text::pluralize(job_count, "job"));
    match (job_count, is_stopped) {
        (0, _) => heading,
        (_, false) => format!("{heading}\n{jobs} in flight will finish; `loop disarm --now` stops that too."),
        (_, true) => format!("{heading}\nStopped {jobs}. Unpublished work stays where it is, for the next job."),
    }
}

pub fn render_run_paused(run_id: &str) -> String {
    format!("Paused overnight run {run_id}. `loop run resume {run_id}` continues it.")
}

pub fn render_stopped(StopOutcome { issue, had_job }: &StopOutcome) -> String {
    match had_job {
        true => format!("Stopping the job on #{issue}; its work is saved. `loop retry {issue}` continues from there."),
        false => format!("Paused #{issue}, which has no job in flight. `loop retry {issue}` continues it."),
    }
}
