//! `loop disarm --now`, `loop stop` and `/loop stop`, with jobs in flight.

use std::{fs, os::unix::fs::symlink};

use crate::support::{
    assertions::assert_contains,
    cli_fixture::CliFixture,
    github::{Fault, OWNER},
    process::{BackgroundProcess, is_alive},
    wait::wait_until,
};

const HANGING_SCRIPT: &str = r#"echo saved > saved.txt; echo $$ > "$SCRATCH/pid"; hang"#;
const SYNTAX_ERROR: &str = "\n[budget]\ndaily_usd = $5\n";

fn start_job(fixture: &CliFixture) -> BackgroundProcess {
    let tick = fixture.host.spawn_command("loop-tick");
    fixture.host.wait_for_agent_hang();
    tick
}

fn wait_for_agent_exit(fixture: &CliFixture) {
    wait_until("the agent has exited", || !is_alive(&fixture.host.read_scratch_file("pid")));
}

fn invalidate_config(fixture: &CliFixture) {
    fixture.host.write_config(&(fixture.host.read_file(".github/loop.toml") + SYNTAX_ERROR));
}

/// Asserts that the work on issue 42 is pushed, that it cost no attempt, and that no tick starts the issue again.
#[track_caller]
fn assert_saved_and_paused(fixture: &CliFixture) {
    assert_eq!(fixture.read_issue_file(42, "saved.txt"), "saved");
    assert!(fixture.run_full_tick().starts_with("action=none"));
    assert_contains(fixture.run("loop why 42").assert_success().stdout, "paused by");
    let state = fixture.get_state();
    assert!(state.leases.is_empty() && state.items.values().all(|item| item.attempts == 0), "{state:?}");
    assert_eq!(fixture.host.count_calls("42"), 1);
}

#[test]
fn disarm_now_with_invalid_config_stops_the_job_and_disarms() {
    let fixture = CliFixture::with_agent(HANGING_SCRIPT, "");
    let mut tick = start_job(&fixture);
    invalidate_config(&fixture);

    assert_contains(fixture.run("loop disarm --now").assert_success().stderr, "daily_usd");

    tick.wait_for_exit();
    assert!(fixture.get_state().arming.disarmed && fixture.get_state().leases.is_empty());
}

#[test]
fn disarm_with_invalid_config_finds_the_configured_state_branch() {
    let fixture = CliFixture::with_queued_issue("[state]\nbranch = 'counters'");
    invalidate_config(&fixture);
    fixture.run("loop disarm --now").assert_success();

    fixture.host.write_config("[state]\nbranch = 'counters'");
    assert_eq!(fixture.run_tick(), "action=none reason=disarmed");
}

#[test]
fn disarm_fails_if_an_invalid_config_may_hide_the_state_branch() {
    let fixture = CliFixture::new("[state]\nbranch = counters");
    let output = fixture.run("loop disarm --now");
    assert_eq!((output.exit_code, &*output.stdout), (Some(2), ""));
    assert_contains(output.stderr, "state.branch");
}

#[test]
fn stop_commands_end_the_local_job_while_github_fails() {
    for (command_line, expected_error) in [("loop disarm --now", "still armed"), ("loop stop 42", "not paused")] {
        let fixture = CliFixture::with_agent(HANGING_SCRIPT, "");
        let _tick = start_job(&fixture);
        fixture.inject_fault("", Fault::Status(503));

        let output = fixture.run(command_line);

        assert_eq!(output.exit_code, Some(1), "{output:?}");
        assert_contains(output.stderr, expected_error);
        wait_for_agent_exit(&fixture);
    }
}

#[test]
fn disarm_now_ends_the_local_job_while_github_does_not_answer() {
    let fixture = CliFixture::with_agent(HANGING_SCRIPT, "");
    let _tick = start_job(&fixture);
    fixture.inject_fault("", Fault::Hang);

    let disarm = fixture.host.spawn_command("loop disarm --now");

    wait_for_agent_exit(&fixture);
    assert_eq!(disarm.read_output(), "");
}

