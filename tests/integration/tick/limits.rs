//! Boundary tests of the deadline, the per-issue attempt limit and the daily action limit.

use serde_json::json;

use super::*;

#[test]
fn loop_runs_until_deadline_then_posts_one_expiry_notice() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.advance_clock(DAY * 7);
    fixture.run_failing_attempt(42);
    fixture.advance_clock(SECOND);
    for _ in 0..3 {
        assert_eq!(fixture.run_tick(), format_none_verdict("expired"));
        fixture.advance_clock(DAY);
    }
    let notices = fixture.find_issues_by_title(EXPIRY_NOTICE_TITLE);
    assert_eq!((notices.len(), &notices[0].labels, notices[0].comments().len()), (1, &vec!["backlog".into()], 0));
}

#[test]
fn rearming_closes_expiry_notice_and_preserves_counters() {
    let fixture = CliFixture::with_queued_issue("budget.stop_after_days = 0.125");
    fixture.run_failing_attempt(42);
    fixture.advance_clock(HOUR * 4);
    assert_eq!(fixture.run_tick(), format_none_verdict("expired"));
    fixture.run("loop arm").assert_success();
    fixture.run_failing_attempt(42);
    assert_eq!((fixture.get_attempt_count(42), fixture.get_state().today.actions), (2, 2));
    fixture.advance_clock(HOUR * 4);
    assert_eq!(
        [fixture.run_tick(), fixture.run_tick()],
        [format_none_verdict("expired"), format_none_verdict("expired")]
    );
    assert_eq!(
        fixture.find_issues_by_title(EXPIRY_NOTICE_TITLE).iter().map(FakeItem::is_open).collect::<Vec<_>>(),
        [false, true]
    );
}

#[test]
fn only_arming_changes_deadline() {
    let mut fixture = CliFixture::with_queued_issue("");
    fixture.write_config("budget.stop_after_days = 1");
    fixture.advance_clock(DAY * 2);
    fixture.run_failing_attempt(42);
    fixture.write_config("budget.stop_after_days = 30");
    fixture.advance_clock(DAY * 6);
    assert_eq!(fixture.run_tick(), format_none_verdict("expired"));
    fixture.run("loop arm --stop-after-days 0.5").assert_success();
    assert_eq!(fixture.get_state().arming.expires_at, fixture.now() + HOUR * 12);
}

#[test]
fn fifth_attempt_escalates_and_same_tick_dispatches_next_issue() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.queue_issue("Another", "");
    (0..5).for_each(|_| fixture.run_failing_attempt(42));
    assert!(!fixture.get_item(42).has_label("needs-human"));
    assert_eq!(fixture.run_tick(), "action=advance issue=43");
    assert!(fixture.get_item(42).has_label("needs-human"));
    fixture.run("loop finish 43").assert_success();
    fixture.close_item(OWNER, 43);
    assert_eq!(
        [fixture.run_tick(), fixture.run_tick()],
        [format_none_verdict("attempt-budget"), format_none_verdict("attempt-budget")]
    );
    let issue = fixture.get_item(42);
    assert_eq!((fixture.get_attempt_count(42), issue.comments().len()), (5, 1));
    assert_contains(issue.comments()[0], "5. `advance`: failed");
    assert_contains(issue.comments()[0], "`loop retry 42`");
}

#[test]
fn issue_and_pr_share_attempts_and_escalation_targets_pr() {
    let fixture = CliFixture::with_queued_issue("budget.per_issue_attempts = 2");
    fixture.run_failing_attempt(42);
    fixture.add_check(fixture.open_pr(LOOP_LOGIN, "loop/issue-42", "Closes #42"), "test", "FAILURE");
    assert_eq!(fixture.run_tick(), "action=ci-fix pr=43");
    fixture.run("loop finish 43 --failed").assert_success();
    assert_eq!(fixture.run_tick(), format_none_verdict("attempt-budget"));
    let get_label_and_comment_count =
        |number| (fixture.get_item(number).has_label("needs-human"), fixture.get_item(number).comments().len());
    assert_eq!([get_label_and_comment_count(42), get_label_and_comment_count(43)], [(false, 0), (true, 1)]);
}

#[test]
fn label_removal_resumes_issue_for_writer_but_not_bot() {
    let fixture = create_exhausted_fixture();
    fixture.run_tick();
    fixture.remove_label(BOT, 42, "needs-human");
    assert_eq!(fixture.run_tick(), format_none_verdict("attempt-budget"));
    fixture.add_label(WRITER, 42, "needs-human");
    fixture.remove_label(WRITER, 42, "needs-human");
    fixture.run_failing_attempt(42);
    assert_eq!((fixture.run_tick(), fixture.get_item(42).comments().len()), (format_none_verdict("attempt-budget"), 2));
}

