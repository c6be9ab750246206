//! Every notice is delivered exactly once or reported as undeliverable.

use super::*;
use loop_tick::domain::{
    issues::outbox::{Claim, DeliveryResult, Effect, Outbox, OutboxMessage, TrackingIssueKind},
    model::{NodeId, Oid, PrNumber},
};

const CLAIM_DURATION: TimeDelta = TimeDelta::minutes(2);

fn create_expired_fixture() -> TickFixture {
    let fixture = TickFixture::new("");
    fixture.advance_clock(DAY * 8);
    fixture
}

#[test]
fn notice_with_unknown_delivery_waits_for_claim_expiry_and_is_deduplicated() {
    for fault in [Fault::ResponseLost, Fault::Hang] {
        let mut fixture = create_expired_fixture();
        fixture.inject_fault_once("POST issues", fault);
        fixture.run_tick();
        fixture.advance_clock(CLAIM_DURATION - SECOND);
        fixture.take_request_log();
        assert_eq!((fixture.run_tick(), fixture.take_request_names().len()), ("expired".into(), 1));
        fixture.advance_clock(SECOND);
        fixture.host.login = OWNER.into();
        fixture.assert_steady_state("expired");
        assert_eq!(
            (fixture.find_issues_by_title(EXPIRY_NOTICE_TITLE).len(), fixture.get_state().outbox.pending),
            (1, vec![])
        );
        assert_eq!(fixture.get_state().outbox.tracking_issues[&TrackingIssueKind::Expired].0, 42);
    }
}

#[test]
fn label_removal_delayed_past_next_escalation_does_not_reset_attempts() {
    const ONE_ATTEMPT_CONFIG: &str = "[budget]\nper_issue_attempts = 1";
    let fixture = TickFixture::with_queued_issue(ONE_ATTEMPT_CONFIG);
    fixture.run_job("advance 42", FakeJob::with_status(JobStatus::Failed));
    fixture.assert_steady_state("attempt-budget");
    fixture.before_next_request("DELETE issues/42/labels/needs-human", |github| {
        let other_fixture = TickFixture {
            host: FakeHost::new(github),
            config: parse_config(ONE_ATTEMPT_CONFIG),
            pending_orders: RefCell::default(),
        };
        other_fixture.advance_clock(HOUR);
        other_fixture.run_job("advance 42", FakeJob::with_status(JobStatus::Failed));
        other_fixture.assert_steady_state("attempt-budget");
        None
    });
    fixture.retry_issue(42);
    assert_eq!((fixture.get_bot_comments(42).len(), fixture.get_item(42).has_label(NEEDS_HUMAN)), (2, false));
    fixture.assert_steady_state("attempt-budget");
    assert_eq!((fixture.get_bot_comments(42).len(), fixture.get_item(42).has_label(NEEDS_HUMAN)), (2, true));

    fixture.advance_clock(MINUTE);
    fixture.remove_label(OWNER, 42, NEEDS_HUMAN);
    fixture.start_job("advance 42");
}

#[test]
fn stalled_sender_skips_reclaimed_notices_after_failure() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.before_next_request("POST issues/42/labels", |github| {
        let other_fixture =
            TickFixture { host: FakeHost::new(github), config: parse_config(""), pending_orders: RefCell::default() };
        other_fixture.advance_clock(HOUR);
        other_fixture.run_tick();
        Some(Fault::Status(502))
    });
    fixture.run_job("advance 42", FakeJob::with_status(JobStatus::NeedsHuman));
    assert_eq!((fixture.get_bot_comments(42).len(), fixture.get_item(42).has_label(NEEDS_HUMAN)), (1, true));
}

#[test]
fn forged_marker_does_not_count_as_delivery() {
    let fixture = create_expired_fixture();
    fixture.inject_fault_once("POST issues", Fault::Hang);
    fixture.run_tick();
    fixture.open_issue(READER, "Nothing to see", &fixture.get_state().outbox.pending[0].marker());
    fixture.advance_clock(CLAIM_DURATION);
    fixture.run_tick();
    assert_eq!(fixture.find_issues_by_title(EXPIRY_NOTICE_TITLE).len(), 1);
}

