//! The files that Claude Code writes for a session although it stores no transcript, such as large tool results.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::os::{files, log_error::LogError};

/// Removes the files when it is dropped.
pub struct SessionFiles {
    pub session_id: String,
    config_directory: PathBuf,
}

impl SessionFiles {
    pub fn new(config_directory: &Path) -> Self {
        Self { session_id: uuid::Uuid::new_v4().to_string(), config_directory: config_directory.to_owned() }
    }

    /// Creates the directory in which the model is told to read the tool results of a session in `workspace`.
    pub fn create_results_directory(&self, workspace: &Path) -> Option<PathBuf> {
        let project_name =
            workspace.to_string_lossy().replace(|character: char| !character.is_ascii_alphanumeric(), "-");
        let directory = self.config_directory.join("projects").join(project_name).join(&self.session_id);
        files::create_directory(&directory).or_log("create the directory for tool results").map(|()| directory)
    }
}

impl Drop for SessionFiles {
    fn drop(&mut self) {
        let projects_directory = self.config_directory.join("projects");
        let parents =
            [&projects_directory, &self.config_directory].into_iter().flat_map(fs::read_dir).flatten().flatten();
        for parent in parents.map(|entry| entry.path()).filter(|parent| parent.join(&self.session_id).is_dir()) {
            fs::remove_dir_all(parent.join(&self.session_id)).or_log("remove the session's files");
            if parent.starts_with(&projects_directory) {
                // Fails if the directory has other files.
                _ = fs::remove_dir(parent);
            }
        }
    }
}
