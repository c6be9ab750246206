//! Retries, smaller pages and unreadable items, with the real tick in process.

use loop_tick::{
    domain::issues::state::IssueState,
    tick::{ResultSource, TickMode},
};
use serde_json::json;

use super::*;
use crate::support::tick_fixture::TickFixture;

const TRANSIENT_FAULTS: [Fault; 4] = [Fault::Status(502), Fault::GraphqlError, Fault::Hang, Fault::ResponseLost];

fn count_requests(fixture: &TickFixture, name: &str) -> usize {
    fixture.take_request_names().iter().filter(|request_name| *request_name == name).count()
}

#[test]
fn each_read_is_retried_after_transient_error() {
    for request_name in ["RepoSnapshot", "ItemDetails", "GET collaborators"] {
        for fault in TRANSIENT_FAULTS {
            let fixture = TickFixture::with_queued_issue("");
            fixture.inject_fault_once(request_name, fault);
            assert_eq!(fixture.run_tick(), "advance 42", "{fault:?} on {request_name}");
            assert_eq!(fixture.host.state().warnings, [""; 0]);
        }
    }
}

#[test]
fn retries_are_bounded_and_skip_client_errors() {
    for (fault, expected_count) in
        [(Fault::Status(502), 3), (Fault::Hang, 2), (Fault::Status(401), 1), (Fault::Status(404), 1)]
    {
        let fixture = TickFixture::with_queued_issue("");
        fixture.take_request_log();
        fixture.inject_fault("RepoSnapshot", fault);
        assert!(fixture.host.run_tick(&fixture.config, TickMode::Execute).is_err());
        assert_eq!(fixture.take_write_names(), [""; 0]);
        fixture.run_tick();
        assert_eq!(count_requests(&fixture, "RepoSnapshot"), expected_count, "{fault:?}");
    }
}

#[test]
fn rest_write_and_mutation_are_sent_once_per_tick() {
    for fault in TRANSIENT_FAULTS {
        for request_name in ["POST issues/42/labels", "AddReaction"] {
            let fixture = TickFixture::with_queued_issue("");
            fixture.add_comment(OWNER, 42, "/loop pause");
            fixture.inject_fault(request_name, fault);
            fixture.run_tick();
            assert_eq!(count_requests(&fixture, request_name), 1, "{fault:?} on {request_name}");
        }
    }
}

#[test]
fn rate_limit_blocks_requests_only_until_it_expires() {
    let fixture = TickFixture::with_queued_issue("");
    let github = fixture.create_client(LOOP_LOGIN);
    fixture.inject_fault_once("State", Fault::RateLimit(429, MINUTE));
    fixture.take_request_log();
    assert!(github.read_state(&fixture.config).is_err());
    fixture.advance_clock(SECOND * 59);
    assert!(github.read_state(&fixture.config).is_err());
    assert_eq!((github.rate_limit_wait(), count_requests(&fixture, "State")), (Some(SECOND), 1));
    fixture.advance_clock(SECOND);
    assert!(github.read_state(&fixture.config).is_ok() && github.rate_limit_wait().is_none());
}

#[test]
fn page_that_times_out_is_requested_smaller_and_no_entry_is_lost() {
    for fault in [Fault::Status(504), Fault::Hang] {
        let fixture = TickFixture::new("queue.max_open_prs = 0");
        let issues = fixture.queue_issues(130);
        issues[..60].iter().for_each(|issue| _ = fixture.open_pr(LOOP_LOGIN, &format!("loop/issue-{issue}"), ""));
        let expected_statuses = fixture.compute_plan(None).item_statuses;
        fixture.add_before_hook(move |request| {
            let is_too_large =
                |flag: &str, size: &str| request.body[flag] == true && request.body[size].as_u64() > Some(7);
            (is_too_large("wantsIssues", "issues") || is_too_large("wantsBranches", "branches")).then_some(fault)
        });
        assert_eq!((fixture.compute_plan(None).item_statuses, expected_statuses.len()), (expected_statuses, 130));
    }
}

