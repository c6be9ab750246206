//! What a merge requires beyond a green rollup, the merge queue, and merging without attempts.

use super::*;

fn create_approved_fixture(extra_toml: &str) -> TickFixture {
    let fixture = TickFixture::with_open_pr(&format!("merge.enabled = true\n{extra_toml}"));
    fixture.report_job(43, "test", "SUCCESS");
    fixture.approve_pr(WRITER, 43);
    fixture
}

fn tick_and_check_merged(fixture: &TickFixture) -> bool {
    fixture.run_tick();
    fixture.get_item(43).is_merged()
}

#[test]
fn workflow_run_without_jobs_holds_merge_until_it_passes() {
    let cases = [
        ("PENDING", "waiting: workflow `slow.yml` has not finished"),
        ("ACTION_REQUIRED", "reviewable: workflow `slow.yml` awaits approval to run"),
        ("STARTUP_FAILURE", "needs-human: workflow `slow.yml` never started"),
        ("FAILURE", "needs-human: workflow `slow.yml` never started"),
        ("CANCELLED", "reviewable: workflow `slow.yml` awaits approval to run or was cancelled"),
    ];
    for (conclusion, expected_reason) in cases {
        let fixture = create_approved_fixture("");
        fixture.add_workflow_run(43, "slow.yml", conclusion);
        fixture.assert_steady_state("waiting");
        assert_contains(fixture.describe_issue(42), expected_reason);
        assert!(!fixture.get_item(43).is_merged());
        fixture.report_workflow_job(43, "slow.yml", FakeCheck::new_job("slow", "SUCCESS"));
        assert!(tick_and_check_merged(&fixture), "{conclusion}");
    }
}

#[test]
fn workflow_run_that_ends_without_jobs_is_noticed_after_backoff() {
    let fixture = create_approved_fixture("");
    fixture.add_workflow_run(43, "slow.yml", "PENDING");
    fixture.assert_steady_state("waiting");
    let head = fixture.get_branch_head(BRANCH).unwrap();
    fixture.repo().workflow_runs.get_mut(&head).unwrap()[1].conclusion_without_jobs = "SKIPPED".into();
    fixture.advance_clock(MINUTE * 10);
    assert!(tick_and_check_merged(&fixture));
}

#[test]
fn workflow_run_beyond_first_page_holds_merge() {
    let fixture = create_approved_fixture("");
    fixture.add_workflow_run(43, "slow.yml", "PENDING");
    (0..100).for_each(|index| fixture.add_workflow_run(43, &format!("{index}.yml"), "SKIPPED"));
    assert!(!tick_and_check_merged(&fixture));
}

#[test]
fn own_and_superseded_workflow_runs_do_not_hold_merge() {
    let fixture = create_approved_fixture("");
    fixture.add_workflow_run(43, "loop-tick.yml", "PENDING");
    fixture.report_workflow_job(43, "matrix.yml", FakeCheck::new_job("build (${{ matrix.os }})", "CANCELLED"));
    fixture.add_workflow_run(43, "matrix.yml", "PENDING");
    fixture.report_workflow_job(43, "matrix.yml", FakeCheck::new_job("build (linux)", "SUCCESS"));
    assert!(tick_and_check_merged(&fixture));
}

/// Starts another run of `ci.yml` on the head, as a label does, with `jobs` as (name, conclusion).
fn add_later_run(fixture: &TickFixture, jobs: &[(&str, &str)]) {
    fixture.add_workflow_run(43, "ci.yml", "SKIPPED");
    jobs.iter().for_each(|(name, conclusion)| fixture.report_job(43, name, conclusion));
}

#[test]
fn skipped_job_does_not_supersede_job_of_earlier_run() {
    let later_runs: [&[_]; 3] = [&[], &[("e2e", "SKIPPED")], &[("e2e", "SKIPPED"), ("label", "SUCCESS")]];
    for name in ["e2e", "e2e (linux)"] {
        for (conclusion, expected_rerun_count) in [("FAILURE", 1), ("CANCELLED", 0), ("PENDING", 0)] {
            for later_jobs in later_runs {
                let fixture = create_approved_fixture("");
                fixture.report_job(43, name, conclusion);
                add_later_run(&fixture, later_jobs);
                let actual = (tick_and_check_merged(&fixture), fixture.repo().rerun_count);
                assert_eq!(actual, (false, expected_rerun_count), "{name} {conclusion} {later_jobs:?}");
                fixture.assert_steady_state("waiting");
                if conclusion != "PENDING" {
                    add_later_run(&fixture, &[(name, "SUCCESS")]);
                    assert!(tick_and_check_merged(&fixture), "{name} {conclusion} {later_jobs:?}");
                }
            }
        }
    }
}

