//! What `loop watch` reports.

use crate::{
    app::log_record::LogRecord,
    domain::{
        issues::planner::{ItemStatus, StopReason},
        model::{Action, IssueNumber},
    },
};

#[derive(Debug, PartialEq)]
pub enum WatchEvent {
    JobStarted {
        action: Action,
        issue: IssueNumber,
        item_status: Option<ItemStatus>,
    },
    /// A tick started no job, for a different reason than the previous tick.
    StopReasonChanged(StopReason),
    /// A tick logged this. Consecutive ticks without jobs report the same message only once.
    TickLog(LogRecord),
    OvernightRunResumed {
        run_id: String,
    },
    OvernightRunFailed {
        run_id: String,
        error: String,
    },
    /// Shutdown is waiting for `job_count` jobs to save their work.
    Stopping {
        job_count: usize,
    },
    Stopped,
}
