//! Finds a checkout's GitHub repository, and creates its client.

use std::cell::LazyCell;

use anyhow::Result;

use crate::{
    context::AppContext,
    domain::model::RepoName,
    git::Git,
    github::{Credentials, Endpoint, GitHub, OctocrabTransport, Origin},
};

/// Returns `None` if neither `explicit_repo`, the environment nor the checkout's origin names a repository.
pub fn resolve_endpoint(context: &AppContext, explicit_repo: Option<&RepoName>) -> Result<Option<Endpoint>> {
    let origin = LazyCell::new(|| Origin::parse(&Git::new(&context.variables).get_origin_url(&context.checkout_root)?));
    Ok(Endpoint::resolve(explicit_repo, &context.variables, || origin.clone())?)
}

/// Sends no request.
pub fn create_client(context: &AppContext, endpoint: Endpoint) -> Result<GitHub> {
    let credentials = Credentials::resolve(&context.variables, endpoint.host())?;
    Ok(GitHub::new(Box::new(OctocrabTransport::new(&endpoint.graphql)?), endpoint, credentials))
}
