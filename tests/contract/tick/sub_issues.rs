use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::{assertions::assert_contains, simulator_fixture::SimulatorFixture};

const SPLIT_SCRIPT: &str = r#"
if [ "$LOOP_ACTION" = plan ]; then
  echo '{"body": "TWO_STEPS", "subtasks": [{"title": "Schema"}, {"title": "API", "after": [0]}]}' > "$LOOP_RESULT_FILE"
else
  echo hello > a.txt
fi"#;

fn list_issue_numbers(fixture: &SimulatorFixture, path: &str) -> Vec<u64> {
    let issues = fixture.call_repo_api("owner", &format!("GET {path}"), Value::Null);
    issues.as_array().unwrap().iter().map(|issue| issue["number"].as_u64().unwrap()).collect()
}

#[test]
fn subtasks_become_linked_sub_issues_once_despite_lost_responses() {
    let fixture = SimulatorFixture::with_simulated_agent(SPLIT_SCRIPT, "");
    fixture.add_comment("owner", 1, "/loop plan");
    assert_eq!(fixture.run_full_tick(), "action=plan issue=1");
    fixture.add_comment("owner", 1, "/loop go");
    let build_fault = |path| json!({ "method": "POST", "path": path, "effect": { "apply": true, "status": 502 } });
    fixture.call_control_api("faults", json!(["/issues$", "/sub_issues$", "/blocked_by$"].map(build_fault)));

    for minutes in [0, 3, 6, 9] {
        fixture.set_now(&(Utc::now() + TimeDelta::minutes(minutes)).to_rfc3339_opts(SecondsFormat::Secs, true));
        assert_eq!(fixture.run_full_tick(), "action=none reason=waiting");
    }
    assert_eq!(list_issue_numbers(&fixture, "issues?direction=asc"), [1, 2, 3]);
    assert_eq!(list_issue_numbers(&fixture, "issues/1/sub_issues"), [2, 3]);
    assert_eq!(list_issue_numbers(&fixture, "issues/3/dependencies/blocked_by"), [2]);

    assert_eq!(fixture.run_full_tick(), "action=advance issue=2");
    assert_contains(fixture.host.read_scratch_file("prompt"), "Say hello.");
    assert_contains(fixture.host.read_scratch_file("prompt"), "TWO_STEPS");
    assert_eq!(fixture.run_full_tick(), "action=none reason=waiting");
    assert_eq!(fixture.measure_api_usage(|| drop(fixture.run_tick())).0, 1);
}

#[test]
fn plan_edited_after_go_is_not_approved() {
    let fixture = SimulatorFixture::with_simulated_agent("echo FIRST_PLAN", "");
    fixture.add_comment("owner", 1, "/loop plan");
    assert_eq!(fixture.run_full_tick(), "action=plan issue=1");
    fixture.add_comment("owner", 1, "/loop go");
    let comment = &fixture.call_repo_api("owner", "GET issues/1/comments", Value::Null)[1];
    let body = comment["body"].as_str().unwrap().replace("FIRST_PLAN", "OTHER_PLAN");
    fixture.call_repo_api("owner", &format!("PATCH issues/comments/{}", comment["id"]), json!({ "body": body }));
    assert_eq!(fixture.run_full_tick(), "action=none reason=waiting");
    assert_contains(fixture.get_comments(1).pop().unwrap(), "was edited");
}
