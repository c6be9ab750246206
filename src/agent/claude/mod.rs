//! The Claude Code backend: runs it under the brake and the hook, and queries its login status and usage.

mod conversation;
mod exit;
mod file_access;
mod job;
mod monitor;
mod project_config;
mod rules;
mod session_files;
mod settings;
pub mod stream;
mod unmetered_cost;

use anyhow::Result;
use chrono::TimeDelta;
use serde_json::Value;

use super::{
    backend::{AgentBackend, Capabilities},
    log::JobLog,
    output::{OutputCapture, extract_redacted_tail},
    process_builder::ProcessBuilder,
    request::{AgentRequest, ExecutionContext},
    result::{AgentExit, AgentResult, AgentUnavailable},
};
use crate::{
    context::AppContext,
    domain::{
        brake::BrakePolicy,
        credentials::{CLAUDE_CREDENTIALS, CredentialSet},
    },
    process::CancellationToken,
};
use monitor::StreamMonitor;

const HEADLESS_ARGS: [&str; 4] = ["-p", "--output-format", "stream-json", "--verbose"];
const AUXILIARY_COMMAND_TIMEOUT: TimeDelta = TimeDelta::seconds(60);
const LOGIN_HINT: &str = "log in with `claude`, or put CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token` in LOOP_HOME/env; \
    for an API key set agent.billing = \"api\"";

pub struct ClaudeBackend;

impl AgentBackend for ClaudeBackend {
    fn capabilities(&self) -> Capabilities {
        Capabilities { has_hook: true, reports_cost: true, installable_program: Some("claude") }
    }

    fn credentials(&self) -> CredentialSet {
        CLAUDE_CREDENTIALS
    }

    fn check_availability(&self, app: &AppContext) -> Result<(), AgentUnavailable> {
        check_login(app)
    }

    fn probe_usage(&self, app: &AppContext, cancellation: &CancellationToken) -> Result<(), AgentUnavailable> {
        probe_usage(app, cancellation)
    }

    fn run(&self, app: &AppContext, execution: &ExecutionContext, request: &AgentRequest) -> Result<AgentResult> {
        job::run_job(app, execution, request)
    }
}

/// Runs `action` with `AUXILIARY_COMMAND_TIMEOUT` in a scratch directory, so that no project settings apply.
fn run_auxiliary_command<T>(
    app: &AppContext,
    cancellation: &CancellationToken,
    action: impl FnOnce(ProcessBuilder, &ExecutionContext) -> Result<T>,
) -> Result<T, AgentUnavailable> {
    let result = ProcessBuilder::for_agent(app, CLAUDE_CREDENTIALS).and_then(|mut process| {
        process.skip_confinement();
        let (directory, log) = (process.scratch_directory().to_owned(), JobLog::null());
        let deadline = app.clock.now() + AUXILIARY_COMMAND_TIMEOUT;
        action(process, &ExecutionContext { directory: &directory, deadline, cancellation, log: &log, variables: &[] })
    });
    result.map_err(|error| AgentUnavailable(app.redactor.redact(&format!("{error:#}"))))
}

/// Fails only on an explicit `loggedIn: false`: a wrapper may not support `auth status`, and a job detects other login
/// failures at no cost.
fn check_login(app: &AppContext) -> Result<(), AgentUnavailable> {
    run_auxiliary_command(app, &CancellationToken::new(), |mut process, execution| {
        process.add_args(["auth", "status"]);
        let mut capture = OutputCapture::new(execution.log, None);
        process.run(execution, "", &mut capture)?;
        let status: Value = serde_json::from_str(&capture.stdout.to_text()).unwrap_or_default();
        anyhow::ensure!(status["loggedIn"] != false, "Claude Code is not logged in: {LOGIN_HINT}");
        Ok(())
    })
}

fn probe_usage(app: &AppContext, cancellation: &CancellationToken) -> Result<(), AgentUnavailable> {
    run_auxiliary_command(app, cancellation, |mut process, execution| {
        process.add_args(HEADLESS_ARGS);
        process.add_args(["--model", "haiku", "--tools", "", "--system-prompt", "Reply ok.", "--max-turns", "1"]);
        process.add_args([
            "--no-session-persistence",
            "--safe-mode",
            "--strict-mcp-config",
            "--disable-slash-commands",
        ]);
        process.set_env("CLAUDE_CODE_MAX_RETRIES", "2");
        let mut monitor = StreamMonitor::new(app, execution.log, None);
        let exit = process.run(execution, "ok", &mut monitor)?;
        let (account, has_reading, was_rejected) = (app.account(), monitor.has_reading, monitor.was_rejected());
        let result = monitor.build_result(&exit, false);
        let now = app.clock.now();
        let is_braked = account.load_brake_status(&BrakePolicy::from_config(&app.config), now)?.decision.is_stop();
        match result.exit {
            _ if has_reading => Ok(()),
            AgentExit::Finished | AgentExit::Failed => account.record_failed_probe(now),
            _ if was_rejected => account.record_failed_probe(now),
            _ if is_braked => Ok(()),
            AgentExit::Unavailable => {
                anyhow::bail!(
                    "Claude Code cannot reach its model: {}",
                    extract_redacted_tail(&result.text, &app.redactor)
                )
            }
            _ => anyhow::bail!("Claude Code did not answer a request for its usage"),
        }
    })
}
