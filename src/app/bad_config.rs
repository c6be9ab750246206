//! Disables a workflow that has failed on its configuration for a day. Such a tick cannot read the deadline, so the
//! workflow would otherwise use runner minutes indefinitely.

use anyhow::{Context as _, Result};
use chrono::TimeDelta;
use tracing::warn;

use super::{GlobalOptions, repo_context::no_repository_error};
use crate::{
    context::AppContext,
    domain::model::UserError,
    github::{Credentials, GitHub, OctocrabTransport, WORKFLOW_FILE},
};

const MAX_FAILURE_DURATION: TimeDelta = TimeDelta::days(1);

/// `tick_error` is the error of this tick. Does nothing unless it is a configuration error.
pub(super) fn disable_workflow_if_misconfigured(global: &GlobalOptions, tick_error: &anyhow::Error) {
    if tick_error.is::<UserError>()
        && let Err(error) = disable_failing_workflow(global)
    {
        warn!("could not check whether to disable {WORKFLOW_FILE}: {error:#}");
    }
}

fn disable_failing_workflow(global: &GlobalOptions) -> Result<()> {
    let context = AppContext::with_default_config()?;
    let endpoint = context.resolve_endpoint(global)?.ok_or_else(no_repository_error)?;
    // The other credentials may be what is misconfigured.
    let credentials = match context.variables.get("GITHUB_TOKEN") {
        Some(token) => Credentials::Token(token.into()),
        None => Credentials::resolve(&context.variables, endpoint.host())?,
    };
    let github = GitHub::new(Box::new(OctocrabTransport::new(&endpoint.graphql)?), endpoint, credentials);
    if github.has_workflow_failed_for(MAX_FAILURE_DURATION)? {
        github.disable_workflow().context("the request to disable it failed")?;
        warn!("disabled {WORKFLOW_FILE}, which has failed for a day; fix the error below, then run `loop arm`");
    }
    Ok(())
}
