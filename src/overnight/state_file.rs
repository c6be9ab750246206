//! `STATE.json`: a summary of the run's state, and the settings that the user may edit while it runs.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    domain::{
        guard::Autonomy,
        model::{
            Percent, Time, Usd, UserError,
            versioned::{self, DecodeError, Versioned},
        },
        overnight::{Driver, OvernightRun, Phase, RunBudget, StopCause, TaskId, TaskStatus},
        text,
    },
    os::files,
    storage::versioned_file,
};

const MAX_OBJECTIVE_CHARS: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskCounts {
    pub total: usize,
    pub done: usize,
    #[serde(rename = "parked")]
    pub needs_input: usize,
}

/// The user may edit `budget` and `autonomy`. All other fields derive from the event log and are overwritten.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunStatusFile {
    version: u32,
    pub id: String,
    pub phase: Phase,
    pub budget: RunBudget,
    pub autonomy: Autonomy,
    pub objective: String,
    pub project: PathBuf,
    pub driver: Option<Driver>,
    pub branch: Option<String>,
    pub tasks: TaskCounts,
    /// The task in progress.
    pub task: Option<TaskId>,
    #[serde(rename = "halt")]
    pub stop_cause: Option<StopCause>,
    pub wake_at: Option<Time>,
    pub spent_usd: Usd,
    pub updated_at: Time,
}

impl Versioned for RunStatusFile {
    const FORMAT_VERSION: u32 = 1;

    fn version(&self) -> u32 {
        self.version
    }
}

impl RunStatusFile {
    pub(super) fn from_run(run: &OvernightRun, budget: RunBudget, autonomy: Autonomy) -> Self {
        Self {
            version: Self::FORMAT_VERSION,
            id: run.metadata.id.clone(),
            phase: run.phase,
            budget,
            autonomy,
            objective: text::truncate_chars(&text::to_single_line(&run.spec.objective), MAX_OBJECTIVE_CHARS),
            project: run.metadata.project.clone(),
            driver: run.driver.clone(),
            branch: run.branch.clone(),
            tasks: TaskCounts {
                total: run.progress.len(),
                done: run.count_tasks(TaskStatus::Done),
                needs_input: run.count_tasks(TaskStatus::NeedsInput),
            },
            task: run.current_task.map(|task| run.plan.tasks[task].id.clone()),
            stop_cause: run.stop_cause.clone(),
            wake_at: run.wake_at(),
            spent_usd: run.total_cost(),
            updated_at: run.updated_at,
        }
    }

    pub(super) fn read(path: &Path) -> Result<Self, UserError> {
        let invalid_file_error = |message: String| {
            UserError::new(format!("{}: {message}", path.display()))
                .with_hint("correct the file; the run's work and record are safe")
        };
        let json = files::read_text(path)?.ok_or_else(|| UserError::new(format!("{} is missing", path.display())))?;
        let state: Self = versioned::decode(json.as_bytes()).map_err(|error| match error {
            DecodeError::Corrupt(reason) => invalid_file_error(reason),
            DecodeError::NewerVersion { .. } => versioned_file::to_user_error(path, &error),
        })?;
        if state.budget.brake_at.max(state.budget.hard_at) > Percent::from_integer(100) {
            return Err(invalid_file_error("budget.brake_at and budget.hard_at are percentages from 0 to 100".into()));
        }
        Ok(state)
    }

    /// Returns true if the run is working, or will resume without user action.
    pub fn is_active(&self) -> bool {
        self.phase.is_working() || self.wake_at.is_some()
    }

    pub fn needs_attention(&self) -> bool {
        self.tasks.needs_input > 0 && !self.phase.is_finished()
            || matches!(
                self.stop_cause,
                Some(StopCause::Limit { .. } | StopCause::Outage { .. } | StopCause::Ceiling { until: None, .. })
            )
    }
}
