//! Overnight runs while their repository's loop state is unavailable, and after a kill.

use chrono::TimeDelta;
use loop_tick::domain::model::Usd;

use super::{BLOCK_SCRIPT, FIVE_TASKS, HeadlessRun, ONE_TASK, SPEND_LIMIT_SCRIPT, create_repository, sum_costs};
use crate::support::{assertions::assert_contains, cli_fixture::CliFixture, github::Fault};

const BUDGET: &str = "daily_usd = 20\nper_run_usd = 5";

fn get_settled_and_reserved(fixture: &CliFixture) -> (Usd, Usd) {
    let spending = fixture.get_state().compute_daily_spending().spending;
    (spending.settled, spending.reserved)
}

#[test]
fn reserved_task_finishes_in_an_outage_and_the_next_tick_settles_it() {
    let fixture = create_repository(&format!("{BLOCK_SCRIPT}; echo 2 > \"$LOOP_COST_FILE\""), BUDGET);
    fixture.close_item("owner", 42);
    let run = HeadlessRun::start(&fixture.host, FIVE_TASKS, "");
    fixture.host.wait_for_scratch_file("blocked");

    fixture.inject_fault("", Fault::Status(503));
    fixture.host.write_file(fixture.host.scratch_path("release"), "");

    let state = run.wait_for_stop();
    assert_eq!(state["halt"]["reason"], "outage");
    assert_eq!(fixture.host.run_git(&format!("show {}:T1.txt", state["branch"].as_str().unwrap())), "T1");
    assert_eq!(fixture.host.get_called_tasks(), "T1");
    assert_eq!(get_settled_and_reserved(&fixture), (Usd::ZERO, Usd::dollars(5)));

    fixture.clear_faults();
    fixture.run_full_tick();
    assert_eq!(get_settled_and_reserved(&fixture), (Usd::dollars(2), Usd::ZERO));
    fixture.take_request_log();
    fixture.run_full_tick();
    assert_eq!(fixture.take_request_names(), ["RepoSnapshot"]);
}

#[test]
fn lost_response_to_a_reservation_charges_once() {
    let fixture = create_repository(SPEND_LIMIT_SCRIPT, "daily_usd = 10\nper_run_usd = 5");
    fixture.inject_fault("CreateCommitOnBranch", Fault::ResponseLost);

    HeadlessRun::start(&fixture.host, FIVE_TASKS, "--usd 99").wait_for_stop();

    assert_eq!((sum_costs(&fixture.host), get_settled_and_reserved(&fixture)), (10.0, (Usd::dollars(10), Usd::ZERO)));
}

#[test]
fn refused_state_write_starts_no_agent_and_charges_nothing() {
    let fixture = create_repository(SPEND_LIMIT_SCRIPT, BUDGET);
    fixture.inject_fault("CreateCommitOnBranch", Fault::Status(403));

    let state = HeadlessRun::start(&fixture.host, ONE_TASK, "").wait_for_stop();

    assert_contains(state["halt"]["why"].as_str().unwrap(), "budget.daily_usd needs the loop state of acme/widgets");
    assert_eq!(fixture.host.read_scratch_file("calls"), "");
    assert_eq!(fixture.run("loop status --json").parse_json()["machine"]["usd"], 0.0);
}

#[test]
fn run_needs_no_token_unless_the_repository_is_known_to_have_state() {
    let mut fixture = create_repository(SPEND_LIMIT_SCRIPT, BUDGET);
    fixture.host.unset_env("GH_TOKEN");
    HeadlessRun::create(&fixture.host, ONE_TASK, "");
    assert_contains(fixture.run("loop run preflight").assert_success().stdout, "the day is counted on this machine");

    fixture.host.run_git("update-ref refs/remotes/origin/loop-state HEAD");

    let output = fixture.run("loop run preflight");
    assert_eq!(output.exit_code, Some(1));
    assert_contains(output.stdout, "there is no GitHub token");
}

#[test]
fn waived_run_is_bounded_by_this_machine_in_an_outage() {
    let fixture = create_repository(SPEND_LIMIT_SCRIPT, "daily_usd = 10\nper_run_usd = 5");
    fixture.run_full_tick();
    fixture.inject_fault("", Fault::Status(503));
    let directory = HeadlessRun::create(&fixture.host, FIVE_TASKS, "--usd 99");
    assert_eq!(fixture.run("loop run preflight").exit_code, Some(1));

    let state = HeadlessRun::start_checked(&fixture.host, directory, "--waive ledger").wait_for_stop();

    assert_eq!((state["halt"]["limit"].as_str(), sum_costs(&fixture.host)), (Some("repository-day"), 10.0));
}

#[test]
fn other_machines_charge_a_killed_task_its_reservation_at_its_deadline() {
    let mut fixture = create_repository("hang", BUDGET);
    let run = HeadlessRun::start(&fixture.host, ONE_TASK, "");
    fixture.host.wait_for_agent_hang();
    drop(run);

    fixture.advance_clocks(TimeDelta::hours(2));

    let today = &fixture.create_host().run("loop status --json").parse_json()["today"];
    assert_eq!([&today["usd"], &today["unreported_usd"], &today["reserved_usd"]], [5.0, 5.0, 0.0]);
}
