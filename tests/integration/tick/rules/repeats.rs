//! No job starts with the input of a job that ended cleanly without a change.

use super::*;

const EXPLANATION: &str = "Code cannot sign an agreement.";

/// Creates pull request 43, whose `ci-fix` for the status `cla` changed nothing.
fn create_unfixable_fixture(toml: &str) -> TickFixture {
    let fixture = TickFixture::with_open_pr(toml);
    fixture.set_status(43, "cla", "FAILURE");
    fixture.run_job("ci-fix 43", unchanged_job().with_summary(EXPLANATION));
    fixture
}

fn is_escalated(fixture: &TickFixture) -> bool {
    let is_labeled = fixture.get_item(43).has_label(NEEDS_HUMAN);
    assert_eq!(is_labeled, fixture.get_escalation_reason(42).is_some());
    is_labeled
}

#[test]
fn unchanged_advance_escalates_at_once_with_explanation() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.run_job("advance 42", unchanged_job().with_summary("It is already fixed."));
    assert_contains(&fixture.get_bot_comments(42)[0], "It is already fixed.");
    fixture.advance_clock(DAY);
    fixture.assert_steady_state("waiting");
    assert_eq!((fixture.get_bot_comments(42).len(), fixture.get_counters(42)), (1, (1, 0)));
    assert_contains(fixture.describe_issue(42), "needs-human: its last job changed nothing");
    fixture.remove_label(OWNER, 42, NEEDS_HUMAN);
    assert_eq!(fixture.run_tick(), "advance 42");
}

#[test]
fn unchanged_jobs_are_not_an_outage() {
    let fixture = TickFixture::new("");
    for issue in fixture.queue_issues(4) {
        fixture.run_job(&format!("advance {issue}"), unchanged_job());
    }
    assert_eq!((fixture.get_state().holds.outage, fixture.get_state().outbox.tracking_issues.len()), (None, 0));
}

#[test]
fn unchanged_fix_escalates_at_once_and_merges_after_check_passes() {
    let fixture = create_unfixable_fixture("merge.enabled = true");
    assert_contains(&fixture.get_bot_comments(43)[0], EXPLANATION);
    fixture.approve_pr(OWNER, 43);
    fixture.assert_steady_state("waiting");
    assert!(is_escalated(&fixture) && !fixture.get_item(43).is_merged());
    fixture.set_status(43, "cla", "SUCCESS");
    fixture.run_tick();
    assert!(!is_escalated(&fixture) && fixture.get_item(43).is_merged());
    assert_eq!((fixture.get_bot_comments(43).len(), fixture.get_state().today.actions), (1, 2));
}

#[test]
fn check_that_fails_again_causes_no_job_and_no_second_comment() {
    let fixture = create_unfixable_fixture("");
    for state in ["PENDING", "FAILURE"] {
        fixture.set_status(43, "cla", state);
        fixture.assert_steady_state("waiting");
        assert_eq!((is_escalated(&fixture), fixture.get_bot_comments(43).len()), (true, 1));
    }
}

#[test]
fn check_that_passes_and_fails_again_is_escalated_without_job() {
    let fixture = create_unfixable_fixture("");
    for (state, expected_escalated) in [("SUCCESS", false), ("FAILURE", true)] {
        fixture.advance_clock(MINUTE);
        fixture.set_status(43, "cla", state);
        assert_eq!(fixture.run_tick(), "waiting");
        fixture.assert_steady_state("waiting");
        assert_eq!(is_escalated(&fixture), expected_escalated);
    }
    assert_eq!(fixture.get_bot_comments(43).len(), 1);
}

