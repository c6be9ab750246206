//! Helpers shared by unit tests.

use proptest::test_runner::{Config, RngSeed};

pub(crate) fn create_proptest_config(case_count: u32) -> Config {
    Config { cases: case_count, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
