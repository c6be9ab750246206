//! Ticks until a termination signal. Each tick is a separate process, so it reloads the configuration like a scheduled
//! tick.

mod child;
mod event;
mod poll_interval;
mod state;

use std::{future, mem, time::Duration};

use anyhow::Result;
use chrono::{DateTime, TimeDelta};
pub use event::WatchEvent;
use tokio::{
    process::Command,
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::{self, MissedTickBehavior},
};
use tokio_util::sync::CancellationToken;

use self::{
    child::ChildEvent,
    state::{TickId, WatchState},
};
use super::{GlobalOptions, log_record::LogRecord};
use crate::{
    context::AppContext,
    domain::model::{RepoName, Time, TimeZone},
    os::{binaries, clock::Clock, http, log_error::LogError},
    overnight,
    scheduler::trust,
    storage::repo_cache::RepoCache,
    tick::{OVERVIEW_FILE, Overview},
};

/// How often the local cache is polled. This sends no request to GitHub.
const CACHE_POLL_INTERVAL: Duration = Duration::from_secs(3);
const MIN_WAKE_INTERVAL: TimeDelta = TimeDelta::seconds(3);
/// Bounds how late a timer fires after the machine resumes from sleep.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(3);

pub struct WatchOptions {
    /// Without a repository, only overnight runs are continued.
    pub repo: Option<RepoName>,
    /// The interval between ticks while work is pending.
    pub base_interval: TimeDelta,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WatchOutcome {
    Stopped,
    /// The first tick exited without a verdict. Its error was reported as an event.
    StartupFailed,
}

/// Ticks until `shutdown` is cancelled, then waits for running jobs to save their work. `on_event` receives each event
/// with its time in the configured time zone.
pub fn run_watch(
    global: &GlobalOptions,
    context: AppContext,
    options: WatchOptions,
    shutdown: &CancellationToken,
    on_event: &dyn Fn(DateTime<TimeZone>, WatchEvent),
) -> Result<WatchOutcome> {
    let (sender, receiver) = mpsc::unbounded_channel();
    let watcher = Watcher {
        global,
        trust_arguments: trust::build_trust_arguments(&context),
        context,
        state: WatchState::new(options.base_interval),
        options,
        shutdown: shutdown.child_token(),
        sender,
        receiver,
        on_event,
    };
    http::build_runtime()?.block_on(watcher.run())
}

struct Watcher<'a> {
    global: &'a GlobalOptions,
    context: AppContext,
    options: WatchOptions,
    /// The arguments that pin each tick to the branch on which the watch started.
    trust_arguments: Vec<String>,
    state: WatchState,
    shutdown: CancellationToken,
    sender: UnboundedSender<(TickId, ChildEvent)>,
    receiver: UnboundedReceiver<(TickId, ChildEvent)>,
    on_event: &'a dyn Fn(DateTime<TimeZone>, WatchEvent),
}

