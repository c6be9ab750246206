//! Checks that a scheduler is installed, and that a tick works in the scheduler's environment.

use std::path::Path;

use anyhow::anyhow;
use chrono::TimeDelta;

use super::DoctorReport;
use crate::{
    context::AppContext,
    domain::model::{RepoName, Time, diagnostic::Diagnostic, time},
    os::log_error::LogError,
    overnight,
    process::unsupervised::capture_output,
    scheduler::{ScheduleEntry, Scheduler, format_entry_name, trust},
    storage::repo_cache::RepoCache,
};

const CHECK_NAME: &str = "scheduler";
/// A tick within this period shows that some scheduler is active, even one that `loop schedule` did not install.
const RECENT_TICK_PERIOD: TimeDelta = TimeDelta::minutes(65);
const TICK_LOG_TAIL_BYTES: u64 = 16 << 10;

/// Runs `loop doctor` with only `entry`'s environment. An entry without a repository is checked in `project`.
pub fn run_trial(entry: &ScheduleEntry, project: &Path) -> Vec<Diagnostic> {
    let mut command = entry.build_loop_command();
    command.args(["doctor", "--json", "--trial"]);
    match entry.repo() {
        Some(repo) => command.arg(format!("--repo={repo}")),
        None => command.arg("--no-github").current_dir(project),
    };
    let report = capture_output(&mut command)
        .map_err(|error| anyhow!("{} cannot start in {}: {error}", entry.program, entry.directory));
    let report = report.and_then(|output| {
        serde_json::from_slice::<DoctorReport>(&output.stdout)
            .map_err(|_| anyhow!("{}", String::from_utf8_lossy(&output.stderr).trim()))
    });
    report.map_or_else(
        |error| vec![Diagnostic::needs_human("tick", error.to_string(), "fix that, and reinstall the entry")],
        |report| report.diagnostics,
    )
}

/// Returns the entries for `repo`, or those for overnight runs alone if it is `None`.
pub fn list_installed_entries(context: &AppContext, repo: Option<&RepoName>) -> Vec<(Scheduler, ScheduleEntry)> {
    let name = format_entry_name(repo);
    let read_entry = |scheduler: Scheduler| Some((scheduler, scheduler.read_installed_entry(&context.home, &name)?));
    Scheduler::ALL.into_iter().filter_map(read_entry).collect()
}

/// `reported` holds the diagnostics from the current environment, which are not repeated.
pub fn check_schedulers(
    context: &AppContext,
    repo: Option<&RepoName>,
    entries: &[(Scheduler, ScheduleEntry)],
    reported: &[Diagnostic],
) -> Vec<Diagnostic> {
    let last_tick_at = repo.and_then(|repo| {
        let ticks =
            RepoCache::new(&context.home, repo).read_tick_log(TICK_LOG_TAIL_BYTES).or_log("read the tick log")?;
        Some(ticks.last()?.timestamp)
    });
    if entries.is_empty() {
        return vec![report_missing_scheduler(context, repo.is_some(), last_tick_at)];
    }
    entries
        .iter()
        .flat_map(|(scheduler, entry)| check_entry(context, *scheduler, entry, last_tick_at, reported))
        .collect()
}

fn report_missing_scheduler(context: &AppContext, has_repository: bool, last_tick_at: Option<Time>) -> Diagnostic {
    let now = context.clock.now();
    let remedy = format!("`{}{}`", Scheduler::suggested_command(), if has_repository { "" } else { " --no-github" });
    if let Some(elapsed) = last_tick_at.map(|timestamp| now - timestamp).filter(|elapsed| *elapsed < RECENT_TICK_PERIOD)
    {
        return Diagnostic::warn(
            CHECK_NAME,
            format!("none was installed from here, though a tick ran {} ago", time::format_duration(elapsed)),
            format!("unless `loop watch` or an entry of your own did that, {remedy}"),
        );
    }
    let message = if has_repository {
        "none installed, so no ticks run automatically"
    } else if overnight::list_runs(&context.home, now).iter().any(|run| run.needs_tick_at().is_some()) {
        "none for overnight runs, and one is waiting for a tick"
    } else {
        "none for overnight runs, so a run would not continue after a restart"
    };
    Diagnostic::warn(CHECK_NAME, message, remedy)
}

fn check_entry(
    context: &AppContext,
    scheduler: Scheduler,
    entry: &ScheduleEntry,
    last_tick_at: Option<Time>,
    reported: &[Diagnostic],
) -> Vec<Diagnostic> {
    let install_command = format!("loop schedule {scheduler}{} --install", entry.scope_flag());
    if !scheduler.is_active(&entry.name) {
        let message = format!("{scheduler} no longer runs {}", entry.name);
        return vec![Diagnostic::needs_human(CHECK_NAME, message, format!("`{install_command}`"))];
    }
    if let Some(trusted_ref) = entry.trusted_ref().filter(|_| Path::new(&entry.directory) == context.checkout_root)
        && let Err(error) = trust::check_trusted_config(context, context.config_file.as_deref(), trusted_ref)
    {
        return vec![Diagnostic::needs_human(CHECK_NAME, error.message, error.hint.unwrap_or_default())];
    }
    let is_reported = |name: &str| reported.iter().any(|other| other.is_blocking() && other.name == name);
    let mut diagnostics: Vec<_> = run_trial(entry, &context.checkout_root)
        .into_iter()
        .filter(|diagnostic| diagnostic.is_blocking() && !is_reported(&diagnostic.name))
        .map(|Diagnostic { name, message, remedy, .. }| {
            let remedy = format!("{}; or `{install_command} --save-secrets`", remedy.unwrap_or_default());
            Diagnostic::needs_human(CHECK_NAME, format!("{name} under {scheduler}: {message}"), remedy)
        })
        .collect();
    let recency = check_last_tick(context, scheduler, entry, last_tick_at);
    if diagnostics.is_empty() || recency.remedy.is_some() {
        diagnostics.push(recency);
    }
    diagnostics
}

/// Warns if an entry for a repository has missed three ticks.
fn check_last_tick(
    context: &AppContext,
    scheduler: Scheduler,
    entry: &ScheduleEntry,
    last_tick_at: Option<Time>,
) -> Diagnostic {
    let (now, interval) = (context.clock.now(), TimeDelta::minutes(entry.interval.0.into()));
    // systemd and launchd do not start a tick while the previous one is running.
    let max_tick_duration = match last_tick_at > Some(entry.created_at) {
        true => context.config.agent.get_max_timeout().to_time_delta(),
        false => TimeDelta::zero(),
    };
    let elapsed = now - last_tick_at.unwrap_or_default().max(entry.created_at);
    let summary = format!("{scheduler}, every {}", time::format_duration(interval));
    if entry.repo().is_some() && elapsed > interval * 3 + max_tick_duration {
        return Diagnostic::warn(
            CHECK_NAME,
            format!("{summary}, but there has been no tick for {}", time::format_duration(elapsed)),
            format!("check that {scheduler} itself is running, and read {}", scheduler.describe_log_location(entry)),
        );
    }
    let note =
        last_tick_at.map(|timestamp| format!("; the last tick was {} ago", time::format_duration(now - timestamp)));
    Diagnostic::pass(CHECK_NAME, summary + &note.unwrap_or_default())
}
