//! Failed checks, merge conflicts and unfinished work on a pull request.

use super::*;

#[test]
fn failed_check_dispatches_ci_fix_with_log_until_attempt_limit() {
    let fixture = TickFixture::with_open_pr("");
    for attempt in 2..=5 {
        fixture.add_check(43, "test", "PENDING");
        assert_eq!(fixture.describe_issue(42), "waiting: check `test` has not finished");
        fixture.add_check(43, "lint", "SUCCESS");
        fixture.add_commit_check(
            &fixture.get_branch_head(BRANCH).unwrap(),
            "test",
            "FAILURE",
            &format!("{attempt} failed"),
        );
        assert_eq!(fixture.describe_issue(42), "starting: check `test` failed");
        let failures = fixture.run_job("ci-fix 43", FakeJob::successful()).failures;
        assert_eq!((failures.len(), &failures[0].log_tail), (1, &format!("{attempt} failed")));
    }
    fixture.add_check(43, "test", "FAILURE");
    fixture.assert_steady_state("attempt-budget");
    assert_eq!(
        (fixture.get_item(43).has_label(NEEDS_HUMAN), fixture.get_item(42).has_label(NEEDS_HUMAN)),
        (true, false)
    );
    assert_eq!(
        (fixture.get_bot_comments(43).len(), fixture.get_bot_comments(42).len(), fixture.get_counters(42)),
        (1, 0, (5, 0))
    );
    assert_contains(&fixture.get_bot_comments(43)[0], "1. `advance`: finished\n2. `ci-fix`: finished");
    assert_contains(
        fixture.describe_issue(42),
        "over-budget: out of attempts (budget.per_issue_attempts); remove needs-human from #43",
    );
}

#[test]
fn check_passing_on_rerun_counts_as_passed() {
    let fixture = TickFixture::with_open_pr("");
    fixture.add_check(43, "test", "FAILURE");
    fixture.add_check(43, "test", "SUCCESS");
    fixture.assert_steady_state("waiting");
}

#[test]
fn check_also_failing_on_base_is_ignored() {
    let fixture = TickFixture::with_open_pr("");
    let main_head = fixture.get_branch_head("main").unwrap();
    fixture.add_commit_check(&main_head, "audit", "FAILURE", "");
    fixture.add_commit_check(&main_head, "test", "SUCCESS", "");
    fixture.add_check(43, "audit", "FAILURE");
    fixture.assert_steady_state("waiting");
    assert_eq!(
        fixture.describe_issue(42),
        "waiting: check `audit` also fails on the base branch, so there is no ci-fix"
    );
    fixture.add_check(43, "test", "FAILURE");
    let names: Vec<_> = fixture.start_job("ci-fix 43").failures.into_iter().map(|check| check.name).collect();
    assert_eq!(names, ["test"]);
}

#[test]
fn default_branch_failure_does_not_apply_to_other_base() {
    let fixture = TickFixture::with_open_pr("");
    let release_head = fixture.push_commit(OWNER, "release");
    fixture.repo().pull_request_mut(43).base = "release".into();
    fixture.add_commit_check(&fixture.get_branch_head("main").unwrap(), "test", "FAILURE", "");
    fixture.add_check(43, "test", "FAILURE");
    let spec = fixture.start_job("ci-fix 43");
    assert_eq!((&*spec.base, spec.base_head.unwrap().0), ("release", release_head));
}

#[test]
fn ignored_check_starts_no_job() {
    let fixture = TickFixture::with_open_pr("queue.ignore_checks = [\"codecov/*\"]");
    fixture.add_check(43, "codecov/patch", "FAILURE");
    assert_eq!(fixture.describe_issue(42), "waiting: check `codecov/patch` failed, and is in queue.ignore_checks");
    fixture.add_check(43, "test", "TIMED_OUT");
    assert_eq!(fixture.run_tick(), "ci-fix 43");
}

#[test]
fn action_required_or_cancelled_check_waits_for_user() {
    for conclusion in ["ACTION_REQUIRED", "CANCELLED"] {
        let fixture = TickFixture::with_open_pr("");
        fixture.add_check(43, "test", conclusion);
        fixture.assert_steady_state("waiting");
        assert_contains(fixture.describe_issue(42), "reviewable: check `test` awaits approval to run or was cancelled");
    }
}

#[test]
fn failed_check_is_found_beyond_first_page() {
    let fixture = TickFixture::with_open_pr("");
    fixture.add_check(43, "test", "FAILURE");
    (0..100).for_each(|shard| fixture.add_check(43, &format!("shard {shard}"), "SUCCESS"));
    assert_eq!(fixture.run_tick(), "ci-fix 43");
}

