//! A fixture that runs the real tick in process, on a fake host.

use std::{cell::RefCell, ops::Deref};

use chrono::TimeDelta;
use loop_tick::{
    domain::{
        config::Config,
        issues::{
            planner::{StopReason, TickPlan, TickVerdict},
            state::{EscalationReason, HistoryEntry, IssueState, JobOutcome, RepoState, TickContext},
        },
        model::{IssueNumber, ItemNumber, job::JobOrder},
    },
    tick::{TickMode, format_verdict_lines},
};

use super::github::{FakeGitHub, FakeHost, FakeJob, OWNER, parse_config};

/// An armed loop on one fake host. Dereferences to [`FakeGitHub`].
pub struct TickFixture {
    pub host: FakeHost,
    pub config: Config,
    /// Jobs that were dispatched but not yet executed.
    pub pending_orders: RefCell<Vec<JobOrder>>,
}

impl Deref for TickFixture {
    type Target = FakeGitHub;

    fn deref(&self) -> &FakeGitHub {
        &self.host.github
    }
}

impl TickFixture {
    /// Creates an armed repository with an empty queue. The first issue gets number 42.
    pub fn new(toml: &str) -> Self {
        let fixture = Self {
            host: FakeHost::new(&FakeGitHub::new()),
            config: parse_config(toml),
            pending_orders: RefCell::default(),
        };
        fixture.repo().next_number = 42;
        fixture.arm();
        fixture
    }

    /// Creates a repository with issue 42 queued.
    pub fn with_queued_issue(toml: &str) -> Self {
        let fixture = Self::new(toml);
        fixture.queue_issue("Add a widget", "It should spin.");
        fixture
    }

    /// Creates a repository in which one job has opened pull request 43 for issue 42.
    pub fn with_open_pr(toml: &str) -> Self {
        let fixture = Self::with_queued_issue(toml);
        fixture.run_job("advance 42", FakeJob::successful());
        fixture
    }

    /// Returns a fixture for another host, with the same repository and configuration.
    pub fn on_second_host(&self) -> Self {
        Self { host: FakeHost::new(self), config: self.config.clone(), pending_orders: RefCell::default() }
    }

    /// Removes the `planned` label of `issue` and adds it again, as the owner.
    pub fn requeue_issue(&self, issue: u64) {
        self.remove_label(OWNER, issue, "planned");
        self.add_label(OWNER, issue, "planned");
    }

    pub fn arm(&self) -> RepoState {
        self.host.with_tick(&self.config, |tick| tick.arm(self.config.budget.stop_after_days.to_time_delta())).unwrap()
    }

    pub fn retry_issue(&self, number: u64) -> Option<u64> {
        self.host.with_tick(&self.config, |tick| tick.retry_item(ItemNumber(number))).unwrap().map(|issue| issue.0)
    }

    /// Runs a tick and returns its abbreviated verdict: `advance 42, ci-fix 43`, or the stop reason.
    pub fn run_tick(&self) -> String {
        let verdict = self.host.run_tick(&self.config, TickMode::Execute).map_or_else(
            |error| TickVerdict::Stop(error.into()),
            |decision| {
                self.pending_orders.borrow_mut().extend(decision.orders);
                decision.plan.verdict
            },
        );
        let prefixes = ["action=none reason=", "action=", "issue=", "pr="];
        prefixes.iter().fold(format_verdict_lines(&verdict).join(", "), |line, prefix| line.replace(prefix, ""))
    }

    /// Finishes the oldest pending job, advancing the clock by one minute before and one after.
    pub fn finish_job(&self, job: FakeJob) -> Option<HistoryEntry> {
        let spec = self.pending_orders.borrow_mut().remove(0);
        self.advance_clock(TimeDelta::minutes(1));
        self.host.execute_job(&spec, job);
        let entry = self.host.finish_job(&self.config, &spec).unwrap();
        self.advance_clock(TimeDelta::minutes(1));
        entry
    }

    /// Asserts that a tick returns `expected_verdict`, then finishes the dispatched job as `job`.
    #[track_caller]
    pub fn run_job(&self, expected_verdict: &str, job: FakeJob) -> JobOrder {
        let spec = self.start_job(expected_verdict);
        self.finish_job(job);
        spec
    }

    #[track_caller]
    pub fn start_job(&self, expected_verdict: &str) -> JobOrder {
        assert_eq!(self.run_tick(), expected_verdict);
        self.pending_orders.borrow().last().unwrap().clone()
    }

    /// Asserts that two consecutive ticks return `expected_verdict`, and that the second makes only the snapshot query.
    #[track_caller]
    pub fn assert_steady_state(&self, expected_verdict: &str) {
        assert_eq!(self.run_tick(), expected_verdict);
        self.take_request_log();
        assert_eq!(self.run_tick(), expected_verdict);
        assert_eq!(self.take_request_names(), ["RepoSnapshot"]);
    }

    pub fn compute_plan(&self, focus: Option<u64>) -> TickPlan {
        self.host.run_tick(&self.config, TickMode::DryRun(focus.map(ItemNumber))).unwrap().plan
    }

    #[track_caller]
    pub fn get_stop_reason(&self) -> StopReason {
        self.compute_plan(None)
            .verdict
            .stop_reason()
            .expect("expected a stop reason, but the plan dispatches a job")
            .clone()
    }

    /// Returns the queue status and reason of `issue`, as `loop status` reports them.
    pub fn describe_issue(&self, issue: u64) -> String {
        let statuses = self.compute_plan(None).item_statuses;
        let status = statuses.iter().find(|status| status.issue.0 == issue);
        status.map_or("no line".into(), |status| format!("{}: {}", status.status, status.reason))
    }

    /// Returns the stored state of `issue`, or the default.
    pub fn get_issue_state(&self, issue: u64) -> IssueState {
        self.get_state().items.remove(&IssueNumber(issue)).unwrap_or_default()
    }

    pub fn get_counters(&self, issue: u64) -> (u32, u32) {
        (self.get_issue_state(issue).attempts, self.get_issue_state(issue).non_attempt_runs)
    }

    pub fn get_escalation_reason(&self, issue: u64) -> Option<EscalationReason> {
        self.get_issue_state(issue).escalation.map(|escalation| escalation.cause)
    }

    pub fn get_last_outcome(&self) -> JobOutcome {
        self.get_state().history.jobs.pop().unwrap().result
    }

    /// Returns the comments that the loop posted on item `number`.
    pub fn get_bot_comments(&self, number: u64) -> Vec<String> {
        self.get_item(number).comments().into_iter().filter(|body| body.starts_with("<!--")).map(String::from).collect()
    }

    pub fn get_notified_events(&self) -> Vec<String> {
        self.host.state().notifications.iter().map(|(event, _)| event.clone()).collect()
    }

    pub fn create_context(&self) -> TickContext<'_> {
        TickContext { config: &self.config, now: self.now(), server_now: self.now(), can_notify: false }
    }
}
