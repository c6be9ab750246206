//! The context of commands that operate on a GitHub repository.

use anyhow::Result;
use chrono::TimeDelta;

use crate::{
    app::GlobalOptions,
    context::AppContext,
    domain::model::{ItemNumber, UserError},
    github::{Endpoint, GitHub},
    os::log_error::LogError,
    storage::repo_cache::CachedMetadata,
    tick::{self, LocalHost, OVERVIEW_FILE, Overview, Tick, TickDecision, TickError, TickMode},
};

/// How long to cache that the server lacks issue dependencies. It may be upgraded.
const SCHEMA_CACHE_TTL: TimeDelta = TimeDelta::days(1);

pub struct RepoContext {
    pub context: AppContext,
    pub github: GitHub,
    pub host: LocalHost,
}

pub fn no_repository_error() -> UserError {
    UserError::new("cannot determine the GitHub repository")
        .with_hint("run it in a checkout whose origin is on GitHub, or pass --repo OWNER/NAME")
}

/// Returns this machine's files for the selected repository. Needs no credentials.
pub fn open_local_host(context: &AppContext, global: &GlobalOptions) -> Result<LocalHost> {
    Ok(LocalHost::new(context.clone(), context.resolve_endpoint(global)?.ok_or_else(no_repository_error)?.repo))
}

impl AppContext {
    /// Returns `None` if neither `--repo`, the environment nor the checkout's origin names a repository.
    pub fn resolve_endpoint(&self, global: &GlobalOptions) -> Result<Option<Endpoint>> {
        tick::resolve_endpoint(self, global.repo.as_ref())
    }
}

impl RepoContext {
    /// Loads the context. Sends no request.
    pub fn open(global: &GlobalOptions) -> Result<Self> {
        let context = global.load_context()?;
        Self::new(context.resolve_endpoint(global)?.ok_or_else(no_repository_error)?, context)
    }

    pub fn new(endpoint: Endpoint, context: AppContext) -> Result<Self> {
        let host = LocalHost::new(context.clone(), endpoint.repo.clone());
        let github = tick::create_client(&context, endpoint)?;
        Ok(Self { context, github, host })
    }

    pub fn tick(&self) -> Tick<'_> {
        Tick::new(&self.github, &self.context.config, &self.host)
    }

    /// Runs `operation` unless a cached GitHub rate limit is still in effect, and caches any new rate limit.
    pub fn with_rate_limit<T>(&self, operation: impl FnOnce(&Tick) -> Result<T, TickError>) -> Result<T, TickError> {
        let (metadata, now) = (self.host.repo_cache.load_metadata(), self.context.clock.now());
        if let Some(until) = metadata.rate_limited_until.filter(|until| now < *until) {
            return Err(TickError::rate_limited(now, until));
        }
        let unsupported_at =
            metadata.dependencies_unsupported_at.filter(|timestamp| now - *timestamp < SCHEMA_CACHE_TTL);
        self.github.lacks_dependencies.update(|is_unsupported| is_unsupported || unsupported_at.is_some());
        self.github
            .lacks_sub_issues
            .update(|is_unsupported| is_unsupported || (unsupported_at.is_some() && metadata.lacks_sub_issues));
        self.github.restore_verified_server(metadata.verified_api_url.as_deref());
        self.github.watched_bases.replace(metadata.watched_bases.into_iter().collect());
        let result = operation(&self.tick());
        let not_before = self.github.rate_limit_wait().map(|delay| self.context.clock.now() + delay);
        self.update_cache(|metadata| {
            metadata.rate_limited_until = not_before.or(metadata.rate_limited_until);
            metadata.watched_bases = self.github.watched_bases.borrow().iter().cloned().collect();
            metadata.verified_api_url = self.github.verified_server();
            metadata.lacks_sub_issues = self.github.lacks_sub_issues.get();
            metadata.dependencies_unsupported_at =
                self.github.lacks_dependencies.get().then(|| unsupported_at.unwrap_or(now));
        });
        result.map_err(|error| error.with_rate_limit_end(not_before))
    }

    /// Like [`Self::with_rate_limit`], and marks the cached overview as outdated on success.
    pub fn mutate_state<T>(&self, operation: impl FnOnce(&Tick) -> Result<T, TickError>) -> Result<T, TickError> {
        let result = self.with_rate_limit(operation)?;
        if let Some(overview) = self.host.repo_cache.load::<Overview>(OVERVIEW_FILE) {
            self.store_overview(&Overview { is_outdated: true, ..overview });
        }
        Ok(result)
    }

    pub fn update_cache(&self, update: impl FnOnce(&mut CachedMetadata)) {
        if let Err(error) = self.host.repo_cache.update_metadata(update) {
            tracing::warn!("{error:#}");
        }
    }

    pub fn decide(&self, mode: TickMode) -> Result<TickDecision, TickError> {
        let decision =
            self.with_rate_limit(|tick| tick.decide(mode, &self.host.repo_cache.load_metadata().watched_issues))?;
        self.update_cache(|metadata| metadata.watched_issues.clone_from(&decision.plan.watched_refs));
        Ok(decision)
    }

    /// Plans a tick as a dry run and caches the overview. Writes nothing to GitHub.
    pub fn fetch_overview(&self, focus: Option<ItemNumber>) -> Result<Overview, TickError> {
        Ok(self.cache_overview(&self.decide(TickMode::DryRun(focus))?))
    }

    pub fn cache_overview(&self, decision: &TickDecision) -> Overview {
        let overview = self.tick().build_overview(decision);
        self.store_overview(&overview);
        overview
    }

    fn store_overview(&self, overview: &Overview) {
        self.host.repo_cache.store(OVERVIEW_FILE, overview).or_log("cache the overview");
    }
}
