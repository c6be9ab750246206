//! The guard policy: operations that a guarded session may not perform, regardless of usage. It catches mistakes and is
//! not a sandbox.

mod command;
mod controller;
mod deployments;
mod files;
mod git;
mod launchers;
mod path_policy;
mod remote_commands;
mod shell;
mod syntax;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use command::{SimpleCommand, UNKNOWN_VALUE};
use path_policy::{FileChange, PathPolicy};
pub use syntax::MAX_COMMAND_BYTES;

/// The autonomy limits: the operations that an agent may perform without user approval.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Autonomy {
    pub push_branches: bool,
    pub open_pull_requests: bool,
    pub push_default_branch: bool,
    /// Includes deleting a remote branch.
    pub force_push: bool,
    pub merge: bool,
    /// Releases, tags and packages.
    pub publish: bool,
    /// Deploying to production, and creating or destroying infrastructure, which costs money.
    pub production: bool,
    pub destroy_outside_workspace: bool,
}

impl Default for Autonomy {
    fn default() -> Self {
        Self {
            push_branches: true,
            open_pull_requests: true,
            push_default_branch: false,
            force_push: false,
            merge: false,
            publish: false,
            production: false,
            destroy_outside_workspace: false,
        }
    }
}

impl Autonomy {
    /// The limits for a dispatched agent, whose work is pushed by the controller.
    pub fn local_only() -> Self {
        Self { push_branches: false, open_pull_requests: false, ..Self::default() }
    }
}

/// An operation that `Autonomy` can deny.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum RestrictedOperation {
    PushBranch,
    OpenPullRequest,
    PushDefaultBranch,
    ForcePush,
    Merge,
    Publish,
    ChangeProduction,
    DestroyOutsideWorkspace,
    ClearStash,
}

/// All paths are absolute.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GuardPolicy {
    pub workspace: PathBuf,
    pub default_branch: String,
    pub state_branch: String,
    pub autonomy: Autonomy,
    /// True for a reviewer, which may build and test but not modify the workspace.
    pub read_only: bool,
    /// Files and directories that are always writable, such as the handoff file. `*` matches one path component.
    #[serde(rename = "writable")]
    pub writable_paths: Vec<PathBuf>,
    /// The loop's state, configuration and hook. A protected ancestor of the workspace does not apply to the workspace.
    #[serde(rename = "protected")]
    pub protected_paths: Vec<PathBuf>,
    /// Temporary directories.
    #[serde(rename = "scratch")]
    pub temp_directories: Vec<PathBuf>,
    /// The expansion of `~`.
    pub user_home: PathBuf,
    pub loop_home: PathBuf,
    pub claude_directory: PathBuf,
}

/// The reason that a tool call is denied, shown to the model and the user.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{reason}{}", if *.is_final { FINAL_DENIAL_HINT } else { "" })]
pub struct Denial {
    reason: String,
    /// True if the operation itself is forbidden, so the model must not retry it in another form.
    is_final: bool,
}

/// The file system queries that the guard policy needs.
pub trait FileSystem {
    /// Returns the current branch of the repository that contains `directory`.
    fn read_current_branch(&self, directory: &Path) -> Option<String>;
    /// Returns the target of `path` if it is a symbolic link.
    fn read_link(&self, path: &Path) -> Option<PathBuf>;
    fn exists(&self, path: &Path) -> bool;
    fn is_directory(&self, path: &Path) -> bool;
}

type PolicyResult = Result<(), Denial>;

impl GuardPolicy {
    /// Returns the simple commands that `command_line` would run in `directory`, in order.
    pub fn parse_commands(&self, command_line: &str, directory: &Path) -> Result<Vec<SimpleCommand>, Denial> {
        shell::parse_commands(self, command_line, directory)
    }

    pub fn check_command(&self, command_line: &str, directory: &Path, file_system: &dyn FileSystem) -> PolicyResult {
        self.check_commands(&self.parse_commands(command_line, directory)?, file_system)
    }

    pub(super) fn check_commands(&self, commands: &[SimpleCommand], file_system: &dyn FileSystem) -> PolicyResult {
        let path_policy = PathPolicy::new(self, file_system);
        let mut last_checkout = git::LastCheckout::default();
        commands.iter().try_for_each(|command| {
            files::check_command(command, &path_policy)?;
            git::check_command(command, &path_policy, &mut last_checkout)?;
            controller::check_command(command)?;
            remote_commands::classify_command(command, self).map_or(Ok(()), |operation| self.check_operation(operation))
        })
    }

