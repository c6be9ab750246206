//! A temporary copy of a work tree, which isolates a reviewer from the original and from its instruction files.

use std::path::Path;

use anyhow::Result;
use tempfile::TempDir;

use super::{Git, base_instructions::BaseInstructions, command::Repository, external, work_tree::WorkTree};
use crate::{
    domain::{council::instructions::is_instruction_path, model::Oid},
    os::files,
};

/// Removed when it is dropped.
pub struct ScratchCopy {
    directory: TempDir,
    tree: WorkTree,
    instructions: BaseInstructions,
}

impl ScratchCopy {
    /// Copies the history and current files of `source`, except ignored files, into a new directory in
    /// `parent_directory`.
    pub fn create(git: &Git, source: &Path, parent_directory: &Path) -> Result<Self> {
        files::create_directory(parent_directory)?;
        let directory = TempDir::with_prefix_in("copy-", parent_directory)?;
        let tree = if source.join(".git").exists() {
            WorkTree::clone_repository(git, source, directory.path(), &["--shared"])?
        } else {
            git.isolated_command(directory.path(), &["init", "--quiet", "--template="]).run()?;
            WorkTree { git: git.clone(), path: directory.path().to_owned() }
        };
        if tree.resolve("HEAD")?.is_some() {
            tree.git(&["read-tree", "HEAD"]).run()?;
        }
        stage_files(&tree, source)?;
        tree.git(&["checkout-index", "--all", "--index"]).run()?;
        external::check_out_from_checkout(&tree, source, "HEAD", false)?;
        Ok(Self { directory, tree, instructions: BaseInstructions::default() })
    }

    /// Replaces the instruction files with those of `base`, or removes them if there is none. `git diff` still shows
    /// the work's changes to them.
    pub fn use_base_instructions(&mut self, base: Option<&Oid>) -> Result<()> {
        let mut paths = self.tree.git(&["ls-files", "-z"]).read_paths()?;
        paths.retain(|path| is_instruction_path(path));
        update_index(&self.tree, self.path(), "--skip-worktree", &paths)?;
        self.instructions = base.map(|base| BaseInstructions::read(&self.tree, base)).transpose()?.unwrap_or_default();
        self.restore_instructions()
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Discards every change to the instruction files since `use_base_instructions`.
    pub fn restore_instructions(&self) -> Result<()> {
        self.instructions.write(self.path())
    }
}

/// Stages the files of `source` in `tree`. Submodules are staged separately, because `git add` would run `git status`
/// in each, with the filters of its configuration.
fn stage_files(tree: &WorkTree, source: &Path) -> Result<()> {
    let entries = tree.git(&["ls-files", "--stage", "-z"]).read_paths()?;
    let gitlinks =
        entries.iter().filter_map(|entry| Some(entry.strip_prefix("160000 ")?.split_once('\t')?.1.to_owned()));
    let mut gitlinks: Vec<_> = gitlinks.collect();
    update_index(tree, source, "--assume-unchanged", &gitlinks)?;
    tree.git(&["add", "--all"]).env("GIT_WORK_TREE", source).run()?;
    if !gitlinks.is_empty() {
        // `git add` removes a deleted submodule.
        let staged_paths = tree.git(&["ls-files", "-z"]).read_paths()?;
        gitlinks.retain(|path| staged_paths.contains(path));
    }
    update_index(tree, source, "--no-assume-unchanged", &gitlinks)?;
    update_index(tree, source, "--remove", &gitlinks)
}

fn update_index(tree: &WorkTree, directory: &Path, option: &str, paths: &[String]) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    tree.git_in(directory, &tree.git_path(""), &["update-index", option, "-z", "--stdin"]).input(paths.join("\0")).run()
}