#[test]
fn skipped_run_does_not_supersede_run_without_jobs() {
    for conclusion in ["PENDING", "ACTION_REQUIRED", "STARTUP_FAILURE", "CANCELLED"] {
        let fixture = create_approved_fixture("");
        fixture.add_workflow_run(43, "slow.yml", conclusion);
        fixture.add_workflow_run(43, "slow.yml", "SKIPPED");
        assert!(!tick_and_check_merged(&fixture), "{conclusion}");
    }
}

#[test]
fn failure_handler_that_rerun_skips_does_not_hold_merge() {
    let fixture = create_approved_fixture("");
    ["test", "on-failure"].into_iter().for_each(|name| fixture.report_job(43, name, "FAILURE"));
    assert!(!tick_and_check_merged(&fixture));
    fixture.report_job(43, "test", "SUCCESS");
    fixture.report_job(43, "on-failure", "SKIPPED");
    assert!(tick_and_check_merged(&fixture));
}

#[test]
fn failed_check_run_attached_to_passed_workflow_run_gets_ci_fix() {
    for is_unlisted in [true, false] {
        let fixture = create_approved_fixture("");
        let report =
            FakeCheck { is_attached: true, is_unlisted, steps: vec![], ..FakeCheck::new_job("report", "FAILURE") };
        fixture.report_workflow_job(43, "ci.yml", report);
        let names: Vec<_> = fixture.start_job("ci-fix 43").failures.into_iter().map(|check| check.name).collect();
        assert_eq!(names, ["report"]);
        assert_eq!((fixture.get_item(43).is_merged(), fixture.get_bot_comments(43).len()), (false, 0));
    }
}

#[test]
fn unreadable_workflow_runs_hold_merge() {
    for (status, expected_reason) in [(403, "give it read access to Actions"), (500, "could not be fetched")] {
        let fixture = create_approved_fixture("");
        fixture.inject_fault("GET actions/runs", Fault::Status(status));
        assert!(!tick_and_check_merged(&fixture));
        assert_contains(fixture.describe_issue(42), expected_reason);
        fixture.clear_faults();
        fixture.advance_clock(MINUTE * 10);
        assert!(tick_and_check_merged(&fixture));
    }
}

#[test]
fn worse_of_two_jobs_with_one_name_counts() {
    for (conclusion, expected_rerun_count) in [("FAILURE", 1), ("PENDING", 0)] {
        let fixture = create_approved_fixture("");
        let head = fixture.get_branch_head(BRANCH).unwrap();
        let newer_job = fixture.repo().checks[&head][0].clone();
        let older_job = FakeCheck { job_id: Some(1), conclusion: conclusion.into(), ..newer_job };
        fixture.repo().checks.get_mut(&head).unwrap().insert(0, older_job);
        assert!(!tick_and_check_merged(&fixture));
        assert_eq!(fixture.repo().rerun_count, expected_rerun_count);
    }
}

#[test]
fn unexplained_red_rollup_holds_merge_and_starts_no_job() {
    let fixture = create_approved_fixture("");
    fixture.repo().hides_check_runs = true;
    fixture.report_workflow_job(43, "loop-tick.yml", FakeCheck::new_job("loop-tick / wake", "FAILURE"));
    assert_eq!((fixture.run_tick(), fixture.get_item(43).is_merged()), ("waiting".into(), false));
    assert_contains(fixture.describe_issue(42), "GitHub reports a failure on its head, but no check");
}

#[test]
fn ignored_pending_check_holds_merge_only_if_other_work_remains() {
    let fixture = create_approved_fixture("queue.ignore_checks = ['preview*']");
    fixture.set_status(43, "preview/site", "PENDING");
    fixture.report_job(43, "preview", "WAITING");
    fixture.report_job(43, "lint", "PENDING");
    assert!(!tick_and_check_merged(&fixture));
    fixture.report_job(43, "lint", "SUCCESS");
    assert!(tick_and_check_merged(&fixture));
}

#[test]
fn ignored_pending_check_alone_is_not_green() {
    let fixture = TickFixture::with_open_pr("merge.enabled = true\nqueue.ignore_checks = ['preview']");
    fixture.set_status(43, "preview", "PENDING");
    fixture.approve_pr(WRITER, 43);
    fixture.assert_steady_state("waiting");
    assert_contains(fixture.describe_issue(42), "no check has reported");
}

/// Runs five ticks, after each of which `login` removes the pull request from the merge queue.
fn count_queue_entries(fixture: &TickFixture, login: &str) -> usize {
    fixture.repo().has_merge_queue = true;
    let tick_and_remove = |_: &u32| {
        fixture.advance_clock(HOUR);
        fixture.run_tick();
        fixture.remove_from_merge_queue(login, 43)
    };
    (0..5).filter(tick_and_remove).count()
}

