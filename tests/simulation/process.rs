//! A simulated product process. Any request can fail, stall or race with other processes, and the process can be killed
//! at any request.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    rc::Rc,
};

use crate::{
    github::{ApiRequest, FakeGitHub, FakeHost, Fault, capture_log},
    simulation::Simulation,
};
use anyhow::{anyhow, bail};
use chrono::TimeDelta;
use http::{Request, Response};
use loop_tick::{
    domain::{
        config::{Author, Config},
        issues::{
            outbox::RenderedMessage,
            planner::{AgentAvailability, HostAvailability},
            state::{Lease, legacy_import::LegacyState},
        },
        model::{
            IssueNumber, LeaseId, ProfileName, Time,
            job::{JobResult, PushResult},
        },
    },
    github::{RepoMetadata, Transport},
    ledger::Ledger,
    tick::{Host, LeaseStore, Publisher, Tick, TickMode},
};
use secrecy::SecretString;

/// After `kill`, the code runs to completion but has no effect on GitHub or its host.
pub struct SimulatedProcess {
    simulation: Rc<Simulation>,
    pub host: Rc<FakeHost>,
    pub runner_index: usize,
    pub start_step: u64,
    pub may_arm: Cell<bool>,
    is_killed: Cell<bool>,
    held_leases: RefCell<BTreeSet<LeaseId>>,
}

struct FaultyTransport(Rc<SimulatedProcess>);

impl SimulatedProcess {
    pub fn start(simulation: &Rc<Simulation>, runner_index: usize) -> Rc<Self> {
        let host =
            simulation.runners[runner_index].host.clone().unwrap_or_else(|| Rc::new(FakeHost::new(&simulation.github)));
        (host.state().clock_skew, host.state().can_notify) = (simulation.runners[runner_index].clock_skew, true);
        let (may_arm, is_killed, held_leases) = Default::default();
        Rc::new(Self {
            simulation: simulation.clone(),
            host,
            runner_index,
            start_step: simulation.step_count.get(),
            may_arm,
            is_killed,
            held_leases,
        })
    }

    /// Returns `None` if the process was killed.
    pub fn run<T>(self: &Rc<Self>, command: impl FnOnce(&Tick) -> T) -> Option<T> {
        let runner = &self.simulation.runners[self.runner_index];
        let github = FakeGitHub::create_client_with_transport(FaultyTransport(self.clone()), runner.login);
        let simulation = self.simulation.clone();
        let log_line = move |_, line| simulation.log_step(format_args!("  {line}"));
        let result = capture_log(log_line, || command(&Tick::new(&github, &runner.config, &**self)));
        self.is_alive().then_some(result)
    }

    pub fn is_alive(&self) -> bool {
        !self.is_killed.get()
    }

    pub fn kill(&self) {
        self.is_killed.set(true);
        self.simulation.count_event("crashes");
        self.simulation.log_step("the process is killed");
        self.release_leases();
    }

    fn release_leases(&self) {
        for lease in self.held_leases.take() {
            self.host.state().held_leases.remove(&lease);
            self.host.state().abandoned_leases.insert(lease);
        }
    }

    fn pick_fault(&self, api_request: &ApiRequest) -> Option<Fault> {
        let simulation = &self.simulation;
        if api_request.name == "ItemDetails"
            && simulation.model().unreadable_issue.is_some_and(|issue| api_request.body["issue"] == issue)
        {
            return Some(Fault::Status(502));
        }
        let faults = [
            Fault::Status(502),
            Fault::Status(403),
            Fault::ResponseLost,
            Fault::ResponseLost,
            Fault::Hang,
            Fault::GraphqlError,
            Fault::RateLimit(429, TimeDelta::minutes(1)),
            Fault::StaleRead(1),
            Fault::StaleRead(3),
        ];
        (simulation.random_below(1000) < simulation.faults_per_thousand.get() as usize)
            .then(|| simulation.pick_random(&faults))
            .inspect(|_| simulation.count_event("faults"))
    }
}

impl Drop for SimulatedProcess {
    fn drop(&mut self) {
        self.release_leases();
    }
}

impl Transport for FaultyTransport {
    fn local_now(&self) -> Time {
        self.0.simulation.github.now()
    }

