//! The output of `loop schedule cron`, `systemd` and `launchd`.

use crate::{
    app::schedule::local::{EntryRemoval, SavedSecrets, TrialResult},
    domain::text,
    scheduler::{ScheduleEntry, Scheduler},
    view::{
        doctor,
        layout::format_row,
        terminal::{BOLD, apply_style},
    },
};

pub fn render_saved_secrets(SavedSecrets { path, names }: &SavedSecrets) -> String {
    if names.is_empty() {
        format!("This shell has no secret that {} lacks.", path.display())
    } else {
        format!("Saved {} in {}.", names.join(", "), path.display())
    }
}

pub fn render_trial(scheduler: Scheduler, trial: &TrialResult) -> String {
    let outcome = if trial.has_passed() { "works" } else { "would fail" };
    let title = apply_style(BOLD, format_args!("The tick {outcome} in {scheduler}'s bare environment."));
    if trial.diagnostics.is_empty() {
        title
    } else {
        format!("{title}\n{}\n", doctor::render_diagnostics(&trial.diagnostics))
    }
}

pub fn render_install_hint(scheduler: Scheduler, entry: &ScheduleEntry) -> String {
    format!("`loop schedule {scheduler} --install` puts this in {}.", scheduler.describe_location(&entry.name))
}

pub fn render_removal(scheduler: Scheduler, EntryRemoval { name, was_installed }: &EntryRemoval) -> String {
    if *was_installed {
        format!("Removed {name} from {scheduler}. A job in progress is not interrupted.")
    } else {
        format!("{scheduler} has no entry {name}.")
    }
}

pub fn render_installed_schedule(scheduler: Scheduler, entry: &ScheduleEntry) -> String {
    let (target, interval) = (entry.repo().unwrap_or("overnight runs"), text::pluralize(entry.interval.0, "minute"));
    let note = match scheduler {
        Scheduler::Systemd => Some("ticks stop when you log out, unless you run `loginctl enable-linger`"),
        Scheduler::Launchd => Some("it ticks while you are logged in and the Mac is awake"),
        Scheduler::Cron => cfg!(target_os = "macos").then_some("cron cannot open the keychain, which launchd can"),
    };
    let lines = [
        format!("Scheduled {} with {scheduler}, every {interval}.", apply_style(BOLD, target)),
        format_row("Entry", scheduler.describe_location(&entry.name)),
        format_row("Output", scheduler.describe_log_location(entry)),
        format_row("To undo", format_args!("loop schedule {scheduler}{} --remove", entry.scope_flag())),
    ];
    lines.into_iter().chain(note.map(|note| format_row("Note", note))).collect::<Vec<_>>().join("\n")
}
