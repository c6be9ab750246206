//! Checks the status line that `loop install` added.

use crate::{
    claude_code::{SettingsFile, hook_settings},
    domain::model::diagnostic::Diagnostic,
};

/// Returns a warning for an installation whose status line reports too seldom.
pub(super) fn check_refresh_interval() -> Option<Diagnostic> {
    let file = SettingsFile::read().ok().filter(|file| hook_settings::is_status_line_outdated(&file.settings))?;
    let message = format!(
        "statusLine in {} has no refreshInterval of at most {} seconds, so the brake sees a subagent's usage late",
        file.path.display(),
        hook_settings::REFRESH_INTERVAL_SECONDS
    );
    Some(Diagnostic::warn("status-line", message, "run `loop install` again"))
}
