//! Smaller pages, unreadable items, renames and rate limits.

use serde_json::{Value, json};

use crate::support::{host::find_program, simulator_fixture::SimulatorFixture};

#[test]
fn page_that_times_out_is_requested_smaller() {
    let fixture = SimulatorFixture::new_armed("[queue]\nmax_open_prs = 100");
    let issues = vec![json!({ "labels": ["planned"] }); 21];
    let pulls: Vec<Value> = (1..=20).map(|issue| json!({ "branch": format!("loop/issue-{issue}") })).collect();
    fixture.call_control_api("seed", json!({ "issues": issues, "pulls": pulls }));
    fixture.call_control_api("repo", json!({ "max_page_size": 6 }));
    assert_eq!(fixture.run_tick(), "action=advance issue=21");
}

#[test]
fn unreadable_issue_and_pull_request_are_skipped() {
    let fixture = SimulatorFixture::new_armed("");
    let issues = ["First", "Second", "Third", "Fourth"].map(|title| fixture.queue_issue(title, ""));
    let prs = [issues[0], issues[1]].map(|issue| fixture.create_pull_request(issue));
    fixture.call_control_api("repo", json!({ "broken_items": [prs[1], issues[2]] }));
    let output = fixture.run("loop-tick --no-dispatch").assert_success();
    assert_eq!(output.stdout, format!("action=advance issue={}\n", issues[3]));
    let is_skipped = |number| output.stderr.contains(&format!("#{number} is skipped"));
    assert_eq!([prs[0], prs[1], issues[2]].map(is_skipped), [false, true, true], "{}", output.stderr);
}

#[test]
fn expiry_notice_is_filed_although_no_issue_can_be_read() {
    let fixture = SimulatorFixture::new_armed("");
    let issues = ["First", "Second", "Third"].map(|title| fixture.queue_issue(title, ""));
    fixture.call_control_api("repo", json!({ "broken_items": issues }));
    fixture.set_now("2027-03-09T10:00:00Z");
    assert_eq!([fixture.run_tick(), fixture.run_tick()], ["action=none reason=expired"; 2]);
    assert_eq!(fixture.get_tracking_issues().len(), 1);
}

#[test]
fn branches_are_listed_directly_under_refs_heads() {
    let fixture = SimulatorFixture::new_armed("");
    let pr = fixture.create_pull_request(fixture.queue_issue("Add a thing", ""));
    fixture.call_control_api("seed", json!({ "pulls": [{ "branch": "backup/loop/issue-9" }] }));
    let fault = json!({ "body": r#""refPrefix":"refs/heads/[^"]"#, "times": null, "effect": { "status": 502 } });
    fixture.call_control_api("faults", json!([fault]));
    let plan = fixture.run("loop-tick --dry-run --json").assert_success().parse_json();
    assert!(plan.to_string().contains(&format!("\"pr\":{pr}")) && !plan.to_string().contains("\"issue\":9"), "{plan}");
}

#[test]
fn app_publishes_to_renamed_repository() {
    let mut fixture = SimulatorFixture::with_simulated_agent("echo hello > a.txt", "");
    let command = format!("{} genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:2048", find_program("openssl").display());
    let key = fixture.run(&command).assert_success().stdout;
    fixture.host.set_env("LOOP_APP_ID", "1");
    fixture.host.set_env("LOOP_APP_PRIVATE_KEY", key);
    fixture.call_control_api("repo", json!({ "rename_to": "gadgets" }));
    assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
    assert_eq!(fixture.fetch_item(2)["author"], "loop-app[bot]");
}
