//! Exports a job artifact from this machine. In a public repository, anyone can download it.

use std::{fs, path::Path};

use anyhow::Result;

use super::{
    IssueJobRunner, JobArtifact,
    artifact::{BUNDLE_FILE, LFS_DIRECTORY, MANIFEST_FILE, list_lfs_objects},
    redaction::{redact_for_publication, sanitize_path_lists},
};
use crate::{
    domain::{
        content::ContentRules,
        model::{
            hold::{self, Hold},
            job::{JobOrder, JobResult, JobStatus},
        },
    },
    os::files,
};

/// Copies the artifact of `order` to `output_directory`, except a bundle that adds a secret.
pub(super) fn export_artifact(runner: &IssueJobRunner, order: &JobOrder, output_directory: &Path) -> Result<()> {
    let JobArtifact { mut result, bundle, lfs_objects, .. } = runner.find_artifact(order.issue, &order.lease)?;
    remove_artifact_files(output_directory)?;
    if let Some(bundle) = bundle {
        let rules = ContentRules::for_secrets(&runner.context.redactor)?;
        let mut holds = runner.object_cache.check_bundle(&bundle, &runner.workspace(order.issue).lfs_path(), &rules)?;
        if holds.is_empty() {
            fs::copy(bundle, output_directory.join(BUNDLE_FILE))?;
            for object in lfs_objects {
                files::create_directory(&output_directory.join(LFS_DIRECTORY))?;
                fs::copy(&object, output_directory.join(LFS_DIRECTORY).join(object.file_name().unwrap_or_default()))?;
            }
        } else {
            result.holds.retain(|hold| holds.iter().all(|secret_hold| secret_hold.path != hold.path));
            holds
                .push(Hold::fixable("", "the work is not in the job's artifact, which others may be able to download"));
            hold::escalate_holds(&mut holds);
            result.holds.splice(..0, holds);
            sanitize_path_lists(&mut result, &|text| redact_for_publication(&runner.context, text));
        }
    }
    JobArtifact::write_manifest(output_directory, order, &result)
}

/// Exports the result of a failed machine setup. It has zero cost, so it does not count as an attempt.
pub fn export_setup_failure(order: &JobOrder, output_directory: &Path) -> Result<()> {
    let summary = "A step that prepares the machine failed, so the agent never started.";
    remove_artifact_files(output_directory)?;
    JobArtifact::write_manifest(output_directory, order, &JobResult::without_agent(JobStatus::SetupFailed, summary))
}

/// Removes only the files of an earlier artifact, because `output_directory` belongs to the caller.
fn remove_artifact_files(output_directory: &Path) -> Result<()> {
    files::create_directory(output_directory)?;
    for id in list_lfs_objects(output_directory) {
        fs::remove_file(output_directory.join(LFS_DIRECTORY).join(id))?;
    }
    let paths = [MANIFEST_FILE, BUNDLE_FILE].map(|name| output_directory.join(name));
    Ok(paths.iter().filter(|file| file.exists()).try_for_each(fs::remove_file)?)
}
