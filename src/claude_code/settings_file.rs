//! Reads and rewrites Claude Code's `settings.json`, preserving its indentation and line endings.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};

use super::hook_settings::{self, ClaudeSettings};
use crate::{
    domain::model::UserError,
    os::files::{self, Durability},
    storage::account::claude_directory,
};

pub struct SettingsFile {
    pub path: PathBuf,
    pub settings: ClaudeSettings,
    original_settings: ClaudeSettings,
    original_text: Option<String>,
}

/// Returns true if the user's settings contain the hook and do not disable hooks.
pub fn is_hook_enabled() -> bool {
    SettingsFile::read().is_ok_and(|file| hook_settings::has_hook(&file.settings) && !file.disables_hooks())
}

impl SettingsFile {
    pub fn read() -> Result<Self> {
        let path = std::path::absolute(claude_directory().join("settings.json"))?;
        let text = files::read_text(&path)?;
        let settings = match text.as_deref().filter(|text| !text.trim().is_empty()) {
            None => ClaudeSettings::new(),
            Some(text) => serde_json::from_str(text).map_err(|error| invalid_settings_error(&path, error))?,
        };
        Ok(Self { path, original_settings: settings.clone(), settings, original_text: text })
    }

    pub fn validation_error(&self, reason: impl std::fmt::Display) -> UserError {
        invalid_settings_error(&self.path, reason)
    }

    pub fn disables_hooks(&self) -> bool {
        self.settings.get("disableAllHooks").is_some_and(|value| value == true)
    }

    pub fn is_changed(&self) -> bool {
        self.settings != self.original_settings
    }

    /// Writes the settings if they have changed. Returns the backup path if a file existed.
    pub fn save(&self) -> Result<Option<PathBuf>> {
        if !self.is_changed() {
            return Ok(None);
        }
        // Preserves a symbolic link, as created by dotfile managers, even if its target is missing.
        let read_link_target = |_| fs::read_link(&self.path).map(|target| self.path.with_file_name("").join(target));
        let resolved_path =
            fs::canonicalize(&self.path).or_else(read_link_target).unwrap_or_else(|_| self.path.clone());
        let backup = self.original_text.as_ref().map(|_| self.create_backup()).transpose()?;
        let permissions = fs::metadata(&resolved_path).map(|metadata| metadata.permissions());
        files::write_atomic(&resolved_path, self.render()?.as_bytes(), Durability::Synced)?;
        if let Ok(permissions) = permissions {
            fs::set_permissions(&resolved_path, permissions)?;
        }
        Ok(backup)
    }

    /// Never overwrites a different backup, so the first backup is always the file from before installation.
    fn create_backup(&self) -> Result<PathBuf> {
        let contents = fs::read(&self.path)?;
        let format_extension =
            |number: u32| if number == 1 { "json.loop-backup".into() } else { format!("json.loop-backup-{number}") };
        let mut candidate_paths = (1..).map(|number| self.path.with_extension(format_extension(number)));
        let path = candidate_paths
            .find(|path| fs::read(path).ok().is_none_or(|existing_contents| existing_contents == contents))
            .context("no unused backup file name for settings.json")?;
        files::write_atomic(&path, &contents, Durability::Synced).map(|()| path)
    }

    fn render(&self) -> Result<String> {
        let original_text = self.original_text.as_deref().unwrap_or_default();
        let indent = original_text
            .lines()
            .map(|line| &line[..line.len() - line.trim_start().len()])
            .find(|indent| !indent.is_empty());
        let mut bytes = Vec::new();
        let formatter = PrettyFormatter::with_indent(indent.unwrap_or("  ").as_bytes());
        self.settings.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))?;
        let text = String::from_utf8(bytes)? + "\n";
        Ok(if original_text.contains("\r\n") { text.replace('\n', "\r\n") } else { text })
    }
}

fn invalid_settings_error(path: &Path, reason: impl std::fmt::Display) -> UserError {
    UserError::new(format!("{} is not valid settings: {reason}", path.display()))
        .with_hint("it was left untouched; it must be a JSON object, without comments or trailing commas")
}
