//! Renders a tick's step outputs and job summary for GitHub Actions.

use std::fmt::Display;

use serde::Serialize;
use serde_json::{Value, json};

use super::status;
use crate::{
    app::{
        notices::describe_failed_notices,
        tick::DecidedTick,
        verdict::{self, VerdictJson},
    },
    domain::{
        config::Config,
        issues::{
            planner::{Dispatch, ItemStatus},
            state::{KeptArtifact, Lease},
        },
        model::{Action, IssueNumber, LeaseId, PrNumber, time},
        text::{self, template},
    },
    tick::{Overview, format_verdict_lines},
};

const MAX_ITEMS_SHOWN: usize = 100;
const MAX_TITLE_CHARS: usize = 80;

/// An element of the `runs` output, from which the workflow builds its job matrix.
#[derive(Serialize)]
struct MatrixEntry {
    action: Action,
    issue: IssueNumber,
    pr: Option<PrNumber>,
    lease: LeaseId,
    minutes: i64,
    /// The artifact with the issue's unpushed work.
    #[serde(skip_serializing_if = "Option::is_none")]
    kept: Option<KeptArtifact>,
}

/// Returns `name=value` lines, which contain no untrusted text. `runs` is empty unless a lease was reserved.
pub fn render_step_outputs(DecidedTick { verdict, decision, .. }: &DecidedTick) -> String {
    let to_matrix_entry = |Dispatch { lease, .. }: &Dispatch| {
        let Lease { action, issue, pr, id, started_at, deadline, .. } = lease.clone();
        let kept = decision.as_ref().and_then(|decision| decision.state().items.get(&issue)?.kept_artifact.clone());
        MatrixEntry { kept, action, issue, pr, lease: id, minutes: (deadline - started_at).num_minutes() }
    };
    let matrix: Vec<_> = verdict.dispatches().iter().map(to_matrix_entry).collect();
    let retries: Vec<_> = decision
        .iter()
        .flat_map(|decision| &decision.plan.push_retries)
        .filter_map(|lease| {
            Some(json!({ "issue": lease.issue, "lease": lease.id, "workflow_run": lease.workflow_run? }))
        })
        .collect();
    let is_reserved = decision.as_ref().is_some_and(|decision| !decision.orders.is_empty());
    let VerdictJson { action, issue, pr, reason, .. } = VerdictJson::new(verdict, &[]);
    [
        format_output("action", Some(action)),
        format_output("issue", issue),
        format_output("pr", pr),
        format_output("reason", reason),
        format_output("runs", is_reserved.then(|| json!(matrix))),
        format_output("private", decision.as_ref().map(|decision| decision.repo_metadata().is_private)),
    ]
    .into_iter()
    .chain((!retries.is_empty()).then(|| format_output("retries", Some(json!(retries)))))
    .collect::<Vec<_>>()
    .join("\n")
}

fn format_output(name: &str, value: Option<impl Display>) -> String {
    format!("{name}={}", value.map(|value| value.to_string()).unwrap_or_default())
}

/// Returns the job summary as Markdown.
pub fn render_step_summary(tick: &DecidedTick, config: &Config) -> String {
    let token_login = tick.decision.as_ref().map(|decision| decision.repo_metadata().login.as_str());
    let variables = json!({
        "verdict": format_verdict_lines(&tick.verdict),
        "why": tick.verdict.stop_reason().map(|stop| verdict::format_stop_reason(stop, tick.timezone)),
        "health": tick.build_overview().map(|overview| build_health_variables(&overview, config)),
        "is_workflow_token": token_login == Some("github-actions[bot]"),
    });
    template::render_built_in("step_summary.md", include_str!("step_summary.md"), variables)
}

fn build_health_variables(overview: &Overview, config: &Config) -> Value {
    let Overview { state, item_statuses, url, generated_at: now, .. } = overview;
    let build_item_variables = |item: &ItemStatus| {
        let issue_state = state.items.get(&item.issue);
        json!({
            "issue": item.issue,
            "pr": item.pr,
            "standing": status::get_status_label(item).1,
            "why": item.reason,
            "title": text::truncate_chars(&item.title, MAX_TITLE_CHARS),
            "spent": issue_state.and_then(|issue_state| status::format_budget_usage_if_any(issue_state, config)),
        })
    };
    let mut items: Vec<_> = item_statuses.iter().collect();
    items.sort_by_key(|item| item.status);
    json!({
        "url": url,
        "left": state.arming.is_armed(*now).then(|| time::format_duration(state.arming.expires_at - *now)),
        "until": time::format_local_time(state.arming.expires_at, config.budget.timezone),
        "actions": format!("{} of {}", state.today.actions, config.budget.daily_action_ceiling),
        "usd": overview.compute_spending_today().total().to_string(),
        "usd_ceiling": config.budget.daily_usd.map(|limit| limit.to_string()),
        "notices": describe_failed_notices(state),
        "more": items.len().saturating_sub(MAX_ITEMS_SHOWN),
        "queue": items.into_iter().take(MAX_ITEMS_SHOWN).map(build_item_variables).collect::<Vec<_>>(),
    })
}
