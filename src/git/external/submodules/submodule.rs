//! One submodule of a work tree, and what the controller records about it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use ring::digest::{SHA256, digest};

use super::gitmodules::{Declaration, read_declarations};
use crate::{
    domain::model::Oid,
    git::{
        command::Repository,
        external::{lfs, tree_diff},
        special_files::{SUBMODULE_STATE_DIRECTORY, remove_special_files},
        work_tree::{WorkTree, remove_if_exists},
    },
    os::files::{self, Durability},
};

/// The commit that the controller checked out.
pub const CHECKOUT_REF: &str = "refs/loop/checkout";
const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tbare = false\n";

pub struct Submodule {
    /// Relative to the superproject.
    pub path: String,
    /// The commit in the superproject's index.
    pub pointer: Oid,
    pub declaration: Option<Declaration>,
    pub tree: WorkTree,
    /// Holds the submodule's directory while the superproject is reset.
    pub storage_directory: PathBuf,
}

pub fn has_submodules(tree: &WorkTree) -> bool {
    tree.path.join(".gitmodules").exists() || tree.git_path(SUBMODULE_STATE_DIRECTORY).exists()
}

/// Returns a file name that is unique to `text`.
pub fn hash_name(text: &str) -> String {
    digest(&SHA256, text.as_bytes()).as_ref()[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Lists the gitlinks in the index of `parent` that `.gitmodules` declares, or that the controller checked out. Omits
/// one whose path leads through a symlink.
pub fn list_submodules(parent: &WorkTree) -> Result<Vec<Submodule>> {
    if !has_submodules(parent) {
        return Ok(Vec::new());
    }
    // The index has no `.gitmodules` at stage 0 during a conflict.
    let mut declarations =
        read_declarations(parent, "").or_else(|| read_declarations(parent, "HEAD")).unwrap_or_default();
    let entries = tree_diff::read_index_entries(parent.git(&["ls-files", "-z", "--stage"]))?;
    let root = parent.path.canonicalize()?;
    let submodules = entries.into_iter().filter(|entry| entry.is_gitlink()).map(|entry| Submodule {
        declaration: declarations.remove(&entry.path),
        tree: WorkTree { path: root.join(&entry.path), ..parent.clone() },
        storage_directory: parent.git_path(SUBMODULE_STATE_DIRECTORY).join(hash_name(&entry.path)),
        path: entry.path,
        pointer: entry.id,
    });
    let is_known =
        |submodule: &Submodule| submodule.declaration.is_some() || submodule.get_record_path("commit").exists();
    Ok(submodules.filter(|submodule| is_known(submodule) && is_canonical_directory(&submodule.tree.path)).collect())
}

fn is_canonical_directory(path: &Path) -> bool {
    path.is_dir() && path.canonicalize().is_ok_and(|canonical_path| canonical_path == path)
}

impl Submodule {
    /// The records are `commit`, which the controller checked out, `setup`, the tree that setup left, and the markers
    /// `held` and `incomplete`.
    pub fn get_record_path(&self, name: &str) -> PathBuf {
        self.storage_directory.with_extension(name)
    }

    pub fn read_record(&self, name: &str) -> Option<Oid> {
        fs::read_to_string(self.get_record_path(name)).ok().map(Oid)
    }

    pub fn is_empty(&self) -> bool {
        fs::read_dir(&self.tree.path).is_ok_and(|mut entries| entries.next().is_none())
    }

    /// Resets the configuration, which could make git run a program: `git add` in the superproject runs `git status`
    /// here. Returns false if there is no repository inside `workspace_root`.
    pub fn sanitize_git_dir(&self, workspace_root: &Path) -> Result<bool> {
        let link = self.tree.path.join(".git");
        let gitfile = link.is_file().then(|| fs::read_to_string(&link).unwrap_or_default());
        let target = gitfile.as_deref().and_then(|text| text.trim_end().strip_prefix("gitdir: ")).unwrap_or(".git");
        let workspace_root = workspace_root.canonicalize()?;
        let is_own_directory = |directory: &PathBuf| {
            directory.is_dir() && (*directory == link || directory.starts_with(workspace_root.join(".git/modules")))
        };
        let Some(git_directory) = self.tree.path.join(target).canonicalize().ok().filter(is_own_directory) else {
            return remove_if_exists(&link).map(|()| false);
        };
        remove_special_files(&git_directory)?;
        for name in ["config", "config.worktree", "commondir", "hooks", "index.lock", "HEAD.lock"] {
            remove_if_exists(&git_directory.join(name))?;
        }
        fs::write(git_directory.join("config"), CONFIG)?;
        if gitfile.is_none() {
            lfs::configure_agent_filter(&self.tree)?;
        }
        Ok(true)
    }

    /// Checks out `commit`, and fails if that would overwrite a change.
    pub fn switch_to(&self, commit: &Oid) -> Result<()> {
        self.tree.git(&["checkout", "--quiet", "--detach", &commit.0, "--"]).run()?;
        self.record_checkout(commit)
    }

    pub fn record_checkout(&self, commit: &Oid) -> Result<()> {
        self.tree.git(&["update-ref", CHECKOUT_REF, &commit.0]).run()?;
        files::write_atomic(&self.get_record_path("commit"), commit.0.as_bytes(), Durability::Cache)
    }
}