#[test]
fn disarm_now_ends_the_local_job_without_a_token_and_with_an_invalid_env_file() {
    let mut fixture = CliFixture::with_agent(HANGING_SCRIPT, "");
    let _tick = start_job(&fixture);
    loop_tick::domain::credentials::GITHUB_TOKEN_VARS.into_iter().for_each(|name| fixture.host.unset_env(name));
    fs::write(fixture.host.loop_home().join("env"), "not a variable").unwrap();

    assert_contains(fixture.run("loop disarm --now").stderr, "still armed");

    wait_for_agent_exit(&fixture);
    assert!(!fixture.get_state().arming.disarmed);
}

#[test]
fn stop_saves_the_work_and_pauses_the_issue_with_invalid_config() {
    let fixture = CliFixture::with_agent(HANGING_SCRIPT, "");
    let (mut tick, valid_config) = (start_job(&fixture), fixture.host.read_file(".github/loop.toml"));
    invalidate_config(&fixture);

    assert_contains(fixture.run("loop stop 42").assert_success().stdout, "Stopping the job on #42");

    assert!(tick.wait_for_exit().success(), "{}", tick.read_output());
    fixture.host.write_config(&valid_config);
    assert_saved_and_paused(&fixture);
}

#[test]
fn retry_continues_a_stopped_issue_from_its_saved_work() {
    let fixture = CliFixture::with_agent(HANGING_SCRIPT, "");
    let mut tick = start_job(&fixture);
    fixture.run("loop stop 42").assert_success();
    tick.wait_for_exit();

    fixture.host.set_agent_script("cp saved.txt copy.txt");
    fixture.run("loop retry 42").assert_success();

    assert_eq!(fixture.run_full_tick(), "action=resume issue=42");
    assert_eq!(fixture.read_issue_file(42, "copy.txt"), "saved");
}

#[test]
fn stop_comment_ends_the_job_at_the_next_tick() {
    let fixture = CliFixture::with_agent(HANGING_SCRIPT, "");
    let mut tick = start_job(&fixture);

    fixture.add_comment(OWNER, 42, "/loop stop");
    fixture.run_full_tick();

    tick.wait_for_exit();
    assert_saved_and_paused(&fixture);
}

#[test]
fn stop_comment_ends_the_job_although_no_other_tick_runs() {
    let fixture = CliFixture::with_agent(HANGING_SCRIPT, "");
    let mut tick = start_job(&fixture);

    fixture.add_comment(OWNER, 42, "/loop stop");

    tick.wait_for_exit();
    assert_saved_and_paused(&fixture);
}

#[test]
fn stop_on_another_machine_ends_the_job_of_loop_work() {
    let fixture = CliFixture::with_agent(HANGING_SCRIPT, "");
    fixture.run_tick();
    let mut worker = fixture.host.spawn_command("loop work");
    fixture.host.wait_for_agent_hang();

    fixture.create_host().run("loop stop 42").assert_success();

    worker.wait_for_exit();
    fixture.run("loop finish 42").assert_success();
    assert_saved_and_paused(&fixture);
}

#[test]
fn disarm_now_on_another_machine_ends_the_job_without_a_push() {
    let fixture = CliFixture::with_agent(HANGING_SCRIPT, "");
    let mut tick = start_job(&fixture);

    fixture.create_host().run("loop disarm --now").assert_success();

    tick.wait_for_exit();
    assert_eq!(fixture.find_issue_branch(42), None);
}

#[test]
fn stop_affects_only_the_named_issue() {
    let fixture = CliFixture::with_queued_issue("[queue]\nmax_parallel = 2");
    fixture.queue_issue("Another", "");
    fixture.run_tick();

    fixture.run("loop stop 43").assert_success();

    let state = fixture.get_state();
    let may_continue: Vec<_> = state.leases.iter().map(|lease| state.may_job_continue(&lease.id)).collect();
    assert_eq!(may_continue, [true, false]);
}

