//! A plan job: a read-only agent in a checkout of the branch. It takes no snapshot, so it publishes no file.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{get_branches, prompt::Prompts, work::IssueJob};
use crate::{
    agent::AgentRequest,
    domain::{
        model::{
            UserError,
            job::{JobOrder, JobResult},
        },
        text::template,
    },
    git::PreparedWorkspace,
    job::{self, JobSpec, UntrackedWorkspace},
};

/// Returns an error only if the agent has not started.
pub(super) fn run_plan(job: &IssueJob) -> Result<JobResult> {
    let IssueJob { context, order, workspace, heads, spec, cancellation, .. } = *job;
    let prompts = Prompts::load(&context.home, &context.checkout_root)?;
    let prompt = prompts.render(order, &PreparedWorkspace::default(), &context.config)?;
    workspace.check_out(get_branches(order), heads, &order.author).context("cannot prepare the workspace")?;
    job.check_out_external_content()?;
    // Marked before the agent starts, so that its files are discarded even if this process is killed.
    workspace.mark_for_cleaning()?;
    let agent =
        AgentRequest { prompt: &prompt, cost_limit: order.cost_limit, read_only: true, ..AgentRequest::default() };
    let spec = JobSpec { runs_setup: true, agent: Some(agent), ..spec };
    Ok(job::run_job(context, &spec, &mut UntrackedWorkspace(workspace.path()), cancellation))
}

/// Calls `render` with the plan and the parent of `order` at the end of `values["context"]`. If a user's template does
/// not use that variable, they are appended to the prompt.
pub(super) fn render_with_plan(
    order: &JobOrder,
    mut values: Value,
    render: impl FnOnce(&Value) -> Result<String, UserError>,
) -> Result<String, UserError> {
    values["max_subtasks"] = order.plan_context.max_subtasks.into();
    if order.plan_context.is_empty() {
        return render(&values);
    }
    let mut plan_values = json!(order.plan_context);
    (plan_values["action"], plan_values["issue"]) = (json!(order.action), json!(order.issue));
    let section = template::render_built_in("planning.md", include_str!("prompts/planning.md"), plan_values);
    let append_section = |text: &str| format!("{text}\n\n{}", section.trim()).trim().to_owned();
    values["context"] = append_section(values["context"].as_str().unwrap_or_default()).into();
    render(&values).map(|prompt| if prompt.contains(section.trim()) { prompt } else { append_section(&prompt) })
}
