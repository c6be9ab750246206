//! The random steps: ticks, overnight jobs, the ends of jobs, outages and time.

use std::rc::Rc;

use chrono::TimeDelta;
use loop_tick::{
    domain::{
        budget::{CostAccount, JobKind, JobRequest, Limit, Spending},
        issues::state::Lease,
        model::{
            LeaseId, Usd,
            job::{JobOrder, JobStatus},
        },
    },
    tick::{Host, ReservedJob, ResultSource, TickError, TickMode, format_verdict_lines},
};

use super::{JobSource, Location, REPOSITORY_COUNT, RUN_COUNT, RunningJob, TrueCost, World};
use crate::github::{FakeHost, FakeJob};

impl World {
    pub(super) fn run_step(self: &Rc<Self>) {
        self.depth.update(|depth| depth + 1);
        match self.random_below(100) {
            0..25 => self.run_tick(),
            25..55 => self.start_run_job(),
            55..85 => self.end_random_job(),
            85..90 => drop(self.repositories[self.random_below(REPOSITORY_COUNT - 1)].github.queue_issues(2)),
            90..92 => self.begin_outage(),
            _ => self.advance_clocks(TimeDelta::minutes(self.random_below(240) as i64)),
        }
        self.depth.update(|depth| depth - 1);
    }

    fn run_tick(self: &Rc<Self>) {
        let location = self.pick_location(REPOSITORY_COUNT - 1);
        let process = self.create_process(location);
        self.count_event("ticks");
        let brake_ends = self.repositories[location.repository].brake_ends.borrow().clone();
        let result = self.with_tick(location, &process, |tick| {
            let mut decision = tick.decide(TickMode::Execute, &[]).ok()?;
            tick.apply_decision(&mut decision);
            Some(decision)
        });
        let Some(decision) = result.flatten() else { return };
        if decision.orders.is_empty() {
            self.count_event(format_verdict_lines(&decision.plan.verdict).join(""));
        }
        for order in decision.orders {
            self.assert_account_is_released(&order.profile, &brake_ends);
            let (cost_limit, deadline) = (order.cost_limit.expect("per_run_usd is set"), order.deadline);
            let source = JobSource::Issue(order.into());
            self.start_job(RunningJob { location, source, process: process.clone(), cost_limit, deadline });
        }
    }

    fn start_run_job(self: &Rc<Self>) {
        let index = self.random_below(RUN_COUNT);
        let (location, account) = {
            let run = &mut self.runs.borrow_mut()[index];
            if std::mem::replace(&mut run.has_driver, true) {
                return;
            }
            (run.location, CostAccount::new(Limit::Run, Some(run.cost_limit), Spending::from_settled(run.charged_cost)))
        };
        let (config, process) = (self.get_config(location), self.create_process(location));
        let id = LeaseId(format!("run-{}", self.rng.borrow_mut().u64(..)));
        let timeout = Lease::compute_duration(config);
        let request = JobRequest { id, kind: JobKind::RunJob, timeout, is_detached: false, account, shared_day: None };
        let deadline = self.now() + config.agent.timeout.to_time_delta();
        let result = self.with_tick(location, &process, |tick| match tick.reserve_run_job(&request) {
            Err(TickError::NotArmed) if !self.repositories[location.repository].has_state => {
                let reservation = process.open_ledger(config).reserve(&request).unwrap();
                Some(reservation.map(|reservation| ReservedJob { id: request.id.clone(), reservation }))
            }
            result => result.ok(),
        });
        self.runs.borrow_mut()[index].has_driver = matches!(result, Some(Some(Ok(_))));
        match result.flatten() {
            Some(Ok(ReservedJob { id, reservation })) => {
                let (source, cost_limit) = (JobSource::Run { index, id }, reservation.cost_limit.unwrap());
                self.start_job(RunningJob { location, source, process, cost_limit, deadline });
            }
            Some(Err(refusal)) => {
                self.count_event(format!("overnight job refused by {}", refusal.limit.key()));
                if refusal.limit == Limit::Run {
                    self.runs.borrow_mut()[index] = self.create_run();
                }
            }
            None => self.count_event("overnight job without a reservation"),
        }
    }

