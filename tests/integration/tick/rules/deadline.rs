//! The stop-after deadline, daily rollover, and the import of both from legacy state.

use super::*;
use loop_tick::domain::issues::state::{DailyUsage, legacy_import::LegacyState};
use serde_json::{Value, from_value, json};

#[test]
fn deadline_is_inclusive_and_clock_skew_does_not_undo_expiry() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.advance_clock(DAY * 7);
    assert!(
        fixture.get_state().arming.is_armed(fixture.now())
            && !fixture.get_state().arming.is_armed(fixture.now() + SECOND)
    );
    assert_contains(fixture.describe_issue(42), "starting");
    fixture.advance_clock(SECOND);
    fixture.assert_steady_state("expired");
    assert_contains(fixture.get_stop_reason().message, "Mon 11 Jan 09:00 UTC (budget.stop_after_days); run `loop arm`");
    assert_contains(&fixture.find_issues_by_title(EXPIRY_NOTICE_TITLE)[0].body, "Mon 11 Jan 09:00 UTC");
    fixture.host.state().clock_skew = Some(-DAY);
    fixture.assert_steady_state("expired");
    fixture.arm();
    assert_eq!((fixture.run_tick(), fixture.get_item(43).is_open()), ("advance 42".into(), false));
}

#[test]
fn zero_stop_after_days_expires_immediately() {
    TickFixture::with_queued_issue("budget.stop_after_days = 0").assert_steady_state("expired");
}

#[test]
fn disarmed_loop_reports_reason_without_writes() {
    let fixture = TickFixture::with_queued_issue("budget = { per_issue_attempts = 1, daily_action_ceiling = 1 }");
    fixture.run_job("advance 42", failed_job());
    fixture.host.with_tick(&fixture.config, |tick| tick.disarm(false)).unwrap();
    assert!(!fixture.get_state().arming.is_armed(fixture.now()));
    fixture.add_comment(OWNER, 42, "/loop pause");
    fixture.take_request_log();
    assert_eq!(fixture.describe_issue(42), "queued: it is labelled `planned`; held by disarmed");
    fixture.advance_clock(DAY * 8);
    assert_eq!(
        (fixture.run_tick(), fixture.take_request_names()),
        ("disarmed".into(), vec!["RepoSnapshot".to_owned(); 2])
    );
}

#[test]
fn expiry_warning_is_sent_once_by_host_that_can_notify() {
    let fixture = TickFixture::new("");
    fixture.host.state().can_notify = true;
    fixture.advance_clock(DAY * 6 - SECOND);
    fixture.run_tick();
    fixture.advance_clock(SECOND);
    fixture.on_second_host().run_tick();
    assert_eq!(fixture.get_notified_events(), [""; 0]);
    fixture.assert_steady_state("idle");
    fixture.advance_clock(DAY + SECOND);
    fixture.assert_steady_state("expired");
    assert_eq!(fixture.get_notified_events(), ["expiring", "expired"]);
}

#[test]
fn arming_for_at_most_one_day_sends_no_expiry_warning() {
    for (days, expected_count) in [("0.5", 0), ("1", 0), ("1.01", 1)] {
        let fixture = TickFixture::new(&format!("budget.stop_after_days = {days}"));
        fixture.host.state().can_notify = true;
        fixture.advance_clock(HOUR);
        fixture.run_tick();
        assert_eq!(fixture.get_notified_events().len(), expected_count);
    }
}

#[test]
fn daily_limit_truncates_dispatch_and_resets_at_midnight() {
    let fixture = TickFixture::new("budget.daily_action_ceiling = 2\nqueue.max_parallel = 5");
    fixture.queue_issues(3);
    fixture.start_job("advance 42, advance 43");
    fixture.set_now("2027-01-04T23:59:59Z");
    fixture.assert_steady_state("daily-ceiling");
    assert_contains(fixture.get_stop_reason().message, "2 of 2 jobs were started today (budget.daily_action_ceiling)");
    assert_contains(
        &fixture.find_issues_by_title(DAILY_LIMIT_NOTICE_TITLE)[0].body,
        "It resumes automatically at Tue 5 Jan 00:00 UTC",
    );
    fixture.advance_clock(SECOND);
    fixture.start_job("advance 42, advance 43");
    fixture.assert_steady_state("daily-ceiling");
    assert_eq!(
        (fixture.find_issues_by_title(DAILY_LIMIT_NOTICE_TITLE).len(), fixture.get_bot_comments(45).len()),
        (1, 1)
    );
    let days: Vec<_> = fixture.get_state().history.days.into_iter().map(|day| (day.actions, day.announced)).collect();
    assert_eq!(days, [(2, vec![])]);
}

