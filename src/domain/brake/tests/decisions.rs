use proptest::prelude::*;
use serde_json::json;

use super::*;

fn record_stream_event(info: serde_json::Value) -> AccountUsage {
    record_reports(&[UsageReport::from_stream(&info)], time_at_minute(0))
}

#[test]
fn each_window_winds_down_at_70_and_stops_at_82_percent() {
    for build_report in [five_hour_report, seven_day_report] {
        let decide = |used_percent| {
            get_decision(
                &record_reports(&[build_report(used_percent, time_at_minute(60))], time_at_minute(0)),
                time_at_minute(0),
            )
        };
        assert_eq!(
            [69.9, 70.0, 81.9, 82.0].map(decide),
            [BrakeDecision::Go, wind_down(time_at_minute(62)), wind_down(time_at_minute(62)), stop(time_at_minute(62))]
        );
    }
    assert_eq!(
        [BrakeDecision::Go, wind_down(time_at_minute(0)), stop(time_at_minute(0))].map(BrakeDecision::name),
        ["go", "wind-down", "stop"]
    );
    assert_eq!(
        [BrakeDecision::Go, wind_down(time_at_minute(0)), stop(time_at_minute(0))].map(BrakeDecision::is_stop),
        [false, false, true]
    );
}

#[test]
fn two_violations_use_later_reset_and_stricter_key() {
    let usage = record_reports(
        &[five_hour_report(90.0, time_at_minute(60)), seven_day_report(71.0, time_at_minute(4 * MINUTES_PER_DAY))],
        time_at_minute(0),
    );
    let status = evaluate_brake(&usage, &parse_policy("budget.timezone = 'Europe/Madrid'"), time_at_minute(0));
    assert_eq!(
        (status.decision, status.config_key(), status.needs_probe),
        (stop(time_at_minute(4 * MINUTES_PER_DAY + 2)), Some("brake.hard_at"), false)
    );
    assert_eq!(
        status.to_string(),
        "The five-hour window is at 90%, which reaches brake.hard_at (82%); work resumes Fri 8 Jan 01:02 CET."
    );
    let later_status = evaluate_brake(&usage, &parse_policy(""), time_at_minute(62));
    assert_eq!(
        (later_status.decision, later_status.source, later_status.needs_probe),
        (wind_down(time_at_minute(4 * MINUTES_PER_DAY + 2)), UsageSource::Measured, false)
    );
}

#[test]
fn rejection_blocks_until_two_minutes_after_reset() {
    let usage = record_stream_event(
        json!({ "status": "rejected", "resetsAt": time_at_minute(180).timestamp(), "rateLimitType": "seven_day_opus" }),
    );
    assert_eq!(get_decision(&usage, time_at_minute(182) - TimeDelta::seconds(1)), stop(time_at_minute(182)));
    assert_eq!(get_decision(&usage, time_at_minute(182)), BrakeDecision::Go);
    let status = evaluate_brake(&usage, &parse_policy("agent.billing = 'api'"), time_at_minute(0));
    assert!(status.config_key().is_none() && status.to_string().contains("limit was reached"), "{status}");
}

#[test]
fn paid_overage_stops_immediately() {
    let status = evaluate_brake(
        &record_stream_event(json!({ "status": "allowed", "isUsingOverage": true })),
        &parse_policy(""),
        time_at_minute(0),
    );
    assert_eq!(status.decision, stop(time_at_minute(62)));
    assert!(status.to_string().contains("paid extra usage"));
}

#[test]
fn warning_rejected_overage_and_overload_are_not_limits() {
    let reset = time_at_minute(60).timestamp();
    for info in [
        json!({ "status": "allowed_warning", "resetsAt": reset }),
        json!({ "status": "allowed", "resetsAt": reset, "overageStatus": "rejected", "isUsingOverage": false }),
        json!({ "status": "rejected", "isUsingOverage": false }),
        json!("usage limit reached"),
    ] {
        assert_eq!(record_stream_event(info), AccountUsage::default());
    }
}

#[test]
fn missing_or_stale_five_hour_reading_needs_probe() {
    let get_probe_state = |usage: &AccountUsage, now| {
        let status = evaluate_brake(usage, &parse_policy(""), now);
        (status.source, status.needs_probe)
    };
    assert_eq!(
        get_probe_state(
            &record_reports(&[seven_day_report(10.0, time_at_minute(MINUTES_PER_DAY))], time_at_minute(0)),
            time_at_minute(0)
        ),
        (UsageSource::Unknown, true)
    );
    let usage = record_reports(&[five_hour_report(10.0, time_at_minute(60))], time_at_minute(0));
    let expected = [(UsageSource::Measured, false), (UsageSource::Measured, true), (UsageSource::Unknown, true)];
    assert_eq!([9, 10, 62].map(|minute| get_probe_state(&usage, time_at_minute(minute))), expected);
    assert_eq!(
        get_probe_state(
            &record_reports(&[five_hour_report(10.0, time_at_minute(1))], time_at_minute(0)),
            time_at_minute(1)
        ),
        (UsageSource::Measured, true)
    );
    assert_eq!(evaluate_brake(&usage, &parse_policy(""), time_at_minute(0)).to_string(), "Usage is under the brake.");
    assert!(
        evaluate_brake(&usage, &parse_policy(""), time_at_minute(62)).to_string().starts_with("There is no reading")
    );
}

