use serde_json::json;

use crate::support::simulator_fixture::SimulatorFixture;

#[test]
fn expiry_opens_one_tracking_issue_and_arming_closes_it() {
    let fixture = SimulatorFixture::new_armed("");
    fixture.queue_issue("Add a thing", "");
    fixture.set_now("2027-03-08T10:05:00Z");

    assert_eq!(fixture.run_eight_concurrent_ticks(), ["action=none reason=expired"; 8]);
    assert_eq!(fixture.get_tracking_issues().len(), 1);
    assert_eq!(fixture.get_tracking_issues()[0]["title"], "Loop disarmed: stop-after expired");

    fixture.run("loop arm").assert_success();
    assert_eq!(fixture.get_tracking_issues()[0]["state"], "closed");
    assert_eq!(fixture.run_tick(), "action=advance issue=1");
}

#[test]
fn daily_limit_is_reported_once_per_day_without_further_writes() {
    let fixture = SimulatorFixture::new_armed("[budget]\ndaily_action_ceiling = 1");
    fixture.queue_issue("Add a thing", "");
    let exhaust_daily_limit = || {
        assert_eq!(fixture.run_tick(), "action=advance issue=1");
        fixture.run("loop finish 1 --failed").assert_success();
        assert_eq!(fixture.run_tick(), "action=none reason=daily-ceiling");
    };
    exhaust_daily_limit();
    let run_hundred_ticks =
        || (0..100).for_each(|_| assert_eq!(fixture.run_tick(), "action=none reason=daily-ceiling"));
    assert_eq!(fixture.measure_api_usage(run_hundred_ticks), (100, 200, 0));

    fixture.set_now("2027-03-02T00:01:00Z");
    exhaust_daily_limit();
    assert_eq!((fixture.get_tracking_issues().len(), fixture.get_comments(2).len()), (1, 1));

    fixture.call_repo_api("owner", "PATCH issues/2", json!({ "state": "closed" }));
    fixture.set_now("2027-03-03T00:01:00Z");
    exhaust_daily_limit();
    assert_eq!((fixture.get_tracking_issues().len(), fixture.get_comments(2).len()), (2, 1));
}

#[test]
fn exhausted_issue_escalates_and_only_write_access_resets_it() {
    let fixture = SimulatorFixture::new_armed("[budget]\nper_issue_attempts = 1");
    let (exhausted_issue, next_issue) = (fixture.queue_issue("Stuck", ""), fixture.queue_issue("Next", ""));
    fixture.run_tick();
    fixture.run("loop finish 1 --failed").assert_success();

    assert_eq!(fixture.run_tick(), format!("action=advance issue={next_issue}"));
    assert_eq!(fixture.fetch_item(exhausted_issue)["labels"], json!(["planned", "needs-human"]));
    fixture.call_repo_api("owner", "PATCH issues/2", json!({ "state": "closed" }));
    fixture.run("loop finish 2").assert_success();

    fixture.call_repo_api("review-bot[bot]", "DELETE issues/1/labels/needs-human", json!(null));
    assert_eq!(fixture.run_tick(), "action=none reason=attempt-budget");
    assert_eq!(fixture.get_comments(exhausted_issue).len(), 1);

    fixture.call_repo_api("maintainer", "POST issues/1/labels", json!({ "labels": ["needs-human"] }));
    fixture.call_repo_api("maintainer", "DELETE issues/1/labels/needs-human", json!(null));
    assert_eq!(fixture.run_tick(), "action=advance issue=1");
    assert_eq!(fixture.get_status()["issues"][0]["attempts"], 1);
}

#[test]
fn concurrent_ticks_dispatch_one_job() {
    let fixture = SimulatorFixture::new_armed("");
    fixture.queue_issue("One", "");
    fixture.queue_issue("Two", "");

    let verdicts = fixture.run_eight_concurrent_ticks();

    assert_eq!(verdicts[0], "action=advance issue=1");
    assert_eq!(verdicts[1..], ["action=none reason=in-flight"; 7]);
    assert_eq!(fixture.get_status()["today"]["actions"], 1);
}
