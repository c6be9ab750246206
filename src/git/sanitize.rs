//! Makes a `.git` directory safe for the controller's git, which is not confined, after a job could write to it.

use std::{fs, io::Write};

use anyhow::Result;

use super::{
    external::lfs,
    special_files::remove_special_files,
    work_tree::{IGNORE_RULES, WorkTree, remove_if_exists},
};
use crate::{
    domain::config::Author,
    os::files::{self, Durability},
};

/// Entries that could make git execute a program or read another repository, and locks that fail `git init`.
const UNSAFE_ENTRIES: [&str; 7] =
    ["config", "config.lock", "HEAD.lock", "config.worktree", "commondir", "hooks", "info/grafts"];
/// Of the file beside the work tree, which a job cannot write, with the settings of `configure_committer`.
const COMMITTER_EXTENSION: &str = "committer";

impl WorkTree {
    /// Replaces the configuration and hooks, and repairs `.git`. Objects, refs and the index are preserved.
    pub fn reinitialize(&self, object_format: &str) -> Result<()> {
        let git_dir = self.path.join(".git");
        if git_dir.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
            remove_if_exists(&git_dir)?;
        }
        remove_special_files(&git_dir)?;
        UNSAFE_ENTRIES.into_iter().try_for_each(|name| remove_if_exists(&self.git_path(name)))?;
        files::create_directory(&self.git_path("objects/info"))?;
        let init = self.git.isolated_command(&self.path, &["init", "--quiet", "--template="]);
        init.arg(format!("--object-format={object_format}")).run()?;
        lfs::configure_agent_filter(self)?;
        let settings = fs::read(self.path.with_added_extension(COMMITTER_EXTENSION)).unwrap_or_default();
        self.append_config(&settings)
    }

    /// Configures a git identity so that the agent can commit without the user's git configuration, and gives its
    /// git the controller's attributes and ignore rules.
    pub fn configure_committer(&self, author: &Author) -> Result<()> {
        let (name, email) = author.name_and_email();
        let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"");
        let settings = format!("[user]\n\tname = \"{}\"\n\temail = \"{}\"\n", escape(name), escape(email));
        let rules_path = escape(&self.git_path(IGNORE_RULES).to_string_lossy());
        let settings = format!("{settings}[core]\n\tattributesFile = /dev/null\n\texcludesFile = \"{rules_path}\"\n");
        let path = self.path.with_added_extension(COMMITTER_EXTENSION);
        files::write_atomic(&path, settings.as_bytes(), Durability::Cache)?;
        self.append_config(settings.as_bytes())
    }

    fn append_config(&self, settings: &[u8]) -> Result<()> {
        Ok(files::open_append(&self.git_path("config"))?.write_all(settings)?)
    }
}
