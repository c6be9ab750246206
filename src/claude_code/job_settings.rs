//! Hook settings that enable the guard for a supervised job without `loop install`.

use std::path::Path;

use serde_json::{Value, json};

use super::{GuardFile, hook_settings::HOOK_TIMEOUT_SECONDS};
use crate::os::binaries;

/// The hook writes this to stderr at `SessionStart`, after it has read the guard file and the usage record.
pub const HOOK_HANDSHAKE: &str = "loop-tick: the guard is live";

impl GuardFile {
    /// The JSON for `claude --settings`. `loop_binary` is an absolute path.
    pub fn build_claude_settings(&self, loop_binary: &Path) -> Value {
        let hook = json!([{ "hooks": [{
            "type": "command",
            "command": binaries::find_hook_binary(loop_binary).to_string_lossy(),
            "args": ["hook", "--guard", self.path().to_string_lossy()],
            "timeout": HOOK_TIMEOUT_SECONDS,
            "onFailure": "block",
        }] }]);
        // An explicit `disableAllHooks: false` overrides the repository's settings.
        json!({
            "disableAllHooks": false,
            "hooks": { "SessionStart": hook, "PreToolUse": hook, "PostToolBatch": hook },
        })
    }
}