#[test]
fn unreadable_issues_are_skipped_on_any_page() {
    let fixture = TickFixture::new("");
    let issues = fixture.queue_issues(150);
    let broken_issues = [0, 1, 2, 39, 40, 148].map(|index| issues[index]);
    fixture.repo().broken_items.extend(broken_issues);
    let statuses = fixture.compute_plan(None).item_statuses;
    let skipped_statuses = statuses.iter().filter(|status| status.reason.contains("could not be fetched"));
    assert_eq!(skipped_statuses.map(|status| status.issue.0).collect::<Vec<_>>(), broken_issues);
    assert_eq!((statuses.len(), fixture.run_tick()), (150, format!("advance {}", issues[3])));
}

#[test]
fn unreadable_pull_request_keeps_its_state_and_counts_as_open() {
    let mut fixture = TickFixture::with_open_pr("queue.max_open_prs = 1");
    fixture.set_merge_conflict(43);
    fixture.queue_issue("Next", "");
    fixture.repo().broken_items.insert(43);
    let previous_state = fixture.get_issue_state(42);
    assert_eq!(fixture.run_tick(), "github-unavailable");
    assert_contains(fixture.host.state().warnings.join("\n"), "#43 is skipped");

    fixture.config = parse_config("");
    fixture.run_job("advance 44", FakeJob::successful());
    // Only its wait is recorded.
    assert_eq!(IssueState { head_state: None, ..fixture.get_issue_state(42) }, previous_state);
    fixture.repo().broken_items.clear();
    assert_eq!(fixture.run_tick(), "rebase 43");
}

#[test]
fn pull_request_that_stays_unreadable_gets_one_notice() {
    let fixture = TickFixture::with_open_pr("");
    fixture.repo().broken_items.insert(43);
    let comment_counts = [0, 23, 2, 30].map(|hours| {
        fixture.advance_clock(HOUR * hours);
        fixture.run_tick();
        fixture.get_bot_comments(43).len()
    });
    assert_eq!(comment_counts, [0, 0, 1, 1]);
}

#[test]
fn pull_request_whose_later_check_page_fails_is_skipped() {
    let fixture = TickFixture::with_open_pr("");
    (0..101).for_each(|index| fixture.add_check(43, &format!("shard {index}"), "FAILURE"));
    fixture.queue_issue("Next", "");
    fixture.inject_fault("EarlierChecks", Fault::Status(502));
    assert_eq!(fixture.run_tick(), "advance 44");
}

#[test]
fn five_issues_with_unreadable_details_do_not_block_the_next() {
    let fixture = TickFixture::new("");
    let last_issue = fixture.queue_issues(6)[5];
    fixture.add_before_hook(move |request| {
        (request.name == "ItemDetails" && request.body["issue"] != last_issue).then_some(Fault::GraphqlError)
    });
    assert_eq!(fixture.run_tick(), format!("advance {last_issue}"));
}

#[test]
fn queue_with_too_many_unreadable_items_is_an_outage() {
    let fixture = TickFixture::new("");
    let issues = fixture.queue_issues(22);
    fixture.repo().broken_items.extend(&issues[..21]);
    assert_eq!((fixture.run_tick(), fixture.get_state().today.actions), ("github-unavailable".into(), 0));
}

#[test]
fn expiry_notice_is_delivered_once_without_snapshot() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.inject_fault("RepoSnapshot", Fault::Status(502));
    fixture.advance_clock(DAY * 8);
    assert!(fixture.host.run_tick(&fixture.config, TickMode::DryRun(None)).is_err());
    assert_eq!(fixture.find_issues_by_title(EXPIRY_NOTICE_TITLE).len(), 0);

    fixture.inject_fault_once("POST issues", Fault::Status(502));
    for _ in 0..2 {
        assert_eq!(fixture.run_tick(), "github-unavailable");
        fixture.advance_clock(HOUR);
    }
    fixture.take_request_log();
    fixture.run_tick();
    assert_eq!((fixture.find_issues_by_title(EXPIRY_NOTICE_TITLE).len(), fixture.take_write_names()), (1, vec![]));
}