#[test]
fn clock_skew_and_time_zone_change_do_not_reset_daily_usage() {
    let mut fixture = TickFixture::with_queued_issue("budget.daily_action_ceiling = 1");
    fixture.run_job("advance 42", failed_job());
    fixture.host.state().clock_skew = Some(-DAY);
    fixture.assert_steady_state("daily-ceiling");
    fixture.host.state().clock_skew = None;
    fixture.config.budget.timezone = "America/Los_Angeles".parse().unwrap();
    fixture.assert_steady_state("daily-ceiling");
    fixture.set_now("2027-01-05T00:00:00Z");
    fixture.run_job("advance 42", failed_job());
    assert_eq!(fixture.get_state().today.ends_at, parse_time("2027-01-06T08:00:00Z"));
}

#[test]
fn minimum_day_length_is_22_hours() {
    for (zone, ends_at) in [("Etc/GMT-2", "2027-01-05T22:00:00Z"), ("Etc/GMT-3", "2027-01-06T21:00:00Z")] {
        let mut fixture = TickFixture::with_queued_issue("");
        fixture.config.budget.timezone = zone.parse().unwrap();
        fixture.set_now("2027-01-05T00:00:00Z");
        fixture.run_tick();
        assert_eq!(fixture.get_state().today.ends_at, parse_time(ends_at));
    }
}

#[test]
fn day_ends_at_dst_transition_when_midnight_is_skipped() {
    let day = DailyUsage::containing(parse_time("2026-03-07T18:00:00Z"), "America/Havana".parse().unwrap());
    assert_eq!(day.ends_at, parse_time("2026-03-08T05:00:00Z"));
}

fn create_fixture_with_legacy_state(toml: &str, arming: Value, attempts: Value, day: Value) -> TickFixture {
    let fixture = TickFixture::with_queued_issue(toml);
    fixture.repo().state_commits.clear();
    assert_eq!(fixture.run_tick(), "not-armed");
    let (arming, attempts, day) =
        (from_value(arming).unwrap(), from_value(attempts).unwrap(), from_value(day).unwrap());
    fixture.host.state().legacy_state = Some(LegacyState { arming, attempts, day });
    fixture
}

#[test]
fn legacy_import_preserves_counters_and_escalations() {
    let attempts = json!({ "42": { "attempts": 5, "escalated": true }, "43": { "attempts": 2 } });
    let fixture = create_fixture_with_legacy_state(
        "",
        json!({}),
        attempts,
        json!({ "date": "2027-01-04", "count": 7, "issue_number": 0 }),
    );
    fixture.queue_issue("Another", "");
    fixture.start_job("advance 43");
    let state = fixture.get_state();
    assert_eq!((state.today.actions, state.arming.expires_at), (8, fixture.now() + DAY * 7));
    assert_eq!(
        (fixture.get_counters(43), fixture.get_bot_comments(42).len(), state.outbox.tracking_issues.len()),
        ((3, 0), 0, 0)
    );
}

#[test]
fn imported_daily_count_applies_by_utc_or_local_date() {
    let cases = [("UTC", "2027-01-03", 0), ("UTC", "2027-01-05", 7), ("Pacific/Honolulu", "2027-01-03", 7)];
    for (zone, date, imported_count) in cases {
        let fixture = create_fixture_with_legacy_state(
            &format!("budget.timezone = {zone:?}"),
            json!({}),
            json!({}),
            json!({ "date": date, "count": 7 }),
        );
        fixture.run_tick();
        assert_eq!(fixture.get_state().today.actions, imported_count + 1);
    }
}

#[test]
fn legacy_notices_are_not_repeated() {
    for (is_past, was_notified, verdict, expected_notice_count) in
        [(true, true, "expired", 0), (true, false, "expired", 1), (false, true, "advance 42", 0)]
    {
        let expires_at = if is_past { "2027-01-03T00:00:00Z" } else { "2027-01-06T00:00:00Z" };
        let arming =
            json!({ "armed_at": "2027-01-01T00:00:00Z", "expires_at": expires_at, "notified_expired": was_notified });
        let fixture = create_fixture_with_legacy_state("", arming, json!({}), json!({}));
        assert_eq!(
            (&*fixture.run_tick(), fixture.find_issues_by_title(EXPIRY_NOTICE_TITLE).len()),
            (verdict, expected_notice_count)
        );
    }
    for (halted, expected_comment_count) in [(true, 0), (false, 1)] {
        let day = json!({ "date": "2027-01-04", "count": 50, "halted": halted, "issue_number": 43 });
        let fixture = create_fixture_with_legacy_state("", json!({}), json!({}), day);
        fixture.open_issue(LOOP_LOGIN, DAILY_LIMIT_NOTICE_TITLE, "");
        fixture.assert_steady_state("daily-ceiling");
        assert_eq!(
            (fixture.find_issues_by_title(DAILY_LIMIT_NOTICE_TITLE).len(), fixture.get_bot_comments(43).len()),
            (1, expected_comment_count)
        );
    }
}
