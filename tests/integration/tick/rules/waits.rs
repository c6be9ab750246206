//! The notice for a pull request that waits longer than `queue.max_wait`.

use super::*;

fn create_fixture() -> TickFixture {
    TickFixture::with_open_pr("merge.enabled = true\nqueue.max_wait = '10h'\nqueue.ignore_checks = ['coverage']")
}

fn approve_green_head(fixture: &TickFixture) {
    fixture.report_job(43, "test", "SUCCESS");
    fixture.approve_pr(WRITER, 43);
}

#[test]
fn each_wait_gets_one_notice_after_max_wait() {
    type StartWait = fn(&TickFixture);
    let cases: [(StartWait, &str); 10] = [
        (|fixture| fixture.set_status(43, "preview", "PENDING"), "check `preview` has not finished"),
        (|fixture| fixture.set_status(43, "coverage", "FAILURE"), "is in queue.ignore_checks"),
        (|fixture| fixture.report_job(43, "deploy", "WAITING"), "awaits the approval of its environment"),
        (|fixture| fixture.approve_pr(WRITER, 43), "no check has reported"),
        (|fixture| fixture.repo().pull_request_mut(43).is_draft = true, "it is a draft"),
        (
            |fixture| {
                fixture.add_commit_check(&fixture.get_branch_head("main").unwrap(), "test", "FAILURE", "");
                fixture.report_job(43, "test", "FAILURE");
            },
            "also fails on the base branch",
        ),
        (
            |fixture| {
                approve_green_head(fixture);
                fixture.set_mergeability(43, Mergeability::Unknown);
            },
            "has not yet computed",
        ),
        (
            |fixture| {
                approve_green_head(fixture);
                fixture.set_mergeability(43, Mergeability::Blocked);
            },
            "the repository's rules require more",
        ),
        (
            |fixture| {
                approve_green_head(fixture);
                fixture.repo().has_merge_queue = true;
            },
            "it is in the merge queue",
        ),
        (
            |fixture| {
                approve_green_head(fixture);
                fixture.inject_fault("PUT pulls/43/merge", Fault::Status(405));
            },
            "GitHub answered 405",
        ),
    ];
    for (start_wait, expected_reason) in cases {
        let fixture = create_fixture();
        fixture.host.state().can_notify = true;
        start_wait(&fixture);
        fixture.assert_steady_state("waiting");
        fixture.advance_clock(HOUR * 10 - SECOND);
        fixture.run_tick();
        assert_eq!(fixture.get_bot_comments(43).len(), 0, "{expected_reason}");
        for delay in [SECOND, DAY, DAY] {
            fixture.advance_clock(delay);
            fixture.assert_steady_state("waiting");
            assert_eq!(fixture.get_bot_comments(43).len(), 1, "{expected_reason}");
        }
        assert_contains(&fixture.get_bot_comments(43)[0], expected_reason);
        assert!(fixture.describe_issue(42).starts_with("needs-human: "), "{expected_reason}");
        assert_eq!(fixture.get_notified_events(), ["waiting"]);
        assert!(!fixture.get_item(43).has_label(NEEDS_HUMAN));
    }
}

#[test]
fn wait_for_review_gets_no_notice() {
    let fixture = create_fixture();
    fixture.set_status(43, "test", "PENDING");
    fixture.run_tick();
    fixture.set_status(43, "test", "SUCCESS");
    for _ in 0..3 {
        fixture.advance_clock(DAY);
        fixture.assert_steady_state("waiting");
    }
    assert_eq!((fixture.get_bot_comments(43).len(), fixture.get_issue_state(42).head_state), (0, None));
}

#[test]
fn reported_pull_request_merges_without_user_action() {
    let fixture = create_fixture();
    approve_green_head(&fixture);
    fixture.set_status(43, "preview", "PENDING");
    fixture.run_tick();
    fixture.advance_clock(DAY);
    fixture.run_tick();
    fixture.set_status(43, "preview", "SUCCESS");
    fixture.run_tick();
    assert_eq!((fixture.get_item(43).is_merged(), fixture.get_bot_comments(43).len()), (true, 1));
    fixture.assert_steady_state("idle");
    assert_eq!(fixture.get_issue_state(42).head_state, None);
}

#[test]
fn new_head_restarts_wait() {
    let fixture = create_fixture();
    for _ in 0..2 {
        fixture.push_commit(OWNER, BRANCH);
        fixture.set_status(43, "preview", "PENDING");
        fixture.run_tick();
        fixture.advance_clock(HOUR * 6);
        fixture.run_tick();
        assert_eq!(fixture.get_bot_comments(43).len(), 0);
    }
    fixture.advance_clock(HOUR * 4);
    fixture.run_tick();
    assert_eq!(fixture.get_bot_comments(43).len(), 1);
}

#[test]
fn alternating_causes_do_not_postpone_notice() {
    let fixture = create_fixture();
    approve_green_head(&fixture);
    for mergeability in [Mergeability::Unknown, Mergeability::Blocked, Mergeability::Unknown] {
        fixture.set_mergeability(43, mergeability);
        fixture.run_tick();
        fixture.advance_clock(HOUR * 5);
    }
    assert_eq!(fixture.get_bot_comments(43).len(), 1);
}

#[test]
fn check_name_in_notice_stays_in_code_block() {
    let fixture = create_fixture();
    fixture.set_status(43, "```\n@all closes #1", "PENDING");
    fixture.run_tick();
    fixture.advance_clock(DAY);
    fixture.run_tick();
    assert_contains(
        &fixture.get_bot_comments(43)[0],
        "`````text\ncheck ```` ``` @all closes #1 ```` has not finished\n`````",
    );
}

#[test]
fn host_with_unpushed_work_does_not_end_the_wait_that_another_host_records() {
    let fixture = create_fixture();
    fixture.set_status(43, "preview", "PENDING");
    fixture.run_tick();
    let mut second_host = fixture.on_second_host();
    second_host.config.queue.max_parallel = 0;
    second_host.host.state().unpublished_issues.insert(IssueNumber(42));
    let sequence = fixture.get_state().sequence;

    second_host.run_tick();
    fixture.run_tick();

    assert_eq!(fixture.get_state().sequence, sequence);
}
