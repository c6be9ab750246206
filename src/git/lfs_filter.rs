//! The Git LFS filter of workspaces. Git starts it only for a path with `filter=lfs`, so other repositories pay nothing.

use super::command::{Git, GitCommand};

/// Replaces git-lfs where it is not installed. Like git-lfs it creates `.git/lfs`, which shows that LFS is in use.
const PASSTHROUGH_FILTER: &str = r#"mkdir -p "$GIT_DIR/lfs" && cat"#;
pub(super) const SKIP_SMUDGE_VAR: &str = "GIT_LFS_SKIP_SMUDGE";
/// For the agent's own git commands, which cannot download objects.
pub(super) const AGENT_CONFIG: &str = "[filter \"lfs\"]\n\tprocess = git-lfs filter-process\n\trequired = true\n\
    \tclean = git-lfs clean -- %f\n\tsmudge = git-lfs smudge -- %f\n[lfs]\n\tskipDownloadErrors = true\n";

impl Git {
    pub fn has_lfs(&self) -> bool {
        self.has_program("git-lfs")
    }

    /// Makes `command` store LFS paths as pointers and check them out as pointers. It contacts no server, whatever
    /// `.lfsconfig` says.
    pub(super) fn with_lfs_filter<'a>(&self, command: GitCommand<'a>) -> GitCommand<'a> {
        if !self.has_lfs() {
            return command
                .with_config("filter.lfs.clean", PASSTHROUGH_FILTER)
                .with_config("filter.lfs.smudge", PASSTHROUGH_FILTER);
        }
        command
            .with_config("filter.lfs.process", "git-lfs filter-process")
            .with_config("filter.lfs.required", "true")
            .with_config("lfs.url", "disabled://")
            .env(SKIP_SMUDGE_VAR, "1")
    }
}
