//! Checks that the project is a git repository without uncommitted changes.

use anyhow::Result;

use crate::{
    context::AppContext,
    domain::{model::diagnostic::Diagnostic, overnight::DIRECTORY_CHECK, text},
    git::Git,
    overnight::PreflightInput,
    storage::config_files::REPOSITORY_CONFIG_FILE,
};

pub(super) fn check_directory(context: &AppContext, input: &PreflightInput) -> Result<Diagnostic> {
    let (git, project) = (Git::new(&context.variables), &input.run.metadata.project);
    let Some(head) = git.get_head(project) else {
        let message = "it is not a git repository with a commit, so nothing could be undone";
        return Ok(Diagnostic::needs_human(DIRECTORY_CHECK, message, "git init && git add -A && git commit -m Start"));
    };
    let is_headless = input.session_id.is_none();
    let mut changed_paths = git.list_uncommitted_paths(project)?;
    if is_headless {
        // The run keeps its own copy of the plan file and reads the configuration from the checkout.
        changed_paths.retain(|path| ![input.run.plan.source.as_str(), REPOSITORY_CONFIG_FILE].contains(&path.as_str()));
    }
    let Some(first_path) = changed_paths.first() else {
        return Ok(Diagnostic::pass(DIRECTORY_CHECK, format!("clean, at {:.10}", head.0)));
    };
    let consequence = if is_headless { "the run would not see them" } else { "the run's work would mix with them" };
    let changes = text::pluralize(changed_paths.len(), "change");
    let message = format!("{changes} not committed, such as {first_path}; {consequence}");
    Ok(Diagnostic::needs_human(DIRECTORY_CHECK, message, "commit them, or `git stash --include-untracked`"))
}