    pub(super) fn check_edit(&self, file: &str, directory: &Path, file_system: &dyn FileSystem) -> PolicyResult {
        PathPolicy::new(self, file_system).check_change(FileChange::Write, &self.resolve_path(file, directory))
    }

    pub(super) fn check_read(&self, file: &str, directory: &Path, file_system: &dyn FileSystem) -> PolicyResult {
        PathPolicy::new(self, file_system).check_read(&self.resolve_path(file, directory))
    }

    pub(super) fn check_search(&self, root: &str, directory: &Path, file_system: &dyn FileSystem) -> PolicyResult {
        PathPolicy::new(self, file_system).check_search(&self.resolve_path(root, directory))
    }

    pub(super) fn check_other_tool(&self, name: &str) -> PolicyResult {
        remote_commands::classify_mcp_tool(name).map_or(Ok(()), |operation| self.check_operation(operation))
    }

    /// Returns true if `commands` only call `loop run` or `loop usage`, or write the handoff file.
    pub(super) fn is_run_control_or_handoff(&self, commands: &[SimpleCommand]) -> bool {
        let is_handoff =
            |path: &PathBuf| self.writable_paths.iter().any(|writable_path| path_policy::is_under(path, writable_path));
        let output_files: Vec<_> = commands
            .iter()
            .flat_map(files::list_output_files)
            .filter(|path| !path_policy::is_stream_device(path))
            .collect();
        let is_text_utility = |command: &SimpleCommand| {
            matches!(command.program_name(), "cd" | "cat" | "echo" | "printf" | "tee" | "head" | "tail" | "")
        };
        commands.iter().all(|command| controller::is_run_control_command(command) || is_text_utility(command))
            && output_files.iter().all(is_handoff)
            && (!output_files.is_empty() || commands.iter().any(controller::is_run_control_command))
    }

    fn resolve_path(&self, file: &str, directory: &Path) -> PathBuf {
        file.strip_prefix("~/").or((file == "~").then_some("")).map_or_else(
            || command::resolve_path(directory, file),
            |relative_path| command::resolve_path(&self.user_home, relative_path),
        )
    }

    fn check_operation(&self, operation: RestrictedOperation) -> PolicyResult {
        let autonomy = &self.autonomy;
        let (is_permitted, key, description) = match operation {
            RestrictedOperation::PushBranch => (autonomy.push_branches, "push_branches", "Pushing"),
            RestrictedOperation::OpenPullRequest => {
                (autonomy.open_pull_requests, "open_pull_requests", "Opening a pull request")
            }
            RestrictedOperation::PushDefaultBranch => {
                (autonomy.push_default_branch, "push_default_branch", "Pushing to the default branch, or moving it,")
            }
            RestrictedOperation::ForcePush => {
                (autonomy.force_push, "force_push", "Overwriting or deleting a remote branch")
            }
            RestrictedOperation::Merge => (autonomy.merge, "merge", "Merging"),
            RestrictedOperation::Publish => (autonomy.publish, "publish", "Publishing a release, tag or package"),
            RestrictedOperation::ChangeProduction => {
                (autonomy.production, "production", "Changing production or paid infrastructure")
            }
            RestrictedOperation::DestroyOutsideWorkspace => (
                autonomy.destroy_outside_workspace,
                "destroy_outside_workspace",
                "Deleting or overwriting what is outside the workspace",
            ),
            RestrictedOperation::ClearStash => (
                autonomy.destroy_outside_workspace,
                "destroy_outside_workspace",
                "Deleting every stash entry, including the user's,",
            ),
        };
        if is_permitted && !self.read_only {
            return Ok(());
        }
        Err(Denial::forbidden(format!("{description} is beyond the autonomy ceiling (autonomy.{key}).")))
    }
}

const FINAL_DENIAL_HINT: &str = " Do not look for a workaround: report it to the user, and continue with other work.";

impl Denial {
    fn new(reason: String) -> Self {
        Self { reason, is_final: false }
    }

    fn forbidden(reason: String) -> Self {
        Self { reason, is_final: true }
    }

    /// The message without the instruction to the model.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    fn tampering(description: impl std::fmt::Display) -> Self {
        Self::forbidden(format!(
            "A guarded session may not change the loop's own state, configuration or hook ({description})."
        ))
    }

    fn read_only() -> Self {
        Self::new("A reviewer may read, build and test the work, but not change it. Use a temporary directory.".into())
    }
}

#[cfg(test)]
pub(super) mod tests;
