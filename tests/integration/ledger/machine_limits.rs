//! The `[machine]` limits, over several repositories and runs.

use std::thread;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::{
    BLOCK_SCRIPT, FIVE_TASKS, HeadlessRun, ONE_TASK, SPEND_LIMIT_SCRIPT, create_repository, set_machine_limits,
    sum_costs,
};
use crate::support::{
    assertions::{assert_contains, assert_user_error},
    cli_fixture::CliFixture,
    github::{FakeJob, Fault},
    host::TestHost,
    overnight_fixture::OvernightFixture,
    tick_fixture::TickFixture,
    wait::wait_until,
};

const MACHINE_LIMIT: &str = "action=none reason=machine-limit";
const ADVANCE: &str = "action=advance issue=42";

/// Returns an armed repository `acme/NAME` with issue 42 queued, on the machine of `host`.
fn add_repository(host: &TestHost, name: &str) -> CliFixture {
    let mut fixture = CliFixture::with_queued_issue("budget.per_run_usd = 5");
    fixture.repo().name = format!("acme/{name}");
    fixture.host.set_env("GITHUB_REPOSITORY", format!("acme/{name}"));
    fixture.host.set_env("LOOP_HOME", host.loop_home());
    fixture.set_clocks(fixture.now());
    fixture
}

fn read_machine_status(fixture: &CliFixture) -> Value {
    fixture.run("loop status --json").parse_json()["machine"].take()
}

#[test]
fn daily_limit_covers_all_repositories_until_the_day_ends() {
    let first = create_repository(SPEND_LIMIT_SCRIPT, "per_run_usd = 5");
    set_machine_limits(&first.host, "daily_usd = 8");
    let mut second = add_repository(&first.host, "gadgets");
    second.queue_issues(1);
    assert_eq!(first.run_full_tick(), ADVANCE);

    assert_eq!(second.run_tick(), ADVANCE);
    assert_eq!(second.get_state_json()["leases"][0]["reserved"], 3.0);
    second.run("loop finish 42 --failed --cost-usd 2.5").assert_success();

    second.take_request_log();
    assert_eq!(second.run_tick(), MACHINE_LIMIT);
    assert_eq!(second.take_write_names(), [""; 0]);
    assert_contains(second.run("loop status").stdout, "$7.50 of $8.00 is spent or reserved today (machine.daily_usd)");
    second.advance_clocks(TimeDelta::days(1));
    assert!(second.run_tick().starts_with("action=advance"));
}

#[test]
fn job_in_one_repository_holds_another_until_it_ends() {
    let first = create_repository(BLOCK_SCRIPT, "");
    set_machine_limits(&first.host, "max_parallel = 1");
    let second = add_repository(&first.host, "gadgets");
    let mut tick = first.host.spawn_command("loop-tick");
    first.host.wait_for_scratch_file("blocked");

    assert_eq!(second.run_tick(), MACHINE_LIMIT);
    assert_eq!(first.run_tick(), "action=none reason=in-flight");

    first.host.write_file(first.host.scratch_path("release"), "");
    tick.wait_for_exit();
    assert_eq!(second.run_tick(), ADVANCE);
}

#[test]
fn concurrent_ticks_of_six_repositories_stay_within_the_limits() {
    for (limits, expected_jobs, expected_usd) in [("max_parallel = 2", 2, 10.0), ("daily_usd = 12", 3, 12.0)] {
        let machine = TestHost::new();
        set_machine_limits(&machine, limits);
        let fixtures: Vec<_> = (0..6).map(|index| add_repository(&machine, &format!("project-{index}"))).collect();

        let verdicts: Vec<_> = thread::scope(|scope| {
            let hosts = fixtures.iter().map(|fixture| &fixture.host);
            let ticks: Vec<_> = hosts.map(|host| scope.spawn(|| host.run_tick())).collect();
            ticks.into_iter().map(|tick| tick.join().unwrap()).collect()
        });

        let count_verdicts = |expected: &str| verdicts.iter().filter(|verdict| *verdict == expected).count();
        assert_eq!((count_verdicts(ADVANCE), count_verdicts(MACHINE_LIMIT)), (expected_jobs, 6 - expected_jobs));
        assert_eq!(read_machine_status(&fixtures[0])["usd"], expected_usd);
    }
}

#[test]
fn kill_frees_the_slot_and_keeps_the_reservation() {
    let first = create_repository("hang", "per_run_usd = 5");
    set_machine_limits(&first.host, "max_parallel = 1\ndaily_usd = 7");
    let second = add_repository(&first.host, "gadgets");
    let tick = first.host.spawn_command("loop-tick");
    first.host.wait_for_agent_hang();

    drop(tick);

    assert_eq!(second.run_tick(), ADVANCE);
    assert_eq!(second.get_state_json()["leases"][0]["reserved"], 2.0);
}

#[test]
fn one_tick_dispatches_only_what_the_machine_has_left() {
    let fixture = TickFixture::new("queue.max_parallel = 4\nbudget.per_run_usd = 5\nmachine.daily_usd = 8");
    fixture.queue_issues(4);

    assert_eq!(fixture.run_tick(), "advance 42, advance 43");

    let limits: Vec<_> = fixture.pending_orders.borrow().iter().map(|order| json!(order.cost_limit)).collect();
    assert_eq!(limits, [5.0, 3.0]);
    fixture.assert_steady_state("machine-limit");
    fixture.finish_job(FakeJob::successful().with_cost(1.0));
    assert_eq!(fixture.run_tick(), "advance 44");
}

