//! Adds the skill, the hook and the status line to Claude Code, and removes them.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};

use crate::{
    claude_code::{
        SettingsFile,
        hook_settings::{self, ClaudeSettings},
        skill,
    },
    os::{
        binaries,
        files::{self, Durability},
        log_error::LogError,
    },
    storage::account::claude_directory,
};

/// What to do with a status line that the user has configured.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatusLineMode {
    /// Record usage, then print the user's status line.
    Chain,
    /// Print the loop's status line. [`uninstall`] restores the user's.
    Replace,
}

pub struct InstalledSkill {
    pub directory: PathBuf,
    pub file_count: usize,
}

/// The result of saving `settings.json`.
pub struct SettingsUpdate {
    pub path: PathBuf,
    pub is_changed: bool,
    pub backup_path: Option<PathBuf>,
}

pub struct Installation {
    pub skill: InstalledSkill,
    pub settings: SettingsUpdate,
    pub chains_status_line: bool,
    pub are_hooks_disabled: bool,
}

/// An installation whose `settings` the user must add to `settings_path`.
pub struct ManualInstallation {
    pub skill: InstalledSkill,
    pub settings_path: PathBuf,
    pub settings: ClaudeSettings,
}

pub struct Uninstallation {
    pub settings: SettingsUpdate,
    pub removed_skill_file_count: usize,
}

/// Writes nothing if `settings.json` is invalid.
pub fn install(mode: StatusLineMode) -> Result<Installation> {
    let mut file = SettingsFile::read()?;
    let user_command = hook_settings::get_user_status_line(&file.settings);
    let chained_command = user_command.as_deref().filter(|_| mode == StatusLineMode::Chain);
    let user_interval = hook_settings::get_user_refresh_interval(&file.settings);
    hook_settings::add_hooks(&mut file.settings, &find_hook_program()?, chained_command)
        .map_err(|reason| file.validation_error(reason))?;
    let skill = install_skill()?;
    if let Some(replaced_command) = user_command.as_ref().filter(|_| mode == StatusLineMode::Replace) {
        files::write_atomic(&replaced_status_line_path(), replaced_command.as_bytes(), Durability::Synced)?;
    }
    if let Some(interval) = user_interval {
        files::write_json_atomic(&replaced_refresh_interval_path(), &interval, Durability::Synced)?;
    }
    Ok(Installation {
        skill,
        settings: save_settings(&file)?,
        chains_status_line: chained_command.is_some(),
        are_hooks_disabled: file.disables_hooks(),
    })
}

/// Installs the skill, and returns the `settings.json` entries instead of writing them.
pub fn install_without_settings(mode: StatusLineMode) -> Result<ManualInstallation> {
    let file = SettingsFile::read().or_log("read settings.json");
    let user_command = file.and_then(|file| hook_settings::get_user_status_line(&file.settings));
    let chained_command = user_command.as_deref().filter(|_| mode == StatusLineMode::Chain);
    let mut settings = ClaudeSettings::new();
    hook_settings::add_hooks(&mut settings, &find_hook_program()?, chained_command).map_err(anyhow::Error::msg)?;
    Ok(ManualInstallation {
        skill: install_skill()?,
        settings_path: claude_directory().join("settings.json"),
        settings,
    })
}

pub fn uninstall() -> Result<Uninstallation> {
    let mut file = SettingsFile::read()?;
    let replaced_interval = files::read_json(&replaced_refresh_interval_path())?;
    hook_settings::remove_hooks(&mut file.settings, files::read_text(&replaced_status_line_path())?, replaced_interval);
    let settings = save_settings(&file)?;
    fs::remove_file(replaced_status_line_path()).or_log("remove the replaced status line command");
    fs::remove_file(replaced_refresh_interval_path()).or_log("remove the replaced refresh interval");
    Ok(Uninstallation { settings, removed_skill_file_count: skill::uninstall(&claude_directory())? })
}

/// Path of the file that stores the status line command replaced by [`StatusLineMode::Replace`].
fn replaced_status_line_path() -> PathBuf {
    claude_directory().join("loop-tick-displaced-statusline.txt")
}

/// Path of the file that stores the `refreshInterval` of the user's status line.
fn replaced_refresh_interval_path() -> PathBuf {
    claude_directory().join("loop-tick-displaced-refresh-interval.json")
}

/// Returns the hook's program. Prefers a link on `PATH`, because a package manager's link survives upgrades.
fn find_hook_program() -> Result<String> {
    let current_exe = std::env::current_exe().context("cannot determine the path of the current executable")?;
    let is_current_exe =
        |link: &PathBuf| link.is_absolute() && fs::canonicalize(link).is_ok_and(|target| target == current_exe);
    let loop_binary = which::which("loop").ok().filter(is_current_exe).unwrap_or(current_exe);
    let path = binaries::find_hook_binary(&loop_binary);
    path.to_str().map(String::from).context("the path of the current executable is not valid UTF-8")
}

fn install_skill() -> Result<InstalledSkill> {
    let directory = claude_directory();
    Ok(InstalledSkill { file_count: skill::install(&directory)?, directory })
}

fn save_settings(file: &SettingsFile) -> Result<SettingsUpdate> {
    Ok(SettingsUpdate { backup_path: file.save()?, path: file.path.clone(), is_changed: file.is_changed() })
}
