//! Requests to end the job of one issue. Unlike a revoked lease, a stopped one still publishes and settles its job.

use super::{Lease, RepoState};
use crate::domain::model::{IssueNumber, LeaseId};

impl RepoState {
    /// Does nothing if `issue` has no lease.
    pub fn request_stop(&mut self, issue: IssueNumber) {
        let lease_id = self.find_lease_by_issue(issue).map(|lease| lease.id.clone());
        if let Some(issue_state) = self.items.get_mut(&issue) {
            issue_state.stopped_lease_id = lease_id;
        }
    }

    /// Returns the open leases whose jobs must end.
    pub fn list_stopped_leases(&self) -> impl Iterator<Item = &Lease> {
        self.leases.iter().filter(|lease| {
            self.items.get(&lease.issue).is_some_and(|item| item.stopped_lease_id.as_ref() == Some(&lease.id))
        })
    }

    /// Returns false if the lease `id` has ended, or if a user has stopped its job.
    pub fn may_job_continue(&self, id: &LeaseId) -> bool {
        self.find_lease(id).is_some() && self.list_stopped_leases().all(|lease| lease.id != *id)
    }
}