#[test]
fn thread_reply_is_not_duplicated() {
    let fixture = TickFixture::with_open_pr("");
    fixture.add_review_thread(OWNER, 43, "src/spin.rs", "Use degrees.");
    fixture.inject_fault_once("AddPullRequestReviewThreadReply", Fault::ResponseLost);
    fixture.run_job("feedback 43", FakeJob::successful());
    fixture.advance_clock(CLAIM_DURATION);
    fixture.assert_steady_state("waiting");
    assert_eq!(
        (fixture.get_item(43).pull_request().threads[0].comments.len(), fixture.get_bot_comments(43).len()),
        (2, 1)
    );
}

#[test]
fn permanent_failure_marks_notice_undeliverable() {
    let fixture = create_expired_fixture();
    fixture.repo().has_issues = false;
    fixture.assert_steady_state("expired");
    let undeliverable = fixture.get_state().outbox.undeliverable;
    assert_eq!((undeliverable.len(), &*undeliverable[0].description), (1, "the expired notice"));
    assert_contains(&undeliverable[0].reason, "Issues are disabled");
}

#[test]
fn arming_drops_unsent_notice_and_closes_possibly_sent_one() {
    for (fault, expected_open_states) in [(Fault::Status(403), vec![]), (Fault::ResponseLost, vec![false])] {
        let fixture = create_expired_fixture();
        fixture.inject_fault_once("POST issues", fault);
        fixture.run_tick();
        fixture.arm();
        fixture.advance_clock(CLAIM_DURATION);
        fixture.run_tick();
        fixture.assert_steady_state("idle");
        assert_eq!(
            fixture.find_issues_by_title(EXPIRY_NOTICE_TITLE).iter().map(FakeItem::is_open).collect::<Vec<_>>(),
            expected_open_states
        );
    }
}

#[test]
fn ready_notification_follows_open_and_feedback_but_not_rebase_or_ci_fix() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.host.state().can_notify = true;
    fixture.run_job("advance 42", FakeJob::successful());
    fixture.set_merge_conflict(43);
    fixture.run_job("rebase 43", FakeJob::successful());
    fixture.add_check(43, "test", "FAILURE");
    fixture.run_job("ci-fix 43", FakeJob::successful());
    fixture.add_check(43, "test", "SUCCESS");
    fixture.run_tick();
    fixture.set_merge_conflict(43);
    fixture.run_job("rebase 43", FakeJob::successful());
    fixture.add_check(43, "test", "SUCCESS");
    fixture.run_tick();
    assert_eq!(fixture.get_notified_events(), ["ready"]);
    fixture.add_comment(OWNER, 43, "/loop faster");
    fixture.run_job("feedback 43", FakeJob::with_status(JobStatus::NeedsHuman));
    fixture.retry_issue(42);
    fixture.run_job("feedback 43", FakeJob::successful());
    fixture.add_check(43, "test", "SUCCESS");
    fixture.run_tick();
    assert_eq!(fixture.get_notified_events(), ["ready", "needs-human", "ready"]);
    assert_eq!(fixture.get_bot_comments(43).len(), 2);
}

/// A standalone outbox with a clock that starts at [`START_TIME`].
struct OutboxFixture {
    outbox: Outbox,
    now: Time,
    can_notify: bool,
}

impl OutboxFixture {
    fn with_effects(effects: impl IntoIterator<Item = Effect>) -> Self {
        let mut fixture = Self { outbox: Outbox::default(), now: parse_time(START_TIME), can_notify: true };
        effects.into_iter().for_each(|effect| fixture.outbox.enqueue(effect, fixture.now));
        fixture
    }

    fn claim_entries(&mut self) -> Vec<Claim> {
        let (now, can_notify) = (self.now, self.can_notify);
        self.outbox
            .claim_due_entries(LOOP_LOGIN, TickContext { config: &Config::default(), now, server_now: now, can_notify })
    }