#[test]
fn ejected_head_is_put_back_once_and_then_reported() {
    let fixture = create_approved_fixture("");
    assert_eq!(count_queue_entries(&fixture, MERGE_QUEUE_BOT), 2);
    fixture.assert_steady_state("waiting");
    assert_contains(fixture.describe_issue(42), "needs-human: the merge queue ejected its head twice");
    assert_eq!(fixture.get_bot_comments(43).len(), 1);
}

#[test]
fn removal_by_user_outlasts_further_approval_but_not_merge_command() {
    let fixture = create_approved_fixture("");
    assert_eq!(count_queue_entries(&fixture, OWNER), 1);
    fixture.approve_pr(OWNER, 43);
    assert_eq!((count_queue_entries(&fixture, OWNER), fixture.get_bot_comments(43).len()), (0, 0));
    fixture.add_comment(OWNER, 43, "/loop merge");
    assert_eq!(count_queue_entries(&fixture, OWNER), 1);
}

#[test]
fn removal_by_user_outlasts_first_review_after_merge_command() {
    for reviewer in [READER, WRITER] {
        let fixture = TickFixture::with_open_pr("merge.enabled = true");
        fixture.repo().has_merge_queue = true;
        fixture.report_job(43, "test", "SUCCESS");
        fixture.add_comment(OWNER, 43, "/loop merge");
        fixture.run_tick();
        assert!(fixture.remove_from_merge_queue(OWNER, 43));
        fixture.advance_clock(MINUTE);
        fixture.approve_pr(reviewer, 43);
        assert_eq!(count_queue_entries(&fixture, OWNER), 0, "{reviewer}");
    }
}

#[test]
fn removal_by_user_outlasts_dismissal_and_new_approval() {
    let fixture = create_approved_fixture("");
    assert_eq!(count_queue_entries(&fixture, OWNER), 1);
    fixture.dismiss_reviews(43);
    fixture.approve_pr(WRITER, 43);
    fixture.add_comment(READER, 43, "/loop merge");
    assert_eq!(count_queue_entries(&fixture, OWNER), 0);
}

#[test]
fn removal_caused_by_push_does_not_apply_to_new_head() {
    let approvers: [fn(&TickFixture); 2] =
        [|fixture| fixture.approve_pr(WRITER, 43), |fixture| drop(fixture.add_comment(OWNER, 43, "/loop merge"))];
    for approve in approvers {
        let fixture = create_approved_fixture("");
        fixture.repo().has_merge_queue = true;
        fixture.run_tick();
        fixture.push_commit(OWNER, BRANCH);
        fixture.advance_clock(MINUTE);
        fixture.report_job(43, "test", "SUCCESS");
        approve(&fixture);
        assert_eq!(count_queue_entries(&fixture, MERGE_QUEUE_BOT), 2);
    }
}

/// The pull request is escalated for lack of attempts, and its check has since passed.
fn create_exhausted_fixture() -> TickFixture {
    let fixture = TickFixture::with_open_pr("merge.enabled = true\nbudget.per_issue_attempts = 1");
    fixture.set_status(43, "test", "FAILURE");
    fixture.assert_steady_state("attempt-budget");
    fixture.set_status(43, "test", "SUCCESS");
    fixture
}

#[test]
fn approved_green_head_merges_without_attempts() {
    let fixture = create_exhausted_fixture();
    fixture.assert_steady_state("attempt-budget");
    fixture.approve_pr(WRITER, 43);
    assert!(tick_and_check_merged(&fixture));
    fixture.assert_steady_state("idle");
    assert_eq!(fixture.get_state().today.actions, 1);
}

#[test]
fn approved_head_without_attempts_does_not_merge_if_paused_or_unready() {
    let blockers: [fn(&TickFixture); 6] = [
        |fixture| drop(fixture.add_comment(OWNER, 43, "/loop pause")),
        |fixture| fixture.add_label(OWNER, 42, NEEDS_HUMAN),
        |fixture| drop(fixture.add_comment(OWNER, 43, "/loop Rename it first.")),
        |fixture| fixture.set_status(43, "test", "FAILURE"),
        |fixture| fixture.set_status(43, "test", "PENDING"),
        |fixture| fixture.add_workflow_run(43, "ci.yml", "PENDING"),
    ];
    for (index, block_merge) in blockers.into_iter().enumerate() {
        let fixture = create_exhausted_fixture();
        fixture.approve_pr(WRITER, 43);
        block_merge(&fixture);
        fixture.assert_steady_state(if index == 0 { "waiting" } else { "attempt-budget" });
        assert!(!fixture.get_item(43).is_merged(), "blocker {index}");
    }
}
