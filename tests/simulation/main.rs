//! Deterministic simulation: runs the real tick against the in-memory GitHub with fault injection. Each seed is one
//! repository's history.
//!
//!     cargo run --release --example simulation -- --ticks 1000000
//!     cargo run --example simulation -- --seed 17        # replays one seed and prints every step

#[path = "../support/github/mod.rs"]
mod github;

mod ci;
mod green_heads;
mod invariants;
mod jobs;
mod process;
mod quiescence;
mod repeats;
mod simulation;
mod totals;
mod user_actions;
mod waits;

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use clap::Parser;

#[derive(Parser)]
struct Arguments {
    /// Run consecutive seeds until this many ticks have run
    #[arg(long, default_value_t = 100_000)]
    ticks: u64,
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    /// Replay only this seed, and print every step
    #[arg(long)]
    seed: Option<u64>,
    /// Simulate several repositories, overnight runs and machines under shared limits
    #[arg(long)]
    totals: bool,
}

/// Occurrences per event type, which show that the invariants were exercised.
type EventCounts = BTreeMap<String, u64>;

fn run_seeds(run_simulation: fn(u64, bool) -> EventCounts, first_seed: u64, min_ticks: u64) -> EventCounts {
    let (next_seed, total) = (AtomicU64::new(first_seed), Mutex::new(EventCounts::new()));
    let worker = || {
        while total.lock().unwrap().get("ticks").is_none_or(|tick_count| *tick_count < min_ticks) {
            let event_counts = run_simulation(next_seed.fetch_add(1, Ordering::Relaxed), false);
            let mut total = total.lock().unwrap();
            event_counts.into_iter().for_each(|(event_name, count)| *total.entry(event_name).or_default() += count);
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| drop(scope.spawn(worker)))
    });
    total.into_inner().unwrap()
}

fn main() {
    let arguments = Arguments::parse();
    let run_simulation = if arguments.totals { totals::run_simulation } else { simulation::run_simulation };
    let event_counts = arguments.seed.map_or_else(
        || run_seeds(run_simulation, arguments.first_seed, arguments.ticks),
        |seed| run_simulation(seed, true),
    );
    event_counts.iter().for_each(|(event_name, count)| println!("{count:>10}  {event_name}"));
    println!("No invariant was violated.");
}

#[test]
fn invariants_hold_for_3000_ticks() {
    let event_counts = run_seeds(simulation::run_simulation, 0, 3000);
    for expected in [
        "crashes",
        "lost races",
        "merges",
        "escalations",
        "verdict daily-ceiling",
        "verdict expired",
        "run feedback",
        "re-runs",
        "queue ejections",
        "ending NoChange",
        "overdue waits",
    ] {
        assert!(event_counts.contains_key(expected), "event {expected:?} not found in {event_counts:#?}");
    }
}

#[test]
fn same_seed_is_deterministic() {
    assert_eq!(simulation::run_simulation(1, false), simulation::run_simulation(1, false));
    assert_eq!(totals::run_simulation(1, false), totals::run_simulation(1, false));
}

#[test]
fn shared_limits_hold_for_1000_ticks() {
    let event_counts = run_seeds(totals::run_simulation, 0, 1000);
    for expected in [
        "budget.daily_usd used in full",
        "machine.daily_usd used in full",
        "action=none reason=machine-limit",
        "overnight job refused by budget.daily_usd",
        "overnight job refused by machine.max_parallel",
        "kills during a request",
        "unreported costs",
        "jobs of agent.profiles.second",
    ] {
        assert!(event_counts.contains_key(expected), "event {expected:?} not found in {event_counts:#?}");
    }
}
