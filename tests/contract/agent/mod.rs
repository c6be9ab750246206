//! The real Claude Code under the supervisor, and the whole loop against `github-sim`.

mod attachments;
mod billing;
mod claude_to_merge;
mod codex;
mod conventional;
mod conversation;
mod isolation;
mod processes;
mod result_file;
mod stages;
mod supervised;

use loop_tick::{
    context::AppContext,
    domain::{
        config::AgentConfig,
        model::{Action::Advance, job::JobResult},
    },
    process::CancellationToken,
};
use serde_json::{Value, json};

use crate::support::job_fixture::{JobFixture, build_job_runner};

/// Builds a mock model turn that runs `command` and reports `utilization` for the five-hour window.
fn build_bash_turn(command: &str, utilization: f64) -> Value {
    json!({"tools": [{"name": "Bash", "input": {"command": command}}], "limits": {"5h": utilization, "7d": 0.1}})
}

fn build_text_turn(text: &str, utilization: f64) -> Value {
    json!({"text": text, "limits": {"5h": utilization, "7d": 0.1}})
}

/// Creates a context whose agent is the real Claude Code.
fn create_context(fixture: &JobFixture) -> AppContext {
    let mut context = fixture.create_context("");
    let default = AgentConfig::default();
    (context.config.agent.kind, context.config.agent.command) = (default.kind, default.command);
    context
}

fn run_job(fixture: &JobFixture) -> JobResult {
    build_job_runner(create_context(fixture)).run_job(
        &fixture.build_job_order(Advance),
        None,
        &CancellationToken::new(),
    )
}
