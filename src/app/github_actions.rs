//! GitHub Actions integration: step outputs, the job summary, and disabling and enabling the workflow.

use std::{io::Write, path::Path};

use anyhow::{Context as _, Result};
use tracing::{info, warn};

use super::repo_context::RepoContext;
use crate::{
    context::AppContext,
    domain::issues::{
        outbox::Effect,
        planner::{StopCode, TickVerdict},
        state::RepoState,
    },
    github::{GitHub, StateResponse, WORKFLOW_FILE},
    os::{files, log_error::LogError},
    tick::Host,
};

/// What arming did to the loop's workflow.
#[derive(Debug, Clone, Copy, Default)]
pub struct WorkflowActivation {
    pub was_reenabled: bool,
    pub was_dispatched: bool,
}

/// Appends to `GITHUB_OUTPUT`. Does nothing outside a workflow.
pub fn write_step_outputs(context: &AppContext, render_outputs: impl FnOnce() -> String) -> Result<()> {
    append_to_step_file(context, "GITHUB_OUTPUT", render_outputs)
}

/// Appends to `GITHUB_STEP_SUMMARY`. No later step depends on it, so a failure is only a warning.
pub fn write_step_summary(context: &AppContext, render_summary: impl FnOnce() -> String) {
    append_to_step_file(context, "GITHUB_STEP_SUMMARY", render_summary).unwrap_or_else(|error| warn!("{error:#}"));
}

fn append_to_step_file(context: &AppContext, path_variable: &str, render_text: impl FnOnce() -> String) -> Result<()> {
    let Some(path) = context.variables.get(path_variable) else { return Ok(()) };
    let text = context.redactor.redact(&render_text());
    writeln!(files::open_append(Path::new(path))?, "{text}").with_context(|| format!("cannot write {path}"))
}

/// Runs `operation` with the workflow's `GITHUB_TOKEN` when inside a workflow, so that a GitHub App needs no permission
/// to manage workflows.
fn with_workflow_token<T>(repo_context: &RepoContext, operation: impl FnOnce(&GitHub) -> Result<T>) -> Result<T> {
    match repo_context.host.workflow_run_id().and(repo_context.context.variables.get("GITHUB_TOKEN")) {
        Some(token) => operation(&repo_context.github.with_token(token.into())?),
        None => operation(&repo_context.github),
    }
}

/// Returns true if ticks have nothing left to do until the next `loop arm`.
fn is_loop_finished(repo_context: &RepoContext) -> bool {
    let response = repo_context.github.read_state(&repo_context.context.config).or_log("read the state");
    let Some(StateResponse { metadata, blob: state_blob }) = response else { return false };
    let Some(state_blob) = state_blob else { return true };
    let can_deliver = |effect: &Effect| !matches!(effect, Effect::Notify { .. }) || repo_context.host.can_notify();
    RepoState::parse(&state_blob.text.unwrap_or_default(), &metadata.id).is_ok_and(|state| {
        (state.arming.disarmed || state.arming.expired)
            && !state.outbox.pending.iter().any(|entry| can_deliver(&entry.effect))
    })
}

pub(super) fn disable_workflow_if_finished(repo_context: &RepoContext, verdict: &TickVerdict) {
    // The state may be readable although the queue is not.
    let may_be_finished = |code: StopCode| code.requires_arming() || code == StopCode::GithubUnavailable;
    if !verdict.stop_reason().is_some_and(|stop| may_be_finished(stop.code)) || !is_loop_finished(repo_context) {
        return;
    }
    let result = with_workflow_token(repo_context, |github| {
        github.disable_workflow()?;
        // Check again: a concurrent `loop arm` may have seen the workflow still enabled.
        if !is_loop_finished(repo_context) {
            return Ok(github.enable_workflow()?);
        }
        info!("disabled {WORKFLOW_FILE}, so that it costs no more minutes; `loop arm` enables it");
        Ok(())
    });
    if let Err(error) = result {
        warn!("failed to disable or re-enable {WORKFLOW_FILE}; check it on the Actions page: {error:#}");
    }
}

/// Enables and starts the workflow after arming. Fails if the loop depends on a workflow that cannot be enabled.
pub(super) fn enable_and_start_workflow(repo_context: &RepoContext) -> Result<WorkflowActivation> {
    let is_in_checkout = repo_context.context.checkout_root.join(".github/workflows").join(WORKFLOW_FILE).exists();
    let manual_enable_message = format!("the loop is armed, but you must enable {WORKFLOW_FILE} on the Actions page");
    with_workflow_token(repo_context, |github| {
        let was_reenabled = match github.is_workflow_enabled() {
            Ok(Some(false)) => {
                github.enable_workflow().context(manual_enable_message)?;
                true
            }
            // Most loops have no workflow, and their tokens need no access to Actions.
            _ if !is_in_checkout => return Ok(WorkflowActivation::default()),
            Ok(Some(true)) => false,
            Ok(None) => {
                warn!("{WORKFLOW_FILE} ticks only once it is pushed to the default branch");
                return Ok(WorkflowActivation::default());
            }
            Err(error) => return Err(error).context(manual_enable_message + " if it is disabled"),
        };
        let dispatch_result =
            github.dispatch_workflow().inspect_err(|error| warn!("the first tick waits for the schedule: {error}"));
        Ok(WorkflowActivation { was_reenabled, was_dispatched: dispatch_result.is_ok() })
    })
}
