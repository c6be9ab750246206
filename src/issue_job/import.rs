//! Imports an earlier job's artifact from another machine, so that the next job continues from its work.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use secrecy::SecretString;

use super::{IssueJobRunner, JobArtifact, get_branches};
use crate::{
    domain::model::job::JobOrder,
    git::{BranchHeads, Remote},
    process::CancellationToken,
};

/// Another tick may hold a workspace lock briefly to test whether the workspace is in use.
const WORKSPACE_LOCK_TIMEOUT: Duration = Duration::from_secs(2);

impl IssueJobRunner {
    /// Makes the commit in `directory` the unpushed work of the issue of `order`. The artifact is untrusted: only its
    /// commit, holds and LFS objects are used, and its changes are checked again with those of the job.
    pub fn import_artifact(&self, order: &JobOrder, directory: &Path, token: Option<&SecretString>) -> Result<()> {
        let artifact = JobArtifact::read(directory)?;
        let issue = artifact.order.issue;
        ensure!(issue == order.issue, "the artifact belongs to issue #{issue}, expected #{}", order.issue);
        let Some(bundle) = artifact.bundle.filter(|_| !order.action.is_read_only()) else { return Ok(()) };
        let _lock = self.lock_workspace(issue, WORKSPACE_LOCK_TIMEOUT, &CancellationToken::new())?;
        let workspace = self.workspace(issue);
        ensure!(!workspace.has_unpublished_work(), "the workspace of issue #{issue} has unpushed work of its own");
        let (remote, branches) = (Remote { url: &self.remote_url, token }, get_branches(order));
        let expected_heads = order.base_head.clone().map(|base| BranchHeads { head: order.head.clone(), base });
        let heads = self.object_cache.ensure_fetched(remote, branches, expected_heads)?;
        workspace.check_out(branches, &heads, &order.author)?;
        workspace.import_bundle(&bundle, &artifact.lfs_objects, artifact.result.holds)
    }
}
