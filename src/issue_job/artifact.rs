//! The directory that `loop work` passes to `loop finish`: the order, its result, and a git bundle if there are
//! changes.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::redaction::sanitize_path_lists;
use crate::{
    domain::{
        model::{
            LeaseId,
            job::{JobOrder, JobResult},
            versioned::Versioned,
        },
        text::{self, redact::Redactor},
    },
    git::is_lfs_object_id,
    os::files::{self, Durability},
    storage::versioned_file,
};

pub(super) const MANIFEST_FILE: &str = "parcel.json";
pub(super) const BUNDLE_FILE: &str = "work.bundle";
/// Has a file for each new Git LFS object, named by its id.
pub(super) const LFS_DIRECTORY: &str = "lfs";
/// GitHub's highest limit for an LFS object.
const MAX_LFS_OBJECT_BYTES: u64 = 5 << 30;
/// GitHub's push size limit.
const MAX_BUNDLE_BYTES: u64 = 2 << 30;
const MAX_SUMMARY_CHARS: usize = 16_000;
const MAX_COMMAND_CHARS: usize = 500;
const MAX_GATE_OUTPUT_BYTES: usize = 4000;
const MAX_GATE_RESULTS: usize = 50;

/// Untrusted data from the agent's machine. `read` limits its size, but the caller must verify that `order` is
/// authentic.
#[derive(Debug, Clone)]
pub struct JobArtifact {
    pub order: JobOrder,
    pub result: JobResult,
    pub(super) bundle: Option<PathBuf>,
    pub(super) lfs_objects: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    order: JobOrder,
    outcome: LeaseResult,
    /// Distinguishes a lost bundle from a job that made no changes.
    has_bundle: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lfs_objects: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct LeaseResult {
    lease: LeaseId,
    #[serde(flatten)]
    result: JobResult,
}

impl Versioned for Manifest {
    const FORMAT_VERSION: u32 = 1;

    fn version(&self) -> u32 {
        self.version
    }
}

impl JobArtifact {
    pub fn read(directory: &Path) -> Result<Self> {
        let directory = std::path::absolute(directory)?;
        let file = check_regular_file(directory.join(MANIFEST_FILE), files::MAX_FILE_BYTES)?;
        let manifest: Option<Manifest> = versioned_file::read(&file).map_err(|error| anyhow::anyhow!(error.message))?;
        let Manifest { order, outcome: LeaseResult { lease, mut result }, has_bundle, lfs_objects, .. } =
            manifest.with_context(|| format!("manifest not found: {}", file.display()))?;
        ensure!(lease == order.lease, "{}: outcome.lease does not match order.lease", file.display());

        let sanitize = |text: &str| Redactor::default().redact(&text::strip_control_chars(text));
        result.summary = text::truncate_chars(&sanitize(&result.summary), MAX_SUMMARY_CHARS);
        result.report.sanitize(&sanitize);
        result.gates.drain(..result.gates.len().saturating_sub(MAX_GATE_RESULTS));
        for gate in &mut result.gates {
            gate.command = text::truncate_chars(&sanitize(&gate.command), MAX_COMMAND_CHARS);
            gate.output_tail = text::tail_bytes(&sanitize(&gate.output_tail), MAX_GATE_OUTPUT_BYTES).to_owned();
        }
        sanitize_path_lists(&mut result, &sanitize);
        let bundle =
            has_bundle.then(|| check_regular_file(directory.join(BUNDLE_FILE), MAX_BUNDLE_BYTES)).transpose()?;
        let check_lfs_object = |id: &String| {
            ensure!(is_lfs_object_id(id), "{}: lfs_objects has an entry that is not a SHA-256", file.display());
            check_regular_file(directory.join(LFS_DIRECTORY).join(id), MAX_LFS_OBJECT_BYTES)
        };
        Ok(Self {
            order,
            result,
            bundle,
            lfs_objects: lfs_objects.iter().map(check_lfs_object).collect::<Result<_>>()?,
        })
    }

    /// Returns true if the artifact contains a commit.
    pub fn has_bundle(&self) -> bool {
        self.bundle.is_some()
    }

    /// Empties `directory`, and returns the path for its bundle.
    pub(super) fn reset_directory(directory: &Path) -> Result<PathBuf> {
        match fs::remove_dir_all(directory) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error)?,
            _ => files::create_directory(directory).map(|()| directory.join(BUNDLE_FILE)),
        }
    }

    /// The manifest is written last, so a readable artifact is complete.
    pub(super) fn write_manifest(directory: &Path, order: &JobOrder, result: &JobResult) -> Result<()> {
        let outcome = LeaseResult { lease: order.lease.clone(), result: result.clone() };
        let has_bundle = directory.join(BUNDLE_FILE).is_file();
        let lfs_objects = list_lfs_objects(directory);
        let order = JobOrder { attachments: Vec::new(), ..order.clone() };
        let manifest = Manifest { version: Manifest::FORMAT_VERSION, order, outcome, has_bundle, lfs_objects };
        files::write_json_atomic(&directory.join(MANIFEST_FILE), &manifest, Durability::Synced)
    }
}

/// Returns the ids of the LFS objects in the artifact `directory`.
pub(super) fn list_lfs_objects(directory: &Path) -> Vec<String> {
    let entries = files::list_entries(&directory.join(LFS_DIRECTORY));
    entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| is_lfs_object_id(name)).collect()
}

/// Rejects anything but a regular file of at most `max_bytes`: a symlink could expose the reader's files, and a FIFO
/// would block.
fn check_regular_file(path: PathBuf, max_bytes: u64) -> Result<PathBuf> {
    let metadata = fs::symlink_metadata(&path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(metadata.is_file(), "{} is not a regular file", path.display());
    ensure!(metadata.len() <= max_bytes, "{} is larger than {} MiB", path.display(), max_bytes >> 20);
    Ok(path)
}
