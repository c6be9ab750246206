//! `budget.daily_usd` over a repository's issue jobs and overnight runs.

use chrono::TimeDelta;
use serde_json::json;

use super::{BLOCK_SCRIPT, FIVE_TASKS, HeadlessRun, ONE_TASK, SPEND_LIMIT_SCRIPT, create_repository, sum_costs};
use crate::support::{
    assertions::{assert_contains, assert_contains_all},
    overnight_fixture::OvernightFixture,
    wait::wait_until,
};

const END_OF_DAY: &str = "2027-01-05T00:00:00Z";

fn create_local_project(budget_toml: &str) -> OvernightFixture {
    let fixture = OvernightFixture::new();
    fixture.set_agent_script(SPEND_LIMIT_SCRIPT);
    fixture.configure_agent(&format!("[budget]\n{budget_toml}"));
    fixture
}

#[test]
fn issue_jobs_and_two_runs_share_the_daily_limit() {
    let fixture = create_repository(SPEND_LIMIT_SCRIPT, "daily_usd = 12\nper_run_usd = 5");
    assert_eq!(fixture.run_full_tick(), "action=advance issue=42");
    fixture.queue_issues(1);

    for expected_done in [2, 0] {
        let state = HeadlessRun::start(&fixture.host, FIVE_TASKS, "").wait_for_stop();
        assert_eq!((&state["phase"], &state["wake_at"]), (&json!("SLEEP"), &json!(END_OF_DAY)));
        assert_eq!(state["tasks"]["done"], expected_done);
    }

    assert_eq!(fixture.run_full_tick(), "action=none reason=daily-usd");
    assert_eq!(fixture.host.read_scratch_file("costs"), "5\n5\n2\n");
    assert_eq!(fixture.run("loop status --json").parse_json()["today"]["usd"], 12.0);
}

#[test]
fn another_machine_counts_a_run_in_flight() {
    let fixture = create_repository(BLOCK_SCRIPT, "daily_usd = 5\nper_run_usd = 5");
    let _run = HeadlessRun::start(&fixture.host, ONE_TASK, "");
    fixture.host.wait_for_scratch_file("blocked");

    let other_machine = fixture.create_host();

    assert_eq!(other_machine.run_tick(), "action=none reason=daily-usd");
    assert_eq!(other_machine.run("loop status --json").parse_json()["today"]["reserved_usd"], 5.0);
    assert!(fixture.get_state().leases.is_empty());
}

#[test]
fn sleeping_run_continues_on_the_next_day_at_no_attempt() {
    let mut fixture = create_repository(SPEND_LIMIT_SCRIPT, "daily_usd = 5\nper_run_usd = 5\nper_issue_attempts = 1");
    assert_eq!(HeadlessRun::start(&fixture.host, FIVE_TASKS, "--usd 99").wait_for_stop()["wake_at"], END_OF_DAY);
    fixture.close_item("owner", 42);

    fixture.advance_clocks(TimeDelta::days(1));
    fixture.run_full_tick();

    let read_status = || fixture.run("loop run status --json").parse_json();
    wait_until("the run sleeps again", || read_status()["wake_at"] == "2027-01-06T00:00:00Z");
    fixture.run("loop run abort").assert_success();
    assert_eq!(fixture.host.get_called_tasks(), "T1 T2");
}

#[test]
fn run_waits_briefly_for_dollars_that_are_only_reserved() {
    let fixture = create_repository(SPEND_LIMIT_SCRIPT, "daily_usd = 5\nper_run_usd = 5");
    assert_eq!(fixture.run_tick(), "action=advance issue=42");

    let state = HeadlessRun::start(&fixture.host, ONE_TASK, "").wait_for_stop();

    assert!(state["wake_at"].as_str().unwrap().starts_with("2027-01-04T09:"), "{state}");
    assert_eq!(fixture.host.get_called_tasks(), "");
}

#[test]
fn runs_without_a_github_repository_share_the_limit_on_this_machine() {
    let fixture = create_local_project("daily_usd = 10\nper_run_usd = 4");
    let runs = [(); 2].map(|()| HeadlessRun::start(&fixture, FIVE_TASKS, "--usd 99"));

    wait_until("both runs sleep", || runs.iter().all(|run| run.read_state()["halt"]["limit"] == "repository-day"));

    assert_eq!(sum_costs(&fixture), 10.0);
    assert_contains(fixture.run("loop run status").stdout, "of $10.00 is spent or reserved today (budget.daily_usd)");
}

#[test]
fn another_project_has_its_own_daily_limit() {
    let [first, mut second] = [(); 2].map(|()| create_local_project("daily_usd = 4\nper_run_usd = 4"));
    HeadlessRun::start(&first, FIVE_TASKS, "--usd 99").wait_for_stop();
    second.set_env("LOOP_HOME", first.loop_home());

    HeadlessRun::start(&second, FIVE_TASKS, "--usd 99").wait_for_stop();

    // Both use the agent of the shared machine configuration.
    assert_eq!(sum_costs(&first), 8.0);
}

#[test]
fn spending_before_the_first_arming_still_counts() {
    let fixture = create_repository(SPEND_LIMIT_SCRIPT, "daily_usd = 5\nper_run_usd = 5");
    fixture.repo().state_commits.clear();
    HeadlessRun::start(&fixture.host, FIVE_TASKS, "--usd 99").wait_for_stop();
    assert_contains_all(&fixture.run("loop status").stdout, &["not armed", "$5.00 of $5.00"]);

    fixture.run("loop arm").assert_success();

    assert_eq!(fixture.run_full_tick(), "action=none reason=daily-usd");
    assert_eq!(sum_costs(&fixture.host), 5.0);
}

#[test]
fn run_without_a_daily_limit_writes_nothing_to_github() {
    let fixture = create_repository(r#"echo 1 > "$LOOP_COST_FILE""#, "");

    assert_eq!(HeadlessRun::start(&fixture.host, ONE_TASK, "").wait_for_stop()["phase"], "DONE");

    assert_eq!(fixture.take_write_names(), [""; 0]);
    // One task, five reviewers and the judge.
    assert_eq!(fixture.run("loop status --json").parse_json()["today"]["usd"], 7.0);
}

#[test]
fn zero_limit_starts_no_agent_and_names_its_key() {
    for (toml, key) in [
        ("per_run_usd = 0", "budget.per_run_usd"),
        ("daily_usd = 0", "budget.daily_usd"),
        ("[machine]\ndaily_usd = 0", "machine.daily_usd"),
        ("[machine]\nmax_parallel = 0", "machine.max_parallel"),
    ] {
        let mut fixture = create_local_project(toml);
        let preflight = fixture.create_run(ONE_TASK, "--usd 9").run("loop run preflight");
        assert_eq!(preflight.exit_code, Some(1));
        assert_contains(preflight.stdout, &format!("{key} is 0"));

        assert_eq!(fixture.run("loop run go --headless --waive ledger").exit_code, Some(1));

        assert_eq!(fixture.read_scratch_file("calls"), "");
        assert_contains(fixture.run("loop run status").stdout, &format!("raise {key}, then `loop run resume`"));
    }
}
