//! Tracks the ticks of a watch: when the next one is due, and which of their events are new. It performs no I/O.

use std::{collections::BTreeMap, mem};

use chrono::TimeDelta;

use super::{child::ChildEvent, event::WatchEvent, poll_interval::compute_poll_interval};
use crate::{
    app::{
        log_record::LogRecord,
        verdict::{DispatchJson, VerdictJson},
    },
    domain::{issues::planner::StopReason, model::Time},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TickId(u64);

#[derive(Default)]
pub struct WatchState {
    base_interval: TimeDelta,
    next_tick_id: TickId,
    /// The number of jobs of each running tick; `None` until its verdict arrives.
    job_counts: BTreeMap<TickId, Option<usize>>,
    next_tick_at: Time,
    last_stop: Option<StopReason>,
    /// The number of ticks before the last one that stopped with the same code.
    repeat_count: u32,
    /// What the previous and the current tick logged while they had no jobs.
    previous_idle_records: Vec<LogRecord>,
    current_idle_records: Vec<LogRecord>,
    has_received_verdict: bool,
}

impl WatchState {
    pub fn new(base_interval: TimeDelta) -> Self {
        Self { base_interval, ..Self::default() }
    }

    pub fn has_running_ticks(&self) -> bool {
        !self.job_counts.is_empty()
    }

    pub fn count_jobs(&self) -> usize {
        self.job_counts.values().flatten().sum()
    }

    /// Returns true if the first tick exited without a verdict.
    pub fn has_startup_failed(&self) -> bool {
        self.next_tick_id != TickId::default() && !self.has_received_verdict && !self.has_running_ticks()
    }

    /// Returns `None` while no tick may start.
    pub fn get_next_tick_time(&self, max_parallel: usize) -> Option<Time> {
        let is_deciding = self.job_counts.values().any(|job_count| job_count.unwrap_or(0) == 0);
        // Only the end of a tick's last job is observable, so each tick counts as one job.
        let is_at_capacity = self.job_counts.len() >= max_parallel.max(1);
        (!is_deciding && !is_at_capacity).then_some(self.next_tick_at)
    }

    pub fn schedule_tick(&mut self, time: Time) {
        self.next_tick_at = time;
    }

    pub fn register_tick(&mut self) -> TickId {
        let id = self.next_tick_id;
        self.next_tick_id.0 += 1;
        self.job_counts.insert(id, None);
        self.previous_idle_records = mem::take(&mut self.current_idle_records);
        id
    }

    /// Returns the events to report.
    pub fn handle_event(&mut self, id: TickId, event: ChildEvent, now: Time) -> Vec<WatchEvent> {
        match event {
            ChildEvent::Verdict(verdict) => self.handle_verdict(id, &verdict, now),
            ChildEvent::Log(record) => self.handle_log_record(id, record).into_iter().collect(),
            ChildEvent::Exited => {
                self.handle_exit(id, now);
                Vec::new()
            }
        }
    }

    fn handle_verdict(&mut self, id: TickId, verdict: &VerdictJson, now: Time) -> Vec<WatchEvent> {
        self.job_counts.insert(id, Some(verdict.dispatches.len()));
        self.has_received_verdict = true;
        let previous_stop = mem::replace(&mut self.last_stop, verdict.to_stop_reason());
        let Some(stop) = &self.last_stop else {
            self.next_tick_at = now + self.base_interval;
            let to_event = |&DispatchJson { action, issue, .. }: &DispatchJson| {
                let item_status = verdict.items.iter().find(|item| item.issue == issue).cloned();
                WatchEvent::JobStarted { action, issue, item_status }
            };
            return verdict.dispatches.iter().map(to_event).collect();
        };
        let is_same_code = previous_stop.as_ref().is_some_and(|previous| previous.code == stop.code);
        self.repeat_count = if is_same_code { self.repeat_count.saturating_add(1) } else { 0 };
        self.next_tick_at = now + compute_poll_interval(stop, self.repeat_count, self.base_interval, now);
        if previous_stop.as_ref() == Some(stop) {
            Vec::new()
        } else {
            vec![WatchEvent::StopReasonChanged(stop.clone())]
        }
    }

    fn handle_log_record(&mut self, id: TickId, record: LogRecord) -> Option<WatchEvent> {
        let has_jobs = self.job_counts[&id] > Some(0);
        if has_jobs || matches!(record, LogRecord::Diagnostic { .. }) {
            return Some(WatchEvent::TickLog(record));
        }
        self.current_idle_records.push(record.clone());
        (!self.previous_idle_records.contains(&record)).then_some(WatchEvent::TickLog(record))
    }

    fn handle_exit(&mut self, id: TickId, now: Time) {
        match self.job_counts.remove(&id).flatten() {
            None => (self.last_stop, self.next_tick_at) = (None, now + self.base_interval),
            Some(0) => {}
            Some(_) => self.next_tick_at = now,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::issues::planner::{StopCode, TickVerdict};

    const INTERVAL: TimeDelta = TimeDelta::minutes(1);
    const NOW: Time = Time::UNIX_EPOCH;

    fn create_idle_verdict() -> VerdictJson {
        VerdictJson::new(&TickVerdict::Stop(StopReason::new(StopCode::Idle, "nothing is queued")), &[])
    }

    fn create_job_verdict() -> ChildEvent {
        let dispatch = r#"{"action":"advance","issue":42,"branch":"b","lease":"a1","deadline":"2027-01-04T18:00:00Z"}"#;
        let dispatches = vec![serde_json::from_str(dispatch).unwrap()];
        ChildEvent::Verdict(VerdictJson { reason: None, dispatches, ..create_idle_verdict() })
    }

    fn create_warning() -> ChildEvent {
        ChildEvent::Log(LogRecord::Warning { message: "disk full".into() })
    }

    /// Runs a tick that emits `events` and exits. Returns the number of reported events.
    fn run_tick(state: &mut WatchState, events: impl IntoIterator<Item = ChildEvent>) -> usize {
        let id = state.register_tick();
        events.into_iter().chain([ChildEvent::Exited]).flat_map(|event| state.handle_event(id, event, NOW)).count()
    }

    #[test]
    fn repeated_output_is_reported_only_for_ticks_with_jobs() {
        let state = &mut WatchState::new(INTERVAL);
        let create_idle_events = || [ChildEvent::Verdict(create_idle_verdict()), create_warning()];
        assert_eq!([(); 3].map(|()| run_tick(state, create_idle_events())), [2, 0, 0]);
        assert_eq!(run_tick(state, [create_job_verdict(), create_warning()]), 2);
    }

    #[test]
    fn next_tick_waits_for_verdict_and_capacity_and_is_due_when_job_ends() {
        let mut state = WatchState::new(INTERVAL);
        let id = state.register_tick();
        assert_eq!(state.get_next_tick_time(2), None);
        state.handle_event(id, create_job_verdict(), NOW);
        assert_eq!([1, 2].map(|max_parallel| state.get_next_tick_time(max_parallel)), [None, Some(NOW + INTERVAL)]);
        state.handle_event(id, ChildEvent::Exited, NOW);
        assert_eq!(state.get_next_tick_time(1), Some(NOW));
    }

    #[test]
    fn missing_verdict_is_fatal_only_for_first_tick() {
        let [mut failed_state, mut started_state] = [(); 2].map(|()| WatchState::new(INTERVAL));
        assert!(!failed_state.has_startup_failed());
        run_tick(&mut failed_state, []);
        assert!(failed_state.has_startup_failed());

        run_tick(&mut started_state, [create_job_verdict()]);
        run_tick(&mut started_state, []);
        assert!(!started_state.has_startup_failed());
        assert_eq!(started_state.get_next_tick_time(1), Some(NOW + INTERVAL));
    }
}
