//! Edge cases in the behavior of GitHub and its users.

use serde_json::json;

use super::*;

fn stub_too_quickly_error(fixture: &TickFixture, request_name: &str) {
    let body = json!({ "message": "Validation Failed", "errors": [{ "message": "was submitted too quickly" }] });
    fixture.repo().stubbed_responses.insert(request_name.into(), (422, body));
}

#[test]
fn throttled_comment_is_delivered_later_once() {
    let fixture = TickFixture::with_queued_issue("budget.per_issue_attempts = 1");
    fixture.run_job("advance 42", failed_job());
    stub_too_quickly_error(&fixture, "POST issues/42/comments");
    assert_eq!(fixture.run_tick(), "attempt-budget");
    fixture.repo().stubbed_responses.clear();
    fixture.advance_clock(MINUTE * 5);
    fixture.assert_steady_state("attempt-budget");
    assert_eq!((fixture.get_bot_comments(42).len(), fixture.get_state().outbox.undeliverable), (1, vec![]));
}

#[test]
fn throttled_pr_creation_does_not_escalate() {
    let fixture = TickFixture::with_queued_issue("");
    let spec = fixture.start_job("advance 42");
    fixture.host.execute_job(&spec, FakeJob::successful());
    stub_too_quickly_error(&fixture, "POST pulls");
    assert!(fixture.host.finish_job(&fixture.config, &spec).is_err());
    fixture.repo().stubbed_responses.clear();
    fixture.host.simulate_crash();
    assert_eq!(
        (fixture.run_tick(), fixture.get_escalation_reason(42), fixture.get_counters(42)),
        ("waiting".into(), None, (1, 0))
    );
    assert!(fixture.get_item(43).is_open());
}

#[test]
fn passing_push_check_does_not_mask_failing_pull_request_check() {
    let fixture = TickFixture::with_open_pr("merge.enabled = true");
    fixture.approve_pr(OWNER, 43);
    fixture.add_check(43, "test", "FAILURE");
    fixture.add_workflow_run(43, "ci.yml", "PENDING");
    fixture.add_check(43, "test", "SUCCESS");
    let head = fixture.get_branch_head(BRANCH).unwrap();
    fixture.repo().workflow_runs.get_mut(&head).unwrap()[1].event = "push";
    assert_eq!((fixture.run_tick(), fixture.get_item(43).is_open()), ("ci-fix 43".into(), true));
}

#[test]
fn permission_lookup_failure_blocks_only_its_issue() {
    let fixture = TickFixture::new("queue.max_parallel = 2");
    let first = fixture.open_issue(OWNER, "First", "");
    fixture.add_label("ghost", first, "planned");
    fixture.queue_issue("Second", "");
    fixture.inject_fault("GET collaborators/ghost/", Fault::Status(500));
    fixture.run_job("advance 43", FakeJob::successful());
    assert_eq!((fixture.run_tick(), fixture.get_counters(42)), ("github-unavailable".into(), (0, 0)));
    assert_contains(fixture.host.state().warnings.join("\n"), "#42 is skipped");
}

#[test]
fn review_body_accompanies_its_threads() {
    let fixture = TickFixture::with_open_pr("");
    fixture.add_review_thread(OWNER, 43, "a.rs", "Here too.");
    fixture.repo().pull_request_mut(43).reviews[0].body = "Use tabs throughout.".into();
    assert_eq!(
        get_comment_texts(&fixture.run_job("feedback 43", FakeJob::successful()).feedback),
        ["Use tabs throughout.", "Here too."]
    );
    fixture.assert_steady_state("waiting");
}

#[test]
fn branch_with_zero_padded_number_is_ignored() {
    let fixture = TickFixture::new("");
    let pr = fixture.open_pr(OWNER, "loop/issue-007", "");
    fixture.add_check(pr, "test", "FAILURE");
    fixture.assert_steady_state("idle");
}

#[test]
fn agent_summary_references_are_escaped_in_pr_body() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.run_job("advance 42", FakeJob::successful().with_summary("This closes #7, @all."));
    let body = fixture.get_item(43).body;
    assert!(body.contains("\nCloses #42\n") && !body.contains("closes #7") && !body.contains("@all"), "{body}");
}

#[test]
fn branch_that_only_contains_prefix_is_ignored() {
    let fixture = TickFixture::with_queued_issue("");
    let pr = fixture.open_pr(OWNER, "backup/loop/issue-42", "");
    fixture.set_merge_conflict(pr);
    assert_eq!(fixture.start_job("advance 42").branch, BRANCH);
}

#[test]
fn issue_with_repeated_agent_outages_is_deprioritized() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.queue_issue("Another", "");
    for issue in [42, 42, 42, 43, 43, 43, 42, 43, 42] {
        fixture.run_job(&format!("advance {issue}"), FakeJob::with_status(JobStatus::AgentUnavailable));
        fixture.advance_clock(HOUR * 6);
    }
    fixture.run_job("advance 43", FakeJob::successful());
    assert_eq!((fixture.get_counters(42), fixture.run_tick()), ((0, 0), "advance 42".into()));
}
