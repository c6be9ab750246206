//! `queue.max_open_prs`, with parallel jobs and escalated pull requests.

use super::*;

#[test]
fn jobs_in_flight_count_as_open_pull_requests() {
    let fixture = TickFixture::new("queue = { max_parallel = 4, max_open_prs = 2 }");
    fixture.queue_issues(5);
    assert_eq!(fixture.run_tick(), "advance 42, advance 43");
    fixture.finish_job(FakeJob::successful());
    fixture.on_second_host().assert_steady_state("in-flight");
    assert_contains(
        fixture.describe_issue(44),
        "1 open pull request, and 1 job that will open one (queue.max_open_prs)",
    );
    fixture.finish_job(FakeJob::with_status(JobStatus::NeedsHuman));
    assert_eq!(fixture.run_tick(), "advance 44");
}

#[test]
fn only_unpushed_work_is_resumed_at_limit() {
    let fixture = TickFixture::with_open_pr("queue = { max_parallel = 4, max_open_prs = 1 }");
    fixture.queue_issues(2);
    fixture.push_commit(OWNER, "loop/issue-44");
    fixture.host.state().unpublished_issues.insert(IssueNumber(45));
    assert_eq!(fixture.run_tick(), "resume 45");
}

#[test]
fn escalated_pull_requests_have_second_allowance() {
    let fixture = TickFixture::new("queue.max_open_prs = 2");
    let issues = fixture.queue_issues(5);
    for issue in &issues[..4] {
        fixture.run_job(&format!("advance {issue}"), FakeJob::successful());
        fixture.add_comment(OWNER, fixture.find_pr_for_issue(*issue).unwrap(), "/loop pause");
    }
    fixture.assert_steady_state("waiting");
    assert_contains(fixture.describe_issue(46), "4 open pull requests, 4 escalated (queue.max_open_prs)");
    fixture.close_item(OWNER, 50);
    assert_eq!(fixture.run_tick(), "advance 46");
}
