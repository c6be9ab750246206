//! A push that fails for a reason other than its content is retried without an agent.

use loop_tick::domain::model::job::PushResult;

use super::*;

const NOTICE_NUMBER: u64 = 44;

fn refuse_pushes(fixture: &TickFixture) {
    fixture.host.state().push_failure = Some(PushResult::Refused { reason: "returned error: 403".into() });
}

/// Issues 42 and 43 are queued, and the push of 42 was refused.
fn create_refused_fixture() -> TickFixture {
    let fixture = TickFixture::with_queued_issue("budget.per_issue_attempts = 1");
    fixture.queue_issue("Another", "");
    fixture.host.state().can_notify = true;
    refuse_pushes(&fixture);
    fixture.run_job("advance 42", FakeJob::successful().with_cost(2.0));
    fixture
}

#[test]
fn refused_push_holds_loop_with_one_notice() {
    let fixture = create_refused_fixture();
    for _ in 0..4 {
        fixture.assert_steady_state("push-refused");
        fixture.advance_clock(HOUR * 7);
    }
    let notice = fixture.get_item(NOTICE_NUMBER);
    assert_contains(&notice.body, "returned error: 403");
    assert_eq!((notice.title.as_str(), notice.comments().len()), ("Loop paused: push refused", 0));
    assert_eq!(fixture.get_notified_events(), ["push-refused"]);
    assert_eq!((fixture.get_counters(42), fixture.get_escalation_reason(42)), ((1, 0), None));
}

#[test]
fn retry_opens_pull_request_and_changes_no_counter() {
    let fixture = create_refused_fixture();
    fixture.host.state().push_failure = None;
    fixture.arm();
    fixture.run_tick();
    let (state, issue_state) = (fixture.get_state(), fixture.get_issue_state(42));
    assert!(issue_state.pr.is_some() && !issue_state.unfinished && !fixture.get_item(NOTICE_NUMBER).is_open());
    assert_eq!((state.today.actions, state.today.usd, issue_state.attempts), (1, to_usd(2.0), 1));
    assert_eq!((state.history.jobs.len(), fixture.get_last_outcome()), (1, JobOutcome::Done));
    assert_eq!(fixture.run_tick(), "advance 43");
}

#[test]
fn retried_feedback_is_answered_once() {
    let fixture = TickFixture::with_open_pr("");
    fixture.add_comment(OWNER, 43, "/loop Say more.");
    refuse_pushes(&fixture);
    fixture.run_job("feedback 43", FakeJob::successful());
    assert_eq!(fixture.get_bot_comments(43).len(), 0);
    fixture.host.state().push_failure = None;
    fixture.advance_clock(HOUR);
    fixture.run_tick();
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_bot_comments(43).len(), 1);
}

#[test]
fn expired_loop_retries_no_push() {
    let fixture = create_refused_fixture();
    fixture.host.state().push_failure = None;
    fixture.advance_clock(DAY * 60);
    fixture.assert_steady_state("expired");
    assert_eq!(fixture.get_branch_head(BRANCH), None);
}

#[test]
fn unqueued_or_paused_issue_ends_hold_without_push() {
    let user_actions: [fn(&TickFixture); 2] = [
        |fixture| fixture.remove_label(OWNER, 42, "planned"),
        |fixture| {
            fixture.add_comment(OWNER, 42, "/loop pause");
        },
    ];
    for user_action in user_actions {
        let fixture = create_refused_fixture();
        fixture.host.state().push_failure = None;
        user_action(&fixture);
        fixture.advance_clock(HOUR);
        assert_eq!((fixture.run_tick().as_str(), fixture.get_branch_head(BRANCH)), ("advance 43", None));
    }
}

#[test]
fn second_host_waits_until_retry_is_overdue() {
    let fixture = create_refused_fixture().on_second_host();
    fixture.advance_clock(HOUR);
    fixture.assert_steady_state("push-refused");
    fixture.advance_clock(HOUR);
    assert_eq!(fixture.run_tick(), "advance 43");
}

#[test]
fn unreachable_remote_is_retried_after_lease_deadline() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.host.state().push_failure = Some(PushResult::Unreachable { reason: "returned error: 502".into() });
    let order = fixture.start_job("advance 42");
    fixture.host.execute_job(&order, FakeJob::successful());
    assert!(fixture.host.finish_job(&fixture.config, &order).is_err());
    assert!(fixture.get_state().outbox.tracking_issues.is_empty());
    fixture.host.state().push_failure = None;
    fixture.advance_clock(LEASE_DURATION * 2);
    fixture.run_tick();
    assert_eq!((fixture.get_last_outcome(), fixture.get_counters(42)), (JobOutcome::Done, (1, 0)));
}
