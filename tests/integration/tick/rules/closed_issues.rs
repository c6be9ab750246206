//! A closed issue gets no new pull request and no further job.

use super::*;

#[test]
fn issue_closed_during_job_keeps_work_on_branch_without_pull_request() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.start_job("advance 42");
    fixture.close_item(OWNER, 42);
    fixture.finish_job(FakeJob::successful());
    fixture.assert_steady_state("idle");
    assert_eq!((fixture.find_pr_for_issue(42), fixture.get_bot_comments(42).len()), (None, 1));
    assert_contains(&fixture.get_bot_comments(42)[0], BRANCH);
    fixture.reopen_item(OWNER, 42);
    fixture.requeue_issue(42);
    fixture.run_job("resume 42", unchanged_job());
    assert_eq!(fixture.find_pr_for_issue(42), Some(43));
}

#[test]
fn issue_closed_during_unchanged_job_is_not_escalated() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.start_job("advance 42");
    fixture.close_item(OWNER, 42);
    fixture.finish_job(unchanged_job());
    assert_eq!((fixture.get_escalation_reason(42), fixture.get_bot_comments(42).len()), (None, 0));
}

#[test]
fn pull_request_of_closed_issue_gets_one_notice_and_no_job_until_reopened() {
    type Trigger = fn(&TickFixture);
    let triggers: [(Trigger, &str); 3] = [
        (|fixture| fixture.set_status(43, "test", "FAILURE"), "ci-fix 43"),
        (|fixture| fixture.set_merge_conflict(43), "rebase 43"),
        (|fixture| fixture.request_changes(OWNER, 43, "Slower."), "feedback 43"),
    ];
    for (trigger, expected_verdict) in triggers {
        let fixture = TickFixture::with_open_pr("");
        fixture.close_item(OWNER, 42);
        fixture.assert_steady_state("waiting");
        trigger(&fixture);
        fixture.assert_steady_state("waiting");
        assert_eq!(fixture.on_second_host().run_tick(), "waiting");
        assert_eq!(fixture.get_bot_comments(43).len(), 1);
        assert_contains(&fixture.get_bot_comments(43)[0], "#42 was closed");
        assert_contains(fixture.describe_issue(42), "needs-human: #42 is closed");
        fixture.reopen_item(OWNER, 42);
        assert_eq!(fixture.run_tick(), expected_verdict);
    }
}

#[test]
fn removing_queue_label_does_not_stop_pull_request() {
    let fixture = TickFixture::with_open_pr("");
    fixture.remove_label(OWNER, 42, "planned");
    fixture.assert_steady_state("waiting");
    fixture.set_merge_conflict(43);
    assert_eq!((&*fixture.run_tick(), fixture.get_bot_comments(43).len()), ("rebase 43", 0));
}

#[test]
fn unfinished_work_of_closed_issue_is_reported() {
    for status in [JobStatus::TimedOut, JobStatus::GatesFailed, JobStatus::Failed] {
        for (change, expected_comment_count) in [(WorkspaceChange::Commit, 1), (WorkspaceChange::None, 0)] {
            let fixture = TickFixture::with_queued_issue("");
            fixture.start_job("advance 42");
            fixture.close_item(OWNER, 42);
            fixture.finish_job(FakeJob::with_status(status).with_change(change));
            fixture.assert_steady_state("idle");
            let comments = fixture.get_bot_comments(42);
            assert_eq!((fixture.find_pr_for_issue(42), comments.len()), (None, expected_comment_count));
            comments.iter().for_each(|comment| assert_contains(comment, BRANCH));
        }
    }
}

#[test]
fn failed_read_of_closed_issue_causes_no_second_notice() {
    for fault in [Fault::Status(502), Fault::Hang] {
        let fixture = TickFixture::with_open_pr("");
        fixture.close_item(OWNER, 42);
        fixture.assert_steady_state("waiting");
        fixture.inject_fault("ItemStates", fault);
        assert_eq!(fixture.on_second_host().run_tick(), "github-unavailable");
        fixture.clear_faults();
        fixture.assert_steady_state("waiting");
        assert_eq!(fixture.get_bot_comments(43).len(), 1);
    }
}
