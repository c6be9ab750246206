//! The commands that control and inspect the loop.

use serde_json::json;

use super::*;

#[test]
fn status_shows_remaining_time_limits_and_last_verdict() {
    let fixture = CliFixture::new("agent.billing = \"api\"");
    assert_eq!(fixture.run("loop status --json").assert_success().parse_json()["armed"], false);
    assert_contains(fixture.run("loop status").assert_success().stdout, "not armed");
    fixture.queue_issue("Add a widget", "");
    assert_contains(fixture.run("loop arm").assert_success().stdout, "400 in all: 50 a day, and 5 attempts an issue");
    fixture.run_tick();
    fixture.run("loop finish 42 --failed --cost-usd 1.25").assert_success();
    fixture.advance_clock(HOUR);
    fixture.take_request_log();
    let status_text = fixture.run("loop status").assert_success().stdout;
    for expected in
        ["armed for 6d 23h more", "1 of 50 actions", "$1.25 of $50.00", "1 of 5 attempts", "action=advance issue=42"]
    {
        assert_contains(&status_text, expected);
    }
    let status = fixture.run("loop status --json").assert_success().parse_json();
    let (today, issue) = (&status["today"], &status["issues"][0]);
    assert_eq!(json!([status["armed"], status["expires_at"]]), json!([true, "2027-01-11T09:00:00Z"]));
    assert_eq!(json!([today["actions"], today["ceiling"], today["usd"]]), json!([1, 50, 1.25]));
    assert_eq!(json!([issue["number"], issue["attempts"], issue["needs_human"]]), json!([42, 1, false]));
    assert!(fixture.take_write_names().is_empty());
}

#[test]
fn why_reports_cause_and_remedy_and_retry_resets_attempts() {
    let fixture = create_exhausted_fixture();
    fixture.run_tick();
    let explanation = fixture.run("loop why '#42'").assert_success().stdout;
    ["budget.per_issue_attempts", "loop retry 42", "advance #42: failed"]
        .iter()
        .for_each(|expected| assert_contains(&explanation, expected));
    assert_eq!(fixture.run("loop why 42 --json").assert_success().parse_json()["needs_human"], true);
    assert_contains(fixture.run("loop why 99").assert_success().stdout, "neither an open issue labelled `planned`");
    assert_eq!(fixture.run("loop retry 99").exit_code, Some(2));
    fixture.run("loop retry 42").assert_success();
    assert_eq!((fixture.get_item(42).has_label("needs-human"), fixture.get_attempt_count(42)), (false, 0));
    fixture.run_failing_attempt(42);
    assert_eq!((fixture.run_tick(), fixture.get_item(42).comments().len()), (format_none_verdict("attempt-budget"), 2));
}

#[test]
fn log_collapses_repeated_verdicts_without_requests() {
    let fixture = CliFixture::with_queued_issue("");
    for _ in 0..4 {
        fixture.run_tick();
    }
    fixture.take_request_log();
    assert_contains(fixture.run("loop log").assert_success().stdout, "action=none reason=in-flight  3 times");
    assert_eq!(fixture.run("loop log --json").assert_success().parse_json().as_array().unwrap().len(), 4);
    assert_eq!(fixture.run("loop log 42 --json").assert_success().parse_json()["ticks"].as_array().unwrap().len(), 1);
    assert!(fixture.take_request_log().is_empty());
}

#[test]
fn finish_settles_once_and_charges_reservation_when_cost_is_omitted() {
    let fixture = CliFixture::with_queued_issue("budget.per_run_usd = 4");
    fixture.run_tick();
    assert_eq!(fixture.run("loop finish 42 --cost-usd -1").exit_code, Some(2));
    fixture.inject_fault_once("CreateCommitOnBranch", Fault::Status(403));
    assert_eq!(
        (fixture.run("loop finish 42").exit_code, fixture.run_tick()),
        (Some(1), format_none_verdict("in-flight"))
    );
    fixture.create_host().run("loop finish 42").assert_success();
    let second_output = fixture.run("loop finish 42 --cost-usd 0");
    assert_eq!((second_output.exit_code, fixture.get_state().today.usd.to_string()), (Some(1), "$4.00".into()));
    assert_contains(second_output.stderr, "no matching lease for #42");
}

#[test]
fn dry_run_matches_tick_verdict_without_writes() {
    let fixture = create_exhausted_fixture();
    fixture.queue_issue("Another", "");
    for delay in [TimeDelta::zero(), DAY * 8] {
        fixture.advance_clock(delay);
        fixture.take_request_log();
        let dry_run_output = fixture.run("loop-tick --dry-run").assert_success();
        assert!(fixture.take_write_names().is_empty());
        assert_eq!(dry_run_output.stdout.trim(), fixture.run_tick());
    }
}

#[test]
fn json_flag_prints_only_json_for_every_verdict() {
    let fixture = CliFixture::with_queued_issue("");
    let run_json_tick = || fixture.run("loop-tick --no-dispatch --json").parse_json();
    let (first, second) = (run_json_tick(), run_json_tick());
    assert_eq!(json!([first["action"], first["issue"], first["reason"]]), json!(["advance", 42, null]));
    assert_eq!(json!([second["reason"], second["until"]]), json!(["in-flight", "2027-01-04T10:45:00Z"]));
    fixture.inject_fault("RepoSnapshot", Fault::Status(502));
    assert_eq!(run_json_tick()["reason"], "github-unavailable");
}

#[test]
fn disarm_stops_dispatch_without_notice_until_rearmed() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.run("loop disarm").assert_success();
    fixture.take_request_log();
    assert_eq!((fixture.run_tick(), fixture.take_write_names()), (format_none_verdict("disarmed"), vec![]));
    fixture.run("loop arm").assert_success();
    assert_eq!(fixture.run_tick(), "action=advance issue=42");
}

#[test]
fn color_is_off_when_piped_and_no_color_overrides_force() {
    let mut fixture = CliFixture::with_queued_issue("");
    let has_color = |fixture: &CliFixture| fixture.run("loop status").assert_success().stdout.contains('\u{1b}');
    assert!(!has_color(&fixture));
    fixture.host.set_env("CLICOLOR_FORCE", "1");
    assert!(has_color(&fixture));
    assert_eq!(fixture.run_tick(), "action=advance issue=42");
    fixture.host.set_env("NO_COLOR", "1");
    assert!(!has_color(&fixture));
}

#[test]
fn notify_command_runs_once_per_event() {
    let notify_config = r#"notify.command = ["sh", "-c", "echo $LOOP_EVENT >> $HOME/events"]"#;
    let fixture = CliFixture::with_queued_issue(&format!(
        "budget = {{ per_issue_attempts = 1, daily_action_ceiling = 1 }}\n{notify_config}"
    ));
    fixture.run_failing_attempt(42);
    for delay in [HOUR, DAY * 6, DAY] {
        fixture.advance_clock(delay);
        for _ in 0..2 {
            fixture.run_tick();
        }
    }
    fixture.write_state(Some("null"));
    for _ in 0..2 {
        assert_tick_fails(&fixture, "state-unreadable");
    }
    let events = std::fs::read_to_string(fixture.host.path("home/events")).unwrap();
    assert_eq!(events, "daily-ceiling\nneeds-human\nexpiring\nexpired\nstate-unreadable\n");
}
