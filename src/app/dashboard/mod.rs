//! The data for the cockpit and the report.

pub mod attention;
mod data;
pub mod missed_ticks;
mod overview_cache;

use anyhow::Result;
use chrono::TimeDelta;

pub use data::{AccountData, DashboardData, OvernightRunData};
use overview_cache::{CachedOverview, OverviewCache};

use super::{GlobalOptions, repo_context::RepoContext, totals::compute_totals};
use crate::{
    context::AppContext,
    domain::issues::planner::{StopCode, StopReason},
    github::Endpoint,
    os::clock::Clock,
    overnight,
    storage::repo_cache::RepoCache,
    tick::LocalHost,
};

/// The default period of the recent activity section.
pub const DEFAULT_REPORT_PERIOD: TimeDelta = TimeDelta::days(1);
const TICK_LOG_TAIL_BYTES: u64 = 32 << 10;

/// Loads the data once, waiting for GitHub if the cached overview is stale. Warns if that query fails.
pub fn load_dashboard(options: &GlobalOptions, report_period: TimeDelta) -> Result<DashboardData> {
    let loader = DashboardLoader::open(options)?;
    loader.refresh_overview()?;
    let data = loader.load(report_period)?;
    if let Some(failure) = data.fetch_failure() {
        tracing::warn!("{}", failure.message);
    }
    Ok(data)
}

/// Loads the data repeatedly. Its methods may be called concurrently, and never wait for each other's GitHub request.
pub struct DashboardLoader {
    options: GlobalOptions,
    endpoint: Option<Endpoint>,
    /// Shared by all loads, because a new `Clock` would restart at `LOOP_NOW`.
    clock: Clock,
    overview_cache: OverviewCache,
}

impl DashboardLoader {
    pub fn open(options: &GlobalOptions) -> Result<Self> {
        let context = options.load_context()?;
        Ok(Self {
            options: options.clone(),
            endpoint: context.resolve_endpoint(options)?,
            clock: context.clock,
            overview_cache: OverviewCache::default(),
        })
    }

    /// Queries GitHub if the cached overview is stale and no other call is doing so. A failed query is not an error
    /// here: [`Self::load`] reports it as `fetch_error`.
    pub fn refresh_overview(&self) -> Result<()> {
        let Some(endpoint) = &self.endpoint else { return Ok(()) };
        let context = self.load_context()?;
        self.overview_cache.refresh(&RepoCache::new(&context.home, &endpoint.repo), self.clock, || {
            let repo_context = RepoContext::new(endpoint.clone(), context)
                .map_err(|error| StopReason::new(StopCode::Unauthorized, format!("{error:#}")))?;
            Ok(repo_context.fetch_overview(None)?)
        });
        Ok(())
    }

    /// Reads this machine's files. Sends no request.
    pub fn load(&self, report_period: TimeDelta) -> Result<DashboardData> {
        let context = self.load_context()?;
        let account_contexts = context.list_account_contexts();
        let AppContext { home, config, clock, .. } = context.clone();
        let repo = self.endpoint.as_ref().map(|endpoint| endpoint.repo.clone());
        let repo_cache = repo.as_ref().map(|repo| RepoCache::new(&home, repo));
        let (cached, fetch_error) =
            repo_cache.as_ref().map(|cache| self.overview_cache.load(cache, clock)).unwrap_or_default();
        let now = clock.now();
        let overnight_runs = overnight::list_runs(&home, now).into_iter();
        let state = cached.as_ref().map(|cached| &cached.overview.state);
        let totals = repo.clone().map(|repo| compute_totals(&context, &LocalHost::new(context.clone(), repo), state));
        Ok(DashboardData {
            totals,
            now: cached.as_ref().map_or(now, CachedOverview::github_now),
            machine_now: now,
            report_period,
            repo,
            overview: cached.map(|cached| cached.overview),
            fetch_error,
            ticks: repo_cache.map(|cache| cache.read_tick_log(TICK_LOG_TAIL_BYTES)).transpose()?.unwrap_or_default(),
            accounts: account_contexts.iter().map(|context| AccountData::load(context, now)).collect(),
            overnight_runs: overnight_runs.map(|listing| OvernightRunData::load(listing, now)).collect(),
            config,
        })
    }

    /// Reloads the configuration, so that edited limits are shown.
    fn load_context(&self) -> Result<AppContext> {
        Ok(AppContext { clock: self.clock, ..self.options.load_context()? })
    }
}
