//! Workflow runs, re-runs, check details and merge queue events.

use serde_json::{Value, json};

use crate::support::{assertions::assert_contains, simulator_fixture::SimulatorFixture};

const WAITING: &str = "action=none reason=waiting";

/// Pull request 2 is open for issue 1, and approved.
fn create_approved_fixture(extra_toml: &str) -> SimulatorFixture {
    let fixture = SimulatorFixture::new_armed(&format!("[merge]\nenabled = true\n{extra_toml}"));
    fixture.create_pull_request(fixture.queue_issue("Add a thing", ""));
    fixture.call_repo_api("maintainer", "POST pulls/2/reviews", json!({ "event": "APPROVE" }));
    fixture
}

fn set_check(fixture: &SimulatorFixture, name: &str, mut fields: Value) {
    (fields["pr"], fields["name"]) = (json!(2), json!(name));
    fixture.call_control_api("check", fields);
}

fn tick_and_check_merged(fixture: &SimulatorFixture) -> bool {
    assert_eq!(fixture.run_tick(), WAITING);
    fixture.fetch_item(2)["merged"] == true
}

fn get_run_attempt(fixture: &SimulatorFixture) -> Value {
    fixture.fetch_item(2)["workflow_runs"][0]["attempt"].clone()
}

#[test]
fn workflow_run_without_jobs_holds_merge_and_queued_app_suite_does_not() {
    for token in ["token-loop-bot", "pat-loop-bot"] {
        let mut fixture = create_approved_fixture("");
        fixture.host.set_env("GH_TOKEN", token);
        set_check(&fixture, "test", json!({}));
        fixture.call_control_api("workflow-run", json!({ "pr": 2, "app": "review-bot[bot]" }));
        for (day, status) in (2..).zip(["queued", "action_required", "startup_failure"]) {
            fixture.call_control_api("workflow-run", json!({ "pr": 2, "workflow": "slow", "status": status }));
            assert!(!tick_and_check_merged(&fixture), "{token} {status}");
            assert_eq!(fixture.measure_api_usage(|| drop(fixture.run_tick())), (1, 2, 0));
            fixture.set_now(&format!("2027-03-0{day}T10:00:00Z"));
        }
        set_check(&fixture, "slow", json!({ "workflow": "slow" }));
        assert!(tick_and_check_merged(&fixture), "{token}");
    }
}

#[test]
fn failed_job_behind_skipped_job_of_same_name_is_rerun_and_then_merges() {
    let fixture = create_approved_fixture("");
    set_check(&fixture, "test", json!({ "conclusion": "failure" }));
    set_check(&fixture, "test", json!({ "conclusion": "skipped", "duplicate": true }));
    assert!(!tick_and_check_merged(&fixture) && !tick_and_check_merged(&fixture));
    set_check(&fixture, "test", json!({}));
    assert_eq!((tick_and_check_merged(&fixture), get_run_attempt(&fixture)), (true, json!(2)));
}

#[test]
fn red_rollup_without_visible_failure_holds_merge() {
    for token in ["token-loop-bot", "pat-loop-bot"] {
        let mut fixture = create_approved_fixture("");
        fixture.host.set_env("GH_TOKEN", token);
        set_check(&fixture, "analysis", json!({ "app": "review-bot[bot]", "conclusion": "failure" }));
        set_check(&fixture, "analysis", json!({ "app": "review-bot[bot]", "duplicate": true }));
        assert!(!tick_and_check_merged(&fixture), "{token}");
    }
}

#[test]
fn passing_check_does_not_hide_failed_check_of_another_app() {
    let fixture = create_approved_fixture("");
    set_check(&fixture, "analysis", json!({ "app": "review-bot[bot]", "conclusion": "failure" }));
    set_check(&fixture, "analysis", json!({ "app": "dependabot[bot]" }));
    assert_eq!(fixture.run_tick(), "action=ci-fix pr=2");
}

#[test]
fn forbidden_rerun_falls_back_to_ci_fix() {
    let fixture = create_approved_fixture("");
    fixture.call_control_api("repo", json!({ "actions_write": false }));
    set_check(&fixture, "test", json!({ "conclusion": "failure" }));
    assert_eq!([fixture.run_tick(), fixture.run_tick()], [WAITING, "action=ci-fix pr=2"]);
    assert_eq!(get_run_attempt(&fixture), 1);
}

#[test]
fn job_without_steps_is_reported_and_rerun_on_command() {
    let fixture = create_approved_fixture("[ci]\nreruns = 0");
    set_check(&fixture, "test", json!({ "conclusion": "failure", "steps": [] }));
    assert!(!tick_and_check_merged(&fixture));
    assert_contains(&fixture.get_comments(2)[0], "check `test` never started");
    fixture.add_comment("owner", 2, "/loop rerun");
    assert_eq!((tick_and_check_merged(&fixture), get_run_attempt(&fixture)), (false, json!(2)));
}

#[test]
fn job_that_awaits_environment_is_listed_in_report() {
    let fixture = create_approved_fixture("");
    set_check(&fixture, "deploy", json!({ "status": "waiting" }));
    assert!(!tick_and_check_merged(&fixture));
    let report = fixture.run("loop report --json").assert_success().parse_json();
    assert_contains(report["needs_you"].to_string(), "awaits the approval of its environment");
}

#[test]
fn ci_fix_prompt_has_details_of_jobs_check_runs_and_statuses() {
    let fixture = SimulatorFixture::with_simulated_agent("echo fixed >> a.txt", "[ci]\nreruns = 0");
    fixture.create_pull_request(1);
    let annotations = json!([{ "path": "a.txt", "start_line": 7, "message": "exceeded the maximum execution time" }]);
    let steps = json!(["Install", "Unit tests"]);
    set_check(
        &fixture,
        "test",
        json!({ "conclusion": "cancelled", "log": "LOG", "steps": steps, "annotations": annotations }),
    );
    let (check_url, status_url) = (format!("{}/analysis", fixture.url), format!("{}/build", fixture.url));
    set_check(
        &fixture,
        "analysis",
        json!({ "app": "review-bot[bot]", "conclusion": "failure", "summary": "SUMMARY", "details_url": check_url }),
    );
    let route = format!("POST statuses/{}", fixture.fetch_item(2)["head_sha"].as_str().unwrap());
    fixture.call_repo_api("owner", &route, json!({ "context": "build", "state": "failure", "target_url": status_url }));

    assert_eq!(fixture.run_full_tick(), "action=ci-fix pr=2");

    let prompt = fixture.host.read_scratch_file("prompt");
    for expected in ["LOG", "failed is `Unit tests`", "a.txt:7: failure: exceeded", "SUMMARY", &check_url, &status_url]
    {
        assert_contains(&prompt, expected);
    }
}

#[test]
fn merge_queue_entries_are_limited_by_who_removed_them() {
    let removals = [
        (json!({ "pr": 2, "reason": "failed_checks" }), 2),
        (json!({ "pr": 2, "reason": "manual", "actor": "maintainer" }), 1),
    ];
    for (removal, expected_entry_count) in removals {
        let fixture = create_approved_fixture("");
        fixture.call_control_api("repo", json!({ "merge_queue": true }));
        set_check(&fixture, "test", json!({}));
        let mut entry_count = 0;
        for hour in 11..15 {
            fixture.set_now(&format!("2027-03-01T{hour}:00:00Z"));
            fixture.run_tick();
            if fixture.fetch_item(2)["queued"] == true {
                entry_count += 1;
                fixture.call_control_api("dequeue", removal.clone());
            }
        }
        assert_eq!(entry_count, expected_entry_count);
    }
}
