//! Stops work. An invalid configuration, missing credentials or a GitHub outage never keeps a local job running.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::{Context as _, Result, bail};

use super::{
    GlobalOptions,
    repo_context::{RepoContext, no_repository_error},
};
use crate::{
    context::AppContext,
    domain::{
        model::{IssueNumber, ItemNumber, RepoName, UserError},
        overnight::OvernightRun,
    },
    github::Endpoint,
    os::log_error::LogError,
    overnight::{self, RunDirectory},
    storage::{
        leases::LeaseFiles,
        pending_stops::{PendingStops, StopRequest},
        repo_cache::RepoCache,
    },
    tick::{OVERVIEW_FILE, Overview, Tick, TickError},
};

/// How long local jobs keep running while GitHub has not answered.
const STATE_UPDATE_GRACE_PERIOD: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DisarmOutcome {
    /// There is no repository, or it has no loop state.
    NeverArmed,
    /// `job_count` jobs continue until they finish.
    Disarmed { repo: RepoName, job_count: usize },
    /// The leases of `job_count` jobs were revoked.
    Stopped { repo: RepoName, job_count: usize },
}

pub struct StopOutcome {
    pub issue: IssueNumber,
    pub had_job: bool,
}

/// Lets the jobs in flight finish.
pub fn disarm_loop(global: &GlobalOptions) -> Result<DisarmOutcome> {
    let target = StopTarget::load(global)?;
    target.disarm(target.endpoint.as_ref().ok_or_else(no_repository_error)?, false)
}

/// Also revokes every lease and pauses the repository's overnight runs. `on_run_paused` receives the id of each.
pub fn disarm_and_stop_jobs(global: &GlobalOptions, on_run_paused: impl Fn(&str) + Sync) -> Result<DisarmOutcome> {
    let target = StopTarget::load(global)?;
    let runs = target.list_active_runs(global);
    let pause_run = |(id, directory): &(String, RunDirectory)| {
        overnight::control::open_for_stopping(&target.context.home, directory.clone(), None)
            .and_then(|mut handle| overnight::control::pause_run(&mut handle))
            .map(|()| on_run_paused(id))
            .with_context(|| format!("cannot pause overnight run {id}"))
    };
    // Each pause waits for its driver to exit, which must delay no other stop.
    thread::scope(|scope| {
        let pause_threads: Vec<_> = runs.iter().map(|run| scope.spawn(|| pause_run(run))).collect();
        let outcome = match &target.endpoint {
            None if runs.is_empty() => bail!(no_repository_error()),
            None => DisarmOutcome::NeverArmed,
            Some(endpoint) => {
                let repo_cache = RepoCache::new(&target.context.home, &endpoint.repo);
                let leases = LeaseFiles::new(&repo_cache);
                let disarm = || with_pending_stop(&repo_cache, StopRequest::Disarm, || target.disarm(endpoint, true));
                stop_after_state_update(disarm, || leases.request_stop_all())?.context(
                    "this machine's agents are stopped, but the loop is still armed until this machine's next tick",
                )?
            }
        };
        pause_threads.into_iter().try_for_each(|thread| thread.join().expect("pausing a run does not panic"))?;
        Ok(outcome)
    })
}

/// Pauses the issue or pull request `number`, and ends its job. The job's own process saves the work.
pub fn stop_item(global: &GlobalOptions, number: ItemNumber) -> Result<StopOutcome> {
    let target = StopTarget::load(global)?;
    let endpoint = target.endpoint.as_ref().ok_or_else(no_repository_error)?;
    let repo_cache = RepoCache::new(&target.context.home, &endpoint.repo);
    let cached_issue = repo_cache.load::<Overview>(OVERVIEW_FILE).and_then(|cache| cache.resolve_issue_number(number));
    let leases = LeaseFiles::new(&repo_cache);
    let issue_number = cached_issue.map_or(number, ItemNumber::from);
    let pause_item = || target.update_state(endpoint, |tick| tick.stop_item(number));
    let result = stop_after_state_update(
        || with_pending_stop(&repo_cache, StopRequest::Item(issue_number), pause_item),
        || leases.request_issue_stop(issue_number),
    )?;
    let stopped_item = result.with_context(|| {
        format!("#{number} is not paused until this machine's next tick; any job for it on this machine is stopped")
    })?;
    let (issue, lease) = stopped_item.ok_or_else(|| super::control::unknown_item_error(&target.context, number))?;
    lease.iter().try_for_each(|lease| leases.request_stop(&lease.id))?;
    Ok(StopOutcome { issue, had_job: lease.is_some() })
}

