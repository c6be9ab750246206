//! `loop cockpit` and `loop report`.

mod concurrency;
mod refresh;
mod report;
mod responses;
mod server;

use crate::support::cli_fixture::CliFixture;

fn run_report(fixture: &CliFixture) -> String {
    fixture.run("loop report").assert_success().stdout
}
