//! [`CliFixture`] on `github-sim`.

use serde_json::Value;

use super::{cli_fixture::CliFixture, github_simulator::GitHubSimulator, host::TestHost};

pub type SimulatorFixture = CliFixture<GitHubSimulator>;

impl SimulatorFixture {
    /// Creates an armed repository with an empty queue. Only GitHub's clock is set, to 2027-03-01 10:00 UTC.
    pub fn new_armed(config: &str) -> Self {
        let fixture = Self::from_parts(GitHubSimulator::start(), TestHost::new(), config);
        fixture.set_now("2027-03-01T10:00:00Z");
        fixture.run("loop arm").assert_success();
        fixture
    }

    /// Creates an armed repository with issue 1 queued, on the system clock.
    pub fn from_host(host: TestHost, config: &str) -> Self {
        let fixture = Self::from_parts(GitHubSimulator::start(), host, config);
        fixture.queue_issue("Add a greeting", "Say hello.");
        fixture.run("loop arm").assert_success();
        fixture
    }

    /// Like [`SimulatorFixture::from_host`], with the arguments of [`CliFixture::configure_agent`].
    pub fn with_simulated_agent(script: &str, extra_toml: &str) -> Self {
        let mut fixture = Self::from_host(TestHost::new(), "");
        fixture.configure_agent(script, extra_toml);
        fixture
    }

    #[track_caller]
    pub fn get_status(&self) -> Value {
        self.run("loop status --json").assert_success().parse_json()
    }

    pub fn get_attempt_count(&self, issue: u64) -> u64 {
        let status = self.get_status();
        let entry = status["issues"].as_array().unwrap().iter().find(|entry| entry["number"] == issue);
        entry.map_or(0, |entry| entry["attempts"].as_u64().unwrap())
    }
}
