//! Arms the loop, and resets an issue's budget.

use anyhow::Result;

use super::{
    github_actions::{self, WorkflowActivation},
    repo_context::RepoContext,
};
use crate::{
    context::AppContext,
    domain::{
        config::Days,
        issues::state::RepoState,
        model::{IssueNumber, ItemNumber, UserError},
    },
    storage::pending_stops::{PendingStops, StopRequest},
};

/// Arms the loop for `duration`, by default `budget.stop_after_days`, and starts its workflow if it has one. `on_armed`
/// is called in between, because the loop stays armed if the workflow fails.
pub fn arm_loop(
    repo_context: &RepoContext,
    duration: Option<Days>,
    on_armed: impl FnOnce(&RepoState),
) -> Result<WorkflowActivation> {
    let duration = duration.unwrap_or(repo_context.context.config.budget.stop_after_days).to_time_delta();
    let state = repo_context.mutate_state(|tick| tick.arm(duration))?;
    PendingStops::new(&repo_context.host.repo_cache).remove_request(StopRequest::Disarm)?;
    on_armed(&state);
    github_actions::enable_and_start_workflow(repo_context)
}

/// Resets the attempts and dollar budget of the issue or pull request `number`. Returns the issue.
pub fn retry_item(repo_context: &RepoContext, number: ItemNumber) -> Result<IssueNumber> {
    let issue = repo_context.mutate_state(|tick| tick.retry_item(number))?;
    let issue = issue.ok_or_else(|| unknown_item_error(&repo_context.context, number))?;
    let pending_stops = PendingStops::new(&repo_context.host.repo_cache);
    for item_number in [number, issue.into()] {
        pending_stops.remove_request(StopRequest::Item(item_number))?;
    }
    Ok(issue)
}

pub(super) fn unknown_item_error(context: &AppContext, number: ItemNumber) -> UserError {
    let label = &context.config.queue.label;
    UserError::new(format!("#{number} is neither queued nor a pull request of the loop's"))
        .with_hint(format!("label an open issue `{label}` to queue it; `loop status` lists what the loop knows"))
}
