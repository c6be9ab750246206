//! Decides when the overview in the repository's cache is stale, and limits how often GitHub is queried for a new one.

use std::{
    fs,
    sync::{Mutex, MutexGuard, PoisonError},
};

use chrono::{SubsecRound, TimeDelta};

use crate::{
    domain::{
        issues::planner::{StopCode, StopReason},
        model::Time,
    },
    os::clock::Clock,
    storage::repo_cache::RepoCache,
    tick::{OVERVIEW_FILE, Overview},
};

const OVERVIEW_TTL: TimeDelta = TimeDelta::minutes(5);
/// Minimum time between GitHub queries, regardless of page loads and of failed queries.
const MIN_REFRESH_INTERVAL: TimeDelta = TimeDelta::minutes(1);

/// An overview and its age. The overview's timestamp is GitHub's time, which may differ from the local clock.
pub(super) struct CachedOverview {
    pub overview: Overview,
    age: TimeDelta,
}

impl CachedOverview {
    fn load_from_cache(cache: &RepoCache, clock: Clock) -> Option<Self> {
        let overview: Overview = cache.load(OVERVIEW_FILE)?;
        let modified_at = fs::metadata(cache.path().join(OVERVIEW_FILE)).and_then(|metadata| metadata.modified()).ok();
        // The file's mtime is unusable if `LOOP_NOW` sets both clocks, or if setting `is_outdated` rewrote the file.
        let modified_at = modified_at.filter(|_| !clock.is_overridden() && !overview.is_outdated);
        let age = clock.now()
            - modified_at.map_or(overview.generated_at, |modified_at| Time::from(modified_at).trunc_subsecs(0));
        Some(Self { overview, age })
    }

    pub fn github_now(&self) -> Time {
        self.overview.generated_at + self.age
    }

    /// Returns true if it is not outdated, is younger than `OVERVIEW_TTL`, and none of its deadlines has passed since.
    fn is_fresh(&self) -> bool {
        let Overview { generated_at: fetched_at, state, stop, is_outdated, .. } = &self.overview;
        let deadlines =
            [Some(state.today.ends_at), Some(state.arming.expires_at), stop.as_ref().and_then(|stop| stop.until)];
        let has_deadline_passed =
            deadlines.iter().flatten().any(|deadline| (*fetched_at..self.github_now()).contains(deadline));
        !is_outdated && self.age.abs() < OVERVIEW_TTL && !has_deadline_passed
    }
}

#[derive(Clone)]
struct CompletedFetch {
    /// On the local clock.
    completed_at: Time,
    result: Result<Overview, StopReason>,
}

#[derive(Clone, Default)]
struct FetchState {
    is_pending: bool,
    last_fetch: Option<CompletedFetch>,
}

/// The lock is never held during I/O.
#[derive(Default)]
pub(super) struct OverviewCache {
    state: Mutex<FetchState>,
}

impl OverviewCache {
    /// Calls `fetch` if the overview in `repo_cache` is stale, a query is due, and none is pending.
    pub fn refresh(&self, repo_cache: &RepoCache, clock: Clock, fetch: impl FnOnce() -> Result<Overview, StopReason>) {
        if self.begin_fetch(CachedOverview::load_from_cache(repo_cache, clock), clock.now()) {
            let result = fetch();
            let last_fetch = Some(CompletedFetch { completed_at: clock.now(), result });
            *self.lock_state() = FetchState { is_pending: false, last_fetch };
        }
    }

    /// Returns the newest available overview and, if it is stale or missing, the reason.
    pub fn load(&self, repo_cache: &RepoCache, clock: Clock) -> (Option<CachedOverview>, Option<StopReason>) {
        let FetchState { is_pending, last_fetch } = self.lock_state().clone();
        let cached = CachedOverview::load_from_cache(repo_cache, clock);
        match last_fetch {
            _ if cached.as_ref().is_some_and(CachedOverview::is_fresh) => (cached, None),
            Some(CompletedFetch { completed_at, result: Ok(overview) }) => {
                (Some(CachedOverview { overview, age: clock.now() - completed_at }), None)
            }
            Some(CompletedFetch { result: Err(stop), .. }) => {
                (cached.filter(|_| stop.code != StopCode::NotArmed), Some(stop))
            }
            // It was still fresh at the preceding `refresh`.
            None if !is_pending && cached.is_some() => (cached, None),
            None => {
                (cached, Some(StopReason::new(StopCode::GithubUnavailable, "the request to GitHub is still pending")))
            }
        }
    }

    /// Returns true if the caller must query GitHub.
    fn begin_fetch(&self, cached: Option<CachedOverview>, now: Time) -> bool {
        let mut state = self.lock_state();
        if cached.as_ref().is_some_and(CachedOverview::is_fresh) {
            state.last_fetch = None;
            return false;
        }
        let is_outdated = cached.is_some_and(|cached| cached.overview.is_outdated);
        let is_due = |fetch: &CompletedFetch| {
            (now - fetch.completed_at).abs() >= MIN_REFRESH_INTERVAL || (fetch.result.is_ok() && is_outdated)
        };
        if state.is_pending || !state.last_fetch.as_ref().is_none_or(is_due) {
            return false;
        }
        // A failure stays visible while the query is retried.
        state.last_fetch.take_if(|fetch| fetch.result.is_ok());
        state.is_pending = true;
        true
    }

    fn lock_state(&self) -> MutexGuard<'_, FetchState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
