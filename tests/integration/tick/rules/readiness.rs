//! The `[pull]` table, the `ready` notification, and the report of a merge.

use serde_json::{Value, json};

use super::*;

/// Pull request 43 is open, and the host has a notification channel.
fn create_fixture(toml: &str) -> TickFixture {
    let fixture = TickFixture::with_queued_issue(toml);
    fixture.host.state().can_notify = true;
    fixture.run_job("advance 42", FakeJob::successful());
    fixture
}

fn take_review_requests(fixture: &TickFixture) -> Vec<Value> {
    let requests = fixture.take_request_log().into_iter();
    requests.filter(|request| request.name.ends_with("requested_reviewers")).map(|request| request.body).collect()
}

#[test]
fn ready_is_announced_once_with_current_title_after_checks_pass() {
    let fixture = create_fixture("");
    fixture.add_check(43, "test", "PENDING");
    fixture.advance_clock(HOUR);
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_notified_events(), [""; 0]);
    fixture.set_title(OWNER, 43, "feat: add a widget");
    fixture.add_check(43, "test", "SUCCESS");
    fixture.assert_steady_state("waiting");
    let expected_title = "acme/widgets: #43 is ready for review: feat: add a widget";
    assert_eq!(fixture.host.state().notifications, [("ready".into(), expected_title.into())]);
}

#[test]
fn ready_without_checks_is_announced_after_five_minutes() {
    let fixture = create_fixture("");
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_notified_events(), [""; 0]);
    fixture.advance_clock(MINUTE * 5);
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_notified_events(), ["ready"]);
}

#[test]
fn queued_workflow_run_without_jobs_delays_ready() {
    let fixture = create_fixture("");
    fixture.add_check(43, "lint", "SUCCESS");
    fixture.add_workflow_run(43, "slow", "PENDING");
    fixture.advance_clock(HOUR);
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_notified_events(), [""; 0]);
}

#[test]
fn check_that_also_fails_on_base_is_not_ready() {
    let fixture = create_fixture("");
    fixture.add_commit_check(&fixture.get_branch_head("main").unwrap(), "test", "FAILURE", "");
    fixture.add_check(43, "test", "FAILURE");
    fixture.advance_clock(HOUR);
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_notified_events(), [""; 0]);
}

#[test]
fn labels_are_added_only_when_pull_request_opens() {
    let fixture = create_fixture("pull.labels = ['automated', 'needs review']");
    assert_eq!(fixture.get_item(43).labels, ["automated", "needs review"]);
    fixture.remove_label(OWNER, 43, "needs review");
    fixture.add_comment(OWNER, 43, "/loop Make it faster.");
    fixture.run_job("feedback 43", FakeJob::successful());
    assert_eq!(fixture.get_item(43).labels, ["automated"]);
}

#[test]
fn reviewers_except_author_are_requested_once_after_checks_pass() {
    let fixture = create_fixture(&format!("pull.reviewers = ['@maintainer', '{LOOP_LOGIN}', 'acme/core']"));
    fixture.add_check(43, "test", "PENDING");
    fixture.run_tick();
    assert_eq!(take_review_requests(&fixture), [Value::Null; 0]);
    fixture.add_check(43, "test", "SUCCESS");
    fixture.run_tick();
    let expected_requests = [json!({ "reviewers": ["maintainer"] }), json!({ "team_reviewers": ["core"] })];
    assert_eq!(take_review_requests(&fixture), expected_requests);
    fixture.add_comment(OWNER, 43, "/loop Make it faster.");
    fixture.run_job("feedback 43", FakeJob::successful());
    fixture.add_check(43, "test", "SUCCESS");
    fixture.run_tick();
    assert_eq!(take_review_requests(&fixture), [Value::Null; 0]);
}

#[test]
fn configured_draft_stays_draft_and_gets_no_wait_notice() {
    let fixture = create_fixture("pull.draft = true");
    fixture.add_comment(OWNER, 43, "/loop Make it faster.");
    fixture.run_job("feedback 43", FakeJob::successful());
    fixture.add_check(43, "test", "SUCCESS");
    fixture.run_tick();
    fixture.advance_clock(DAY * 2);
    fixture.assert_steady_state("waiting");
    assert!(fixture.get_item(43).pull_request().is_draft);
    assert_eq!(fixture.get_notified_events(), ["ready"]);
}

#[test]
fn verdict_says_merged_only_if_merge_succeeded() {
    for (merge_methods, expected_message) in [(vec!["squash"], "#42: merged #43"), (vec![], "#42: due: merge #43")] {
        let fixture = create_fixture("merge.enabled = true");
        fixture.repo().merge_methods = merge_methods;
        fixture.add_check(43, "test", "SUCCESS");
        fixture.approve_pr(OWNER, 43);
        let decision = fixture.host.run_tick(&fixture.config, TickMode::Execute).unwrap();
        assert_eq!(decision.plan.verdict.stop_reason().unwrap().message, expected_message);
        assert_eq!(fixture.get_notified_events(), [""; 0]);
    }
}
