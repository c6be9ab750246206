//! Returns held work to the agent.

use serde_json::json;

use crate::{
    agent::JobLog,
    domain::{
        model::{
            hold::{self, Hold},
            job::{JobResult, JobStatus},
        },
        text::template,
    },
};

/// Returns true if the agent finished, and can remove every hold of `result`.
pub(super) fn can_be_returned(result: &JobResult) -> bool {
    result.status == JobStatus::Done && !result.holds.is_empty() && !hold::needs_user(&result.holds)
}

pub(super) fn build_prompt(holds: &[Hold], log: &JobLog) -> String {
    log.write_message("returning the held work to the agent");
    template::render_built_in("holds.md", include_str!("holds.md"), json!({ "holds": hold::format_holds(holds) }))
}
