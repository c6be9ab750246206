//! Simulates ticks and the jobs that they dispatch, which succeed, fail, hang or hit usage limits.

use std::rc::Rc;

use crate::{
    ci::UNFIXABLE_CHECK,
    github::{FakeJob, WorkspaceChange},
    process::SimulatedProcess,
    simulation::Simulation,
};
use chrono::TimeDelta;
use loop_tick::{
    domain::{
        issues::planner::StopCode,
        model::{
            Action, Usd,
            job::{JobOrder, JobStatus},
        },
    },
    tick::{ResultSource, TickDecision, TickError, TickMode, format_verdict_lines},
};

/// Every job on an issue with this title fails, even after fault injection stops.
pub const ALWAYS_FAILING_TITLE: &str = "Hopeless";

/// Every job on an issue with this title ends cleanly without a change.
pub const ALREADY_FIXED_TITLE: &str = "Already fixed";

pub struct RunningJob {
    process: Rc<SimulatedProcess>,
    spec: JobOrder,
    job: FakeJob,
}

impl Simulation {
    /// Returns the stop reason, or `None` if the tick dispatched a job or was killed.
    pub fn run_tick(self: &Rc<Self>, runner_index: usize) -> Option<StopCode> {
        self.count_event("ticks");
        self.log_step(format_args!("runner {runner_index} ticks"));
        let (process, fault_count) = (SimulatedProcess::start(self, runner_index), self.get_event_count("faults"));
        let mode = if self.runners[runner_index].host.is_some() { TickMode::Execute } else { TickMode::ReserveOnly };
        let watched_issues = process.host.state().watched_issues.clone();
        let result = process.run(|tick| -> Result<TickDecision, TickError> {
            let mut decision = tick.decide(mode, &watched_issues)?;
            tick.apply_decision(&mut decision);
            Ok(decision)
        });
        let decision = match result? {
            Ok(decision) => decision,
            Err(error) => {
                self.count_event(format!("verdict {}", error.code()));
                return Some(error.code());
            }
        };
        self.log_step(format_verdict_lines(&decision.plan.verdict).join(", "));
        process.host.state().watched_issues.clone_from(&decision.plan.watched_refs);
        let is_reliable = (self.step_count.get(), self.get_event_count("faults")) == (process.start_step, fault_count)
            && decision.plan.verdict.stop_reason().is_none_or(|stop| !stop.code.requires_arming());
        self.check_waits(&decision.plan, is_reliable);
        for spec in decision.orders {
            let job = self.generate_job(&spec);
            self.count_event(format!("run {}", spec.action));
            self.on_job_started(&spec, &job, process.start_step);
            self.assert_job_is_no_repeat(&spec);
            self.jobs.borrow_mut().push(RunningJob { process: process.clone(), spec, job });
        }
        decision
            .plan
            .verdict
            .stop_reason()
            .map(|stop| stop.code)
            .inspect(|reason| self.count_event(format!("verdict {reason}")))
    }

    fn generate_job(&self, spec: &JobOrder) -> FakeJob {
        let braked_status =
            JobStatus::Braked { until: self.github.now() + TimeDelta::minutes(self.random_below(200) as i64) };
        let failure_statuses = [
            JobStatus::Failed,
            JobStatus::GatesFailed,
            JobStatus::TimedOut,
            JobStatus::Stalled,
            JobStatus::NeedsHuman,
            JobStatus::Interrupted,
            JobStatus::AgentUnavailable,
            JobStatus::SetupFailed,
            braked_status,
        ];
        let job = if spec.title.starts_with(ALWAYS_FAILING_TITLE) {
            FakeJob::with_status(JobStatus::Failed)
        } else if self.is_injecting_faults() && self.random_one_in(3) {
            let status = self.pick_random(&failure_statuses);
            let is_change_impossible =
                matches!(status, JobStatus::AgentUnavailable | JobStatus::SetupFailed) || spec.action == Action::Review;
            FakeJob::with_status(status).with_change(if is_change_impossible {
                WorkspaceChange::None
            } else {
                self.pick_random(&[WorkspaceChange::None, WorkspaceChange::Commit])
            })
        } else if spec.action == Action::Review {
            FakeJob::with_status(JobStatus::Reviewed { passed: !self.random_one_in(4) })
        } else if spec.title == ALREADY_FIXED_TITLE
            || (spec.action == Action::CiFix && spec.failures.iter().all(|check| check.name == UNFIXABLE_CHECK))
        {
            FakeJob::with_status(JobStatus::Done)
        } else if self.is_injecting_faults() && self.random_one_in(6) {
            FakeJob::successful().with_change(self.pick_random(&[
                WorkspaceChange::None,
                WorkspaceChange::None,
                WorkspaceChange::Protected,
                WorkspaceChange::Unpushable,
                WorkspaceChange::RefusedOnce,
            ]))
        } else {
            FakeJob::successful()
        };
        let max_cost = spec.cost_limit.unwrap_or(Usd::dollars(3));
        let cost = Usd::try_from(f64::from(max_cost) * self.random_below(101) as f64 / 100.0).unwrap().min(max_cost);
        FakeJob { cost: Some(cost), ..job }
    }

    /// A job that is not selected before its lease expires models a hung agent.
    pub fn finish_random_job(self: &Rc<Self>) {
        let job_count = self.jobs.borrow().len();
        if job_count == 0 {
            return;
        }
        let RunningJob { process, spec, mut job } = self.jobs.borrow_mut().remove(self.random_below(job_count));
        self.log_step(format_args!(
            "the {} job on #{} ends: {:?}, {:?}",
            spec.action, spec.issue, job.status, job.change
        ));
        if !process.is_alive() || (self.is_injecting_faults() && self.random_one_in(25)) {
            // Killed mid-job: the workspace keeps its changes, but there is no result.
            process
                .host
                .state()
                .unpublished_issues
                .extend((job.change == WorkspaceChange::Commit).then_some(spec.issue));
            return process.kill();
        }
        job.cost = job.cost.filter(|_| !self.random_one_in(10));
        process.host.execute_job(&spec, job);
        process.run(|tick| tick.finish_job(&spec.lease, ResultSource::Artifact));
    }
}
