//! A bare repository, outside every workspace, with the agents' original commits and the work that was not published.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{
    domain::model::Oid,
    git::{
        command::Repository,
        work_tree::{WorkTree, remove_if_exists},
    },
    os::files::{self, Durability},
};

pub const BACKUP_DIRECTORY_NAME: &str = "backup.git";

pub struct Backup<'a> {
    pub directory: PathBuf,
    /// An object directory with the history of `base`, which is therefore not copied.
    pub base_objects: PathBuf,
    pub base: &'a Oid,
    pub branch: &'a str,
}

impl Backup<'_> {
    /// Copies `commits` from `tree`, and creates `refs/backups/BRANCH/ID` for each.
    pub fn save_commits(&self, tree: &WorkTree, commits: &[Oid]) -> Result<()> {
        let Some(first_commit) = commits.first() else { return Ok(()) };
        let write_file =
            |name: &str, contents: &[u8]| files::write_atomic(&self.directory.join(name), contents, Durability::Synced);
        let pack_directory = self.directory.join("objects/pack");
        files::create_directory(&pack_directory)?;
        if !self.directory.join("HEAD").exists() {
            if first_commit.0.len() == 64 {
                write_file("config", b"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n")?;
            }
            write_file("objects/info/alternates", &[self.base_objects.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
            write_file("HEAD", b"ref: refs/heads/none\n")?;
        }
        let revisions: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
        let pack_objects = tree.git(&["pack-objects", "--quiet", "--revs"]).arg(pack_directory.join("pack"));
        pack_objects
            .input(format!("{revisions}^{}\n", self.base))
            .run()
            .context("cannot back up the agent's commits")?;
        commits.iter().try_for_each(|commit| {
            write_file(&format!("refs/backups/{}/{commit}", self.branch), format!("{commit}\n").as_bytes())
        })
    }

    /// Moves the `.git` of the repository in `directory` to `nested/`, which leaves ordinary files.
    pub fn move_nested_repository(&self, directory: &Path) -> Result<()> {
        let git_dir = directory.join(".git");
        if !git_dir.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            return remove_if_exists(&git_dir);
        }
        // Git must not execute the agent's programs when a user inspects the backup.
        ["config", "hooks"].into_iter().try_for_each(|name| remove_if_exists(&git_dir.join(name)))?;
        let parent = self.directory.join("nested").join(self.branch);
        files::create_directory(&parent)?;
        fs::rename(&git_dir, parent.join(format!("{}.git", uuid::Uuid::new_v4())))
            .with_context(|| format!("cannot back up the nested repository {}", directory.display()))
    }
}
