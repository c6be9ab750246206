use std::fs;

use super::*;

#[test]
fn brake_decision_follows_thresholds_and_clears_two_minutes_after_reset() {
    let mut host = create_host();
    assert_eq!(get_usage(&host)["five_hour"], Value::Null);
    for (reply_count, (percent, decision)) in (1..).zip([(69.9, "go"), (70.0, "wind-down"), (82.0, "stop")]) {
        report_usage(&host, "live", reply_count, percent);
        let usage = get_usage(&host);
        assert_eq!((&usage["decision"], &usage["five_hour"]["percent"]), (&json!(decision), &json!(percent)));
    }
    assert_eq!(get_usage(&host)["resume_at"], format_timestamp(NOW + HOUR_SECONDS + 120));
    set_clock(&mut host, NOW + HOUR_SECONDS + 120);
    let usage = get_usage(&host);
    assert_eq!(
        [&usage["decision"], &usage["basis"], &usage["five_hour"]],
        [&json!("go"), &json!("unknown"), &Value::Null]
    );
}

#[test]
fn captured_payloads_are_parsed() {
    let cases = [
        ("both-windows", "5h 42% (56m) · 7d 18% (2d 23h) · brake: go"),
        ("five-hour-expired", "5h ? · 7d 19% (2d 23h) · brake: no reading"),
        ("limit-hit", "5h 100% (0s) · 7d 20% (2d 23h) · brake: stop for 4"),
        ("apikey", "5h ? · 7d ? · brake: no reading"),
        ("before-first-reply", "5h ? · 7d ? · brake: no reading"),
    ];
    for (name, expected_line) in cases {
        let mut host = create_host();
        host.set_env("NO_COLOR", "1");
        let stdout = host
            .run_with_stdin("loop-hook statusline", load_capture(&format!("statusline-{name}")).to_string())
            .assert_success()
            .stdout;
        assert!(stdout.starts_with(expected_line) && stdout.lines().count() == 1, "{name}: {stdout}");
    }
}

#[test]
fn stale_reading_does_not_release_brake_but_new_reply_does() {
    let host = create_host();
    report_usage(&host, "live", 1, 85);
    for _ in 0..2 {
        assert!(report_usage(&host, "idle", 1, 40).stdout.contains("85%"));
    }
    report_usage(&host, "idle", 2, 40);
    report_usage(&host, "live", 1, 85);
    assert_eq!(get_usage(&host)["five_hour"]["percent"], 40.0);
}

#[test]
fn invalid_input_keeps_last_reading_and_prints_status() {
    let host = create_host();
    report_usage(&host, "live", 1, 75);
    for (reply_count, percent) in (2..).zip([json!(null), json!(-1), json!("12"), json!({})]) {
        report_usage(&host, "live", reply_count, percent);
    }
    for input in ["", "null", "{", "[1]", "{\"rate_limits\":7,\"cost\":[]}"] {
        assert!(host.run_with_stdin("loop-hook statusline", input).assert_success().stdout.contains("75%"), "{input}");
    }
}

#[test]
fn invalid_config_is_reported_and_reading_is_recorded() {
    let host = create_host();
    host.write_config("[brake]\nkeep_free = [\"Mon-Fri 9-5\"]\n");
    assert!(report_usage(&host, "live", 1, 75).stdout.contains("line 2: brake.keep_free[0]"));
    assert_eq!(host.run("loop usage").exit_code, Some(2));
    host.write_config("[brake]\nkeep_free = [\"Mon-Fri 09:00-18:00\"]\n");
    assert_eq!(get_usage(&host)["five_hour"]["brake_at"], json!({ "percent": 30.0, "key": "brake.keep_free_at" }));
}

#[test]
fn concurrent_writers_lose_no_reading() {
    let host = &create_host();
    std::thread::scope(|scope| {
        for writer in 0..12 {
            scope.spawn(move || {
                let mut payload = build_status_payload(host, &format!("session-{writer}"), 1, 40 + writer);
                payload["rate_limits"]["seven_day"]["used_percentage"] = (60 - writer).into();
                host.run_with_stdin("loop-hook statusline", payload.to_string()).assert_success();
            });
        }
    });
    let usage = get_usage(host);
    assert_eq!([&usage["five_hour"]["percent"], &usage["seven_day"]["percent"]], [51.0, 60.0]);
}

#[test]
fn each_login_has_separate_usage_record() {
    let mut host = create_host();
    report_usage(&host, "personal", 1, 90);
    host.set_env("CLAUDE_CONFIG_DIR", host.path("home/.claude-work"));
    assert_eq!(get_usage(&host)["five_hour"], Value::Null);
    host.set_env("CLAUDE_CONFIG_DIR", host.path("home/.claude/"));
    assert_eq!(get_usage(&host)["decision"], "stop");
}

#[test]
fn corrupt_record_is_replaced_and_newer_version_is_preserved() {
    let host = create_host();
    let record = host.write_file(host.loop_home().join("account/usage.jsonl"), "{\"vers");
    assert_eq!(get_usage(&host)["basis"], "unknown");
    report_usage(&host, "live", 1, 75);
    assert_eq!(get_usage(&host)["decision"], "wind-down");

    fs::write(&record, "{\"version\":2}").unwrap();
    assert!(report_usage(&host, "live", 2, 76).stdout.contains("newer loop-tick"));
    assert_eq!(host.run("loop usage --forget").exit_code, Some(2));
    assert_eq!(fs::read_to_string(record).unwrap(), "{\"version\":2}");
}

#[test]
fn partial_write_loses_no_reading_and_record_is_compacted() {
    let host = create_host();
    report_usage(&host, "live", 1, 75);
    let record = host.loop_home().join("account/usage.jsonl");
    fs::write(&record, fs::read_to_string(&record).unwrap().repeat(100) + "{\"vers").unwrap();
    assert_eq!(get_usage(&host)["decision"], "wind-down");
    assert!(report_usage(&host, "idle", 1, 40).stdout.contains("75%"));
    fs::write(&record, fs::read_to_string(&record).unwrap().repeat(100)).unwrap();
    report_usage(&host, "live", 2, 76);
    assert_eq!(fs::read_to_string(record).unwrap().lines().count(), 1);
}

#[test]
fn usage_command_shows_bars_reason_and_raw_fields_until_forget() {
    let host = create_host();
    host.write_config("[budget]\ntimezone = \"Europe/Madrid\"\n");
    report_usage(&host, "live", 1, 75);
    let panel = host.run("loop usage").assert_success().stdout;
    assert!(panel.contains("five-hour  ██████████████████░░░░░░   75%  resets Mon 4 Jan 20:00 CET"), "{panel}");
    assert!(panel.contains("reaches brake.brake_at (70%); work resumes Mon 4 Jan 20:02 CET."), "{panel}");
    let fields = host.run("loop usage --discover").assert_success().stdout;
    assert!(fields.contains("rate_limits.seven_day.used_percentage = 18.3"), "{fields}");
    assert_eq!(host.run("loop usage --forget --json").assert_success().parse_json()["five_hour"], Value::Null);
}

#[test]
fn impossible_percentage_is_unknown_and_keeps_the_last_reading() {
    let host = create_host();
    report_usage(&host, SESSION, 1, NOW);
    let usage = get_usage(&host);
    assert_eq!((&usage["decision"], &usage["five_hour"]), (&json!("go"), &Value::Null));

    report_usage(&host, SESSION, 2, 104);
    report_usage(&host, SESSION, 3, NOW);
    assert_eq!(get_usage(&host)["five_hour"]["percent"], 104.0);
}
