//! Claude Code's files on this machine: `settings.json` entries, the skill, and guard files.

mod guard_file;
mod hook_marker;
pub mod hook_settings;
mod job_settings;
mod session_billing;
mod settings_file;
pub mod skill;

pub use guard_file::{GuardFile, GuardFileContents, create_guard};
pub use hook_marker::{read_hook_marker, write_hook_marker};
pub use job_settings::HOOK_HANDSHAKE;
pub use session_billing::resolve_session_policy;
pub use settings_file::{SettingsFile, is_hook_enabled};
