//! The entry points of issue jobs, and the layout of a repository's workspaces, artifacts, logs and locks.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use secrecy::SecretString;

use super::{JobArtifact, export, publish, work, workspace_pool::list_numbered_entries};
use crate::{
    context::AppContext,
    domain::model::{
        IssueNumber, LeaseId, RepoName,
        job::{JobOrder, JobResult, PushResult},
    },
    git::{Git, ObjectCache},
    job::LogStore,
    os::{files::Lock, log_error::LogError, poll::poll_until},
    process::CancellationToken,
};

/// Runs one repository's issue jobs on this machine. No `Debug`, because `remote_url` may contain a credential.
pub struct IssueJobRunner {
    pub(super) context: AppContext,
    pub(super) directory: PathBuf,
    pub(super) object_cache: ObjectCache,
    pub(super) remote_url: String,
}

impl IssueJobRunner {
    /// Creates no files until a job runs.
    pub fn new(mut context: AppContext, repo: &RepoName, remote_url: &str) -> Self {
        let directory = context.home.path().join("work").join(repo.to_string().to_lowercase());
        let object_cache =
            ObjectCache::new(Git::new(&context.variables), directory.join("store"), &context.checkout_root);
        context.sandbox_scope.repository = Some(repo.clone());
        context.sandbox_scope.object_directories.push(directory.join("store"));
        // Git runs in another directory, so a relative remote path must be resolved here.
        let local_path = context.checkout_root.join(remote_url);
        let resolved_url = if local_path.is_dir() { local_path.display().to_string() } else { remote_url.to_owned() };
        Self { context, directory, object_cache, remote_url: resolved_url }
    }

    pub fn remote_url(&self) -> &str {
        &self.remote_url
    }

    /// Runs the job for `order`, and writes its artifact. `token` is used only to fetch.
    pub fn run_job(
        &self,
        order: &JobOrder,
        token: Option<&SecretString>,
        cancellation: &CancellationToken,
    ) -> JobResult {
        self.object_cache.remove_temporary_files();
        work::run_order(self, order, token, cancellation)
    }

    /// Pushes the changes in `artifact` as one commit on the current branch head. Never executes artifact content or
    /// force-pushes. `check_push_allowed` is called just before the push, and returns the reason if it is denied.
    pub fn publish(
        &self,
        artifact: &JobArtifact,
        token: &SecretString,
        check_push_allowed: &mut dyn FnMut() -> Result<(), String>,
    ) -> PushResult {
        let _objects_lock = self.object_cache.lock_objects().or_log("lock the object cache");
        let mut publish = || publish::publish_artifact(self, artifact, token, check_push_allowed);
        match publish() {
            PushResult::Deferred { .. } | PushResult::Refused { .. }
                if self.repair_object_cache(&artifact.order, Some(token)) =>
            {
                publish()
            }
            push_result => push_result,
        }
    }

    /// Copies the artifact of `order` to `output_directory`.
    pub fn export_artifact(&self, order: &JobOrder, output_directory: &Path) -> Result<()> {
        export::export_artifact(self, order, output_directory)
    }

    /// The artifact directory of the last job that held the workspace lock.
    pub fn artifact_path(&self, issue: IssueNumber) -> PathBuf {
        self.issue_directory(issue).join("parcel")
    }

    /// The artifact directory of the last job that did not get the workspace lock. It never has a bundle.
    pub(super) fn unstarted_artifact_path(&self, issue: IssueNumber) -> PathBuf {
        self.issue_directory(issue).join("parcel-unstarted")
    }

    /// Returns the artifact of the job that had `lease`, if this machine has it.
    pub fn find_artifact(&self, issue: IssueNumber, lease: &LeaseId) -> Result<JobArtifact> {
        let read_artifact = |directory: PathBuf| {
            let artifact = Some(JobArtifact::read(&directory)?).filter(|artifact| artifact.order.lease == *lease);
            artifact.with_context(|| format!("the artifact in {} belongs to another job", directory.display()))
        };
        read_artifact(self.artifact_path(issue))
            .or_else(|error| read_artifact(self.unstarted_artifact_path(issue)).or(Err(error)))
    }

    /// Returns true if this machine has the artifact of `lease`, and the user has not deleted its workspace.
    pub fn is_publishable(&self, issue: IssueNumber, lease: &LeaseId) -> bool {
        self.workspace(issue).path().is_dir() && self.find_artifact(issue, lease).is_ok()
    }

    pub fn find_latest_log(&self, issue: IssueNumber) -> Option<PathBuf> {
        self.log_store(issue).find_latest_log()
    }

    /// Lists the issues with unpushed work and their workspace paths, excluding running jobs. Starts no process.
    pub fn list_unpublished_workspaces(&self) -> Vec<(IssueNumber, PathBuf)> {
        let workspaces = self.list_issues().into_iter().map(|issue| (issue, self.workspace(issue)));
        let unpublished =
            workspaces.filter(|(issue, workspace)| workspace.has_unpublished_work() && self.is_idle(*issue));
        unpublished.map(|(issue, workspace)| (issue, workspace.path().to_owned())).collect()
    }

    /// Lists the issues that have a directory or a slot, in ascending order.
    pub(super) fn list_issues(&self) -> BTreeSet<IssueNumber> {
        let with_directory = list_numbered_entries(&self.directory, "issue-").into_iter().map(IssueNumber);
        with_directory.chain(self.list_slots().filter_map(|slot| slot.owner)).collect()
    }

    pub(super) fn issue_directory(&self, issue: IssueNumber) -> PathBuf {
        self.directory.join(format!("issue-{issue}"))
    }

    pub(super) fn log_store(&self, issue: IssueNumber) -> LogStore {
        LogStore::for_issue(self.directory.join("logs").join(issue.to_string()))
    }

    /// Acquires the workspace lock for `issue`, polling until `timeout` elapses or `cancellation` is cancelled.
    pub(super) fn lock_workspace(
        &self,
        issue: IssueNumber,
        timeout: Duration,
        cancellation: &CancellationToken,
    ) -> Result<Lock> {
        let try_lock = || match self.try_lock_workspace(issue).transpose() {
            None if cancellation.is_cancelled() => {
                Some(Err(anyhow!("cancelled while waiting for the workspace lock of issue #{issue}")))
            }
            attempt => attempt,
        };
        poll_until(timeout, try_lock)
            .with_context(|| format!("timed out after {timeout:?} waiting for the workspace lock of issue #{issue}"))?
    }

    pub(super) fn try_lock_workspace(&self, issue: IssueNumber) -> Result<Option<Lock>> {
        Lock::try_acquire(&self.directory.join("locks").join(issue.to_string()))
    }

    fn is_idle(&self, issue: IssueNumber) -> bool {
        !matches!(self.try_lock_workspace(issue), Ok(None))
    }
}