#[test]
fn failed_state_write_releases_the_reservation() {
    let fixture = TickFixture::with_queued_issue("machine = { daily_usd = 8, max_parallel = 1 }");
    fixture.inject_fault_once("CreateCommitOnBranch", Fault::Status(502));
    assert_eq!(fixture.run_tick(), "github-unavailable");

    assert_eq!(json!(fixture.start_job("advance 42").cost_limit), 8.0);
}

#[test]
fn refunded_job_frees_its_slot_and_its_reservation() {
    let fixture = add_repository(&TestHost::new(), "widgets");
    fixture.run_tick();

    fixture.run("loop finish 42 --not-started").assert_success();

    let status = read_machine_status(&fixture);
    assert_eq!((status["usd"].as_f64(), status["running"].as_u64()), (Some(0.0), Some(0)));
}

#[test]
fn lease_that_another_machine_finished_is_released_at_its_cost() {
    let fixture = add_repository(&TestHost::new(), "widgets");
    fixture.run_tick();
    fixture.create_host().run("loop finish 42 --cost-usd 1").assert_success();
    fixture.close_item("owner", 42);

    fixture.run_tick();

    let status = read_machine_status(&fixture);
    assert_eq!((status["usd"].as_f64(), status["running"].as_u64()), (Some(1.0), Some(0)));
}

#[test]
fn order_from_another_machine_obeys_the_limits_of_its_worker() {
    let fixture = create_repository(SPEND_LIMIT_SCRIPT, "per_run_usd = 5");
    let (orders, artifact) = (fixture.host.path("orders"), fixture.host.path("artifact"));
    fixture.create_host().run(&format!("loop-tick --no-dispatch --orders {orders:?}")).assert_success();
    let work_command = format!("loop work --order {:?} --out {artifact:?}", orders.join("42.json"));

    set_machine_limits(&fixture.host, "max_parallel = 0");
    assert_contains(fixture.run(&work_command).stderr, "machine.max_parallel is 0");
    assert_eq!(fixture.host.read_json(artifact.join("parcel.json"))["outcome"]["cost"], 0.0);

    set_machine_limits(&fixture.host, "daily_usd = 2");
    fixture.run(&work_command).assert_success();
    assert_eq!(fixture.host.read_scratch_file("costs"), "2\n");
}

#[test]
fn run_waits_for_a_slot_and_continues_when_it_is_free() {
    let fixture = create_repository("", "");
    set_machine_limits(&fixture.host, "max_parallel = 1");
    assert_eq!(fixture.run_tick(), ADVANCE);

    let run = HeadlessRun::start(&fixture.host, ONE_TASK, "");
    assert_eq!(run.wait_for_stop()["halt"]["limit"], "machine-parallel");
    assert_eq!(fixture.host.get_called_tasks(), "");

    fixture.run("loop finish 42").assert_success();
    wait_until("the run is done", || run.read_state()["phase"] == "DONE");
}

#[test]
fn limit_added_during_a_run_binds_its_next_job() {
    let fixture = create_repository(&format!("{BLOCK_SCRIPT}\n{SPEND_LIMIT_SCRIPT}"), "per_run_usd = 5");
    let mut run = HeadlessRun::start(&fixture.host, FIVE_TASKS, "");
    fixture.host.wait_for_scratch_file("blocked");

    set_machine_limits(&fixture.host, "daily_usd = 7");
    fixture.host.write_file(fixture.host.scratch_path("release"), "");

    assert_eq!(run.wait_for_stop()["halt"]["limit"], "machine-day");
    assert_eq!((sum_costs(&fixture.host), fixture.run_full_tick().as_str()), (7.0, MACHINE_LIMIT));
    fixture.run("loop run pause").assert_success();
    assert!(run.driver.wait_for_exit().success());
}

#[test]
fn task_of_a_session_has_a_slot_until_the_run_stops() {
    let mut session = OvernightFixture::new();
    session.set_env("CLAUDE_CODE_SESSION_ID", "abc");
    session.set_env("LOOP_NOW", crate::support::github::START_TIME);
    session.write_file("../home/.claude/settings.json", r#"{"permissions": {"allow": ["Bash", "Edit"]}}"#);
    session.run("loop install").assert_success();
    set_machine_limits(&session, "max_parallel = 1");
    let repository = add_repository(&session, "gadgets");
    session.prepare_run(FIVE_TASKS, "").run("loop run go").assert_success();

    assert_contains(session.run("loop run record T1 'DONE: one'").assert_success().stdout, "T2: subagent");
    assert_eq!(repository.run_tick(), MACHINE_LIMIT);

    session.run("loop run pause").assert_success();
    assert_eq!(repository.run_tick(), ADVANCE);
}

#[test]
fn corrupt_ledger_blocks_jobs_only_under_a_machine_limit() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.host.write_file(fixture.host.loop_home().join("ledger/ledger.json"), "{");
    set_machine_limits(&fixture.host, "daily_usd = 9");

    let output = fixture.run("loop-tick --no-dispatch");

    assert_eq!((output.stdout.trim(), output.exit_code), ("action=none reason=host-unavailable", Some(1)));
    assert_contains(output.stderr, "ledger.json is corrupt");
    set_machine_limits(&fixture.host, "");
    assert_eq!(fixture.run_tick(), ADVANCE);
}

#[test]
fn project_configuration_cannot_set_machine_limits() {
    for toml in ["\n[machine]\ndaily_usd = 999", "\nmachine.max_parallel = 9"] {
        let fixture = CliFixture::new(toml);

        assert_user_error(
            fixture.run("loop-tick"),
            &["loop.toml, line 2", "move the [machine] table to", "config.toml"],
        );

        assert_eq!(fixture.take_request_names(), [""; 0]);
    }
}
