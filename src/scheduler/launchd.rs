//! A launch agent on macOS.

use std::{collections::BTreeMap, env, fs, path::PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::{ScheduleEntry, run_scheduler_command};
use crate::{
    domain::model::UserError,
    os::files::{self, Durability},
};

/// Time for a stopped tick to save its work.
const EXIT_TIMEOUT_SECONDS: u32 = 180;

/// The keys are defined in launchd.plist(5).
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct LaunchAgent<'a> {
    label: &'a str,
    program_arguments: Vec<&'a str>,
    working_directory: &'a str,
    environment_variables: &'a BTreeMap<String, String>,
    start_interval: u32,
    standard_out_path: &'a str,
    standard_error_path: &'a str,
    abandon_process_group: bool,
    exit_time_out: u32,
    process_type: &'a str,
}

pub fn plist_path(name: &str) -> PathBuf {
    env::home_dir().unwrap_or_default().join(format!("Library/LaunchAgents/{name}.plist"))
}

pub fn render_plist(entry: &ScheduleEntry) -> String {
    let log_path = entry.log_path().display().to_string();
    let launch_agent = LaunchAgent {
        label: &entry.name,
        program_arguments: entry.argv().collect(),
        working_directory: &entry.directory,
        environment_variables: &entry.variables,
        start_interval: u32::from(entry.interval.0) * 60,
        standard_out_path: &log_path,
        standard_error_path: &log_path,
        // An overnight run outlives the tick that woke it.
        abandon_process_group: true,
        exit_time_out: EXIT_TIMEOUT_SECONDS,
        // launchd throttles the builds of other process types.
        process_type: "Interactive",
    };
    let mut xml = Vec::new();
    plist::to_writer_xml(&mut xml, &launch_agent).expect("every field has a property list type");
    String::from_utf8_lossy(&xml).into_owned()
}

fn get_gui_domain() -> Result<String> {
    Ok(format!("gui/{}", String::from_utf8_lossy(&run_scheduler_command("id", &["-u"], b"")?).trim()))
}

fn run_launchctl(subcommand: &str, name: &str) -> Result<String> {
    Ok(String::from_utf8_lossy(&run_scheduler_command(
        "launchctl",
        &[subcommand, &format!("{}/{name}", get_gui_domain()?)],
        b"",
    )?)
    .into())
}

/// Fails if the launchd job is running, because unloading would terminate it.
fn unload_job(name: &str) -> Result<()> {
    match run_launchctl("print", name) {
        Ok(output) if output.contains("state = running") => {
            Err(UserError::new("a tick is running, and launchd would terminate it")
                .with_hint("try again when it has finished; `loop disarm --now` stops its agents and keeps their work")
                .into())
        }
        Ok(_) => run_launchctl("bootout", name).map(drop),
        Err(error) if error.is::<UserError>() => Err(error),
        Err(_not_loaded) => Ok(()),
    }
}

pub fn install(entry: &ScheduleEntry) -> Result<()> {
    unload_job(&entry.name)?;
    let path = plist_path(&entry.name);
    files::write_atomic(&path, (render_plist(entry) + "\n").as_bytes(), Durability::Synced)?;
    run_scheduler_command("launchctl", &["bootstrap", &get_gui_domain()?, &path.to_string_lossy()], b"").map(drop)
}

pub fn remove(name: &str) -> Result<bool> {
    unload_job(name)?;
    let path = plist_path(name);
    let is_installed = path.exists();
    if is_installed {
        fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(is_installed)
}

pub fn is_active(name: &str) -> bool {
    run_launchctl("print", name).is_ok()
}
