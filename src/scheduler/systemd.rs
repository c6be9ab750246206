//! A systemd user service and timer.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use super::{ScheduleEntry, run_scheduler_command};
use crate::{
    domain::text::template,
    os::{
        environment,
        files::{self, Durability},
    },
};

pub fn unit_directory() -> PathBuf {
    let config_directory = environment::get_path_var("XDG_CONFIG_HOME");
    config_directory.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".config")).join("systemd/user")
}

fn quote_word(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

/// Returns the file name and content of each unit.
fn render_units(entry: &ScheduleEntry) -> [(String, String); 2] {
    // systemd rejects these characters in a program path, but accepts them in an argument.
    let has_special_chars = entry.program.contains(['"', '\'', '\\', '$', '*', '?', '[']);
    let shell_wrapper = ["/bin/sh", "-c", r#"exec "$0" "$@""#].into_iter().filter(|_| has_special_chars);
    let argv = shell_wrapper.chain(entry.argv());
    // `WorkingDirectory` does not support quoting, and drops a trailing space or backslash.
    let directory_suffix = if entry.directory.ends_with([' ', '\\']) { "/" } else { "" };
    let values = json!({
        "about": entry.repo().unwrap_or("overnight runs"),
        "directory": entry.directory.replace('%', "%%") + directory_suffix,
        "variables": entry.variables.iter().map(|(name, value)| quote_word(&format!("{name}={value}"))).collect::<Vec<_>>(),
        "command": argv.map(|word| quote_word(word).replace('$', "$$")).collect::<Vec<_>>().join(" "),
        "calendar": if entry.interval.0 == 60 { "hourly".into() } else { format!("*:0/{}", entry.interval.0) },
    });
    [("service", include_str!("templates/tick.service")), ("timer", include_str!("templates/tick.timer"))].map(
        |(kind, source)| (format!("{}.{kind}", entry.name), template::render_built_in(kind, source, &values) + "\n"),
    )
}

pub fn render_entry(entry: &ScheduleEntry) -> String {
    render_units(entry).map(|(file, unit)| format!("# {file}\n{unit}")).join("\n").trim_end().into()
}

fn run_systemctl(arguments: &[&str]) -> Result<()> {
    run_scheduler_command("systemctl", &[&["--user"], arguments].concat(), b"").map(drop)
}

pub fn install(entry: &ScheduleEntry) -> Result<()> {
    // Checked before writing files, because there is no user manager in a container or under `su`.
    run_systemctl(&["daemon-reload"])
        .context("cannot connect to the systemd user manager; use cron or `loop watch` instead")?;
    for (file, unit) in render_units(entry) {
        files::write_atomic(&unit_directory().join(file), unit.as_bytes(), Durability::Synced)?;
    }
    let timer = format!("{}.timer", entry.name);
    [&["daemon-reload"][..], &["enable", &timer], &["restart", &timer]].into_iter().try_for_each(run_systemctl)
}

/// The service is not stopped, so a job in progress runs to completion.
pub fn remove(name: &str) -> Result<bool> {
    let [service, timer] = ["service", "timer"].map(|kind| unit_directory().join(format!("{name}.{kind}")));
    if timer.exists() {
        run_systemctl(&["disable", "--now", &format!("{name}.timer")])?;
    }
    let existing_files: Vec<_> = [service, timer].into_iter().filter(|file| file.exists()).collect();
    for file in &existing_files {
        fs::remove_file(file).with_context(|| format!("cannot remove {}", file.display()))?;
    }
    if !existing_files.is_empty() {
        run_systemctl(&["daemon-reload"])?;
    }
    Ok(!existing_files.is_empty())
}

pub fn is_active(name: &str) -> bool {
    run_systemctl(&["is-active", "--quiet", &format!("{name}.timer")]).is_ok()
}
