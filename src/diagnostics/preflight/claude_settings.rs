//! Claude Code's settings as a run would see them: which permissions apply, and whether the hook is active.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use crate::{
    claude_code::{hook_settings, read_hook_marker},
    context::AppContext,
    diagnostics::agent::HOOK_CHECK,
    domain::{model::diagnostic::Diagnostic, overnight::permissions::Permissions},
    os::{environment, files},
    overnight::PreflightInput,
    storage::account::claude_directory,
};

const MANAGED_SETTINGS_PATH: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else if cfg!(windows) {
    r"C:\Program Files\ClaudeCode\managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    permissions: Permissions,
    disable_all_hooks: Option<bool>,
    #[serde(flatten)]
    hooks: hook_settings::ClaudeSettings,
}

/// The merged result of all settings files.
pub(super) struct ClaudeSetup {
    pub permissions: Permissions,
    are_hooks_disabled: bool,
    is_hook_installed: bool,
    has_hook_fired: bool,
}

/// Loads the settings files in ascending order of precedence.
fn load_settings(input: &PreflightInput) -> Result<Vec<Settings>> {
    let project = input.run.metadata.project.join(".claude");
    let local = input.session_id.map(|_| project.join("settings.local.json"));
    let paths = [claude_directory().join("settings.json"), project.join("settings.json")].into_iter().chain(local);
    let read_settings = |path: PathBuf| match files::read_text(&path)? {
        Some(json) if !json.trim().is_empty() => Ok(files::read_json(&path)?.unwrap_or_default()),
        _ => Ok(Settings::default()),
    };
    paths.chain([MANAGED_SETTINGS_PATH.into()]).map(read_settings).collect()
}

impl ClaudeSetup {
    pub fn load(context: &AppContext, input: &PreflightInput) -> Result<Self> {
        let settings_files = load_settings(input)?;
        let session_mode = input.session_id.and_then(|session_id| read_hook_marker(&context.home, session_id));
        let are_hooks_disabled = settings_files.iter().rev().find_map(|file| file.disable_all_hooks) == Some(true);
        let is_hook_installed = settings_files.iter().any(|file| hook_settings::has_hook(&file.hooks));
        let has_hook_fired = session_mode.is_some();

        let mut permissions = Permissions::default();
        settings_files.into_iter().for_each(|file| permissions.merge(file.permissions));
        if input.session_id.is_none() {
            // A project's `allow` rules do not apply in a workspace, because it is not a trusted directory.
            permissions.allow = context.config.agent.allowed_tools.clone();
            permissions.default_mode = Some(context.config.agent.permission_mode.clone());
        }
        permissions.default_mode = session_mode.filter(|mode| !mode.is_empty()).or(permissions.default_mode);
        Ok(Self { permissions, are_hooks_disabled, is_hook_installed, has_hook_fired })
    }

    pub fn check_session_hook(&self) -> Diagnostic {
        let (cause, remedy) = if self.are_hooks_disabled {
            ("disableAllHooks is set", "remove it from Claude Code's settings")
        } else if self.has_hook_fired {
            return Diagnostic::pass(HOOK_CHECK, "it fired for this very command");
        } else if !self.is_hook_installed {
            ("it is not installed", "`loop install`, then restart Claude Code")
        } else if environment::get_var("CLAUDECODE").is_some() {
            ("it is installed, but did not fire for this command", "restart Claude Code")
        } else {
            let message = "it is installed; only a preflight from within the session can see it fire";
            return Diagnostic::pass(HOOK_CHECK, message);
        };
        Diagnostic::needs_human(
            HOOK_CHECK,
            format!("{cause}, so nothing would enforce the brake or the ceiling"),
            remedy,
        )
    }
}