#[test]
fn status_410_drops_notice_for_deleted_issue_but_not_for_retired_api_version() {
    let version_error = "The version in the X-GitHub-Api-Version header is not supported";
    let documentation_url = "https://docs.github.com/rest/issues?apiVersion=2022-11-28";
    for (body, expected_comment_count) in [
        (json!({ "message": "API version 2022-11-28 has been retired" }), 1),
        (json!({ "message": "Gone", "errors": version_error }), 1),
        (json!({ "message": "This issue was deleted", "documentation_url": documentation_url }), 0),
    ] {
        let fixture = TickFixture::with_queued_issue("");
        fixture.repo().stubbed_responses.insert("POST issues/42/comments".into(), (410, body.clone()));
        fixture.run_job("advance 42", FakeJob::with_status(loop_tick::domain::model::job::JobStatus::NeedsHuman));
        fixture.repo().stubbed_responses.clear();
        fixture.advance_clock(HOUR);
        fixture.run_tick();
        let actual = (fixture.get_bot_comments(42).len(), fixture.get_state().outbox.undeliverable.len());
        assert_eq!(actual, (expected_comment_count, 1 - expected_comment_count), "{body}");
    }
}

#[test]
fn retired_api_version_stops_tick_and_asks_for_upgrade() {
    let fixture = CliFixture::with_queued_issue("");
    let response = (410, json!({ "message": "API version 2022-11-28 has been retired" }));
    fixture.repo().stubbed_responses.insert(format!("GET collaborators/{OWNER}/permission"), response);
    assert_contains(assert_tick_fails(&fixture, "github-unavailable"), "upgrade loop-tick");
    assert_eq!(fixture.take_write_names(), [""; 0]);
}

#[test]
fn rate_limit_that_ends_during_job_does_not_block_its_pull_request() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.add_comment(OWNER, 42, "/loop pause");
    let issue = fixture.queue_issue("Second", "");
    fixture.inject_fault_once("POST issues/42/labels", Fault::RateLimit(429, MINUTE));
    fixture.host.with_tick(&fixture.config, |tick| {
        let mut decision = tick.decide(TickMode::Execute, &[]).unwrap();
        tick.apply_decision(&mut decision);
        let order = &decision.orders[0];
        fixture.host.execute_job(order, FakeJob::successful());
        assert!(tick.finish_job(&order.lease, ResultSource::Artifact).is_err());
        fixture.advance_clock(MINUTE * 2);
        tick.finish_job(&order.lease, ResultSource::Artifact).unwrap();
    });
    assert_eq!(fixture.find_pr_for_issue(issue), Some(44));
}

#[test]
fn unreadable_blocker_holds_only_the_issue_that_it_blocks() {
    let fixture = TickFixture::new("queue.max_parallel = 2");
    let blockers = ["Unreadable", "Readable"].map(|title| fixture.open_issue(OWNER, title, ""));
    let issues = blockers.map(|blocker| fixture.queue_issue("Blocked", &format!("Blocked by #{blocker}")));
    assert_eq!(fixture.run_tick(), "waiting");
    blockers.iter().for_each(|blocker| fixture.close_item(OWNER, *blocker));
    fixture.repo().broken_items.insert(blockers[0]);
    assert_eq!(fixture.run_tick(), format!("advance {}", issues[1]));
}

#[test]
fn pull_request_of_unreadable_unqueued_issue_gets_no_job() {
    let fixture = TickFixture::with_open_pr("");
    fixture.close_item(OWNER, 42);
    fixture.set_merge_conflict(43);
    fixture.repo().broken_items.insert(42);
    assert_eq!((fixture.run_tick(), fixture.get_state().today.actions), ("github-unavailable".into(), 1));
}