    fn claim_descriptions(&mut self) -> Vec<String> {
        self.claim_entries().iter().map(|claim| claim.entry.effect.to_string()).collect()
    }

    fn claim_and_settle(&mut self, delivery: DeliveryResult) {
        self.claim_entries().iter().for_each(|claim| self.outbox.record_delivery(claim, &delivery, self.now));
    }
}

fn comment_effect() -> Effect {
    Effect::Comment { item_number: ItemNumber(42), message: OutboxMessage::StaleApproval }
}

fn tracking_effect(tracker: TrackingIssueKind) -> Effect {
    Effect::PostTrackingNotice { tracker, message: OutboxMessage::Expired { expires_at: parse_time(START_TIME) } }
}

#[test]
fn tick_claims_at_most_20_entries_with_unique_keys() {
    let mut fixture = OutboxFixture::with_effects(vec![comment_effect(); 21]);
    let markers =
        fixture.outbox.pending.iter().map(|notice| notice.marker()).collect::<std::collections::BTreeSet<_>>();
    assert_eq!((markers.len(), &**markers.first().unwrap()), (21, "<!-- loop-tick:stale-approval-1799053200-1 -->"));
    assert_eq!(
        [fixture.claim_entries().len(), fixture.claim_entries().len(), fixture.claim_entries().len()],
        [20, 1, 0]
    );
}

#[test]
fn send_requires_30_seconds_of_claim_remaining() {
    let claim = OutboxFixture::with_effects([comment_effect()]).claim_entries().remove(0);
    assert!(
        claim.is_usable(parse_time(START_TIME) + SECOND * 90) && !claim.is_usable(parse_time(START_TIME) + SECOND * 91)
    );
}

#[test]
fn only_inverse_effect_waits_for_preceding_entry() {
    let (issue, id) = (IssueNumber(42), NodeId::default());
    let draft = |draft| Effect::SetDraft { pr: PrNumber(43), id: id.clone(), draft };
    let mut fixture = OutboxFixture::with_effects([
        Effect::AddLabel { issue, item_number: ItemNumber(42) },
        Effect::RemoveLabel { issue, item_number: ItemNumber(42) },
        Effect::RemoveLabel { issue, item_number: ItemNumber(43) },
        draft(true),
        draft(false),
        tracking_effect(TrackingIssueKind::Expired),
        Effect::CloseTrackingIssue { tracker: TrackingIssueKind::Expired },
        Effect::SetCouncilStatus { head: Oid::default(), passed: true },
    ]);
    assert!(fixture.outbox.has_pending_label(issue) && !fixture.outbox.has_pending_label(IssueNumber(7)));
    fixture.claim_and_settle(DeliveryResult::Delivered(None));
    let expected = ["the removal of needs-human from #42", "#43 marked as ready", "the closing of a tracking issue"];
    assert_eq!(fixture.claim_descriptions(), expected);
}

#[test]
fn withdrawing_tracker_preserves_other_entries() {
    let mut fixture = OutboxFixture::with_effects([
        tracking_effect(TrackingIssueKind::Outage),
        tracking_effect(TrackingIssueKind::Expired),
        comment_effect(),
    ]);
    fixture.outbox.withdraw_tracking_notice(TrackingIssueKind::Outage, fixture.now);
    assert_eq!(
        fixture.claim_descriptions(),
        ["the expired notice", "the stale-approval comment on #42", "the closing of a tracking issue"]
    );
}

#[test]
fn retry_delay_grows_with_age_and_entry_expires_after_one_week() {
    for (delivery, expected_sender_count) in
        [(DeliveryResult::Failed("403".into()), 0), (DeliveryResult::Unknown("403".into()), 1)]
    {
        let mut fixture = OutboxFixture::with_effects([comment_effect()]);
        for (age, expected_delay) in [(HOUR * 5, MINUTE * 10), (DAY * 7, MINUTE * 336)] {
            fixture.now = parse_time(START_TIME) + age;
            fixture.claim_and_settle(delivery.clone());
            let notice = &fixture.outbox.pending[0];
            assert_eq!((notice.not_before - fixture.now, notice.last_error.as_deref()), (expected_delay, Some("403")));
            assert_eq!(notice.senders, vec![LOOP_LOGIN; expected_sender_count]);
        }
        fixture.now += HOUR * 6;
        fixture.claim_and_settle(delivery);
        assert_eq!((fixture.outbox.pending.len(), &*fixture.outbox.undeliverable[0].reason), (0, "403"));
    }
}

