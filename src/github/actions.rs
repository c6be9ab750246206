//! Workflows and their runs.

use http::Method;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Credentials, Endpoint, GitHub, OctocrabTransport, Result, error::IgnoreStatuses};

/// File name of the tick workflow.
pub const WORKFLOW_FILE: &str = "loop-tick.yml";
/// Prefix of the workflow's job names. These jobs can appear among a commit's checks, but do not test that commit.
pub const JOB_PREFIX: &str = "loop-tick / ";

#[derive(Deserialize)]
pub struct CloneInfo {
    pub clone_url: String,
    pub default_branch: String,
}

impl GitHub {
    /// Returns a client for the same repository that authenticates with `token`.
    pub fn with_token(&self, token: SecretString) -> anyhow::Result<Self> {
        let endpoint = Endpoint { repo: self.repo(), ..self.endpoint.clone() };
        Ok(Self::new(Box::new(OctocrabTransport::new(&endpoint.graphql)?), endpoint, Credentials::Token(token)))
    }

    /// Succeeds if the workflow run has already finished.
    pub fn cancel_workflow_run(&self, run_id: u64) -> Result<()> {
        self.send_without_response(Method::POST, &format!("actions/runs/{run_id}/cancel"), Value::Null)
            .ignore_statuses(&[404, 409])
            .map(drop)
    }

    pub fn fetch_clone_info(&self) -> Result<CloneInfo> {
        self.get("")
    }

    /// `None` if the default branch has no such workflow.
    pub fn is_workflow_enabled(&self) -> Result<Option<bool>> {
        let workflow = self.get::<Value>(&format!("actions/workflows/{WORKFLOW_FILE}")).ignore_statuses(&[404])?;
        Ok(workflow.filter(|workflow| workflow["state"] != "deleted").map(|workflow| workflow["state"] == "active"))
    }

    pub fn enable_workflow(&self) -> Result<()> {
        self.send_without_response(Method::PUT, &format!("actions/workflows/{WORKFLOW_FILE}/enable"), Value::Null)
    }

    pub fn disable_workflow(&self) -> Result<()> {
        self.send_without_response(Method::PUT, &format!("actions/workflows/{WORKFLOW_FILE}/disable"), Value::Null)
    }

    pub fn dispatch_workflow(&self) -> Result<()> {
        let body = json!({ "ref": self.fetch_clone_info()?.default_branch });
        self.send_without_response(Method::POST, &format!("actions/workflows/{WORKFLOW_FILE}/dispatches"), body)
    }
}
