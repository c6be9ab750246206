//! Renders, installs and removes entries for cron, systemd and launchd.

pub mod actions;
mod cron;
mod entry;
mod launchd;
pub mod secrets;
mod systemd;
pub mod trust;

use std::{
    fmt, fs,
    io::{Seek, Write},
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use entry::{IntervalMinutes, ScheduleEntry, format_entry_name};

use crate::{
    domain::{model::UserError, text},
    os::{
        files::{self, Durability, Lock},
        log_error::LogError,
    },
    process::unsupervised::capture_output,
    storage::LoopHome,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheduler {
    Cron,
    Systemd,
    Launchd,
}

impl fmt::Display for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Scheduler {
    pub const ALL: [Self; 3] = [Self::Cron, Self::Systemd, Self::Launchd];

    /// The command to suggest on this system.
    pub fn suggested_command() -> &'static str {
        match std::env::consts::OS {
            "windows" => "loop watch",
            "macos" => "loop schedule launchd --install --save-secrets",
            _ if std::path::Path::new("/run/systemd/system").is_dir() => {
                "loop schedule systemd --install --save-secrets"
            }
            _ => "loop schedule cron --install --save-secrets",
        }
    }

    /// Adjusts `entry` to this scheduler's size limits.
    pub fn fit_to_limits(self, entry: ScheduleEntry) -> Result<ScheduleEntry> {
        if self == Self::Cron { cron::fit_to_limits(entry) } else { Ok(entry) }
    }

    /// Renders `entry` for manual installation.
    pub fn render_entry(self, entry: &ScheduleEntry) -> String {
        match self {
            Self::Cron => cron::render_line(entry),
            Self::Systemd => systemd::render_entry(entry),
            Self::Launchd => launchd::render_plist(entry),
        }
    }

    /// Describes where the entry `name` is stored.
    pub fn describe_location(self, name: &str) -> String {
        match self {
            Self::Cron => "your crontab".into(),
            Self::Systemd => systemd::unit_directory().join(format!("{name}.{{service,timer}}")).display().to_string(),
            Self::Launchd => launchd::plist_path(name).display().to_string(),
        }
    }

    /// Returns the log path, or the command that shows the log, for `entry`.
    pub fn describe_log_location(self, entry: &ScheduleEntry) -> String {
        match self {
            Self::Systemd => format!("journalctl --user -u {}.service", entry.name),
            Self::Cron | Self::Launchd => entry.log_path().display().to_string(),
        }
    }

    /// Adds `entry`, or replaces an entry with the same name.
    pub fn install(self, home: &LoopHome, entry: &ScheduleEntry) -> Result<()> {
        let _lock = lock_schedules(home)?;
        match self {
            Self::Cron => cron::install(entry),
            Self::Systemd => systemd::install(entry),
            Self::Launchd => launchd::install(entry),
        }?;
        files::write_json_atomic(&self.record_path(home, &entry.name), entry, Durability::Cache)
    }

    /// Returns true if the entry existed.
    pub fn remove(self, home: &LoopHome, name: &str) -> Result<bool> {
        let _lock = lock_schedules(home)?;
        let was_installed = match self {
            Self::Cron => cron::remove(name),
            Self::Systemd => systemd::remove(name),
            Self::Launchd => launchd::remove(name),
        }?;
        fs::remove_file(self.record_path(home, name)).or_log("remove the record of a schedule entry");
        Ok(was_installed)
    }

    /// Reads the local record of the last installed entry. Does not query the scheduler.
    pub fn read_installed_entry(self, home: &LoopHome, name: &str) -> Option<ScheduleEntry> {
        files::read_json(&self.record_path(home, name)).or_log("read the record of a schedule entry").flatten()
    }

    /// Returns true if the entry `name` is installed and enabled.
    pub fn is_active(self, name: &str) -> bool {
        match self {
            Self::Cron => cron::is_active(name),
            Self::Systemd => systemd::is_active(name),
            Self::Launchd => launchd::is_active(name),
        }
    }

    fn record_path(self, home: &LoopHome, name: &str) -> PathBuf {
        home.path().join(format!("schedules/{name}.{self}.json"))
    }
}

/// Serializes updates, because editing a crontab is a read-modify-write of the whole table.
fn lock_schedules(home: &LoopHome) -> Result<Lock> {
    Lock::acquire(&home.path().join("schedules/lock"))
}

/// Runs `program` with `input` on stdin, and returns its stdout.
fn run_scheduler_command(program: &str, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
    let not_found_error = |_| {
        UserError::new(format!("`{program}` is not installed"))
            .with_hint("`loop schedule --help` lists the other schedulers, and `loop watch` needs none")
    };
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input)?;
    stdin.rewind()?;
    let mut command = Command::new(which::which(program).map_err(not_found_error)?);
    let output = capture_output(command.args(arguments).env("LC_ALL", "C").stdin(stdin));
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let stderr = text::to_single_line(&String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "`{program} {}` failed: {stderr}", arguments.join(" "));
    Ok(output.stdout)
}
