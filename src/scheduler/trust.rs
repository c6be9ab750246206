//! An unattended tick runs in a checkout that the user also works in. Checking out a pull request there must not let
//! its author change the limits or run a command with the GitHub token.

use std::path::{self, Path, PathBuf};

use crate::{
    context::AppContext,
    domain::{model::UserError, text},
    git::Git,
    storage::config_files::{GATES_FILES, PROMPTS_DIRECTORY, REPOSITORY_CONFIG_FILE},
};

pub const TRUSTED_REF_FLAG: &str = "--trusted-ref";
/// Also trusted, because the trusted ref may be a temporary setup branch.
const DEFAULT_BRANCH_REF: &str = "refs/remotes/origin/HEAD";

/// Returns the arguments that pin a tick to the current ref. Empty outside a repository.
pub fn build_trust_arguments(context: &AppContext) -> Vec<String> {
    let head = Git::new(&context.variables).get_head_ref(&context.checkout_root);
    head.into_iter().flat_map(|head| [TRUSTED_REF_FLAG.into(), head]).collect()
}

/// Fails unless the configuration files at `HEAD` match those of `trusted_ref` or of the default branch.
pub fn check_trusted_config(
    context: &AppContext,
    config_file: Option<&Path>,
    trusted_ref: &str,
) -> Result<(), UserError> {
    let (git, root) = (Git::new(&context.variables), &context.checkout_root);
    if git.get_head_ref(root).is_some_and(|head| head == trusted_ref) {
        return Ok(());
    }
    let config_paths = list_config_paths(context, config_file);
    // A changed ancestor also matches, because a directory may have been replaced by a symbolic link.
    let is_config_path = |file: &String| {
        let file = to_lowercase_path(&root.join(file));
        config_paths.iter().any(|config_path| file.starts_with(config_path) || config_path.starts_with(&file))
    };
    let find_changed_config =
        |reference| git.list_changed_files(root, reference).map(|files| files.into_iter().find(is_config_path));
    let name = trusted_ref.trim_start_matches("refs/heads/");
    let message = match find_changed_config(trusted_ref) {
        Ok(None) => return Ok(()),
        _ if matches!(find_changed_config(DEFAULT_BRANCH_REF), Ok(None)) => return Ok(()),
        Ok(Some(file)) => {
            format!("the checkout has left {name} for a commit with another {file}, which is not trusted")
        }
        Err(error) => format!("the checkout has left {name}, and its settings cannot be compared: {error:#}"),
    };
    let hint =
        format!("switch back to {name}; or, to trust this branch, install the entry or start `loop watch` again");
    Err(UserError::new(text::to_single_line(&message)).with_hint(text::to_single_line(&hint)))
}

/// Returns the paths in the checkout that a tick reads or executes.
fn list_config_paths(context: &AppContext, config_file: Option<&Path>) -> Vec<PathBuf> {
    let (config, root) = (&context.config, &context.checkout_root);
    let notify_command = config.notify.command.iter();
    let argv = notify_command
        .flat_map(|command_line| command_line.arguments().iter().map(String::as_str).chain([command_line.name()]));
    let agent_programs = config.agent.list_programs();
    let programs =
        argv.chain(agent_programs.iter().map(String::as_str)).map(|word| root.join(word)).filter(|path| path.is_file());
    let default_paths =
        [REPOSITORY_CONFIG_FILE, PROMPTS_DIRECTORY].into_iter().chain(GATES_FILES).map(|name| root.join(name));
    let explicit_path = config_file.and_then(|file| path::absolute(file).ok());
    default_paths.chain(programs).chain(explicit_path).map(|path| to_lowercase_path(&path)).collect()
}

/// Some file systems ignore letter case.
fn to_lowercase_path(path: &Path) -> PathBuf {
    path.to_string_lossy().to_lowercase().into()
}
