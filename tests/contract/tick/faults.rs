use serde_json::json;

use crate::support::simulator_fixture::SimulatorFixture;

#[test]
fn comment_and_issue_with_lost_responses_are_created_once() {
    let fixture = SimulatorFixture::new_armed("[budget]\nper_issue_attempts = 1\ndaily_action_ceiling = 1");
    fixture.queue_issue("Stuck", "");
    fixture.run_tick();
    fixture.run("loop finish 1 --failed").assert_success();
    (0..150).for_each(|_| fixture.add_comment("outsider", 1, "Any news?"));
    let build_lost_response_fault =
        |path| json!({ "method": "POST", "path": path, "effect": { "apply": true, "status": 502 } });
    fixture.call_control_api(
        "faults",
        json!([build_lost_response_fault("/comments$"), build_lost_response_fault("/issues$")]),
    );

    for time in ["01T10:01", "01T10:02", "01T10:10", "01T10:20"] {
        fixture.set_now(&format!("2027-03-{time}:00Z"));
        assert_eq!(
            fixture.create_host().run("loop-tick --no-dispatch").assert_success().stdout,
            "action=none reason=daily-ceiling\n"
        );
    }

    assert_eq!((fixture.get_comments(1).len(), fixture.get_tracking_issues().len()), (151, 1));
    assert_eq!(fixture.measure_api_usage(|| drop(fixture.run_tick())), (1, 2, 0));
}

#[test]
fn dispatch_requires_committed_state_write() {
    let fixture = SimulatorFixture::new_armed("");
    fixture.queue_issue("Add a thing", "");
    fixture.call_control_api("faults", json!([{ "body": "createCommitOnBranch", "effect": { "status": 502 } }]));
    let failed_output = fixture.run("loop-tick --no-dispatch");
    assert_eq!(
        (failed_output.exit_code, failed_output.stdout.as_str()),
        (Some(1), "action=none reason=github-unavailable\n")
    );

    fixture.call_control_api("faults", json!([{ "body": "createCommitOnBranch", "effect": "drop" }]));
    assert_eq!(fixture.run_tick(), "action=advance issue=1");
    assert_eq!(fixture.get_status()["today"]["actions"], 1);
}

#[test]
fn outage_is_not_reported_as_idle_and_rate_limit_suppresses_requests() {
    let fixture = SimulatorFixture::new_armed("");
    let get_verdict_with_fault = |effect| {
        fixture.call_control_api("faults", json!([{ "effect": effect, "times": null }]));
        let output = fixture.run("loop-tick --no-dispatch");
        assert_eq!(output.exit_code, Some(1));
        output.stdout
    };
    for effect in [json!({ "status": 502 }), json!({ "graphql_error": "INTERNAL" }), json!("drop")] {
        assert_eq!(get_verdict_with_fault(effect), "action=none reason=github-unavailable\n");
    }
    assert_eq!(get_verdict_with_fault(json!({ "status": 401 })), "action=none reason=unauthorized\n");
    let rate_limit_fault = json!({ "status": 403, "headers": { "retry-after": "600" } });
    assert_eq!(get_verdict_with_fault(rate_limit_fault.clone()), "action=none reason=rate-limited\n");
    assert_eq!(
        fixture
            .measure_api_usage(|| assert_eq!(
                get_verdict_with_fault(rate_limit_fault),
                "action=none reason=rate-limited\n"
            ))
            .0,
        0
    );
}

#[test]
fn corrupt_or_deleted_state_dispatches_nothing() {
    let fixture = SimulatorFixture::new_armed("");
    fixture.queue_issue("Add a thing", "");
    for text in [json!("{\"version\":1,\"seq"), json!("null"), json!("{\"version\":3}"), json!(null)] {
        fixture.call_control_api("commit", json!({ "branch": "loop-state", "files": { "state.json": text } }));
        let (_, _, writes) = fixture.measure_api_usage(|| {
            let output = fixture.run("loop-tick --no-dispatch");
            assert_eq!((output.exit_code, output.stdout.as_str()), (Some(1), "action=none reason=state-unreadable\n"));
            assert!(output.stderr.contains("git log origin/loop-state"), "{}", output.stderr);
            assert_eq!(fixture.run("loop arm").exit_code, Some(1));
        });
        assert_eq!(writes, 0);
    }
    fixture.call_repo_api("owner", "DELETE git/refs/heads/loop-state", json!(null));
    assert_eq!(fixture.run_tick(), "action=none reason=not-armed");
}