#[test]
fn unattempted_entry_is_released_immediately() {
    let mut fixture = OutboxFixture::with_effects([comment_effect()]);
    let before = fixture.outbox.clone();
    fixture.claim_and_settle(DeliveryResult::NotAttempted);
    assert_eq!(fixture.outbox, before);
}

#[test]
fn stale_claim_cannot_release_new_claim_or_overwrite_tracker() {
    let mut fixture = OutboxFixture::with_effects([tracking_effect(TrackingIssueKind::Expired)]);
    let stale_claim = fixture.claim_entries().remove(0);
    fixture.now += CLAIM_DURATION;
    let new_claim = fixture.claim_entries().remove(0);
    fixture.outbox.record_delivery(&stale_claim, &DeliveryResult::Failed("403".into()), fixture.now);
    assert_eq!(
        (fixture.claim_entries().len(), fixture.outbox.pending[0].first_claimed_at),
        (0, Some(parse_time(START_TIME)))
    );
    fixture.outbox.record_delivery(&new_claim, &DeliveryResult::Delivered(Some(IssueNumber(9))), fixture.now);
    fixture.outbox.record_delivery(&stale_claim, &DeliveryResult::Delivered(Some(IssueNumber(8))), fixture.now);
    assert_eq!(fixture.outbox.tracking_issues[&TrackingIssueKind::Expired], IssueNumber(9));
}

#[test]
fn notification_is_sent_at_most_once_and_waits_one_week_for_channel() {
    let notification_effect = || Effect::Notify {
        message: OutboxMessage::Ready { issue: IssueNumber(42), pr: PrNumber(43), check_note: None },
    };
    for (can_notify, timeout, expected_reason) in
        [(true, CLAIM_DURATION, "never reported back"), (false, DAY * 7 + SECOND, "no machine")]
    {
        let mut fixture = OutboxFixture { can_notify, ..OutboxFixture::with_effects([notification_effect()]) };
        assert_eq!(fixture.claim_entries().len(), usize::from(can_notify));
        fixture.now += timeout - SECOND;
        assert_eq!((fixture.claim_entries().len(), fixture.outbox.pending.len()), (0, 1));
        fixture.now += SECOND;
        assert_eq!((fixture.claim_entries().len(), fixture.outbox.pending.len()), (0, 0));
        assert_contains(&fixture.outbox.undeliverable[0].reason, expected_reason);
    }
}

#[test]
fn undeliverable_list_retains_20_entries() {
    let mut fixture = OutboxFixture::with_effects(vec![comment_effect(); 21]);
    ["old", "new"]
        .into_iter()
        .for_each(|reason| fixture.claim_and_settle(DeliveryResult::PermanentFailure(reason.into())));
    assert_eq!((fixture.outbox.undeliverable.len(), &*fixture.outbox.undeliverable[19].reason), (20, "new"));
}

#[test]
fn notification_references_item_that_needs_attention() {
    let (issue, thread) = (IssueNumber(42), ItemNumber(43));
    let escalation = OutboxMessage::NeedsHuman {
        issue,
        item_number: thread,
        cause: EscalationReason::Attempts,
        limit: 5,
        recent_jobs: vec![],
        usd: Usd::ZERO,
        summary_lease_id: None,
    };
    let messages =
        [escalation, OutboxMessage::Ready { issue, pr: PrNumber(43), check_note: None }, OutboxMessage::StaleApproval];
    assert_eq!(messages.map(|message| message.item_number()), [Some(thread), Some(thread), None]);
}
