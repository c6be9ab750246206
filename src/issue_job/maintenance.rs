//! Checks, repairs and prunes the local storage of a repository's jobs.

use std::time::Duration;

use anyhow::Result;
use secrecy::SecretString;

use super::{IssueJobRunner, get_branches, workspace_pool::list_numbered_entries};
use crate::{
    domain::model::{IssueNumber, job::JobOrder},
    git::{IssueWorkspace, Remote},
    os::{log_error::LogError, prune},
    storage::disk,
};

/// An issue's logs outlive its workspace.
const LOG_RETENTION: Duration = Duration::from_hours(30 * 24);

impl IssueJobRunner {
    /// Fails if a directory that a job writes to is read-only or full.
    pub fn check_storage(&self) -> Result<()> {
        let check_work_directory = || disk::check_job_directory(&self.directory);
        if check_work_directory().is_err() {
            // Build output accumulates, and must not be what stops the loop.
            self.remove_free_slots(0).or_log("remove the free workspaces");
            check_work_directory()?;
        }
        disk::check_storage(&self.context.home)
    }

    /// Returns true if the object cache was damaged, and now has the branches of `order` again.
    pub(super) fn repair_object_cache(&self, order: &JobOrder, token: Option<&SecretString>) -> bool {
        let commits: Vec<_> = order.head.iter().chain(&order.base_head).collect();
        let fetch =
            || self.object_cache.ensure_fetched(Remote { url: &self.remote_url, token }, get_branches(order), None);
        self.object_cache.repair(&commits).or_log("repair the object cache") == Some(true)
            && fetch().or_log("fetch into the repaired object cache").is_some()
    }

    /// Removes the directory of each issue for which `should_retain` returns false, unless its workspace is in use or has
    /// unpushed work. One free workspace per parallel job stays for reuse.
    pub fn prune_workspaces(&self, should_retain: &dyn Fn(IssueNumber) -> bool) {
        let mut has_removed = false;
        for issue in list_numbered_entries(&self.directory, "issue-").into_iter().map(IssueNumber) {
            if !should_retain(issue)
                && let Ok(Some(_lock)) = self.try_lock_workspace(issue)
                && !self.workspace(issue).has_unpublished_work()
            {
                let own_workspace = IssueWorkspace::new(&self.object_cache, self.issue_directory(issue));
                has_removed |= own_workspace.remove().or_log("remove an issue's directory").is_some();
            }
        }
        if has_removed {
            self.remove_free_slots(self.context.config.queue.max_parallel as usize).or_log("remove spare workspaces");
            let has_work = || self.list_issues().into_iter().any(|issue| self.workspace(issue).has_unpublished_work());
            self.object_cache.compact(&has_work).or_log("compact the object cache");
            prune::remove_expired_entries(&self.directory.join("logs"), LOG_RETENTION);
        }
    }
}
