//! The checks of a commit: check runs, commit statuses and Actions jobs.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CheckRun {
    pub name: String,
    pub state: CheckState,
    /// The id of the check run, which is also that of its Actions job. `None` for a commit status.
    pub job_id: Option<u64>,
    /// The Actions workflow run that the job belongs to.
    pub workflow_run_id: Option<u64>,
    /// The current attempt of that run. Known only after an inspection.
    pub run_attempt: Option<u32>,
    /// The workflow run has a newer job of the same name. Only an inspection shows whether that is a re-run of this one.
    pub is_shadowed: bool,
    /// Known only after an inspection.
    pub failed_step: String,
    pub summary: String,
    /// The target of a commit status.
    pub url: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub enum CheckState {
    Passed,
    Running,
    /// Waits for the approval of a deployment environment.
    AwaitingEnvironment,
    Failed,
    /// Ended without running a step, as when no runner is available or a payment has failed.
    NotStarted,
    /// Until it is inspected, this may also be a job that exceeded its time limit.
    Cancelled,
    /// Awaits approval to run, or another action of a user.
    ActionRequired,
    /// A placeholder for checks that cannot be read and may not have passed. `summary` has the cause.
    #[default]
    Unknown,
}

impl CheckState {
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Running | Self::AwaitingEnvironment)
    }

    /// Returns true if the check has ended without passing.
    pub fn is_red(self) -> bool {
        self != Self::Passed && !self.is_pending()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkflowRunAttempt {
    pub run_id: u64,
    pub attempt: u32,
}
