//! A simulation of the limits that several repositories, overnight runs, machines and agent accounts share.
//!
//! The real tick and ledger run against an in-memory GitHub per repository. Any request can fail, and other processes
//! run or are killed during it. The invariants use only what the simulated agents were allowed, and what they spent.

mod invariants;
mod steps;
mod transport;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use chrono::TimeDelta;
use loop_tick::domain::{
    budget::RepositoryKey,
    config::Config,
    model::{LeaseId, ProfileName, Time, Usd, job::JobOrder},
};

use crate::{
    EventCounts,
    github::{FakeGitHub, FakeHost, MemoryLedgerStore, parse_config},
};

const STEP_COUNT: usize = 600;
const MACHINE_COUNT: usize = 2;
/// The last repository has no loop state, and so only overnight runs.
const REPOSITORY_COUNT: usize = 4;
const RUN_COUNT: usize = 6;
const TWO_ACCOUNTS_TOML: &str = "[agent]\nfallback = 'second'\n[agent.profiles.second]\nkind = 'codex'";

struct Repository {
    github: FakeGitHub,
    has_state: bool,
    /// The configuration on each machine, which differs in `[machine]`.
    configs: Vec<Config>,
    /// Every request fails until this time.
    outage_ends_at: Cell<Time>,
    /// The end of each account's usage brake, once a job has reported it to the loop state.
    brake_ends: RefCell<BTreeMap<ProfileName, Time>>,
}

/// A repository on a machine, both by index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Location {
    repository: usize,
    machine: usize,
}

/// An overnight run.
struct Run {
    location: Location,
    cost_limit: Usd,
    /// What the run's own event log has charged.
    charged_cost: Usd,
    has_driver: bool,
}

enum JobSource {
    Issue(Box<JobOrder>),
    Run { index: usize, id: LeaseId },
}

struct RunningJob {
    location: Location,
    source: JobSource,
    /// Dropping it releases the locks of the process.
    process: Rc<FakeHost>,
    cost_limit: Usd,
    deadline: Time,
}

/// What an agent really spent, whether or not it reported that.
struct TrueCost {
    location: Location,
    ended_at: Time,
    usd: Usd,
}

struct World {
    seed: u64,
    repositories: Vec<Repository>,
    machines: Vec<MemoryLedgerStore>,
    runs: RefCell<Vec<Run>>,
    jobs: RefCell<Vec<RunningJob>>,
    true_costs: RefCell<Vec<TrueCost>>,
    faults_per_thousand: u32,
    /// The number of steps in progress, all but the last of which are suspended in a request.
    depth: Cell<u32>,
    rng: RefCell<fastrand::Rng>,
    event_counts: RefCell<EventCounts>,
    is_verbose: bool,
}

/// Panics with `seed` in the message if a limit is exceeded.
pub fn run_simulation(seed: u64, is_verbose: bool) -> EventCounts {
    let world = Rc::new(World::new(seed, is_verbose));
    (0..STEP_COUNT).for_each(|_| world.run_step());
    world.assert_limits_are_released();
    world.count_event("seeds");
    world.event_counts.take()
}

fn create_repository(index: usize, machine_tables: &[String], rng: &mut fastrand::Rng) -> Repository {
    let (github, has_state) = (FakeGitHub::new(), index + 1 < REPOSITORY_COUNT);
    // Distinct issue numbers keep the lease ids of a machine distinct, as random ones are.
    github.repo().next_number = 10_000 * (index as u64 + 1);
    let (daily_usd, per_run_usd) = (rng.u32(8..30), rng.u32(2..7));
    let project_toml = format!(
        "[budget]\ndaily_usd = {daily_usd}\nper_run_usd = {per_run_usd}\n[queue]\nmax_parallel = 2\nmax_open_prs = 99"
    );
    let configs: Vec<_> = machine_tables
        .iter()
        .map(|table| parse_config(&format!("{project_toml}\n{TWO_ACCOUNTS_TOML}\n{table}")))
        .collect();
    if has_state {
        FakeHost::new(&github).with_tick(&configs[0], |tick| tick.arm(TimeDelta::days(365))).unwrap();
        github.queue_issues(3);
    }
    Repository { github, has_state, configs, outage_ends_at: Cell::default(), brake_ends: RefCell::default() }
}

impl World {
    fn new(seed: u64, is_verbose: bool) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let machine_tables: Vec<_> = (0..MACHINE_COUNT)
            .map(|_| format!("[machine]\ndaily_usd = {}\nmax_parallel = {}", rng.u32(10..35), rng.u32(1..5)))
            .collect();
        let repositories: Vec<_> =
            (0..REPOSITORY_COUNT).map(|index| create_repository(index, &machine_tables, &mut rng)).collect();
        let world = Self {
            seed,
            machines: (0..MACHINE_COUNT).map(|_| MemoryLedgerStore::new(&repositories[0].github)).collect(),
            repositories,
            runs: RefCell::default(),
            jobs: RefCell::default(),
            true_costs: RefCell::default(),
            faults_per_thousand: [10, 50, 150][rng.usize(..3)],
            depth: Cell::default(),
            rng: rng.into(),
            event_counts: RefCell::default(),
            is_verbose,
        };
        world.runs.replace((0..RUN_COUNT).map(|_| world.create_run()).collect());
        world
    }

    fn create_run(&self) -> Run {
        let cost_limit = Usd::dollars(10 + self.random_below(40) as u64);
        Run { location: self.pick_location(REPOSITORY_COUNT), cost_limit, charged_cost: Usd::ZERO, has_driver: false }
    }

    fn create_process(&self, location: Location) -> Rc<FakeHost> {
        let mut host = FakeHost::new(&self.repositories[location.repository].github);
        host.ledger_store = self.machines[location.machine].open_in_new_process();
        host.repository = RepositoryKey(location.repository.to_string());
        host.into()
    }

    fn get_config(&self, location: Location) -> &Config {
        &self.repositories[location.repository].configs[location.machine]
    }

    fn now(&self) -> Time {
        self.repositories[0].github.now()
    }

    fn random_below(&self, bound: usize) -> usize {
        self.rng.borrow_mut().usize(..bound)
    }

    fn pick_location(&self, repository_count: usize) -> Location {
        Location { repository: self.random_below(repository_count), machine: self.random_below(MACHINE_COUNT) }
    }

    fn count_event(&self, name: impl Into<String>) {
        let name = name.into();
        if self.is_verbose {
            println!("{} {:depth$}{name}", self.now(), "", depth = 2 * self.depth.get() as usize);
        }
        *self.event_counts.borrow_mut().entry(name).or_default() += 1;
    }
}
