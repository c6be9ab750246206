//! Installs the skill files, which are embedded in the binary, into Claude Code's configuration directory.

use std::{
    fs,
    path::{Component, Path},
};

use anyhow::{Result, bail};
use include_dir::{Dir, include_dir};

use crate::{
    domain::model::UserError,
    os::{
        files::{self, Durability},
        log_error::LogError,
    },
};

static SKILLS: Dir = include_dir!("$CARGO_MANIFEST_DIR/skill/skills");
/// Lists the installed files, so that user files are never replaced or removed.
const MANIFEST_FILE: &str = "loop-tick-files.txt";

fn read_manifest(claude_directory: &Path) -> Result<Vec<String>> {
    let is_safe_relative_path =
        |name: &&str| Path::new(name).components().all(|component| matches!(component, Component::Normal(_)));
    let manifest = files::read_text(&claude_directory.join(MANIFEST_FILE))?.unwrap_or_default();
    Ok(manifest.lines().filter(|name| !name.is_empty()).filter(is_safe_relative_path).map(String::from).collect())
}

struct SkillFile {
    /// The path relative to Claude Code's configuration directory.
    name: String,
    contents: &'static [u8],
}

impl SkillFile {
    fn differs_on_disk(&self, claude_directory: &Path) -> bool {
        fs::read(claude_directory.join(&self.name)).is_ok_and(|existing_contents| existing_contents != self.contents)
    }
}

fn list_skill_files(directory: &Dir<'static>) -> Vec<SkillFile> {
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let files = directory.files().filter(|file| !is_hidden(file.path()));
    files
        .map(|file| SkillFile { name: format!("skills/{}", file.path().display()), contents: file.contents() })
        .chain(directory.dirs().flat_map(list_skill_files))
        .collect()
}

/// Renames the installed files that the user may have edited.
fn back_up_modified_files(claude_directory: &Path, installed_names: &[String]) -> Result<()> {
    for file in list_skill_files(&SKILLS) {
        if installed_names.contains(&file.name) && file.differs_on_disk(claude_directory) {
            let path = claude_directory.join(&file.name);
            fs::rename(&path, path.with_added_extension("loop-backup"))?;
        }
    }
    Ok(())
}

/// Returns the number of skill files.
pub fn install(claude_directory: &Path) -> Result<usize> {
    let mut skill_files = list_skill_files(&SKILLS);
    skill_files.sort_by(|left, right| left.name.cmp(&right.name));
    let installed_names = read_manifest(claude_directory)?;
    let is_user_file =
        |file: &&SkillFile| !installed_names.contains(&file.name) && file.differs_on_disk(claude_directory);
    if let Some(file) = skill_files.iter().find(is_user_file) {
        let message =
            format!("{} exists, and `loop install` did not put it there", claude_directory.join(&file.name).display());
        bail!(UserError::new(message).with_hint("nothing was changed; move it away and try again"));
    }
    installed_names
        .iter()
        .filter(|name| skill_files.iter().all(|file| file.name != **name))
        .for_each(|obsolete_name| remove_skill_file(claude_directory, obsolete_name));
    let manifest: String = skill_files.iter().flat_map(|file| [file.name.as_str(), "\n"]).collect();
    files::write_atomic(&claude_directory.join(MANIFEST_FILE), manifest.as_bytes(), Durability::Synced)?;
    back_up_modified_files(claude_directory, &installed_names)?;
    for file in &skill_files {
        files::write_atomic(&claude_directory.join(&file.name), file.contents, Durability::Cache)?;
    }
    Ok(skill_files.len())
}

/// Returns the number of files removed.
pub fn uninstall(claude_directory: &Path) -> Result<usize> {
    let names = read_manifest(claude_directory)?;
    back_up_modified_files(claude_directory, &names)?;
    names.iter().for_each(|name| remove_skill_file(claude_directory, name));
    remove_skill_file(claude_directory, MANIFEST_FILE);
    Ok(names.len())
}

/// Removes the file `name` and any parent directories that become empty.
fn remove_skill_file(claude_directory: &Path, name: &str) {
    let path = claude_directory.join(name);
    files::remove_if_present(&path).or_log("remove a skill file");
    // The first directory that is not empty ends the loop with an error.
    path.ancestors().skip(1).take_while(|directory| *directory != claude_directory).try_for_each(fs::remove_dir).ok();
}
