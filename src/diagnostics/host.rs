//! Checks of this machine: the configuration file, `LOOP_HOME` and git.

use crate::{context::AppContext, domain::model::diagnostic::Diagnostic, git::Git, storage::disk};

/// Names the configuration file. An invalid file fails earlier, when `context` is loaded.
pub fn check_configuration(context: &AppContext) -> Diagnostic {
    let message = match &context.config_file {
        Some(file) => file.strip_prefix(&context.checkout_root).unwrap_or(file).display().to_string(),
        None => "no file, so the defaults apply; `loop init` writes one".into(),
    };
    Diagnostic::pass("config", message)
}

/// Returns `None` if `LOOP_HOME` and the temporary directory are writable and not full.
pub fn check_home_directory(context: &AppContext) -> Option<Diagnostic> {
    let error = disk::check_storage(&context.home).err()?;
    Some(Diagnostic::needs_human("home", format!("{error:#}"), disk::STORAGE_REMEDY))
}

/// Returns `None` if the repository does not use Git LFS, or git-lfs is installed.
pub fn check_lfs(context: &AppContext) -> Option<Diagnostic> {
    let git = Git::new(&context.variables);
    (!git.has_lfs() && git.is_lfs_repository(&context.checkout_root)).then(|| {
        Diagnostic::needs_human("lfs", "the repository uses Git LFS, but git-lfs is not on PATH", "install git-lfs")
    })
}

/// Returns `None` if git can commit and signing is off.
pub fn check_commit_creation(context: &AppContext) -> Option<Diagnostic> {
    let AppContext { config, variables, checkout_root, .. } = context;
    let git = Git::new(variables);
    let remedy = match config.git.sign {
        true => "set user.signingkey in git's configuration to a key that needs no passphrase, or unset git.sign",
        false => "install a recent git",
    };
    match git.dry_run_commit(&git.resolve_identity(&config.git, checkout_root)) {
        Err(error) => Some(Diagnostic::needs_human("git", format!("{error:#}"), remedy)),
        Ok(()) => config.git.sign.then(|| Diagnostic::pass("git", "it signs commits")),
    }
}
