//! Base branches, the `[pull]` table, and the report of a merge.

use serde_json::json;

use crate::support::{assertions::assert_contains, simulator_fixture::SimulatorFixture};

const WAITING: &str = "action=none reason=waiting";

/// Returns the new commit.
fn create_branch(fixture: &SimulatorFixture, branch: &str) -> serde_json::Value {
    fixture.call_control_api("commit", json!({ "branch": branch, "files": { "base.txt": branch } }))["sha"].clone()
}

#[test]
fn merge_into_configured_base_is_reported_and_closes_issue() {
    let config = "[queue]\nbase = 'develop'\n[merge]\nenabled = true";
    let fixture = SimulatorFixture::with_simulated_agent("cp base.txt copy.txt", config);
    create_branch(&fixture, "develop");
    assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
    assert_eq!(fixture.read_issue_file(1, "copy.txt"), "develop");
    assert_eq!(fixture.fetch_item(2)["base"], "develop");
    fixture.report_check(2, "success", "");
    fixture.call_repo_api("maintainer", "POST pulls/2/reviews", json!({ "event": "APPROVE" }));
    assert_eq!(fixture.run("loop-tick --json").assert_success().parse_json()["why"], "#1: merged #2");
    for expected_state in ["open", "closed"] {
        assert_eq!(fixture.fetch_item(1)["state"], expected_state);
        let explanation = fixture.run("loop why 1 --json").assert_success().parse_json();
        assert_contains(explanation["why"].as_str().unwrap(), "its pull request #2 was merged");
        fixture.run_full_tick();
    }
}

#[test]
fn red_labelled_base_starts_no_ci_fix_and_idle_tick_is_one_request() {
    let fixture = SimulatorFixture::with_simulated_agent("cp base.txt copy.txt", "[ci]\nreruns = 0");
    let base_head = create_branch(&fixture, "release/1.x");
    fixture.call_repo_api("maintainer", "POST issues/1/labels", json!({ "labels": ["base:release/1.x"] }));
    assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
    assert_eq!(fixture.fetch_item(2)["base"], "release/1.x");
    fixture.call_control_api("check", json!({ "sha": base_head, "name": "test", "conclusion": "failure" }));
    fixture.call_control_api("check", json!({ "pr": 2, "name": "test", "conclusion": "failure" }));
    assert_eq!(fixture.run_tick(), WAITING);
    assert_eq!(fixture.measure_api_usage(|| assert_eq!(fixture.run_tick(), WAITING)), (1, 2, 0));
}

#[test]
fn base_label_with_special_characters_names_missing_branch() {
    let fixture = SimulatorFixture::with_simulated_agent("true", "");
    fixture.call_repo_api("maintainer", "POST issues/1/labels", json!({ "labels": [r#"base:"next" \ #1"#] }));
    assert_eq!(fixture.run_tick(), WAITING);
    assert_contains(fixture.get_status().to_string(), "is not a branch");
    assert_eq!(fixture.measure_api_usage(|| assert_eq!(fixture.run_tick(), WAITING)), (1, 2, 0));
}

#[test]
fn pull_settings_are_applied_despite_invalid_reviewer() {
    let config = "[pull]\nlabels = ['automated']\nreviewers = ['outsider', 'maintainer']\ndraft = true";
    let fixture = SimulatorFixture::with_simulated_agent("echo hello > a.txt", config);
    assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
    fixture.report_check(2, "success", "");
    assert_eq!(fixture.run_tick(), WAITING);
    let pull_request = fixture.fetch_item(2);
    assert_eq!(
        [&pull_request["labels"], &pull_request["requested_reviewers"], &pull_request["draft"]],
        [&json!(["automated"]), &json!(["maintainer"]), &json!(true)]
    );
    assert_contains(fixture.get_status().to_string(), "the request for a review of #2 by outsider");
}