#[test]
fn flaky_cancelled_or_unstarted_job_does_not_end_escalation() {
    let unstarted_job = FakeCheck { steps: vec![], ..FakeCheck::new_job("test", "FAILURE") };
    let jobs =
        [(FakeCheck::new_job("test", "FAILURE"), 1), (FakeCheck::new_job("test", "CANCELLED"), 0), (unstarted_job, 0)];
    for (job, expected_rerun_count) in jobs {
        let fixture = create_unfixable_fixture("");
        fixture.host.state().can_notify = true;
        for job in [job, FakeCheck::new_job("test", "SUCCESS")] {
            fixture.report_workflow_job(43, "ci.yml", job);
            assert_eq!((&*fixture.run_tick(), is_escalated(&fixture)), ("waiting", true));
            fixture.assert_steady_state("waiting");
        }
        assert_eq!((fixture.get_bot_comments(43).len(), fixture.get_notified_events().len()), (1, 0));
        assert_eq!(fixture.repo().rerun_count, expected_rerun_count);
    }
}

#[test]
fn job_that_fails_its_rerun_during_escalation_gets_fix_and_new_comment() {
    let fixture = create_unfixable_fixture("");
    fixture.report_job(43, "test", "FAILURE");
    assert_eq!(fixture.run_tick(), "waiting");
    fixture.report_job(43, "test", "FAILURE");
    assert_eq!(fixture.run_job("ci-fix 43", unchanged_job()).failures.len(), 2);
    fixture.assert_steady_state("waiting");
    assert_eq!((is_escalated(&fixture), fixture.get_bot_comments(43).len()), (true, 2));
}

#[test]
fn failed_job_with_name_of_passed_job_is_new_input() {
    let fixture = create_unfixable_fixture("");
    fixture.add_check(43, "test", "SUCCESS");
    let head = fixture.get_branch_head(BRANCH).unwrap();
    let passed_job = fixture.repo().checks[&head].last().unwrap().clone();
    let failed_job = FakeCheck { job_id: Some(1), conclusion: "FAILURE".into(), ..passed_job };
    fixture.repo().checks.get_mut(&head).unwrap().push(failed_job);
    assert_eq!(fixture.run_job("ci-fix 43", unchanged_job()).failures.len(), 2);
    fixture.assert_steady_state("waiting");
}

#[test]
fn new_failure_gets_fix_but_fewer_failures_do_not() {
    let fixture = create_unfixable_fixture("");
    fixture.set_status(43, "lint", "FAILURE");
    fixture.run_job("ci-fix 43", unchanged_job());
    fixture.set_status(43, "cla", "SUCCESS");
    fixture.assert_steady_state("waiting");
    assert_eq!((is_escalated(&fixture), fixture.get_counters(42)), (true, (3, 0)));
}

#[test]
fn cancelled_job_is_new_input_only_after_it_fails() {
    let fixture = create_unfixable_fixture("");
    fixture.add_check(43, "test", "CANCELLED");
    fixture.assert_steady_state("waiting");
    assert_eq!((is_escalated(&fixture), fixture.get_counters(42)), (true, (2, 0)));
    fixture.add_check(43, "test", "FAILURE");
    assert_eq!(fixture.start_job("ci-fix 43").failures.len(), 2);
}

#[test]
fn timed_out_job_gets_one_unchanged_fix() {
    let fixture = TickFixture::with_open_pr("ci.reruns = 0");
    let annotations = vec!["The job has exceeded the maximum execution time of 15m0s".into()];
    fixture.report_workflow_job(43, "ci.yml", FakeCheck { annotations, ..FakeCheck::new_job("test", "CANCELLED") });
    fixture.run_job("ci-fix 43", unchanged_job());
    fixture.assert_steady_state("waiting");
    assert_eq!((is_escalated(&fixture), fixture.get_bot_comments(43).len()), (true, 1));
}

#[test]
fn new_head_resumes_without_resetting_attempts() {
    let fixture = create_unfixable_fixture("");
    fixture.push_commit(OWNER, BRANCH);
    fixture.run_tick();
    fixture.assert_steady_state("waiting");
    assert_eq!((is_escalated(&fixture), fixture.get_counters(42)), (false, (2, 0)));
    fixture.set_status(43, "cla", "FAILURE");
    assert_eq!(fixture.run_tick(), "ci-fix 43");
}

