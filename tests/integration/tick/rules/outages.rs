//! Repeated refunds and request timeouts.

use super::*;

/// Runs a tick and refunds its jobs, as when `work` gets no runner. Returns the number of jobs.
fn tick_and_refund(fixture: &TickFixture) -> usize {
    fixture.advance_clock(MINUTE * 5);
    fixture.run_tick();
    fixture.pending_orders.take();
    let leases = fixture.get_state().leases;
    for lease in &leases {
        fixture.host.with_tick(&fixture.config, |tick| tick.refund_leases(&[lease])).unwrap();
    }
    leases.len()
}

#[test]
fn consecutive_refunds_begin_outage_with_backoff_and_one_notice() {
    let fixture = TickFixture::new("queue.max_parallel = 3");
    fixture.queue_issues(3);
    fixture.host.state().can_notify = true;
    let job_counts: Vec<_> = (0..10).map(|_| tick_and_refund(&fixture)).collect();
    assert_eq!(job_counts, [3, 3, 3, 0, 3, 0, 0, 0, 3, 0]);
    assert_eq!(fixture.get_notified_events(), ["agent-unavailable"]);
    assert_eq!((fixture.get_counters(42), fixture.get_state().today.actions), ((0, 0), 0));
    fixture.advance_clock(HOUR);
    fixture.run_tick();
    fixture.finish_job(FakeJob::successful());
    assert_eq!(fixture.get_state().holds.outage, None);
}

#[test]
fn job_that_ran_resets_refund_count() {
    let fixture = TickFixture::with_queued_issue("");
    for _ in 0..2 {
        assert_eq!([tick_and_refund(&fixture), tick_and_refund(&fixture)], [1, 1]);
        assert_eq!(fixture.get_state().holds.outage, None);
        fixture.run_job("advance 42", failed_job());
    }
}

#[test]
fn expiry_notice_is_delivered_when_snapshot_times_out() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.inject_fault("RepoSnapshot", Fault::Hang);
    fixture.advance_clock(DAY * 8);
    assert_eq!([fixture.run_tick(), fixture.run_tick()], ["github-unavailable"; 2]);
    assert_eq!(fixture.find_issues_by_title(EXPIRY_NOTICE_TITLE).len(), 1);
}

#[test]
fn first_item_whose_details_time_out_is_skipped_and_second_ends_tick() {
    for (first_readable_issue, expected_verdict) in [(43, "advance 43"), (44, "github-unavailable")] {
        let fixture = TickFixture::new("");
        fixture.queue_issues(3);
        fixture.add_before_hook(move |request| {
            let is_unreadable = request.body["issue"].as_u64() < Some(first_readable_issue);
            (request.name == "ItemDetails" && is_unreadable).then_some(Fault::Hang)
        });
        assert_eq!(fixture.run_tick(), expected_verdict);
    }
}

#[test]
fn pull_request_whose_check_page_times_out_is_skipped() {
    let fixture = TickFixture::with_open_pr("");
    (0..101).for_each(|index| fixture.add_check(43, &format!("shard {index}"), "FAILURE"));
    fixture.queue_issue("Next", "");
    fixture.inject_fault("EarlierChecks", Fault::Hang);
    assert_eq!(fixture.run_tick(), "advance 44");
}
