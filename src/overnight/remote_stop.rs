//! Pauses a run after `loop disarm --now` on another machine, which it learns of from the loop state.

use std::{
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread,
    time::Duration,
};

use anyhow::Result;
use chrono::TimeDelta;

use super::{EventLog, RunDirectory, RunHandle, registry};
use crate::{
    context::AppContext,
    domain::{issues::planner::StopCode, model::RepoName, overnight::OvernightRun},
    os::log_error::LogError,
    tick::{self, LocalHost, STATE_POLL_INTERVAL, Tick},
};

/// Applies while the repository has no loop state that this machine can read.
const NO_STATE_POLL_INTERVAL: Duration = Duration::from_secs(300);
/// The error of converting between GitHub's clock and the local one, which both have whole seconds.
const CLOCK_TOLERANCE: TimeDelta = TimeDelta::seconds(2);

/// Polls until the returned sender is dropped. The thread is detached, so that a slow request delays no exit.
pub(super) fn watch_for_remote_stop(handle: &RunHandle) -> Sender<()> {
    let (sender, receiver) = mpsc::channel();
    let (context, directory) = (handle.context.clone(), handle.directory().clone());
    let repo = handle.run().metadata.repository.clone();
    thread::spawn(move || {
        let wait = |interval| receiver.recv_timeout(interval) == Err(RecvTimeoutError::Timeout);
        if wait(STATE_POLL_INTERVAL) {
            poll_loop_state(&context, &directory, repo.as_ref(), wait).or_log("poll the loop state for a stop");
        }
    });
    sender
}

/// Checks once, before a run that has slept starts a job. An unreadable loop state does not stop the run.
pub(super) fn check_for_remote_stop(handle: &mut RunHandle) -> Result<()> {
    let repo = handle.run().metadata.repository.as_ref();
    poll_loop_state(&handle.context, handle.directory(), repo, |_| false).or_log("check the loop state for a stop");
    handle.refresh()
}

/// `wait` sleeps, and returns false to end the polling.
fn poll_loop_state(
    context: &AppContext,
    directory: &RunDirectory,
    repo: Option<&RepoName>,
    wait: impl Fn(Duration) -> bool,
) -> Result<()> {
    let Some(endpoint) = tick::resolve_endpoint(context, repo)? else { return Ok(()) };
    let host = LocalHost::new(context.clone(), endpoint.repo.clone());
    let github = tick::create_client(context, endpoint)?;
    let tick = Tick::new(&github, &context.config, &host);
    loop {
        let mut interval = STATE_POLL_INTERVAL;
        let is_sleeping = directory.read_state().is_ok_and(|state| !state.phase.is_working());
        match (!is_sleeping).then(|| tick.fetch_state()) {
            Some(Ok(state)) => {
                let clock_skew = context.clock.now() - tick.context().now;
                let stopped_at = state.stopped_at.map(|time| time + clock_skew - CLOCK_TOLERANCE);
                if stopped_at.is_some() {
                    let mut handle = RunHandle::new(EventLog::open(directory.clone())?, context.clone());
                    if stopped_at > registry::read_start_time(&handle) {
                        handle.write_journal(vec!["`loop disarm --now` stopped the repository.".into()])?;
                        return handle.append_events(OvernightRun::pause);
                    }
                }
            }
            Some(Err(error))
                if matches!(error.code(), StopCode::NotArmed | StopCode::Unauthorized | StopCode::RateLimited) =>
            {
                interval = NO_STATE_POLL_INTERVAL;
            }
            Some(Err(error)) => tracing::debug!("cannot check for a stop: {error}"),
            None => {}
        }
        if !wait(interval) {
            return Ok(());
        }
    }
}
