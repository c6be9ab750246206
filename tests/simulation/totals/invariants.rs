//! The limits, checked against the agents' true costs and not against the ledger.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use loop_tick::{
    domain::model::{ProfileName, Time, Usd},
    tick::Host,
};

use super::{Location, MACHINE_COUNT, REPOSITORY_COUNT, World};

/// The state does not extend a brake by less than this.
const BRAKE_TOLERANCE: TimeDelta = TimeDelta::minutes(10);

impl World {
    /// Returns what the jobs at the matching locations have spent today, and what those in flight may still spend.
    fn compute_exposure(&self, is_match: impl Fn(Location) -> bool) -> Usd {
        let (true_costs, jobs, today) = (self.true_costs.borrow(), self.jobs.borrow(), self.now().date_naive());
        let spent = true_costs.iter().filter(|cost| is_match(cost.location) && cost.ended_at.date_naive() == today);
        let in_flight = jobs.iter().filter(|job| is_match(job.location));
        spent.map(|cost| cost.usd).chain(in_flight.map(|job| job.cost_limit)).sum()
    }

    /// Called whenever a job starts at `location`.
    pub(super) fn assert_within_limits(&self, location: Location) {
        let (seed, config) = (self.seed, self.get_config(location));
        let has_state = self.repositories[location.repository].has_state;
        let is_same_machine = |other: Location| other.machine == location.machine;
        let shares_day = |other: Location| other.repository == location.repository && (has_state || other == location);
        for (key, exposure, limit) in [
            ("budget.daily_usd", self.compute_exposure(shares_day), config.budget.daily_usd.unwrap()),
            ("machine.daily_usd", self.compute_exposure(is_same_machine), config.machine.daily_usd.unwrap()),
        ] {
            assert!(exposure <= limit, "seed {seed}: {exposure} exceeds {key} = {limit} at {location:?}");
            if exposure == limit {
                self.count_event(format!("{key} used in full"));
            }
        }
        let running_count = self.jobs.borrow().iter().filter(|job| is_same_machine(job.location)).count();
        let max_parallel = config.machine.max_parallel.unwrap() as usize;
        assert!(running_count <= max_parallel, "seed {seed}: {running_count} jobs exceed machine.max_parallel");
    }

    /// Called for each job that a tick dispatches. `brake_ends` were in the loop state when the tick started.
    pub(super) fn assert_account_is_released(&self, profile: &ProfileName, brake_ends: &BTreeMap<ProfileName, Time>) {
        let is_braked = brake_ends.get(profile).is_some_and(|brake_end| self.now() + BRAKE_TOLERANCE < *brake_end);
        assert!(!is_braked, "seed {}: a job started on {profile}, which is braked", self.seed);
        self.count_event(format!("jobs of {profile}"));
    }

    /// Kills every job, and asserts that two days later no slot or dollar is still reserved.
    pub(super) fn assert_limits_are_released(&self) {
        self.jobs.take();
        self.repositories.iter().for_each(|repository| repository.github.advance_clock(TimeDelta::days(2)));
        for (repository, machine) in
            (0..REPOSITORY_COUNT * MACHINE_COUNT).map(|n| (n / MACHINE_COUNT, n % MACHINE_COUNT))
        {
            let location = Location { repository, machine };
            let (process, config) = (self.create_process(location), self.get_config(location));
            let usage = process.open_ledger(config).read_usage().unwrap();
            let state = process.with_tick(config, |tick| tick.fetch_state()).ok();
            let day = usage.compute_repository_day(state.map(|state| state.compute_daily_spending()));
            let used = (usage.running_count, usage.today.spending.total(), day.spending.reserved);
            assert_eq!(used, (0, Usd::ZERO, Usd::ZERO), "seed {}: still reserved at {location:?}", self.seed);
        }
    }
}