#[test]
fn stop_comment_of_a_reader_is_ignored() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.run_tick();

    fixture.add_comment("stranger", 42, "/loop stop");
    fixture.run_tick();

    assert_eq!(fixture.get_state().list_stopped_leases().count(), 0);
}

#[test]
fn stop_comment_cancels_the_workflow_run_once_and_keeps_the_lease() {
    let mut fixture = CliFixture::with_queued_issue("");
    fixture.host.set_env("GITHUB_RUN_ID", "7");
    fixture.run_tick();
    fixture.host.set_env("GITHUB_RUN_ID", "8");

    fixture.add_comment(OWNER, 42, "/loop stop");
    fixture.run_tick();
    fixture.run_tick();

    assert_eq!(fixture.repo().cancelled_workflow_runs, [7]);
    assert_eq!(fixture.get_state().leases.len(), 1);
}

#[test]
fn stop_of_an_unknown_number_writes_nothing() {
    let fixture = CliFixture::with_queued_issue("");
    let state = fixture.get_state();
    assert_eq!(fixture.run("loop stop 999").exit_code, Some(2));
    assert_eq!(fixture.get_state(), state);
}

#[test]
fn dangling_config_link_is_an_error() {
    for link in ["project/.github/loop.toml", "project/.github", "loop-home/config.toml"] {
        let fixture = CliFixture::with_queued_issue("");
        fs::remove_dir_all(fixture.host.path("project/.github")).unwrap();
        fs::create_dir_all(fixture.host.path(link).parent().unwrap()).unwrap();
        fs::remove_file(fixture.host.path(link)).ok();
        symlink("missing", fixture.host.path(link)).unwrap();

        let output = fixture.run("loop-tick --no-dispatch");

        assert_eq!((output.exit_code, &*output.stdout), (Some(2), ""), "{link}");
        assert_contains(output.stderr, &format!("{link} is a symbolic link to missing"));
        assert!(fixture.get_state().leases.is_empty());
    }
}

fn run_during_outage(fixture: &CliFixture, command_line: &str) {
    fixture.inject_fault("", Fault::Status(503));
    assert_eq!(fixture.run(command_line).exit_code, Some(1));
    fixture.clear_faults();
}

#[test]
fn next_tick_applies_a_stop_that_failed_during_an_outage() {
    for (command_line, is_disarmed) in [("loop disarm --now", true), ("loop stop 42", false)] {
        let fixture = CliFixture::with_queued_issue("");
        run_during_outage(&fixture, command_line);
        let state = fixture.get_state();
        fixture.run("loop-tick --dry-run").assert_success();
        assert_eq!(fixture.get_state(), state);

        assert!(fixture.run_tick().starts_with("action=none"), "{command_line}");

        assert_eq!((fixture.get_state().arming.disarmed, fixture.get_state().leases.len()), (is_disarmed, 0));
    }
}

#[test]
fn pending_stop_is_applied_only_once() {
    let fixture = CliFixture::with_queued_issue("");
    run_during_outage(&fixture, "loop disarm --now");
    assert_eq!(fixture.run_tick(), "action=none reason=disarmed");

    fixture.create_host().run("loop arm").assert_success();

    assert_eq!(fixture.run_tick(), "action=advance issue=42");
}

#[test]
fn arm_and_retry_discard_a_pending_stop() {
    for (stop_command, resume_command) in [("loop disarm --now", "loop arm"), ("loop stop 42", "loop retry 42")] {
        let fixture = CliFixture::with_queued_issue("");
        run_during_outage(&fixture, stop_command);

        fixture.run(resume_command).assert_success();

        assert_eq!(fixture.run_tick(), "action=advance issue=42", "{stop_command}");
    }
}
