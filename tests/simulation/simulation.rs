//! The simulation's state (one repository, its runners and its clock) and the random scheduler.

use std::{
    cell::{Cell, RefCell, RefMut},
    fmt::Display,
    rc::Rc,
};

use crate::{
    EventCounts,
    github::{self, FakeGitHub, FakeHost, LOOP_LOGIN, OWNER},
    invariants::ReferenceModel,
    jobs::RunningJob,
};
use chrono::TimeDelta;
use loop_tick::domain::config::Config;

const FAULT_INJECTION_STEPS: usize = 700;
/// The maximum number of processes suspended mid-request while others run.
const MAX_STEP_DEPTH: u32 = 3;

pub struct Runner {
    /// `None` for an ephemeral runner that gets a new host on every tick, as on GitHub Actions.
    pub host: Option<Rc<FakeHost>>,
    pub login: &'static str,
    pub config: Config,
    pub clock_skew: Option<TimeDelta>,
}

pub struct Simulation {
    pub seed: u64,
    pub github: FakeGitHub,
    pub config: Config,
    pub runners: Vec<Runner>,
    pub jobs: RefCell<Vec<RunningJob>>,
    /// The fault rate per 1000 requests. Zero after fault injection stops.
    pub faults_per_thousand: Cell<u32>,
    pub step_count: Cell<u64>,
    depth: Cell<u32>,
    rng: RefCell<fastrand::Rng>,
    model: RefCell<ReferenceModel>,
    event_counts: RefCell<EventCounts>,
    is_verbose: bool,
}

/// Panics with `seed` in the message if an invariant is violated.
pub fn run_simulation(seed: u64, is_verbose: bool) -> EventCounts {
    let simulation = Rc::new(Simulation::new(seed, is_verbose));
    simulation.arm();
    simulation.faults_per_thousand.set(simulation.pick_random(&[10, 50, 150]));
    (0..FAULT_INJECTION_STEPS).for_each(|_| simulation.run_step());
    simulation.run_until_quiescent();
    simulation.count_event("seeds");
    simulation.event_counts.take()
}

impl Simulation {
    fn new(seed: u64, is_verbose: bool) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let cost_limits = if rng.bool() { "per_run_usd = 4\nper_issue_usd = 9\ndaily_usd = 30" } else { "" };
        let toml = format!(
            "[budget]\nstop_after_days = {}\nper_issue_attempts = {}\ndaily_action_ceiling = {}\n{cost_limits}\n\
             [queue]\nmax_parallel = {}\nmax_open_prs = {}\nmax_wait = '{}h'\n[merge]\nenabled = true\n[council]\non_prs = {}",
            rng.u8(1..=4),
            rng.u8(1..=5),
            rng.u8(4..=40),
            rng.u8(1..=3),
            rng.u8(2..=6),
            rng.u8(1..=6),
            rng.u8(..4) == 0,
        );
        let (github, config) = (FakeGitHub::new(), github::parse_config(&toml));
        github.repo().deletes_merged_branches = rng.bool();
        github.repo().has_merge_queue = rng.u8(..3) == 0;
        github.repo().allows_reruns = rng.u8(..5) > 0;
        let create_runner = |index| {
            let (mut config, login) = (config.clone(), if rng.u8(..3) == 0 { OWNER } else { LOOP_LOGIN });
            if rng.u8(..6) == 0 {
                config.budget.timezone = "Asia/Tokyo".parse().unwrap();
            }
            let clock_skew = (rng.u8(..3) == 0).then(|| TimeDelta::seconds(rng.i64(-5..=5)));
            Runner { host: (index < 2).then(|| Rc::new(FakeHost::new(&github))), login, config, clock_skew }
        };
        let runners = (0..3).map(create_runner).collect();
        if is_verbose {
            println!("{toml}\n");
        }
        let (jobs, faults_per_thousand, step_count, depth, model, event_counts) = Default::default();
        Self {
            seed,
            github,
            config,
            runners,
            jobs,
            faults_per_thousand,
            step_count,
            depth,
            rng: rng.into(),
            model,
            event_counts,
            is_verbose,
        }
    }

    /// Also called re-entrantly during a request, to interleave processes.
    pub fn run_step(self: &Rc<Self>) {
        if self.depth.get() > MAX_STEP_DEPTH {
            return;
        }
        self.step_count.update(|step_count| step_count + 1);
        self.depth.update(|depth| depth + 1);
        match self.random_below(100) {
            0..30 => _ = self.run_tick(self.random_below(self.runners.len())),
            30..52 => self.finish_random_job(),
            52..76 => self.apply_random_user_action(),
            76..86 => self.apply_random_ci_event(),
            _ if self.depth.get() > 1 => self.github.advance_clock(TimeDelta::seconds(self.random_below(3) as i64)),
            86..97 => self.github.advance_clock(TimeDelta::seconds(self.random_below(1800) as i64)),
            _ => self.github.advance_clock(TimeDelta::minutes(self.random_below(600) as i64)),
        }
        self.depth.update(|depth| depth - 1);
    }

    pub fn is_injecting_faults(&self) -> bool {
        self.faults_per_thousand.get() > 0
    }

    pub fn random_below(&self, bound: usize) -> usize {
        self.rng.borrow_mut().usize(..bound)
    }

    pub fn random_one_in(&self, odds: usize) -> bool {
        self.random_below(odds) == 0
    }

    pub fn pick_random<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.random_below(choices.len())].clone()
    }

    pub fn model(&self) -> RefMut<'_, ReferenceModel> {
        self.model.borrow_mut()
    }

    pub fn count_event(&self, event_name: impl Into<String>) {
        *self.event_counts.borrow_mut().entry(event_name.into()).or_default() += 1;
    }

    pub fn get_event_count(&self, event_name: &str) -> u64 {
        self.event_counts.borrow().get(event_name).copied().unwrap_or_default()
    }

    pub fn log_step(&self, message: impl Display) {
        if self.is_verbose {
            println!("{} {}{message}", self.github.now().format("%d %T"), "  ".repeat(self.depth.get() as usize));
        }
    }

    #[track_caller]
    pub fn assert_invariant(&self, condition: bool, message: impl Display) {
        assert!(condition, "seed {}: {message}", self.seed);
    }
}
