//! The pure state machine of a run: an [`OvernightRun`] is built by applying [`RunEvent`]s, and each step returns new
//! events.

mod budget;
pub mod checklist;
mod event;
pub mod permissions;
mod plan;
mod preflight;
pub mod references;
mod state;
mod steps;
mod task_summary;

pub use budget::{RunBudget, RunLimit};
pub use event::{ClaudeSession, Driver, Mode, Phase, RunEvent, RunMetadata, RunSpec, StopCause, TaskOutcome};
pub use plan::{PlanTask, Requirement, RequirementKind, TaskId, TaskPlan};
pub use preflight::{DIRECTORY_CHECK, LEDGER_CHECK, PreflightResults, USAGE_CHECK};
pub use state::{OvernightRun, TaskProgress, TaskStatus};
pub use steps::NextAction;
pub use task_summary::TaskSummary;