    fn start_job(&self, job: RunningJob) {
        let location = job.location;
        // A process that stalled past the job's deadline starts no agent.
        if job.deadline <= self.now() {
            return self.release_run(&job, Some(Usd::ZERO));
        }
        self.count_event(if matches!(job.source, JobSource::Issue(_)) { "issue jobs" } else { "overnight jobs" });
        self.jobs.borrow_mut().push(job);
        self.assert_within_limits(location);
    }

    fn release_run(&self, job: &RunningJob, reported_cost: Option<Usd>) {
        if let JobSource::Run { index, .. } = job.source {
            let run = &mut self.runs.borrow_mut()[index];
            (run.has_driver, run.charged_cost) = (false, run.charged_cost + reported_cost.unwrap_or(job.cost_limit));
        }
    }

    fn end_random_job(self: &Rc<Self>) {
        let job_count = self.jobs.borrow().len();
        if job_count > 0 {
            let job = self.jobs.borrow_mut().remove(self.random_below(job_count));
            let cost = self.record_true_cost(&job);
            self.settle_job(job, cost);
        }
    }

    /// Half of the agents spend their whole limit.
    fn record_true_cost(&self, job: &RunningJob) -> Usd {
        let usd = job.cost_limit.divide([1, 1, 2, 8][self.random_below(4)]);
        self.true_costs.borrow_mut().push(TrueCost {
            location: job.location,
            ended_at: self.now().min(job.deadline),
            usd,
        });
        usd
    }

    fn settle_job(self: &Rc<Self>, job: RunningJob, true_cost: Usd) {
        let (is_killed, is_reported) = (self.random_below(10) == 0, self.random_below(5) > 0);
        let cost = (is_reported && !is_killed).then_some(true_cost);
        self.release_run(&job, cost);
        if is_killed {
            return self.count_event("killed jobs");
        }
        self.count_event(if is_reported { "reported costs" } else { "unreported costs" });
        let RunningJob { location, source, process, .. } = job;
        let ledger = process.open_ledger(self.get_config(location));
        match source {
            JobSource::Issue(order) => {
                ledger.end_issue_job(&order.lease, cost).unwrap();
                self.finish_issue_job(location, &process, &order, cost);
            }
            JobSource::Run { id, .. } => {
                ledger.settle(&id, cost).unwrap();
                self.with_tick(location, &process, |tick| tick.publish_settlements().ok());
            }
        }
    }

    /// One job in three ends at its account's usage brake.
    fn finish_issue_job(self: &Rc<Self>, location: Location, process: &FakeHost, order: &JobOrder, cost: Option<Usd>) {
        let brake_end =
            (self.random_below(3) == 0).then(|| self.now() + TimeDelta::hours(1 + self.random_below(9) as i64));
        let job = brake_end.map_or_else(FakeJob::successful, |until| FakeJob::with_status(JobStatus::Braked { until }));
        process.execute_job(order, FakeJob { cost, ..job });
        let result = self.with_tick(location, process, |tick| tick.finish_job(&order.lease, ResultSource::Artifact));
        if let (Some(Ok(Some(_))), Some(brake_end)) = (result, brake_end) {
            self.repositories[location.repository].brake_ends.borrow_mut().insert(order.profile.clone(), brake_end);
        }
    }

    fn begin_outage(&self) {
        let duration = TimeDelta::minutes(self.random_below(200) as i64);
        self.repositories[self.random_below(REPOSITORY_COUNT)].outage_ends_at.set(self.now() + duration);
        self.count_event("outages");
    }

    /// The supervisor ends each job at its deadline, so all of them have ended before any is settled.
    pub(super) fn advance_clocks(self: &Rc<Self>, duration: TimeDelta) {
        self.repositories.iter().for_each(|repository| repository.github.advance_clock(duration));
        let timed_out: Vec<_> = self.jobs.borrow_mut().extract_if(.., |job| job.deadline <= self.now()).collect();
        let costs: Vec<_> = timed_out.iter().map(|job| self.record_true_cost(job)).collect();
        timed_out.into_iter().zip(costs).for_each(|(job, cost)| self.settle_job(job, cost));
    }
}
