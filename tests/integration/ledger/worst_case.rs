//! The total worst case in `loop arm`, `loop status` and the preflight.

use serde_json::json;

use super::{BLOCK_SCRIPT, HeadlessRun, ONE_TASK, create_repository, set_machine_limits};
use crate::support::assertions::{assert_contains, assert_contains_all};

#[test]
fn daily_limits_bound_the_total_in_every_command() {
    let fixture = create_repository("", "daily_usd = 20\nper_run_usd = 5");
    set_machine_limits(&fixture.host, "daily_usd = 30");
    HeadlessRun::create(&fixture.host, ONE_TASK, "");

    for command_line in ["loop arm", "loop status", "loop run preflight"] {
        assert_contains_all(
            &fixture.run(command_line).assert_success().stdout,
            &[
                "$160.00 for the issue loop and all overnight runs together: $20.00 a day for 8 calendar days",
                "$240.00 for all repositories and runs on this machine: $30.00 a day for 8 calendar days",
            ],
        );
    }
}

#[test]
fn run_that_outlasts_the_arming_extends_the_period() {
    let fixture = create_repository("", "daily_usd = 20\nper_run_usd = 5");
    HeadlessRun::create(&fixture.host, ONE_TASK, "--usd 30 --stop-after-days 9");

    assert_contains(
        fixture.run("loop run preflight").stdout,
        "$190.00 for the issue loop and 1 overnight run, and $200.00 with further runs",
    );
}

#[test]
fn without_a_daily_limit_each_active_run_adds_its_own() {
    let fixture = create_repository(BLOCK_SCRIPT, "per_run_usd = 2\ndaily_action_ceiling = 1");
    let get_worst_case = || fixture.run("loop status --json").parse_json()["worst_case"].take();
    assert_eq!(get_worst_case(), json!({ "usd": 16.0, "runs": 0, "repository": null, "machine": null }));

    let _limited_run = HeadlessRun::start(&fixture.host, ONE_TASK, "--usd 30");
    fixture.host.wait_for_scratch_file("blocked");
    assert_eq!(get_worst_case()["usd"], 46.0);

    HeadlessRun::create(&fixture.host, ONE_TASK, "");
    assert_contains(
        fixture.run("loop run preflight").stdout,
        "no ceiling in dollars for the issue loop and 2 overnight runs",
    );
}