#[test]
fn issue_stays_escalated_when_label_is_undeliverable() {
    let mut fixture = create_exhausted_fixture();
    fixture.inject_fault("POST issues/42/labels", Fault::Status(422));
    fixture.run_tick();
    fixture.write_config("");
    assert_eq!(
        (fixture.run_tick(), fixture.get_item(42).has_label("needs-human")),
        (format_none_verdict("attempt-budget"), false)
    );
    assert_contains(
        fixture.run("loop status").assert_success().stdout,
        "the needs-human label on #42 was undeliverable",
    );
}

#[test]
fn daily_limit_stops_dispatch_after_50_actions() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.update_state(|state| state.today.actions = 49);
    fixture.run_failing_attempt(42);
    assert_eq!(
        [fixture.run_tick(), fixture.run_tick()],
        [format_none_verdict("daily-ceiling"), format_none_verdict("daily-ceiling")]
    );
    assert_eq!(
        (fixture.get_state().today.actions, fixture.get_attempt_count(42), fixture.get_state().leases),
        (50, 1, vec![])
    );
    assert_eq!(
        fixture
            .find_issues_by_title(DAILY_LIMIT_NOTICE_TITLE)
            .into_iter()
            .map(|issue| issue.labels)
            .collect::<Vec<_>>(),
        [["backlog"]]
    );
    fixture.set_now("2027-01-05T00:00:00Z");
    assert_eq!((fixture.run_tick(), fixture.get_state().today.actions), ("action=advance issue=42".into(), 1));
}

#[test]
fn repeated_daily_limit_comments_on_open_tracking_issue_or_replaces_closed_one() {
    let fixture = CliFixture::with_queued_issue("budget.daily_action_ceiling = 1");
    let exceed_daily_limit = || {
        fixture.run_failing_attempt(42);
        assert_eq!(
            [fixture.run_tick(), fixture.run_tick()],
            [format_none_verdict("daily-ceiling"), format_none_verdict("daily-ceiling")]
        );
        fixture.advance_clock(DAY);
        fixture
            .find_issues_by_title(DAILY_LIMIT_NOTICE_TITLE)
            .iter()
            .map(|issue| issue.comments().len())
            .collect::<Vec<_>>()
    };
    assert_eq!([exceed_daily_limit(), exceed_daily_limit()], [[0], [1]]);
    fixture.close_item(OWNER, 43);
    assert_eq!([exceed_daily_limit(), exceed_daily_limit()], [[1, 0], [1, 1]]);
}

#[test]
fn day_rolls_over_once_at_local_midnight_across_dst_changes() {
    let cases = [("2027-03-27T23:00:00Z", 23), ("2027-10-30T22:00:00Z", 25)];
    for (midnight, hours) in cases {
        let fixture = CliFixture::with_queued_issue(
            "budget = { timezone = \"Europe/Madrid\", daily_action_ceiling = 1, stop_after_days = 365 }",
        );
        fixture.set_now(midnight);
        fixture.run_failing_attempt(42);
        fixture.advance_clock(HOUR * hours - SECOND);
        assert_eq!(fixture.run_tick(), format_none_verdict("daily-ceiling"));
        fixture.advance_clock(SECOND);
        fixture.run_failing_attempt(42);
        fixture.advance_clock(HOUR * 3);
        assert_eq!(fixture.run_tick(), format_none_verdict("daily-ceiling"));
    }
}

#[test]
fn zero_limit_dispatches_nothing() {
    let cases = [
        ("stop_after_days", "expired"),
        ("daily_action_ceiling", "daily-ceiling"),
        ("per_issue_attempts", "attempt-budget"),
    ];
    for (key, reason) in cases {
        let fixture = CliFixture::with_queued_issue(&format!("budget.{key} = 0"));
        let output = fixture.run("loop-tick --no-dispatch").assert_success();
        assert_eq!((output.stdout.trim(), fixture.get_state().leases), (&*format_none_verdict(reason), vec![]));
        assert_contains(output.stderr, key);
    }
}

#[test]
fn invalid_limit_is_reported_before_any_request() {
    let mut fixture = CliFixture::with_queued_issue("");
    for line in ["per_issue_atempts = 5", "per_issue_attempts = -1", "daily_action_ceiling = \"five\""] {
        fixture.write_config(&format!("[budget]\n{line}"));
        let output = fixture.run("loop-tick --no-dispatch");
        assert_eq!((output.exit_code, &*output.stdout, fixture.take_request_log().len()), (Some(2), "", 0));
        assert_contains(&output.stderr, "loop.toml, line 2");
        assert_contains(&output.stderr, line.split(' ').next().unwrap());
    }
}

