//! When the cockpit queries GitHub, and what it shows if the query fails.

use chrono::TimeDelta;

use super::run_report;
use crate::support::{
    assertions::assert_contains_all, cli_fixture::CliFixture, cockpit_process::CockpitProcess, github::Fault,
    wait::wait_until,
};

#[test]
fn fresh_snapshot_needs_no_request_despite_clock_skew() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.run_tick();
    fixture.take_request_log();
    let cockpit = CockpitProcess::spawn(&fixture.host);

    assert_contains_all(&cockpit.fetch_page(), &["Add a widget", "advance started just now"]);
    assert_contains_all(&run_report(&fixture), &["Add a widget", "Actions today: 1 of 50"]);
    assert_eq!(fixture.take_request_names(), Vec::<String>::new());
}

#[test]
fn stale_snapshot_is_refreshed_once_without_writes() {
    let mut fixture = CliFixture::with_queued_issue("");
    run_report(&fixture);
    fixture.queue_issue("Another widget", "");
    fixture.advance_clocks(TimeDelta::minutes(6));
    fixture.take_request_log();

    assert_contains_all(&run_report(&fixture), &["Another widget"]);
    assert_eq!(fixture.take_write_names(), Vec::<String>::new());
    run_report(&fixture);
    assert_eq!(fixture.take_request_names(), Vec::<String>::new());
}

#[test]
fn local_command_is_reflected_on_next_page_load() {
    let fixture = CliFixture::with_queued_issue("");
    let cockpit = CockpitProcess::spawn(&fixture.host);
    wait_until("the page shows \"armed\"", || cockpit.fetch_page().contains(">armed<"));

    fixture.run("loop disarm").assert_success();

    wait_until("the page shows \"disarmed\"", || cockpit.fetch_page().contains(">disarmed<"));
}

#[test]
fn github_failure_marks_snapshot_stale_and_reload_does_not_retry() {
    let mut fixture = CliFixture::with_queued_issue("");
    run_report(&fixture);
    fixture.advance_clocks(TimeDelta::hours(2));
    fixture.inject_fault("", Fault::Status(500));

    let output = fixture.run("loop report").assert_success();
    assert_contains_all(&output.stdout, &["cached data from Mon 4 Jan 09:00 UTC", "Add a widget", "At least 0 jobs"]);
    assert_contains_all(&output.stderr, &["warning:"]);
    assert!(!output.stdout.contains("Nothing needs you"), "{}", output.stdout);

    let cockpit = CockpitProcess::spawn(&fixture.host);
    wait_until("the GitHub request has completed", || !cockpit.fetch_page().contains("still pending"));
    fixture.take_request_log();
    assert_contains_all(&cockpit.fetch_page(), &["cached data from", "Add a widget"]);
    assert_eq!(fixture.take_request_names(), Vec::<String>::new());
}

#[test]
fn hanging_github_request_does_not_block_page() {
    let mut fixture = CliFixture::with_queued_issue("");
    run_report(&fixture);
    fixture.advance_clocks(TimeDelta::minutes(10));
    fixture.inject_fault("", Fault::Hang);

    assert_contains_all(
        &CockpitProcess::spawn(&fixture.host).fetch_page(),
        &["cached data from", "still pending", "Add a widget"],
    );
}

#[test]
fn missing_snapshot_reports_unknown_state() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.inject_fault("", Fault::Status(500));

    let json = fixture.run("loop report --json").assert_success().parse_json();

    assert_eq!(json["headline"], "The loop's state is unknown");
    assert!(json["status"].is_null() && json["health"].is_null() && json["state"].is_null(), "{json}");
}

#[test]
fn rejected_token_needs_attention() {
    let mut fixture = CliFixture::with_queued_issue("");
    run_report(&fixture);
    fixture.advance_clocks(TimeDelta::minutes(10));
    fixture.inject_fault("", Fault::Status(401));

    assert_contains_all(&run_report(&fixture), &["1 thing needs you", "GitHub refuses the loop's token"]);
}
