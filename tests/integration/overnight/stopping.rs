//! `loop run pause`, `loop run abort` and `loop disarm --now`, with a worker in flight.

use chrono::TimeDelta;

use crate::support::{
    assertions::assert_contains,
    cli_fixture::CliFixture,
    overnight_fixture::{OvernightFixture, THREE_TASKS},
    process::BackgroundProcess,
    wait::wait_until,
};

fn start_hanging_run(fixture: &mut OvernightFixture) -> BackgroundProcess {
    fixture.set_agent_script("is_first_call worker && hang");
    let driver = fixture.prepare_run(THREE_TASKS, "").spawn_command("loop run go --headless");
    fixture.wait_for_agent_hang();
    driver
}

#[test]
fn pause_and_abort_stop_the_worker_with_invalid_config() {
    for (command_line, expected_cause) in [("loop run pause", "paused"), ("loop run abort", "aborted")] {
        let mut fixture = OvernightFixture::new();
        let mut driver = start_hanging_run(&mut fixture);
        fixture.write_config("[budget]\ndaily_usd = $5");

        assert_contains(fixture.run(command_line).assert_success().stderr, "daily_usd");

        driver.wait_for_exit();
        assert_contains(fixture.read_state()["halt"].to_string(), expected_cause);
        assert_eq!(fixture.get_called_tasks(), "T1");
    }
}

#[test]
fn disarm_now_pauses_the_run_until_it_is_resumed() {
    let mut fixture = OvernightFixture::new();
    let mut driver = start_hanging_run(&mut fixture);

    assert_contains(fixture.run("loop disarm --now").assert_success().stdout, "Paused overnight run");

    driver.wait_for_exit();
    assert!(!fixture.run("loop-tick").assert_success().stderr.contains("continuing overnight run"));
    assert_eq!(fixture.get_called_tasks(), "T1");
    fixture.run("loop run resume --headless").assert_success();
    assert_eq!(fixture.get_phase(), "DONE");
}

#[test]
fn disarm_now_selects_runs_by_their_origin() {
    let mut fixture = OvernightFixture::new();
    let mut driver = start_hanging_run(&mut fixture);
    fixture.run_git("remote add origin http://127.0.0.1:1/Acme/Widgets.git");

    fixture.run("loop --repo acme/gadgets disarm --now");
    assert_eq!(fixture.get_phase(), "WORK");

    assert_contains(fixture.run("loop --repo acme/widgets disarm --now").stderr, "still armed");
    driver.wait_for_exit();
    assert_contains(fixture.read_state()["halt"].to_string(), "paused");
}

#[test]
fn abort_stops_the_worker_and_keeps_an_invalid_state_file() {
    let mut fixture = OvernightFixture::new();
    let mut driver = start_hanging_run(&mut fixture);
    fixture.write_file(fixture.run_directory.join("STATE.json"), "{");

    assert_contains(fixture.run("loop run abort").stderr, "the run is stopped");

    driver.wait_for_exit();
    assert_eq!((fixture.get_called_tasks(), fixture.read_run_file("STATE.json")), ("T1".into(), "{".into()));
}

#[test]
fn disarm_now_on_another_machine_pauses_the_run_until_it_is_resumed() {
    let mut fixture = CliFixture::with_agent("hang", "");
    fixture.host.run_with_stdin("loop run new Objective --tasks -", THREE_TASKS).assert_success();
    fixture.run("loop run preflight").assert_success();
    let get_phase = |fixture: &CliFixture| fixture.run("loop run status --json").parse_json()["phase"].clone();
    let mut driver = fixture.host.spawn_command("loop run go --headless");
    fixture.host.wait_for_agent_hang();
    fixture.advance_clocks(TimeDelta::minutes(5));

    fixture.create_host().run("loop disarm --now").assert_success();

    driver.wait_for_exit();
    assert_contains(fixture.run("loop run status --json").parse_json()["halt"].to_string(), "paused");

    fixture.advance_clocks(TimeDelta::minutes(5));
    let _driver = fixture.host.spawn_command("loop run resume --headless");
    fixture.host.wait_for_agent_hang();
    fixture.take_request_log();
    // The first poll has been evaluated once the second one is sent.
    wait_until("the driver has polled twice", || fixture.repo().request_log.len() >= 2);
    assert_eq!(get_phase(&fixture), "WORK");
}

#[test]
fn disarm_now_selects_a_run_by_its_repository_although_the_origin_differs() {
    let fixture = CliFixture::with_agent("hang", "");
    fixture.host.run_with_stdin("loop --repo acme/widgets run new Objective --tasks -", THREE_TASKS).assert_success();
    fixture.run("loop run preflight").assert_success();
    let mut driver = fixture.host.spawn_command("loop run go --headless");
    fixture.host.wait_for_agent_hang();

    assert!(!fixture.run("loop --repo acme/gadgets disarm --now").stdout.contains("Paused overnight run"));
    assert_contains(fixture.run("loop --repo acme/widgets disarm --now").stdout, "Paused overnight run");

    driver.wait_for_exit();
}

#[test]
fn disarm_now_stops_a_run_with_an_invalid_state_file() {
    let mut fixture = OvernightFixture::new();
    let mut driver = start_hanging_run(&mut fixture);
    fixture.write_file(fixture.run_directory.join("STATE.json"), "{");

    assert_contains(fixture.run("loop disarm --now").stderr, "the run is stopped");

    driver.wait_for_exit();
    assert_eq!((fixture.get_called_tasks(), fixture.read_run_file("STATE.json")), ("T1".into(), "{".into()));
}

#[test]
fn waking_run_starts_no_job_after_disarm_now_on_another_machine() {
    for is_woken_by_tick in [false, true] {
        let mut fixture = CliFixture::with_agent("", "");
        fixture.host.report_usage("session", 75, fixture.now().timestamp() + 3600);
        fixture.host.run_with_stdin("loop run new Objective --tasks -", THREE_TASKS).assert_success();
        fixture.run("loop run preflight").assert_success();
        let get_status = |fixture: &CliFixture| fixture.run("loop run status --json").parse_json();
        let driver = fixture.host.spawn_command("loop run go --headless");
        wait_until("the run sleeps", || get_status(&fixture)["phase"] == "SLEEP");
        fixture.advance_clocks(TimeDelta::minutes(5));
        fixture.create_host().run("loop disarm --now").assert_success();

        if is_woken_by_tick {
            drop(driver);
            fixture.advance_clocks(TimeDelta::hours(2));
            fixture.run_tick();
        } else {
            fixture.run("loop usage --forget").assert_success();
        }

        wait_until("the run is paused", || get_status(&fixture)["halt"].to_string().contains("paused"));
        assert_eq!(fixture.host.read_scratch_file("calls"), "");
    }
}
