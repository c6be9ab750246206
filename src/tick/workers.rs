//! Runs jobs concurrently, one thread per job.

use std::{sync::mpsc, thread, time::Duration};

use anyhow::{Result, ensure};
use secrecy::SecretString;
use tracing::warn;

use super::{Host, LocalHost, Tick, TickMode};
use crate::{
    domain::{
        issues::state::RepoState,
        model::{
            LeaseId,
            job::{JobOrder, JobResult, JobStatus},
        },
        text,
    },
    os::{log_error::LogError, signals},
    process,
};

/// Bounds the delay until `loop disarm --now` or `loop stop` on another host takes effect on this one.
pub const STATE_POLL_INTERVAL: Duration = Duration::from_secs(15);
/// systemd, launchd and `loop watch` may start no tick while this one runs, so every Nth poll also reads the comments.
const POLLS_PER_COMMENT_CHECK: u32 = 8;
const MAX_ERROR_CHARS: usize = 400;

impl LocalHost {
    /// This process must hold the leases. `on_finished` is called on the calling thread as each job ends.
    /// If `tick` is set, jobs that a user stops or revokes on GitHub are stopped.
    pub fn run_jobs(
        &self,
        orders: &[JobOrder],
        url: &str,
        token: Option<&SecretString>,
        tick: Option<&Tick>,
        mut on_finished: impl FnMut(&JobOrder, JobResult),
    ) -> Result<()> {
        for order in orders {
            ensure!(
                self.leases.try_mark_started(&order.lease)?,
                "the job for #{} has already been started",
                order.issue
            );
        }
        let (job_runner, leases) = (&self.create_connected_job_runner(url), &self.leases);
        let shutdown = &signals::create_shutdown_token();
        let (sender, receiver) = mpsc::channel();
        thread::scope(|scope| {
            for (order, sender) in orders.iter().zip(std::iter::repeat_n(sender, orders.len())) {
                let should_stop = || leases.is_stop_requested(&order.lease);
                let run_job = move |cancellation: &_| job_runner.run_job(order, token, cancellation);
                scope.spawn(move || {
                    sender
                        .send((order, process::cancel_when(shutdown, should_stop, run_job)))
                        .or_log("report the result of a job")
                });
            }
            let mut poll_count = 0;
            loop {
                match receiver.recv_timeout(STATE_POLL_INTERVAL) {
                    Ok((order, job_result)) => {
                        if matches!(job_result.status, JobStatus::SetupFailed | JobStatus::AgentUnavailable) {
                            warn!("#{}: {}", order.issue, text::truncate_chars(&job_result.summary, MAX_ERROR_CHARS));
                        }
                        let ledger = self.open_ledger(&self.context.config);
                        ledger.end_issue_job(&order.lease, job_result.cost).or_log("settle the job in the ledger");
                        on_finished(order, job_result);
                    }
                    Err(mpsc::RecvTimeoutError::Timeout) => {
                        let state =
                            tick.and_then(|tick| self.poll_state(tick, poll_count % POLLS_PER_COMMENT_CHECK == 1));
                        let lease_ids = orders.iter().map(|order| &order.lease);
                        state.inspect(|state| self.stop_jobs(lease_ids.filter(|id| !state.may_job_continue(id))));
                        poll_count += 1;
                    }
                    Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
                }
            }
        })
    }

    /// With `reads_comments`, the result includes the effect of the commands that no tick has committed yet.
    fn poll_state(&self, tick: &Tick, reads_comments: bool) -> Option<RepoState> {
        let plan_tick = || tick.decide(TickMode::DryRun(None), &self.repo_cache.load_metadata().watched_issues);
        let planned_state = reads_comments.then(plan_tick).and_then(|result| result.or_log("check for stop comments"));
        planned_state
            .map(|decision| decision.plan.state)
            .or_else(|| Some(tick.store.fetch().or_log("check for stopped jobs")?.state))
    }

    /// Ends the jobs of `lease_ids`, if they run on this host.
    pub fn stop_jobs<'a>(&self, lease_ids: impl Iterator<Item = &'a LeaseId>) {
        for error in lease_ids.filter_map(|id| self.leases.request_stop(id).err()) {
            warn!("{error:#}");
        }
    }
}
