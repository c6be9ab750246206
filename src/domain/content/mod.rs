//! The content check, which precedes every push and every overnight commit. It reads only the files that changed.

mod protected_paths;
mod secrets;

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
pub use protected_paths::ProtectedPaths;
pub use secrets::find_secrets;

use crate::domain::{
    config::{Config, Globs},
    model::{Oid, hold::Hold},
    text::redact::Redactor,
};

const BYTES_PER_MB: u64 = 1 << 20;
/// A blob is searched in memory.
const MAX_SEARCHED_MB: u32 = 1024;

/// No `Debug`, because it holds secrets.
pub struct ContentRules {
    protected_paths: ProtectedPaths,
    max_file_mb: u32,
    max_new_files: u32,
    known_secrets: Vec<String>,
}

/// One entry of a diff. A side has no blob if the path is absent or a submodule there.
pub struct FileChange {
    pub path: String,
    pub old_blob: Option<Oid>,
    pub new_blob: Option<Oid>,
    /// True if either side is a symlink or a submodule.
    pub is_link: bool,
}

pub enum Blob<'a> {
    Content(&'a [u8]),
    Oversized { byte_count: u64 },
}

pub trait BlobReader {
    /// Calls `visit` with the index and the content of each of `ids`. A blob larger than `max_bytes` is not read.
    fn visit_blobs(&self, ids: &[&Oid], max_bytes: u64, visit: &mut dyn FnMut(usize, Blob)) -> Result<()>;
}

impl ContentRules {
    pub fn new(config: &Config, redactor: &Redactor) -> Result<Self> {
        Ok(Self {
            protected_paths: ProtectedPaths::new(&config.agent.protected_paths)?,
            max_file_mb: config.git.max_file_mb,
            max_new_files: config.git.max_new_files,
            known_secrets: redactor.long_secrets().map(String::from).collect(),
        })
    }

    /// Returns rules that hold only secrets, and files too large to search for them.
    pub fn for_secrets(redactor: &Redactor) -> Result<Self> {
        let mut config = Config::default();
        config.agent.protected_paths = Globs::default();
        (config.git.max_file_mb, config.git.max_new_files) = (MAX_SEARCHED_MB, u32::MAX);
        Self::new(&config, redactor)
    }

    /// Returns a hold for each rule that `changes` violate.
    pub fn check_changes(&self, changes: &[FileChange], reader: &dyn BlobReader) -> Result<Vec<Hold>> {
        let old_blobs: HashSet<&Oid> = changes.iter().filter_map(|change| change.old_blob.as_ref()).collect();
        // A renamed file, or one whose mode changed, publishes no new content.
        let (written_files, new_blobs): (Vec<&FileChange>, Vec<&Oid>) = changes
            .iter()
            .filter_map(|change| Some((change, change.new_blob.as_ref().filter(|id| !old_blobs.contains(id))?)))
            .unzip();
        let mut holds = Vec::from_iter(self.check_new_file_count(&written_files));

        let max_bytes = u64::from(self.max_file_mb) * BYTES_PER_MB;
        let mut files_with_secrets = Vec::new();
        reader.visit_blobs(&new_blobs, max_bytes, &mut |index, blob| match blob {
            Blob::Content(content) => {
                let secrets = find_secrets(content, &self.known_secrets);
                files_with_secrets.extend((!secrets.is_empty()).then_some((&written_files[index].path, secrets)));
            }
            Blob::Oversized { byte_count } => {
                let (size_mb, limit) = (byte_count as f64 / BYTES_PER_MB as f64, self.max_file_mb);
                let reason = format!("has {size_mb:.1} MB, more than git.max_file_mb ({limit}); remove or ignore it");
                holds.push(Hold::fixable(&written_files[index].path, reason));
            }
        })?;

        // A secret on the old side of the diff is already in the repository.
        let mut old_secrets = HashSet::new();
        if !files_with_secrets.is_empty() {
            reader.visit_blobs(&Vec::from_iter(old_blobs), max_bytes, &mut |_, blob| {
                if let Blob::Content(content) = blob {
                    old_secrets.extend(find_secrets(content, &self.known_secrets).into_iter().map(|found| found.value));
                }
            })?;
        }
        holds.extend(files_with_secrets.iter().filter_map(|(path, secrets)| {
            let secret = secrets.iter().find(|secret| !old_secrets.contains(&secret.value))?;
            let (line_number, name) = (secret.line_number, secret.name);
            Some(Hold::fixable(
                path,
                format!("line {line_number} adds a secret ({name}); remove it, or use a placeholder"),
            ))
        }));

        let protected = changes.iter().filter(|change| self.protected_paths.is_protected(&change.path, change.is_link));
        let reason = "matches agent.protected_paths; revert the change";
        holds.extend(protected.map(|change| Hold::fixable(&change.path, reason)));
        Ok(holds)
    }

    /// The hold names the top-level directory with the most new files.
    fn check_new_file_count(&self, written_files: &[&FileChange]) -> Option<Hold> {
        let mut counts = BTreeMap::<&str, usize>::new();
        for file in written_files.iter().filter(|file| file.old_blob.is_none()) {
            *counts.entry(file.path.split_once('/').map_or("", |(directory, _)| directory)).or_default() += 1;
        }
        let (total_count, limit) = (counts.values().sum::<usize>(), self.max_new_files);
        let (directory, _) = counts.iter().max_by_key(|(_, count)| **count).filter(|_| total_count > limit as usize)?;
        let reason = format!(
            "the work adds {total_count} files, more than git.max_new_files ({limit}); remove or ignore generated files"
        );
        Some(Hold::fixable(directory, reason))
    }
}
