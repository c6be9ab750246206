use proptest::prelude::*;

use super::*;
use crate::domain::config::WeeklyTimeRange;

/// Returns true if 30% usage winds down a five-hour window that resets at `resets_at`, with `time_range` in
/// `keep_free`.
fn is_keep_free_applied(time_range: &str, resets_at: &str) -> bool {
    let policy = parse_policy(&format!(
        "budget.timezone = 'Europe/Madrid'\nbrake.keep_free = ['Wed 12:00-12:01', '{time_range}']"
    ));
    let (resets_at, now) = (parse_time(resets_at), parse_time(resets_at) - TimeDelta::hours(1));
    let status = evaluate_brake(&record_reports(&[five_hour_report(30.0, resets_at)], now), &policy, now);
    status.config_key() == Some("brake.keep_free_at") && status.decision == wind_down(resets_at + RESET_MARGIN)
}

#[test]
fn window_overlapping_keep_free_uses_lower_threshold() {
    let overlaps_office_hours = |resets_at| is_keep_free_applied("Mon-Fri 09:00-18:00", resets_at);
    assert!(!overlaps_office_hours("2027-01-04T09:00:00+01:00") && overlaps_office_hours("2027-01-04T09:00:01+01:00"));
    assert!(overlaps_office_hours("2027-01-08T22:59:00+01:00") && !overlaps_office_hours("2027-01-08T23:00:00+01:00"));
    assert!(!overlaps_office_hours("2027-01-09T12:00:00+01:00"));
}

#[test]
fn keep_free_handles_daylight_saving_transitions() {
    assert!(
        !is_keep_free_applied("Sun 09:00-12:00", "2027-03-28T07:00:00Z")
            && is_keep_free_applied("Sun 09:00-12:00", "2027-03-28T07:01:00Z")
    );
    assert!(
        !is_keep_free_applied("Sun 09:00-12:00", "2027-10-31T08:00:00Z")
            && is_keep_free_applied("Sun 09:00-12:00", "2027-10-31T08:01:00Z")
    );
    // Local time 02:30 is skipped in March and occurs twice in October.
    assert!(is_keep_free_applied("Sun 02:30-04:00", "2027-03-28T01:01:00Z"));
    assert!(is_keep_free_applied("Sun 02:00-02:30", "2027-10-31T06:15:00Z"));
}

#[test]
fn keep_free_never_raises_threshold_and_applies_to_estimates() {
    let get_threshold_key =
        |toml| parse_policy(toml).compute_threshold(UsageWindow::FiveHour, time_at_minute(60), time_at_minute(0)).key;
    assert_eq!(get_threshold_key("brake = { keep_free = ['Mon'], keep_free_at = 70 }"), "brake.brake_at");
    let mut usage = AccountUsage::default();
    usage.record_unmetered_cost(usd(4.0), time_at_minute(0));
    assert_eq!(
        evaluate_brake(&usage, &parse_policy("brake.keep_free = ['04:00-05:00']"), time_at_minute(0)).decision,
        wind_down(time_at_minute(302))
    );
}

#[test]
fn pace_week_raises_threshold_by_one_seventh_per_day() {
    let decide = |used_percent, now| {
        evaluate_brake(
            &record_reports(
                &[seven_day_report(used_percent, time_at_minute(7 * MINUTES_PER_DAY))],
                time_at_minute(now),
            ),
            &parse_policy("brake.pace_week = true"),
            time_at_minute(now),
        )
        .decision
    };
    assert_eq!(
        [decide(9.9, 0), decide(10.0, MINUTES_PER_DAY - 1), decide(10.0, MINUTES_PER_DAY)],
        [BrakeDecision::Go, wind_down(time_at_minute(MINUTES_PER_DAY)), BrakeDecision::Go]
    );
    assert_eq!(
        [decide(35.0, MINUTES_PER_DAY), decide(69.9, 5 * MINUTES_PER_DAY)],
        [wind_down(time_at_minute(3 * MINUTES_PER_DAY)), wind_down(time_at_minute(6 * MINUTES_PER_DAY))]
    );
    assert_eq!(
        [decide(69.9, 6 * MINUTES_PER_DAY), decide(70.0, 0)],
        [BrakeDecision::Go, wind_down(time_at_minute(7 * MINUTES_PER_DAY + 2))]
    );
    assert_eq!(decide(9.9, -2 * MINUTES_PER_DAY), BrakeDecision::Go);
}

#[test]
fn api_billing_does_not_exempt_interactive_session() {
    let get_session_metering = |toml| parse_policy(toml).for_session().metering;
    assert_eq!(
        [get_session_metering(""), get_session_metering("agent.billing = 'api'")],
        [Metering::Full, Metering::RecordedOnly]
    );
}

#[test]
fn policy_round_trips_through_json() {
    let policy = parse_policy("budget.timezone = 'Asia/Tokyo'\nbrake.keep_free = ['Sat,Sun']");
    assert_eq!(serde_json::from_value::<BrakePolicy>(serde_json::to_value(&policy).unwrap()).unwrap(), policy);
}

/// Returns the hours of the week, counted from Monday 00:00, that `entry` covers.
fn list_covered_hours(entry: &str) -> Result<Vec<i64>, String> {
    let time_range: WeeklyTimeRange = entry.parse()?;
    Ok((0..7 * 24).filter(|hour| time_range.contains(time_at_minute(hour * 60).naive_utc())).collect())
}

#[test]
fn time_range_parses_common_formats() {
    for entry in ["Mon-Tue 09:00-11:00", " monday – TUESDAY  9:00 – 11:00 ", "Mon, Tue, 9-11"] {
        assert_eq!(list_covered_hours(entry), Ok(vec![9, 10, 33, 34]), "{entry}");
    }
    assert_eq!(list_covered_hours("Sun-Mon 23:00-01:00"), Ok(vec![0, 23, 24, 167]));
    assert_eq!(list_covered_hours("Sat,Sun"), Ok((120..168).collect()));
    assert_eq!(list_covered_hours("00:00-24:00").unwrap().len(), 168);
    for entry in [
        "",
        "Mon 9-5",
        "Mon 9:00-5:00",
        "Mon 09:00",
        "Funday",
        "9am-5pm",
        "09:60-11:00",
        "1-25",
        "9-9",
        &"Mon,".repeat(51),
    ] {
        assert!(list_covered_hours(entry).is_err(), "{entry}");
    }
}

proptest! {
    #![proptest_config(create_proptest_config(1000))]

    #[test]
    fn time_range_round_trips_or_fails_with_example(entry in "(Mon|sun|[-–, :é+]|[0-9]{1,3}|.){0,8}") {
        match entry.parse::<WeeklyTimeRange>() {
            Ok(time_range) => prop_assert_eq!(time_range.to_string().parse(), Ok(time_range)),
            Err(message) => prop_assert!(message.contains("Mon-Fri 09:00-18:00")),
        }
    }
}
