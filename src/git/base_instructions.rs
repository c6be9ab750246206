//! The instruction files of a base commit, which replace those of the work in a reviewer's copy.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};

use super::{
    command::Repository,
    work_tree::{WorkTree, remove_if_exists},
};
use crate::{
    domain::{
        council::instructions::{is_instruction_name, is_instruction_path, redirect_imports, resolve_reference},
        model::Oid,
    },
    os::files,
};

/// Holds the base's version of each imported file. The original stays, because it may be part of the work to test.
const IMPORTS_DIRECTORY: &str = ".git/loop-base";
const SYMLINK_MODE: &str = "120000";
const EXECUTABLE_MODE: &str = "100755";
/// Bounds chains and cycles of symlinks.
const MAX_SYMLINK_DEPTH: usize = 4;

struct Blob {
    mode: String,
    id: String,
}

struct InstructionFile {
    contents: Vec<u8>,
    is_executable: bool,
}

/// Regular files by their path in the copy. A symlink is replaced by the base's version of its target.
#[derive(Default)]
pub(super) struct BaseInstructions(BTreeMap<String, InstructionFile>);

struct Collector<'a> {
    tree: &'a WorkTree,
    blobs: &'a BTreeMap<String, Blob>,
    files: BTreeMap<String, InstructionFile>,
}

impl BaseInstructions {
    pub fn read(tree: &WorkTree, base: &Oid) -> Result<Self> {
        let parse_entry = |entry: &String| {
            let (fields, path) = entry.split_once('\t')?;
            let (mode, id) = fields.split_once(" blob ")?;
            Some((path.to_owned(), Blob { mode: mode.into(), id: id.into() }))
        };
        let entries = tree.git(&["ls-tree", "-r", "-z", &base.0]).read_paths()?;
        let blobs: BTreeMap<_, _> = entries.iter().filter_map(parse_entry).collect();
        let mut collector = Collector { tree, blobs: &blobs, files: BTreeMap::new() };
        for path in blobs.keys().filter(|path| is_instruction_path(path)) {
            collector.add_path(path, path, 0)?;
        }
        collector.add_imports()?;
        Ok(Self(collector.files))
    }

    /// Makes these the only instruction files in `directory`. Runs no git command and follows no symlink, because the
    /// work's own code may have run there.
    pub fn write(&self, directory: &Path) -> Result<()> {
        remove_instruction_files(directory)?;
        for (relative_path, file) in &self.0 {
            // The work may have replaced a directory with a symlink or a file.
            let mut parents = Path::new(relative_path).ancestors().skip(1).filter(|path| path.file_name().is_some());
            if parents.any(|parent| directory.join(parent).symlink_metadata().is_ok_and(|entry| !entry.is_dir())) {
                continue;
            }
            let path = directory.join(relative_path);
            remove_if_exists(&path)?;
            path.parent().map_or(Ok(()), files::create_directory)?;
            fs::write(&path, &file.contents).with_context(|| format!("cannot write {}", path.display()))?;
            if file.is_executable {
                #[cfg(unix)]
                fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
            }
        }
        Ok(())
    }
}

impl Collector<'_> {
    fn read_blob(&self, blob: &Blob) -> Result<Vec<u8>> {
        self.tree.git(&["cat-file", "blob", &blob.id]).read_bytes()
    }

    /// Adds the base's file or directory `source` as `destination`.
    fn add_path(&mut self, destination: &str, source: &str, symlink_depth: usize) -> Result<()> {
        let blobs = self.blobs;
        match blobs.get(source) {
            Some(blob) if blob.mode == SYMLINK_MODE => {
                let target = resolve_reference(source, &String::from_utf8_lossy(&self.read_blob(blob)?));
                if let Some(target) = target.filter(|_| symlink_depth < MAX_SYMLINK_DEPTH) {
                    self.add_path(destination, &target, symlink_depth + 1)?;
                }
            }
            Some(blob) => {
                let file =
                    InstructionFile { contents: self.read_blob(blob)?, is_executable: blob.mode == EXECUTABLE_MODE };
                self.files.insert(destination.into(), file);
            }
            None => {
                let prefix = format!("{source}/");
                for path in
                    blobs.range(prefix.clone()..).map(|(path, _)| path).take_while(|path| path.starts_with(&prefix))
                {
                    self.add_path(&format!("{destination}/{}", &path[prefix.len()..]), path, symlink_depth)?;
                }
            }
        }
        Ok(())
    }

    /// Points the imports of each Markdown file at `IMPORTS_DIRECTORY`, and adds their targets there.
    fn add_imports(&mut self) -> Result<()> {
        let is_markdown = |path: &&String| path.to_lowercase().ends_with(".md");
        let mut pending: Vec<String> = self.files.keys().filter(is_markdown).cloned().collect();
        while let Some(path) = pending.pop() {
            let Some(file) = self.files.get_mut(&path) else { continue };
            let Ok(text) = str::from_utf8(&file.contents) else { continue };
            let original_path = path.strip_prefix(&format!("{IMPORTS_DIRECTORY}/")).unwrap_or(&path);
            let mut targets = Vec::new();
            let redirected_text = redirect_imports(text, |reference| {
                let target = resolve_reference(original_path, reference)
                    .filter(|target| self.blobs.contains_key(target) || self.tree.path.join(target).is_file())?;
                targets.push(target.clone());
                Some(format!("./{}{IMPORTS_DIRECTORY}/{target}", "../".repeat(path.matches('/').count())))
            });
            file.contents = redirected_text.into_bytes();
            for target in targets {
                let destination = format!("{IMPORTS_DIRECTORY}/{target}");
                if !self.files.contains_key(&destination) {
                    self.add_path(&destination, &target, 0)?;
                    pending.push(destination);
                }
            }
        }
        Ok(())
    }
}

fn remove_instruction_files(directory: &Path) -> Result<()> {
    for entry in fs::read_dir(directory).with_context(|| format!("cannot list {}", directory.display()))? {
        let entry = entry?;
        if is_instruction_name(&entry.file_name().to_string_lossy()) || entry.path().ends_with(IMPORTS_DIRECTORY) {
            remove_if_exists(&entry.path())?;
        } else if entry.file_type()?.is_dir() && !entry.path().ends_with(".git/objects") {
            remove_instruction_files(&entry.path())?;
        }
    }
    Ok(())
}
