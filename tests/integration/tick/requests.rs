//! The number of GitHub requests per tick.

use super::*;

/// Queues `issue_count` issues from number 42. The first `pr_count` have a pull request that passed CI and awaits
/// review.
fn create_populated_fixture(issue_count: u64, pr_count: u64, config: &str) -> CliFixture {
    let fixture = CliFixture::with_queued_issue(config);
    fixture.queue_issues(issue_count - 1);
    for issue in 42..42 + pr_count {
        let pr = fixture.open_pr(LOOP_LOGIN, &format!("loop/issue-{issue}"), &format!("Closes #{issue}"));
        fixture.add_check(pr, "test", "SUCCESS");
        fixture.add_comment(READER, pr, "Nice.");
    }
    fixture
}

#[test]
fn idle_tick_makes_one_request_regardless_of_unrelated_prs() {
    let fixture = create_populated_fixture(30, 10, "");
    for index in 0..200 {
        fixture.open_pr(WRITER, &format!("feature/{index}"), "");
    }
    assert_eq!(
        (fixture.run_tick(), fixture.take_request_names()),
        (format_none_verdict("waiting"), vec!["RepoSnapshot".to_owned()])
    );
}

#[test]
fn snapshot_of_100_issues_and_50_prs_makes_two_requests() {
    let fixture = create_populated_fixture(100, 50, "");
    assert_eq!(
        (fixture.run_tick(), fixture.take_request_names()),
        (format_none_verdict("waiting"), vec!["RepoSnapshot".to_owned(); 2])
    );
}

#[test]
fn dispatch_makes_three_additional_requests() {
    let fixture = create_populated_fixture(30, 4, "");
    assert_eq!(fixture.run_tick(), "action=advance issue=46");
    assert_eq!(
        fixture.take_request_names(),
        ["RepoSnapshot", "ItemDetails", "GET collaborators/owner/permission", "CreateCommitOnBranch"]
    );
}

#[test]
fn ticks_at_daily_limit_make_no_writes_after_notice() {
    let fixture = CliFixture::with_queued_issue("budget.daily_action_ceiling = 1");
    fixture.run_failing_attempt(42);
    fixture.run_tick();
    fixture.take_request_log();
    for _ in 0..100 {
        fixture.advance_clock(MINUTE * 5);
        assert_eq!(fixture.run_tick(), format_none_verdict("daily-ceiling"));
    }
    assert_eq!(
        (fixture.take_request_names(), fixture.find_issues_by_title(DAILY_LIMIT_NOTICE_TITLE).len()),
        (vec!["RepoSnapshot".to_owned(); 100], 1)
    );
}

#[test]
fn blocked_issue_needs_one_request_after_first_tick() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.edit_body(OWNER, 42, &format!("Blocked by #{}", fixture.open_issue(OWNER, "First this", "")));
    fixture.run_tick();
    fixture.take_request_log();
    assert_eq!(
        (fixture.run_tick(), fixture.take_request_names()),
        (format_none_verdict("waiting"), vec!["RepoSnapshot".to_owned()])
    );
}

#[test]
fn unknown_mergeability_is_requested_once() {
    let fixture = create_populated_fixture(1, 1, "");
    fixture.set_mergeability(43, Mergeability::Unknown);
    for _ in 0..5 {
        fixture.run_tick();
    }
    assert_eq!(fixture.take_request_names().iter().filter(|name| *name == "GET pulls/43").count(), 1);
}
