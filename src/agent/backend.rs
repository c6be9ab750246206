//! The interface that every kind of agent implements.

use anyhow::Result;

use super::{
    request::{AgentRequest, ExecutionContext},
    result::{AgentResult, AgentUnavailable},
};
use crate::{context::AppContext, domain::credentials::CredentialSet, process::CancellationToken};

/// What callers may rely on. They test these, never the `AgentKind`.
#[derive(Debug, Clone, Copy)]
pub struct Capabilities {
    /// The agent runs `loop hook`, which enforces the guard and delivers the brake's warning during a job.
    pub has_hook: bool,
    /// The agent reports its cost whenever it exits normally.
    pub reports_cost: bool,
    /// The program that a generated Actions workflow can install.
    pub installable_program: Option<&'static str>,
}

/// A backend starts its processes through `ProcessBuilder`, which filters the environment and supervises them.
pub trait AgentBackend: Sync {
    fn capabilities(&self) -> Capabilities;

    fn credentials(&self) -> CredentialSet;

    /// Checks that the agent is installed and logged in, without a model request.
    fn check_availability(&self, app: &AppContext) -> Result<(), AgentUnavailable>;

    /// Stores the account's current usage in its record. A backend with no usage probe only checks its availability.
    fn probe_usage(&self, app: &AppContext, _cancellation: &CancellationToken) -> Result<(), AgentUnavailable> {
        self.check_availability(app)
    }

    /// Runs the agent until it exits. An error means that it did not start. The caller redacts the result.
    fn run(&self, app: &AppContext, execution: &ExecutionContext, request: &AgentRequest) -> Result<AgentResult>;
}
