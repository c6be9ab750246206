//! The Codex backend. A job is two processes: `codex app-server` holds the login and calls the model, and
//! `codex exec-server` runs the model's commands and file operations in the sandbox.

mod app_server;
mod client;
mod conversation;
mod cost;
mod exec_server;
mod failure;
mod mcp;
mod rate_limits;
mod server;
mod structured_output;
mod usage;

use anyhow::{Context, Result};
use chrono::TimeDelta;
use serde_json::{Value, json};

use super::{
    backend::{AgentBackend, Capabilities},
    brake_monitor::BrakeMonitor,
    log::JobLog,
    output::extract_redacted_tail,
    request::{AgentRequest, ExecutionContext},
    result::{AgentResult, AgentUnavailable},
};
use crate::{
    context::AppContext,
    domain::{
        brake::BrakePolicy,
        credentials::{CODEX_CREDENTIALS, CredentialSet},
    },
    process::CancellationToken,
};
use app_server::{AppServer, LOGIN_HINT, with_app_server};
use conversation::Conversation;
use exec_server::{ENVIRONMENT_ID, ExecServer, with_exec_server};
use failure::Failure;
use mcp::allows_mcp_servers;
use usage::UsageTracker;

/// The version that the contract tests use.
pub const CODEX_VERSION: &str = "0.182.0";
const QUERY_TIMEOUT: TimeDelta = TimeDelta::seconds(60);

pub struct CodexBackend;

impl AgentBackend for CodexBackend {
    fn capabilities(&self) -> Capabilities {
        Capabilities { has_hook: false, reports_cost: true, installable_program: Some("codex") }
    }

    fn credentials(&self) -> CredentialSet {
        CODEX_CREDENTIALS
    }

    fn check_availability(&self, app: &AppContext) -> Result<(), AgentUnavailable> {
        query_app_server(app, &CancellationToken::new(), |_| Ok(()))
    }

    fn probe_usage(&self, app: &AppContext, cancellation: &CancellationToken) -> Result<(), AgentUnavailable> {
        query_app_server(app, cancellation, |app_server| probe_usage(app, app_server))
    }

    fn run(&self, app: &AppContext, execution: &ExecutionContext, request: &AgentRequest) -> Result<AgentResult> {
        let agent = &app.config.agent;
        let price = agent.get_token_price().context("agent.billing is \"api\", but agent.price is not set")?;
        let policy =
            request.guard.map_or_else(|| BrakePolicy::from_config(&app.config), |guard| guard.brake_policy.clone());
        let brake = BrakeMonitor::new(app, execution.log, Some(&policy));
        let mut usage = UsageTracker::new(app, brake, price, request.cost_limit);
        let result = usage.check_before_turn().and_then(|()| {
            with_exec_server(app, execution, request.read_only, |exec_server| {
                with_app_server(app, execution, |app_server| {
                    let thread_id = start_thread(app, execution, app_server, exec_server)?;
                    let conversation = Conversation {
                        client: &mut app_server.client,
                        exec_server,
                        log: execution.log,
                        usage,
                        agent,
                        thread_id,
                        state: Default::default(),
                    };
                    Ok(conversation.run_request(request))
                })
            })
        });
        Ok(result.unwrap_or_else(|failure| AgentResult::not_started(failure.exit, failure.message.unwrap_or_default())))
    }
}

/// Starts a thread whose only execution environment is `exec_server`, and returns its id.
fn start_thread(
    app: &AppContext,
    execution: &ExecutionContext,
    AppServer { client, directory }: &mut AppServer,
    exec_server: &ExecServer,
) -> Result<String, Failure> {
    let agent = &app.config.agent;
    client.call_method("environment/add", exec_server.wait_for_address()?)?;
    // A turn would start without tools if the connection failed, so connect now.
    client.call_method("environment/info", json!({ "environmentId": ENVIRONMENT_ID }))?;
    let mut config = json!({
        // A login shell would replace PATH.
        "allow_login_shell": false,
        // The exec server's environment is already filtered.
        "shell_environment_policy.inherit": "all",
        "shell_environment_policy.ignore_default_excludes": true,
        // A repository that contains LOOP_HOME is not the job's project. This trust is not stored.
        "project_root_markers": [],
        "projects": { directory.to_string_lossy(): { "trust_level": "trusted" } },
    });
    if !agent.user_settings {
        config["notify"] = json!([]);
    }
    if allows_mcp_servers(agent) {
        let user_config = client.call_method("config/read", json!({}))?;
        config["mcp_servers"] = mcp::build_server_table(app, execution, &user_config["config"]["mcp_servers"])?;
    }
    let params = json!({
        // Codex would mark this directory's project as trusted and apply its `.codex/`, so it is not the workspace.
        "cwd": directory.to_string_lossy(),
        "environments": [{ "environmentId": ENVIRONMENT_ID, "cwd": execution.directory.to_string_lossy() }],
        "disableImplicitProjectTrust": true,
        // The exec server is confined as a whole. Codex's own sandbox needs user namespaces, and can read the login.
        "sandbox": "danger-full-access",
        "approvalPolicy": "never",
        "disableMcp": !allows_mcp_servers(agent),
        "ephemeral": true,
        "model": agent.model,
        "config": config,
    });
    let response = client.call_method("thread/start", params)?;
    let thread_id = response["thread"]["id"].as_str().context("the response to thread/start has no thread.id")?;
    Ok(thread_id.to_owned())
}

/// Calls `action` with an app server that starts no thread, and so sends no model request.
fn query_app_server(
    app: &AppContext,
    cancellation: &CancellationToken,
    action: impl FnOnce(&mut AppServer) -> Result<(), Failure>,
) -> Result<(), AgentUnavailable> {
    let (deadline, log) = (app.clock.now() + QUERY_TIMEOUT, JobLog::null());
    let execution = ExecutionContext { directory: app.home.path(), deadline, cancellation, log: &log, variables: &[] };
    with_app_server(app, &execution, action).map_err(|failure| {
        let message = failure.message.unwrap_or_else(|| "Codex did not answer a request for its account".into());
        AgentUnavailable(extract_redacted_tail(&message, &app.redactor))
    })
}

fn probe_usage(app: &AppContext, app_server: &mut AppServer) -> Result<(), Failure> {
    let response = match app_server.client.try_call_method("account/rateLimits/read", Value::Null)? {
        Ok(response) => response,
        Err(message) if message.contains("401") => {
            return Err(Failure::unavailable(format!("Codex's login failed ({message}): {LOGIN_HINT}")));
        }
        Err(message) => {
            tracing::debug!("account/rateLimits/read failed: {message}");
            Value::Null
        }
    };
    let (account, now, snapshot) = (app.account(), app.clock.now(), &response["rateLimits"]);
    let report = rate_limits::parse_rate_limits(snapshot);
    if report.has_reading() {
        account.record_report(&report, snapshot, now)?;
    } else {
        account.record_failed_probe(now)?;
    }
    // Further requests would be rejected, or paid with credits.
    if response["ordinaryUsageAllowed"] == false {
        account.record_rejection(rate_limits::find_exhausted_reset_time(snapshot), now)?;
    }
    Ok(())
}