    fn send(&self, request: Request<String>) -> anyhow::Result<Response<Vec<u8>>> {
        let (process, simulation) = (&self.0, &self.0.simulation);
        let should_inject = |rarity: usize| {
            process.is_alive() && simulation.random_below(1000 * rarity) < simulation.faults_per_thousand.get() as usize
        };
        let (api_request, sent_at) = (ApiRequest::from_http(&request), simulation.github.now());
        if should_inject(30) {
            simulation.count_event("stalls");
            simulation.github.advance_clock(TimeDelta::minutes(simulation.random_below(150) as i64));
            simulation.run_step();
        }
        if process.is_alive()
            && simulation.is_injecting_faults()
            && simulation.random_one_in(if api_request.is_write { 6 } else { 15 })
        {
            simulation.run_step();
        }
        if should_inject(8) {
            process.kill();
        }
        if !process.is_alive() {
            bail!("killed");
        }
        let fault = process.pick_fault(&api_request);
        simulation.log_step(format_args!(
            "  {} {}",
            api_request.name,
            fault.map(|fault| format!("{fault:?}")).unwrap_or_default()
        ));
        let snapshot = simulation.before_request(&api_request, sent_at);
        let response = simulation.github.handle_request(api_request.clone(), fault);
        simulation.after_request(&api_request, snapshot, process);
        if should_inject(8) {
            process.kill();
            bail!("killed");
        }
        response.map_err(|_| anyhow!("operation timed out"))
    }
}

impl Host for SimulatedProcess {
    fn pinned_time(&self) -> Option<Time> {
        self.host.pinned_time()
    }

    fn generate_random_id(&self) -> String {
        self.host.generate_random_id()
    }

    fn workflow_run_id(&self) -> Option<u64> {
        None
    }

    fn open_ledger<'a>(&'a self, config: &'a Config) -> Ledger<'a> {
        self.host.open_ledger(config)
    }

    fn check_usage_brake(&self, profile: &ProfileName, mode: TickMode, now: Time) -> Option<(Time, String)> {
        self.host.check_usage_brake(profile, mode, now)
    }

    fn check_host_availability(&self) -> HostAvailability {
        HostAvailability::Available
    }

    fn check_agent_availability(&self, _: &ProfileName, _: Time) -> AgentAvailability {
        let is_unavailable = self.simulation.is_injecting_faults() && self.simulation.random_one_in(60);
        if is_unavailable {
            AgentAvailability::Unavailable("not logged in".into())
        } else {
            AgentAvailability::Available
        }
    }

    fn load_legacy_state(&self) -> Result<Option<LegacyState>, String> {
        Ok(None)
    }

    fn mark_legacy_state_imported(&self) {}

    fn can_notify(&self) -> bool {
        true
    }

    fn notify(&self, event: &str, _: &RenderedMessage, _: &str) -> Result<(), String> {
        if self.is_alive() {
            self.simulation.on_notification(event);
        }
        Ok(())
    }
}

impl LeaseStore for SimulatedProcess {
    fn lock_lease(&self, lease: &LeaseId) {
        if self.is_alive() {
            self.held_leases.borrow_mut().insert(lease.clone());
            self.host.lock_lease(lease);
        }
    }

    fn release_lease(&self, lease: &LeaseId) {
        if self.is_alive() {
            self.held_leases.borrow_mut().remove(lease);
            self.host.release_lease(lease);
        }
    }

    fn recover_orphaned_lease(&self, lease: &LeaseId) -> bool {
        self.is_alive()
            && self.host.recover_orphaned_lease(lease)
            && self.held_leases.borrow_mut().insert(lease.clone())
    }

    fn save_summary(&self, lease: &LeaseId, summary: &str) {
        self.host.save_summary(lease, summary);
    }

    fn load_summary(&self, lease: &LeaseId) -> Option<String> {
        self.host.load_summary(lease)
    }
}

impl Publisher for SimulatedProcess {
    fn list_unpublished_issues(&self) -> BTreeSet<IssueNumber> {
        self.host.list_unpublished_issues()
    }

    fn can_retry_push(&self, lease: &Lease) -> bool {
        self.host.can_retry_push(lease)
    }

    fn can_download_artifacts(&self) -> bool {
        false
    }

    fn load_job_result(&self, lease: &Lease) -> Option<(String, JobResult)> {
        self.host.load_job_result(lease).filter(|_| self.is_alive())
    }

    fn push_job(
        &self,
        lease: &Lease,
        project: &RepoMetadata,
        author: Author,
        token: &SecretString,
        may_push: &mut dyn FnMut() -> Result<(), String>,
    ) -> PushResult {
        self.host.push_job(lease, project, author, token, may_push)
    }
}
