use proptest::prelude::*;
use serde_json::json;

use super::*;

fn get_five_hour_reading(usage: &AccountUsage, now: Time) -> Option<(f64, Time)> {
    usage.current_reading(UsageWindow::FiveHour, now).map(|reading| (reading.percent.into(), reading.resets_at))
}

fn activity_with_duration(api_milliseconds: u64) -> SessionActivity {
    SessionActivity { api_milliseconds, cost: Usd::ZERO }
}

#[test]
fn parses_stream_fractions_and_status_line_percentages() {
    let (five_hour_reset, seven_day_reset) = (time_at_minute(60).timestamp(), time_at_minute(MINUTES_PER_DAY));
    let expected = UsageReport {
        five_hour: window_usage(82.0, time_at_minute(60)),
        seven_day: window_usage(100.0, seven_day_reset),
        limit: None,
    };
    let windows = json!({ "five_hour": { "utilization": 0.82, "resetsAt": five_hour_reset }, "seven_day": { "utilization": 1, "resetsAt": seven_day_reset } });
    assert_eq!(UsageReport::from_stream(&json!({ "unifiedWindows": windows })), expected);
    let limits = json!({ "five_hour": { "used_percentage": 82, "resets_at": five_hour_reset }, "seven_day": { "used_percentage": 100.0, "resets_at": seven_day_reset } });
    assert_eq!(UsageReport::from_status_line(&limits), expected);
    let legacy_info = json!({ "status": "allowed_warning", "rateLimitType": "seven_day", "utilization": 0.91, "resetsAt": five_hour_reset });
    assert_eq!(UsageReport::from_stream(&legacy_info), seven_day_report(91.0, time_at_minute(60)));
}

#[test]
fn invalid_percentage_is_ignored() {
    for used_percent in [json!(null), json!(-1), json!("5"), json!([])] {
        let limits = json!({ "five_hour": { "used_percentage": used_percent, "resets_at": 1 } });
        assert_eq!(UsageReport::from_status_line(&limits), UsageReport::default());
    }
}

#[test]
fn invalid_reset_time_falls_back_to_stored_reset_or_full_window() {
    for reset in [json!(null), json!(0), json!("soon"), json!(time_at_minute(60).timestamp_millis()), json!(1e300)] {
        let report =
            UsageReport::from_status_line(&json!({ "five_hour": { "used_percentage": 90, "resets_at": reset } }));
        assert_eq!(
            get_five_hour_reading(&record_reports(&[report], time_at_minute(0)), time_at_minute(0)),
            Some((90.0, time_at_minute(300)))
        );
        assert_eq!(
            get_five_hour_reading(
                &record_reports(&[five_hour_report(1.0, time_at_minute(60)), report], time_at_minute(0)),
                time_at_minute(0)
            ),
            Some((90.0, time_at_minute(60)))
        );
    }
}

#[test]
fn idle_session_can_raise_but_not_lower_reading() {
    let mut usage = record_reports(&[five_hour_report(85.0, time_at_minute(60))], time_at_minute(0));
    let mut record_and_read = |session, report| {
        usage.record_status_line(session, activity_with_duration(1), &report, time_at_minute(1));
        usage
            .current_reading(UsageWindow::FiveHour, time_at_minute(1))
            .map(|reading| (f64::from(reading.percent), reading.seen_at))
    };
    assert_eq!(record_and_read("a", five_hour_report(40.0, time_at_minute(60))), Some((85.0, time_at_minute(0))));
    assert_eq!(record_and_read("a", five_hour_report(41.0, time_at_minute(62))), Some((85.0, time_at_minute(0))));
    assert_eq!(record_and_read("b", five_hour_report(85.0, time_at_minute(60))), Some((85.0, time_at_minute(0))));
    assert_eq!(record_and_read("c", five_hour_report(99.0, time_at_minute(30))), Some((85.0, time_at_minute(0))));
    assert_eq!(record_and_read("a", five_hour_report(86.0, time_at_minute(60))), Some((86.0, time_at_minute(1))));
    assert_eq!(record_and_read("d", five_hour_report(3.0, time_at_minute(63))), Some((3.0, time_at_minute(1))));
}

#[test]
fn new_response_lowers_reading_and_duplicate_is_ignored() {
    for increased_activity in
        [activity_with_duration(2), SessionActivity { cost: usd(0.1), ..activity_with_duration(1) }]
    {
        let mut usage = AccountUsage::default();
        let (old, new) = (five_hour_report(85.0, time_at_minute(60)), five_hour_report(40.0, time_at_minute(60)));
        usage.record_status_line("idle", activity_with_duration(1), &old, time_at_minute(0));
        usage.record_status_line("live", activity_with_duration(1), &new, time_at_minute(0));
        let duplicate_cases = [
            ("idle", activity_with_duration(1), old),
            ("live", activity_with_duration(1), old),
            ("idle", increased_activity, old),
            ("idle", activity_with_duration(1), new),
        ];
        assert_eq!(
            duplicate_cases.map(|(id, activity, report)| usage.is_duplicate_report(id, activity, &report)),
            [true, false, false, false]
        );
        usage.record_status_line("live", increased_activity, &new, time_at_minute(1));
        usage.record_status_line("idle", activity_with_duration(1), &old, time_at_minute(2));
        assert_eq!(get_five_hour_reading(&usage, time_at_minute(2)), Some((40.0, time_at_minute(60))));
    }
}