/// Stores `request` until `update_state` has succeeded, so that it also survives an interrupted command.
fn with_pending_stop<T>(
    repo_cache: &RepoCache,
    request: StopRequest,
    update_state: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let pending_stops = PendingStops::new(repo_cache);
    if let Err(error) = pending_stops.add_request(request) {
        tracing::warn!("the next tick cannot retry this stop: {error:#}");
    }
    let result = update_state();
    if result.as_ref().err().is_none_or(|error| matches!(error.downcast_ref(), Some(TickError::NotArmed))) {
        pending_stops.remove_request(request).or_log("remove a pending stop");
    }
    result
}

/// Writes the stops that earlier commands could not write to the state. After an error the tick must not plan.
pub(super) fn apply_pending_stops(repo_context: &RepoContext) -> Result<(), TickError> {
    let pending_stops = PendingStops::new(&repo_context.host.repo_cache);
    for request in pending_stops.list_requests() {
        let result = repo_context.mutate_state(|tick| match request {
            StopRequest::Disarm => tick.disarm(true).map(drop),
            StopRequest::Item(number) => tick.stop_item(number).map(drop),
        });
        match result {
            Ok(()) | Err(TickError::NotArmed) => pending_stops.remove_request(request).or_log("remove a pending stop"),
            Err(error) => return Err(error),
        };
    }
    Ok(())
}

/// Calls `stop_local_jobs` after `update_state`, and also during it once `STATE_UPDATE_GRACE_PERIOD` has elapsed. The
/// state goes first so that no tick restarts the job, and a revoked job does not push.
fn stop_after_state_update<T>(
    update_state: impl FnOnce() -> T,
    stop_local_jobs: impl Fn() -> Result<()> + Sync,
) -> Result<T> {
    let result = thread::scope(|scope| {
        let ((_sender, receiver), stop_local_jobs) = (mpsc::channel::<()>(), &stop_local_jobs);
        scope.spawn(move || {
            if receiver.recv_timeout(STATE_UPDATE_GRACE_PERIOD) == Err(RecvTimeoutError::Timeout) {
                stop_local_jobs().or_log("stop the local jobs");
            }
        });
        update_state()
    });
    stop_local_jobs().map(|()| result)
}

struct StopTarget {
    context: AppContext,
    /// False if `context` has only the valid keys of an invalid configuration.
    is_config_valid: bool,
    endpoint: Option<Endpoint>,
}

impl StopTarget {
    fn load(global: &GlobalOptions) -> Result<Self> {
        let (context, is_config_valid) = AppContext::load_leniently(global.config.as_deref())?;
        Ok(Self { endpoint: context.resolve_endpoint(global)?, context, is_config_valid })
    }

    fn update_state<T>(&self, endpoint: &Endpoint, update: impl FnOnce(&Tick) -> Result<T, TickError>) -> Result<T> {
        match RepoContext::new(endpoint.clone(), self.context.clone())?.mutate_state(update) {
            Err(TickError::NotArmed) if !self.is_config_valid => {
                let branch = &self.context.config.state.branch;
                let message = format!("there is no state on the branch {branch}, and the configuration is invalid");
                bail!(UserError::new(message).with_hint("if it sets state.branch or state.repo, repair it and retry"))
            }
            result => Ok(result?),
        }
    }

    fn disarm(&self, endpoint: &Endpoint, revokes_leases: bool) -> Result<DisarmOutcome> {
        let repo = endpoint.repo.clone();
        match self.update_state(endpoint, |tick| tick.disarm(revokes_leases)) {
            Ok(leases) if revokes_leases => Ok(DisarmOutcome::Stopped { repo, job_count: leases.len() }),
            Ok(leases) => Ok(DisarmOutcome::Disarmed { repo, job_count: leases.len() }),
            Err(error) if matches!(error.downcast_ref(), Some(TickError::NotArmed)) => Ok(DisarmOutcome::NeverArmed),
            Err(error) => Err(error),
        }
    }

    /// Returns the id and directory of the active runs in any checkout of the repository on this machine.
    fn list_active_runs(&self, global: &GlobalOptions) -> Vec<(String, RunDirectory)> {
        let repo = self.endpoint.as_ref().map(|endpoint| &endpoint.repo);
        let is_selected = |run: &OvernightRun| {
            // Without `--repo`, this checkout's runs stop too, whichever repository they were created for.
            (global.repo.is_none() && run.metadata.project == self.context.checkout_root)
                || overnight::is_run_of_repository(run, repo, &self.context)
        };
        let runs = overnight::list_active_runs(&self.context.home).into_iter();
        runs.filter(|(run, _)| is_selected(run)).map(|(run, directory)| (run.metadata.id, directory)).collect()
    }
}