#[test]
fn unarmed_or_missing_state_causes_no_writes() {
    let fixture = CliFixture::new("");
    fixture.queue_issue("Add a widget", "");
    assert_eq!((fixture.run_tick(), fixture.take_write_names()), (format_none_verdict("not-armed"), vec![]));
    fixture.run("loop arm").assert_success();
    assert_eq!(Vec::from_iter(fixture.repo().labels.clone()), ["backlog", "needs-human", "plan-first", "planned"]);
    fixture.repo().state_commits.clear();
    fixture.take_request_log();
    assert_eq!((fixture.run_tick(), fixture.take_write_names()), (format_none_verdict("not-armed"), vec![]));
}

#[test]
fn legacy_state_is_imported_once() {
    let fixture = CliFixture::new("");
    fixture.queue_issue("Add a widget", "");
    let tracking_issue = fixture.open_issue(LOOP_LOGIN, DAILY_LIMIT_NOTICE_TITLE, "");
    let files = [
        (
            "arming",
            json!({ "armed_at": "2027-01-01T09:00:00Z", "expires_at": "2027-01-08T09:00:00Z", "stop_after_days": 7, "notified_expired": false, "notice_issue": null }),
        ),
        ("issue-attempts", json!({ "42": { "attempts": 3, "escalated": false } })),
        (
            "daily-ceiling",
            json!({ "date": "2027-01-04", "count": 49, "halted": false, "issue_number": tracking_issue }),
        ),
    ];
    for (name, contents) in files {
        fixture.host.write_file(format!(".claude/state/loop-{name}.json"), contents.to_string());
    }
    assert_eq!(fixture.run("loop-tick --dry-run").assert_success().stdout, "action=advance issue=42\n");
    assert!(fixture.take_write_names().is_empty());
    fixture.run_failing_attempt(42);
    assert_eq!((fixture.run_tick(), fixture.get_attempt_count(42)), (format_none_verdict("daily-ceiling"), 4));
    assert_eq!(
        (
            fixture.find_issues_by_title(DAILY_LIMIT_NOTICE_TITLE).len(),
            fixture.get_item(tracking_issue).comments().len()
        ),
        (1, 1)
    );
    assert_eq!(fixture.get_state().arming.expires_at, fixture.now() + DAY * 4);
    fixture.repo().state_commits.clear();
    assert_eq!(fixture.run_tick(), format_none_verdict("not-armed"));
}

#[test]
fn legacy_import_rejects_corrupt_file_and_defaults_to_seven_days() {
    let fixture = CliFixture::new("");
    fixture.host.write_file(".claude/state/loop-ticks.jsonl", "{}\n");
    let corrupt_file = fixture.host.write_file(".claude/state/loop-daily-ceiling.json", "{\"count\": 4");
    assert_contains(assert_tick_fails(&fixture, "state-unreadable"), "loop-daily-ceiling.json");
    assert!(fixture.take_write_names().is_empty());
    std::fs::remove_file(corrupt_file).unwrap();
    assert_eq!(
        (fixture.run_tick(), fixture.get_state().arming.expires_at),
        (format_none_verdict("idle"), fixture.now() + DAY * 7)
    );
}

#[test]
fn reader_cannot_requeue_issue_by_reopening() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.close_item(OWNER, 42);
    let issue = fixture.open_issue(READER, "Mine", "");
    fixture.add_label(OWNER, issue, "planned");
    fixture.close_item(READER, issue);
    fixture.reopen_item(READER, issue);
    assert_eq!(fixture.run_tick(), format_none_verdict("idle"));
    fixture.remove_label(OWNER, issue, "planned");
    fixture.add_label(OWNER, issue, "planned");
    assert_eq!(fixture.run_tick(), "action=advance issue=43");
}

#[test]
fn usage_brake_applies_to_other_hosts_until_reset() {
    let mut fixture = CliFixture::with_queued_issue("");
    fixture.host.set_env("LOOP_NOW", START_TIME);
    let window = json!({ "used_percentage": 73.25, "resets_at": (fixture.now() + HOUR * 3).timestamp() });
    let status = json!({ "session_id": "one", "cost": { "total_api_duration_ms": 900 }, "rate_limits": { "five_hour": window } });
    fixture.host.run_with_stdin("loop statusline", status.to_string()).assert_success();
    assert_eq!(fixture.run_tick(), format_none_verdict("usage-brake"));
    assert!(!fixture.get_state().to_json().contains("73.25"));
    fixture.advance_clock(HOUR * 3);
    assert_eq!(fixture.create_host().run_tick(), format_none_verdict("usage-brake"));
    fixture.advance_clock(MINUTE * 2);
    assert_eq!(fixture.create_host().run_tick(), "action=advance issue=42");
}