#[test]
fn feedback_is_answered_without_repeating_fix() {
    let fixture = create_unfixable_fixture("");
    fixture.add_comment(OWNER, 43, "/loop who must sign?");
    fixture.run_job("feedback 43", unchanged_job());
    fixture.assert_steady_state("waiting");
    assert_eq!((is_escalated(&fixture), fixture.get_counters(42)), (true, (3, 0)));
}

#[test]
fn retry_allows_job_with_same_input() {
    let fixture = create_unfixable_fixture("");
    fixture.add_comment(OWNER, 43, "/loop retry");
    assert_eq!(fixture.run_tick(), "ci-fix 43");
}

#[test]
fn failed_job_is_retried_with_same_input() {
    let fixture = TickFixture::with_open_pr("");
    fixture.set_status(43, "test", "FAILURE");
    for status in [JobStatus::Failed, JobStatus::TimedOut, JobStatus::GatesFailed] {
        fixture.run_job("ci-fix 43", FakeJob::with_status(status));
        assert!(!is_escalated(&fixture));
    }
}

#[test]
fn pause_during_unchanged_fix_outlasts_passing_check() {
    let pauses: [fn(&TickFixture); 2] = [
        |fixture| drop(fixture.add_comment(OWNER, 43, "/loop pause")),
        |fixture| fixture.add_label(OWNER, 43, NEEDS_HUMAN),
    ];
    for pause in pauses {
        let fixture = TickFixture::with_open_pr("merge.enabled = true");
        fixture.set_status(43, "cla", "FAILURE");
        fixture.start_job("ci-fix 43");
        pause(&fixture);
        fixture.run_tick();
        fixture.finish_job(unchanged_job());
        fixture.set_status(43, "cla", "SUCCESS");
        fixture.approve_pr(OWNER, 43);
        fixture.assert_steady_state("waiting");
        assert!(fixture.get_item(43).has_label(NEEDS_HUMAN) && !fixture.get_item(43).is_merged());
    }
}

#[test]
fn unchanged_fix_of_outdated_head_is_not_escalated() {
    let fixture = TickFixture::with_open_pr("");
    fixture.set_status(43, "test", "FAILURE");
    fixture.start_job("ci-fix 43");
    fixture.push_commit(OWNER, BRANCH);
    fixture.finish_job(unchanged_job());
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_bot_comments(43).len(), 0);
}

#[test]
fn unchanged_rebase_is_repeated_only_for_new_base() {
    let fixture = TickFixture::with_open_pr("");
    fixture.set_merge_conflict(43);
    fixture.run_job("rebase 43", unchanged_job());
    fixture.assert_steady_state("waiting");
    assert!(is_escalated(&fixture));
    fixture.push_commit(OWNER, "main");
    assert_eq!(fixture.run_tick(), "rebase 43");
}

#[test]
fn council_reviews_unchanged_head_again_only_after_user_feedback() {
    let fixture = TickFixture::with_open_pr("council.on_prs = true");
    fixture.run_job("review 43", FakeJob::with_status(JobStatus::Reviewed { passed: false }));
    fixture.run_job("feedback 43", unchanged_job());
    fixture.assert_steady_state("waiting");
    assert!(is_escalated(&fixture));
    fixture.add_comment(OWNER, 43, "/loop That gap is out of scope.");
    fixture.run_job("feedback 43", unchanged_job());
    assert_eq!(fixture.run_tick(), "review 43");
}

#[test]
fn second_refusal_of_content_escalates() {
    let fixture = TickFixture::with_queued_issue("");
    for verdict in ["advance 42", "resume 42"] {
        fixture.run_job(verdict, FakeJob::successful().with_change(WorkspaceChange::Unpushable));
    }
    fixture.assert_steady_state("waiting");
    assert_contains(&fixture.get_bot_comments(42)[0], "the remote refused the push");
}
