//! `--no-github`, for users who only use overnight runs in a checkout that has an origin.

use anyhow::Result;

use crate::{app::GlobalOptions, context::AppContext, github::Endpoint};

#[derive(Clone, Copy, clap::Args)]
pub struct ScopeArgs {
    /// Handle only overnight runs, and ignore the checkout's origin
    #[arg(long)]
    pub no_github: bool,
}

impl ScopeArgs {
    pub fn resolve_endpoint(self, context: &AppContext, global: &GlobalOptions) -> Result<Option<Endpoint>> {
        if self.no_github { Ok(None) } else { context.resolve_endpoint(global) }
    }
}
