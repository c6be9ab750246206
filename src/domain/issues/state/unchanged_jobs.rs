//! Records the inputs for which a job ended cleanly without a change, so that no later job is paid for the same input.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{IssueState, Lease};
use crate::domain::model::{Action, LeaseId, Oid};

/// One reason for a job on a pull request's head.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobInput {
    /// The fingerprint of the check's name. It is the same for a re-run.
    FailedCheck(String),
    /// The base commit that the head conflicts with.
    Conflict(Option<Oid>),
    CouncilGaps,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnchangedJobs {
    pub head: Oid,
    pub inputs: BTreeSet<JobInput>,
    /// The latest of the jobs. Its summary has the agent's explanation.
    pub lease: LeaseId,
    /// That explanation was posted, so a further escalation only adds the label.
    #[serde(default)]
    pub is_announced: bool,
}

impl IssueState {
    /// Records that the job of `lease` ended cleanly without a change.
    pub(super) fn record_unchanged_job(&mut self, lease: &Lease) {
        let Some(head) = &lease.head else { return };
        self.unchanged_jobs.take_if(|jobs| jobs.head != *head);
        if !lease.inputs.is_empty() {
            let mut inputs = self.unchanged_jobs.take().map(|jobs| jobs.inputs).unwrap_or_default();
            inputs.extend(lease.inputs.iter().cloned());
            self.unchanged_jobs =
                Some(UnchangedJobs { head: head.clone(), inputs, lease: lease.id.clone(), is_announced: false });
        } else if let (Action::Feedback, Some(jobs)) = (lease.action, &mut self.unchanged_jobs) {
            // A user's feedback is new text for the council.
            jobs.inputs.remove(&JobInput::CouncilGaps);
        }
    }
}
