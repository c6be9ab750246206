//! Tracks which GitHub Actions artifact holds an issue's unpushed work, because its runner is gone.

use serde::{Deserialize, Serialize};

use super::{IssueState, Lease, PushStatus, Settlement};
use crate::domain::model::{LeaseId, job::JobStatus};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptArtifact {
    pub workflow_run: u64,
    pub lease: LeaseId,
}

impl IssueState {
    pub(super) fn update_kept_artifact(&mut self, lease: &Lease, settlement: &Settlement) {
        // A read-only job neither continues nor replaces the unpushed work.
        if lease.action.is_read_only() {
            return;
        }
        let artifact = lease.workflow_run.map(|workflow_run| KeptArtifact { workflow_run, lease: lease.id.clone() });
        let previous = self.kept_artifact.take();
        self.kept_artifact = match (&settlement.push_status, settlement.job_status) {
            (PushStatus::Pushed(_), _) | (PushStatus::Unchanged | PushStatus::External, Some(JobStatus::Done)) => None,
            (PushStatus::Unchanged, _) => previous,
            // A job that did not report may have uploaded nothing.
            (PushStatus::External, _) => previous.or(artifact),
            _ => artifact.or(previous),
        };
    }
}