#[test]
fn failed_probe_is_retried_after_30_minutes() {
    let mut usage = AccountUsage::default();
    usage.record_failed_probe(time_at_minute(0));
    let status = evaluate_brake(&usage, &parse_policy(""), time_at_minute(29));
    assert_eq!(
        (status.decision, status.source, status.needs_probe),
        (BrakeDecision::Go, UsageSource::Estimated, false)
    );
    assert!(status.to_string().contains("estimating: $0.00 in five hours against brake.blind_usd ($10.00)."));
    assert!(evaluate_brake(&usage, &parse_policy(""), time_at_minute(30)).needs_probe);
    assert_eq!(
        evaluate_brake(&usage, &parse_policy("brake.blind_usd = 0"), time_at_minute(1)).decision,
        stop(time_at_minute(31))
    );

    usage.record_report(&five_hour_report(10.0, time_at_minute(60)), time_at_minute(1));
    assert!(evaluate_brake(&usage, &parse_policy(""), time_at_minute(11)).needs_probe);
    usage.record_failed_probe(time_at_minute(11));
    assert_eq!(
        evaluate_brake(&usage, &parse_policy("brake.blind_usd = 0"), time_at_minute(12)).decision,
        BrakeDecision::Go
    );
}

#[test]
fn unmetered_cost_limit_stops_work_until_costs_expire() {
    let mut usage = AccountUsage::default();
    usage.record_unmetered_cost(usd(1.0), time_at_minute(0));
    usage.record_unmetered_cost(usd(7.5), time_at_minute(60));
    assert_eq!(get_decision(&usage, time_at_minute(60)), BrakeDecision::Go);
    usage.record_unmetered_cost(usd(0.1), time_at_minute(120));
    assert_eq!(get_decision(&usage, time_at_minute(120)), wind_down(time_at_minute(302)));
    usage.record_unmetered_cost(usd(1.4), time_at_minute(180));
    let estimated_status = evaluate_brake(&usage, &parse_policy(""), time_at_minute(180));
    assert_eq!(
        (estimated_status.decision, estimated_status.source, estimated_status.needs_probe),
        (stop(time_at_minute(362)), UsageSource::Estimated, true)
    );
    assert!(
        estimated_status.config_key() == Some("brake.blind_usd")
            && estimated_status.to_string().contains("estimating: $10.00"),
        "{estimated_status}"
    );
    assert_eq!(get_decision(&usage, time_at_minute(362)), BrakeDecision::Go);

    for recorded_only_policy in [parse_policy("agent.billing = 'api'"), parse_policy("").with_recorded_only()] {
        let status = evaluate_brake(&usage, &recorded_only_policy, time_at_minute(180));
        assert_eq!(
            (status.decision, status.source, status.needs_probe),
            (BrakeDecision::Go, UsageSource::Unknown, false)
        );
    }
    usage.record_report(&five_hour_report(20.0, time_at_minute(400)), time_at_minute(181));
    assert_eq!(get_decision(&usage, time_at_minute(181)), BrakeDecision::Go);
}

#[test]
fn unmetered_cost_is_added_to_last_reading() {
    let mut usage = record_reports(&[five_hour_report(29.0, time_at_minute(100))], time_at_minute(0));
    assert_eq!(get_decision(&usage, time_at_minute(1)), BrakeDecision::Go);
    usage.record_unmetered_cost(usd(5.0), time_at_minute(2));
    assert_eq!(get_decision(&usage, time_at_minute(2)), wind_down(time_at_minute(102)));
    assert!(evaluate_brake(&usage, &parse_policy(""), time_at_minute(2)).needs_probe);
    assert_eq!(
        evaluate_brake(&usage, &parse_policy("brake.brake_at = 41"), time_at_minute(2)).decision,
        wind_down(time_at_minute(304))
    );
}

proptest! {
    #![proptest_config(create_proptest_config(500))]

    #[test]
    fn decision_is_monotonic_in_usage(
        base_usage in [0.0..110.0, 0.0..110.0, 0.0..12.0],
        extra_usage in [0.0..30.0, 0.0..30.0, 0.0..3.0],
        resets in (1..300i64, 1..7 * MINUTES_PER_DAY),
        (now, pace_week, has_keep_free) in (1..400i64, any::<bool>(), any::<bool>()),
    ) {
        let hours = if has_keep_free { "'Mon 03:00-04:00'" } else { "" };
        let policy = parse_policy(&format!("brake = {{ pace_week = {pace_week}, keep_free = [{hours}] }}"));
        let decide = |[five, seven, cost]: [f64; 3]| {
            let mut usage = record_reports(&[five_hour_report(five, time_at_minute(resets.0)), seven_day_report(seven, time_at_minute(resets.1))], time_at_minute(0));
            usage.record_unmetered_cost(usd(cost), time_at_minute(1));
            evaluate_brake(&usage, &policy, time_at_minute(now)).decision
        };
        let (lower, higher) = (decide(base_usage), decide([0, 1, 2].map(|index| base_usage[index] + extra_usage[index])));
        prop_assert!(higher >= lower && higher.until() >= lower.until(), "{lower:?} then {higher:?}");
        prop_assert!(lower.until().is_none_or(|until| until > time_at_minute(now)));
    }
}
