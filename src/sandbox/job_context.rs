//! What the processes of one job share.

use std::path::{Path, PathBuf};

use super::temporary_directory::TemporaryDirectory;
use crate::{context::AppContext, os::files};

/// Returns the context for the processes of one job. They share a `TMPDIR`, which lives as long as the second value, and
/// may read `object_directories`.
pub fn create_job_context(
    context: &AppContext,
    object_directories: Vec<PathBuf>,
) -> (AppContext, Option<TemporaryDirectory>) {
    // After a failure, each process tries to create its own, and reports the error.
    let directory = TemporaryDirectory::create(context).ok();
    let mut context = context.clone();
    context.sandbox_scope.temporary_directory = directory.as_ref().map(|directory| directory.path().to_owned());
    context.sandbox_scope.object_directories.extend(object_directories);
    (context, directory)
}

/// Returns the object directories that the repository in `workspace` borrows from. A job can write this list, so it is
/// valid only for a workspace that the controller has just prepared.
pub fn read_alternates(workspace: &Path) -> Vec<PathBuf> {
    let text = files::read_text(&workspace.join(".git/objects/info/alternates")).ok().flatten().unwrap_or_default();
    text.lines()
        .filter_map(|line| Path::new(line).canonicalize().ok())
        .filter(|path| path.ends_with("objects"))
        .collect()
}
