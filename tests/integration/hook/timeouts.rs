//! The timeouts of the child processes of the hook and the status line.

use super::*;
use crate::support::{
    overnight_fixture::{OvernightFixture, THREE_TASKS},
    process::is_alive,
    wait::wait_until,
};

/// Returns a shell command that records its process id and never ends.
fn format_hanging_command(host: &TestHost) -> String {
    format!("echo $$ >> {:?}; exec sleep 600", host.scratch_path("pids"))
}

fn assert_first_processes_ended(host: &TestHost, process_count: usize) {
    let pids = host.read_scratch_file("pids");
    assert_eq!(pids.lines().take(process_count).filter(|pid| !is_alive(pid)).count(), process_count, "{pids}");
}

fn run_chained(host: &TestHost, user_command: &str) -> String {
    let command_line = shlex::try_join(["loop-hook", "statusline", "--then", user_command]).unwrap();
    host.run_with_stdin(&command_line, build_status_payload(host, SESSION, 1, 42).to_string()).assert_success().stdout
}

#[test]
fn hanging_status_line_is_terminated_and_usage_is_still_recorded() {
    let host = create_host();

    assert_eq!(run_chained(&host, &format_hanging_command(&host)), "");

    let output_file = host.loop_home().join(format!("status-lines/{SESSION}.out"));
    wait_until("the timeout is reported", || host.read_file(&output_file).contains("timed out after 15 seconds"));
    assert_first_processes_ended(&host, 2);
    assert_eq!(get_usage(&host)["five_hour"]["percent"], 42.0);
}

#[test]
fn slow_status_line_shows_at_a_later_refresh() {
    let host = create_host();
    let user_command = format!("sleep 2; grep -c {SESSION}");
    assert_eq!(run_chained(&host, &user_command), "");
    wait_until("the output shows", || run_chained(&host, &user_command) == "1\n");
}

#[test]
fn hanging_loop_binary_is_terminated_and_the_session_is_stopped() {
    let mut fixture = OvernightFixture::new();
    fixture.set_env("CLAUDE_CODE_SESSION_ID", SESSION);
    fixture.run("loop install").assert_success();
    fixture.create_run(THREE_TASKS, "").run("loop run preflight");
    fixture.run("loop run go --waive permissions").assert_success();
    let hook_binary = fixture.copy_binary("loop-hook");
    fixture.write_executable("../bin/loop", &format_hanging_command(&fixture));

    let event = json!({ "hook_event_name": "Stop", "session_id": SESSION });
    let response = fixture.run_with_stdin(&format!("{hook_binary:?} hook"), event.to_string()).parse_json();

    assert_eq!(response["continue"], false);
    assert!(response["stopReason"].as_str().unwrap().contains("timed out after 20 seconds"), "{response}");
    assert_first_processes_ended(&fixture, 1);
}