#[test]
fn out_of_order_response_does_not_release_brake() {
    let read_after_report = |report| {
        get_five_hour_reading(
            &record_reports(&[five_hour_report(82.0, time_at_minute(200)), report], time_at_minute(0)),
            time_at_minute(0),
        )
    };
    assert_eq!(read_after_report(five_hour_report(77.0, time_at_minute(200))), Some((82.0, time_at_minute(200))));
    assert_eq!(read_after_report(five_hour_report(76.9, time_at_minute(200))), Some((76.9, time_at_minute(200))));
    assert_eq!(read_after_report(five_hour_report(99.0, time_at_minute(0))), Some((82.0, time_at_minute(200))));
    // A window of a different account.
    assert_eq!(read_after_report(five_hour_report(80.0, time_at_minute(100))), Some((80.0, time_at_minute(100))));
    assert_eq!(
        record_reports(&[five_hour_report(99.0, time_at_minute(-2))], time_at_minute(0)),
        AccountUsage::default()
    );
}

#[test]
fn only_fresh_reading_of_same_window_clears_limit() {
    let info =
        json!({ "status": "rejected", "rateLimitType": "five_hour", "resetsAt": time_at_minute(60).timestamp() });
    let limited = record_reports(&[UsageReport::from_stream(&info)], time_at_minute(0));
    let is_limited_after = |update: &dyn Fn(&mut AccountUsage)| {
        let mut usage = limited.clone();
        update(&mut usage);
        usage.active_limits(time_at_minute(1)).count() == 1
    };
    assert!(is_limited_after(
        &|usage| usage.record_report(&seven_day_report(10.0, time_at_minute(MINUTES_PER_DAY)), time_at_minute(1))
    ));
    assert!(is_limited_after(
        &|usage| usage.record_report(&five_hour_report(100.0, time_at_minute(60)), time_at_minute(1))
    ));
    assert!(is_limited_after(&|usage| usage.record_status_line(
        "idle",
        activity_with_duration(1),
        &five_hour_report(10.0, time_at_minute(60)),
        time_at_minute(1)
    )));
    assert!(!is_limited_after(
        &|usage| usage.record_report(&five_hour_report(10.0, time_at_minute(60)), time_at_minute(1))
    ));
}

#[test]
fn rejections_use_latest_known_reset_time() {
    let decide_after_rejections = |resets: &[Option<i64>]| {
        let reports: Vec<_> =
            resets.iter().map(|minute| UsageReport::from_rejection(minute.map(time_at_minute))).collect();
        let usage = record_reports(&reports, time_at_minute(0));
        assert_eq!(usage.active_limits(time_at_minute(0)).count(), 1);
        get_decision(&usage, time_at_minute(0))
    };
    assert_eq!(decide_after_rejections(&[None]), stop(time_at_minute(62)));
    assert_eq!(decide_after_rejections(&[Some(10), None]), stop(time_at_minute(12)));
    assert_eq!(decide_after_rejections(&[Some(10), Some(200), Some(20)]), stop(time_at_minute(202)));
    assert_eq!(decide_after_rejections(&[Some(-30)]), stop(time_at_minute(2)));
}

#[test]
fn oldest_sessions_are_evicted() {
    let mut usage = AccountUsage::default();
    (0..100).for_each(|id| {
        usage.record_status_line(&id.to_string(), activity_with_duration(1), &UsageReport::default(), time_at_minute(0))
    });
    assert_eq!(
        ["83", "84"].map(|id| usage.is_duplicate_report(id, activity_with_duration(1), &UsageReport::default())),
        [false, true]
    );
}

proptest! {
    #![proptest_config(create_proptest_config(300))]

    #[test]
    fn highest_reading_is_kept_in_any_report_order(reports in prop::collection::vec((0..5u8, 0..100u8), 1..30)) {
        let mut usage = AccountUsage::default();
        for (session, used_percent) in &reports {
            usage.record_status_line(&session.to_string(), activity_with_duration(1), &five_hour_report((*used_percent).into(), time_at_minute(60)), time_at_minute(0));
        }
        prop_assert_eq!(get_five_hour_reading(&usage, time_at_minute(0)), reports.iter().map(|(_, used_percent)| *used_percent).max().map(|used_percent| (used_percent.into(), time_at_minute(60))));
    }
}