#[test]
fn only_ci_fix_spec_includes_failures() {
    let fixture = TickFixture::with_open_pr("");
    fixture.add_check(43, "test", "FAILURE");
    fixture.add_comment(OWNER, 43, "/loop faster");
    assert_eq!(fixture.start_job("feedback 43").failures, []);
}

#[test]
fn stale_pr_head_starts_no_second_ci_fix() {
    let fixture = TickFixture::with_open_pr("");
    let failing_head = fixture.get_branch_head(BRANCH).unwrap();
    fixture.add_check(43, "test", "FAILURE");
    fixture.run_job("ci-fix 43", FakeJob::successful());
    fixture.repo().pull_request_mut(43).head = failing_head;
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.describe_issue(42), "waiting: GitHub has yet to show the last push on it");
}

#[test]
fn rebases_use_separate_counter() {
    let fixture = TickFixture::with_open_pr("budget.per_issue_attempts = 2");
    fixture.add_check(43, "test", "FAILURE");
    fixture.run_job("ci-fix 43", FakeJob::successful());
    for _ in 0..2 {
        fixture.set_merge_conflict(43);
        fixture.run_job("rebase 43", FakeJob::successful());
    }
    fixture.set_merge_conflict(43);
    fixture.assert_steady_state("attempt-budget");
    assert_eq!(
        (fixture.get_counters(42), fixture.get_escalation_reason(42)),
        ((2, 2), Some(EscalationReason::NonAttemptRuns))
    );
    assert_contains(&fixture.get_bot_comments(43)[0], "rebases and interrupted jobs have reached 2");
    assert_contains(fixture.describe_issue(42), "over-budget: too many rebases");
}

#[test]
fn gate_failure_pushes_branch_without_opening_pr() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.run_job("advance 42", FakeJob::with_status(JobStatus::GatesFailed).with_change(WorkspaceChange::Commit));
    assert_eq!((fixture.get_branch_head(BRANCH).is_some(), fixture.find_pr_for_issue(42)), (true, None));
    fixture.run_job("resume 42", unchanged_job());
    assert_eq!((fixture.find_pr_for_issue(42), fixture.get_last_outcome()), (Some(43), JobOutcome::Done));
    fixture.assert_steady_state("waiting");
}

#[test]
fn pr_is_draft_while_last_push_is_unfinished() {
    let fixture = TickFixture::with_open_pr("");
    fixture.host.state().can_notify = true;
    fixture.add_check(43, "test", "FAILURE");
    fixture.run_job("ci-fix 43", failed_job());
    assert!(!fixture.get_item(43).pull_request().is_draft);
    fixture.run_job("ci-fix 43", FakeJob::with_status(JobStatus::TimedOut).with_change(WorkspaceChange::Commit));
    assert!(fixture.get_item(43).pull_request().is_draft && fixture.get_notified_events().is_empty());
    fixture.add_check(43, "test", "FAILURE");
    fixture.run_job("ci-fix 43", FakeJob::successful());
    assert!(!fixture.get_item(43).pull_request().is_draft && !fixture.get_issue_state(42).drafted);
    fixture.add_check(43, "test", "SUCCESS");
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_notified_events(), ["ready"]);
}

#[test]
fn user_created_draft_stays_draft() {
    let fixture = TickFixture::with_open_pr("");
    fixture.repo().pull_request_mut(43).is_draft = true;
    fixture.set_merge_conflict(43);
    fixture.run_job("rebase 43", failed_job().with_change(WorkspaceChange::Commit));
    assert_eq!(fixture.describe_issue(42), "starting: it has unfinished work");
    fixture.run_job("resume 42", FakeJob::successful());
    assert_eq!(fixture.describe_issue(42), "waiting: it is a draft");
}

#[test]
fn unpushed_work_is_resumed() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.run_job("advance 42", FakeJob::successful().with_change(WorkspaceChange::Unpushable));
    assert_eq!((fixture.get_last_outcome(), fixture.get_branch_head(BRANCH)), (JobOutcome::NotPushed, None));
    fixture.run_job("resume 42", unchanged_job());
    fixture.set_merge_conflict(43);
    fixture.run_job("rebase 43", FakeJob::successful().with_change(WorkspaceChange::Unpushable));
    fixture.set_mergeability(43, Mergeability::Clean);
    assert_eq!(fixture.on_second_host().run_tick(), "resume 42");
}