impl Watcher<'_> {
    async fn run(mut self) -> Result<WatchOutcome> {
        let result = self.tick_until_shutdown().await;
        self.stop_ticks().await;
        if matches!(result, Ok(WatchOutcome::Stopped)) {
            self.emit_event(WatchEvent::Stopped);
        }
        result
    }

    async fn tick_until_shutdown(&mut self) -> Result<WatchOutcome> {
        let mut cache_poll_timer = time::interval(CACHE_POLL_INTERVAL);
        cache_poll_timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut next_wake_at = self.context.clock.now_precise();
        let mut was_outdated = false;
        while !self.state.has_startup_failed() {
            let max_parallel = self.context.config.queue.max_parallel as usize;
            let next_tick_at = self.state.get_next_tick_time(max_parallel).filter(|_| self.options.repo.is_some());
            tokio::select! {
                biased;
                () = self.shutdown.cancelled() => return Ok(WatchOutcome::Stopped),
                Some((id, event)) = self.receiver.recv() => self.handle_child_event(id, event),
                _ = cache_poll_timer.tick() => {
                    let is_outdated = self.is_cached_overview_outdated();
                    if !mem::replace(&mut was_outdated, is_outdated) && is_outdated {
                        self.state.schedule_tick(self.context.clock.now_precise());
                    }
                }
                () = sleep_until(self.context.clock, Some(next_wake_at)) => {
                    next_wake_at = self.context.clock.now_precise() + self.options.base_interval.max(MIN_WAKE_INTERVAL);
                    self.wake_overnight_runs();
                }
                () = sleep_until(self.context.clock, next_tick_at) => self.start_tick().or_else(|error| self.defer_tick(error))?,
            }
        }
        Ok(WatchOutcome::StartupFailed)
    }

    async fn stop_ticks(&mut self) {
        self.shutdown.cancel();
        let mut has_reported_jobs = false;
        while self.state.has_running_ticks() {
            // A verdict may still arrive after the signal.
            let job_count = self.state.count_jobs();
            if job_count > 0 && !mem::replace(&mut has_reported_jobs, true) {
                self.emit_event(WatchEvent::Stopping { job_count });
            }
            let (id, event) = self.receiver.recv().await.expect("the watcher holds a sender");
            self.handle_child_event(id, event);
        }
    }

    fn start_tick(&mut self) -> Result<()> {
        // If the configuration has become invalid, the tick reports the error.
        if let Some(context) = self.global.load_context().or_log("reload the configuration") {
            self.context.config = context.config;
        }
        let process = child::spawn_tick(self.build_tick_command())?;
        let (id, sender) = (self.state.register_tick(), self.sender.clone());
        tokio::spawn(child::supervise_tick(process, self.shutdown.clone(), move |event| {
            sender.send((id, event)).or_log("deliver a tick's event");
        }));
        Ok(())
    }

    /// Ending the watch would interrupt the jobs of its other ticks, so while there are any the spawn is retried.
    fn defer_tick(&mut self, error: anyhow::Error) -> Result<()> {
        if !self.state.has_running_ticks() {
            return Err(error);
        }
        self.emit_event(WatchEvent::TickLog(LogRecord::Error { message: format!("{error:#}"), hint: None }));
        self.state.schedule_tick(self.context.clock.now_precise() + self.options.base_interval);
        Ok(())
    }

    fn build_tick_command(&self) -> Command {
        let AppContext { loop_binary, clock, .. } = &self.context;
        let mut command = Command::new(binaries::get_sibling_path(loop_binary, "loop-tick"));
        command
            .arg("--json-lines")
            .args(self.options.repo.iter().map(|repo| format!("--repo={repo}")))
            .args(&self.trust_arguments)
            .args(self.global.config.iter().flat_map(|file| ["--config".as_ref(), file.as_os_str()]))
            .args(self.global.verbose.then_some("--verbose"))
            .envs(clock.is_overridden().then(|| ("LOOP_NOW", clock.now().to_rfc3339())));
        command
    }

    fn handle_child_event(&mut self, id: TickId, event: ChildEvent) {
        let events = self.state.handle_event(id, event, self.context.clock.now_precise());
        events.into_iter().for_each(|event| self.emit_event(event));
    }

    /// `loop arm`, `disarm` and `retry` in another terminal mark the overview as outdated.
    fn is_cached_overview_outdated(&self) -> bool {
        let load_overview = |repo| RepoCache::new(&self.context.home, repo).load::<Overview>(OVERVIEW_FILE);
        self.options.repo.as_ref().and_then(load_overview).is_some_and(|overview| overview.is_outdated)
    }

    fn wake_overnight_runs(&self) {
        for (run, start_result) in overnight::wake_due_runs(&self.context.home, self.context.clock.now()) {
            let run_id = run.state.id.to_string();
            self.emit_event(match start_result {
                Ok(()) => WatchEvent::OvernightRunResumed { run_id },
                Err(error) => WatchEvent::OvernightRunFailed { run_id, error: format!("{error:#}") },
            });
        }
    }

    fn emit_event(&self, event: WatchEvent) {
        (self.on_event)(self.context.clock.now().with_timezone(&self.context.config.budget.timezone), event);
    }
}

/// Completes at `deadline` on the wall clock, or never if it is `None`. tokio's own timers pause during system sleep.
async fn sleep_until(clock: Clock, deadline: Option<Time>) {
    let Some(deadline) = deadline else { return future::pending().await };
    while let Ok(remaining) = (deadline - clock.now_precise()).to_std() {
        time::sleep(remaining.min(CLOCK_CHECK_INTERVAL)).await;
    }
}
