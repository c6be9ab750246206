//! `codex exec-server`: it runs every command and file operation of the model, in the sandbox and without the login.

use std::{fs, time::Duration};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    failure::Failure,
    server::{Server, with_server},
};
use crate::{
    agent::{process_builder::ProcessBuilder, request::ExecutionContext},
    context::AppContext,
    domain::credentials::CredentialSet,
    os::files,
};

pub const ENVIRONMENT_ID: &str = "job";
const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);
/// The server cannot read the user's settings, which may disable telemetry.
const SETTINGS: &str = "analytics.enabled = false\nfeatures.statsig_gates = false\n";

pub struct ExecServer<'a> {
    server: &'a Server,
    /// Authenticates connections, because any local user can reach the server's loopback port.
    token: &'a str,
}

/// Starts the server in `execution.directory`, and calls `action` without waiting for it to listen.
pub fn with_exec_server<T>(
    app: &AppContext,
    execution: &ExecutionContext,
    is_read_only: bool,
    action: impl FnOnce(&ExecServer) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let token = uuid::Uuid::new_v4().simple().to_string();
    let process = build_process(app, &token, is_read_only)?;
    with_server("exec-server", process, execution, |server| action(&ExecServer { server, token: &token }))
}

fn build_process<'a>(app: &'a AppContext, token: &str, is_read_only: bool) -> Result<ProcessBuilder<'a>> {
    let mut process = ProcessBuilder::for_agent(app, CredentialSet::NONE)?;
    if is_read_only {
        process.set_env("LOOP_READ_ONLY", "1");
    }
    let codex_home = process.output_path("codex-home");
    files::create_directory(&codex_home)?;
    fs::write(codex_home.join("config.toml"), SETTINGS).context("cannot write the settings of `codex exec-server`")?;
    process.set_env("CODEX_HOME", codex_home);
    process.add_args(["exec-server", "--listen", "ws://127.0.0.1:0", "--ws-auth", "capability-token"]);
    process.add_args(["--ws-token-file".into(), process.write_scratch_file("token", token)?]);
    Ok(process)
}

impl ExecServer<'_> {
    /// Waits until the server listens. Returns the parameters of `environment/add`.
    pub fn wait_for_address(&self) -> Result<Value, Failure> {
        while let Some(line) = self.server.receive_line(STARTUP_TIMEOUT)? {
            if line.starts_with("ws://") {
                let url = line.trim();
                return Ok(
                    json!({ "environmentId": ENVIRONMENT_ID, "execServerUrl": url, "authBearerToken": self.token }),
                );
            }
        }
        Err(Failure::unavailable(format!(
            "`codex exec-server` did not listen in {} seconds",
            STARTUP_TIMEOUT.as_secs()
        )))
    }

    /// Fails if the server has exited.
    pub fn check_running(&self) -> Result<(), Failure> {
        while self.server.receive_line(Duration::ZERO)?.is_some() {}
        Ok(())
    }

    /// Terminates every command that is still running, and waits for it to exit.
    pub fn terminate_commands(&self) {
        self.server.control.terminate_new_processes();
    }
}
