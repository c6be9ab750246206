//! Escalating an issue to a user, and resuming it.

use super::*;

/// Issue 42 has used its only attempt and is escalated.
fn create_escalated_fixture() -> TickFixture {
    let fixture = TickFixture::with_queued_issue("budget.per_issue_attempts = 1");
    fixture.run_job("advance 42", failed_job());
    assert_eq!(fixture.run_tick(), "attempt-budget");
    fixture
}

#[test]
fn label_removal_by_writer_resets_attempts_once() {
    let fixture = create_escalated_fixture();
    fixture.advance_clock(SECOND);
    fixture.remove_label(WRITER, 42, "Needs-Human");
    fixture.run_job("advance 42", FakeJob::with_status(JobStatus::Stalled));
    fixture.assert_steady_state("attempt-budget");
    assert_eq!((fixture.get_bot_comments(42).len(), fixture.get_item(42).has_label(NEEDS_HUMAN)), (2, true));
    assert_contains(&fixture.get_bot_comments(42)[1], "1. `advance`: stalled\n\n");
}

#[test]
fn escalation_quotes_summary_on_same_host_and_references_log_elsewhere() {
    for is_other_host in [false, true] {
        let fixture = TickFixture::with_queued_issue("budget.per_issue_attempts = 2");
        fixture.run_job("advance 42", failed_job().with_summary("It fell over."));
        fixture.run_job("advance 42", failed_job().with_summary("It will not spin."));
        if is_other_host {
            fixture.on_second_host().run_tick();
            assert_contains(&fixture.get_bot_comments(42)[0], "on the machine that ran it: `loop log 42`");
        } else {
            fixture.run_tick();
            assert_contains(&fixture.get_bot_comments(42)[0], "The last job said:\n\n```text\nIt will not spin.");
        }
    }
}

#[test]
fn label_removal_by_untrusted_user_does_not_resume() {
    for untrusted_login in [BOT, READER] {
        let fixture = create_escalated_fixture();
        fixture.advance_clock(MINUTE);
        fixture.remove_label(untrusted_login, 42, NEEDS_HUMAN);
        fixture.add_label(OWNER, 42, "bug");
        fixture.remove_label(OWNER, 42, "bug");
        fixture.add_comment(untrusted_login, 42, "/loop retry");
        fixture.assert_steady_state("attempt-budget");
        assert_eq!(fixture.get_bot_comments(42).len(), 1);
    }
}

#[test]
fn re_added_label_keeps_issue_paused() {
    let fixture = create_escalated_fixture();
    fixture.advance_clock(MINUTE);
    fixture.remove_label(OWNER, 42, NEEDS_HUMAN);
    fixture.add_label(OWNER, 42, NEEDS_HUMAN);
    fixture.assert_steady_state("attempt-budget");
}

#[test]
fn label_removal_is_found_behind_filler_comments() {
    let fixture = create_escalated_fixture();
    fixture.remove_label(OWNER, 42, NEEDS_HUMAN);
    fixture.add_filler_comments(BOT, 42, 10);
    assert_eq!(fixture.run_tick(), "advance 42");
}

#[test]
fn label_removal_counts_only_after_escalation() {
    for (delay, verdict) in [(-SECOND, "waiting"), (TimeDelta::zero(), "waiting"), (SECOND, "advance 42")] {
        let fixture = TickFixture::with_queued_issue("");
        fixture.inject_fault("POST issues/42/labels", Fault::Status(500));
        fixture.run_job("advance 42", FakeJob::with_status(JobStatus::NeedsHuman));
        let now = fixture.now();
        fixture.advance_clock(delay - MINUTE);
        fixture.add_label(OWNER, 42, NEEDS_HUMAN);
        fixture.remove_label(OWNER, 42, NEEDS_HUMAN);
        fixture.repo().now = now;
        assert_eq!(fixture.run_tick(), verdict);
    }
}

#[test]
fn earlier_label_removal_is_ignored_when_bot_removes_label() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.start_job("advance 42");
    fixture.add_label(OWNER, 42, NEEDS_HUMAN);
    fixture.remove_label(OWNER, 42, NEEDS_HUMAN);
    fixture.finish_job(FakeJob::with_status(JobStatus::NeedsHuman));
    fixture.remove_label(BOT, 42, NEEDS_HUMAN);
    fixture.assert_steady_state("waiting");
}

#[test]
fn manual_label_pauses_and_removal_keeps_counters() {
    for number in [42, 43] {
        let fixture = TickFixture::with_open_pr("");
        fixture.set_merge_conflict(43);
        fixture.add_label(OWNER, number, NEEDS_HUMAN);
        fixture.assert_steady_state("waiting");
        assert_eq!(fixture.describe_issue(42), format!("needs-human: #{number} has needs-human; remove it to resume"));
        fixture.remove_label(OWNER, number, NEEDS_HUMAN);
        assert_eq!((fixture.run_tick(), fixture.get_counters(42)), ("rebase 43".into(), (1, 1)));
    }
}

#[test]
fn label_on_dequeued_issue_pauses_its_pr() {
    let fixture = TickFixture::with_open_pr("merge.enabled = true");
    fixture.remove_label(OWNER, 42, "planned");
    fixture.add_label(OWNER, 42, NEEDS_HUMAN);
    fixture.add_check(43, "test", "SUCCESS");
    fixture.approve_pr(WRITER, 43);
    assert_eq!((fixture.run_tick(), fixture.get_item(43).is_merged()), ("waiting".into(), false));
    fixture.set_merge_conflict(43);
    assert_eq!(fixture.describe_issue(42), "needs-human: #42 has needs-human; remove it to resume");
    fixture.add_comment(OWNER, 43, "/loop retry");
    assert_eq!((fixture.run_tick(), fixture.get_item(42).has_label(NEEDS_HUMAN)), ("rebase 43".into(), false));
}

#[test]
fn pause_label_moves_to_pr_when_issue_is_dequeued() {
    let fixture = TickFixture::with_open_pr("");
    fixture.set_merge_conflict(43);
    fixture.add_comment(OWNER, 42, "/loop pause");
    fixture.assert_steady_state("waiting");
    assert!(!fixture.get_item(43).has_label(NEEDS_HUMAN));
    fixture.remove_label(OWNER, 42, "planned");
    fixture.remove_label(OWNER, 42, NEEDS_HUMAN);
    fixture.assert_steady_state("waiting");
    assert_contains(fixture.describe_issue(42), "remove needs-human from #43");
    fixture.remove_label(OWNER, 43, NEEDS_HUMAN);
    assert_eq!(fixture.run_tick(), "rebase 43");
}

#[test]
fn retry_comment_is_applied_once_in_same_tick() {
    for body in ["/loop retry", "  /LOOP   Retry!\r\nThe API is back.", "/loop\nretry."] {
        let fixture = create_escalated_fixture();
        let comment = fixture.add_comment(WRITER, 42, body);
        fixture.start_job("advance 42");
        assert_eq!(
            (fixture.get_item(42).has_label(NEEDS_HUMAN), fixture.get_reactions(&comment)),
            (false, vec!["THUMBS_UP".into()])
        );
        fixture.finish_job(failed_job());
        fixture.assert_steady_state("attempt-budget");
    }
}

#[test]
fn malformed_retry_commands_do_not_retry() {
    let fixture = create_escalated_fixture();
    for body in ["/loopretry", "/look retry", "please /loop retry", "> /loop retry", "/loop retry later"] {
        fixture.add_comment(OWNER, 42, body);
    }
    fixture.assert_steady_state("attempt-budget");
    assert_eq!(fixture.repo().reactions.len(), 1);
}

#[test]
fn pause_adds_label_without_comment_until_retry() {
    let fixture = TickFixture::with_open_pr("");
    fixture.host.state().can_notify = true;
    fixture.set_merge_conflict(43);
    fixture.add_comment(OWNER, 43, "/loop pause");
    fixture.assert_steady_state("waiting");
    assert!(
        fixture.get_item(43).has_label(NEEDS_HUMAN)
            && fixture.get_bot_comments(43).is_empty()
            && fixture.get_notified_events().is_empty()
    );
    assert_contains(
        fixture.describe_issue(42),
        "needs-human: paused by `/loop pause` or a stop; remove needs-human from #43 or run `loop retry 42`",
    );
    fixture.add_comment(OWNER, 42, "/loop retry");
    assert_eq!((fixture.run_tick(), fixture.get_item(43).has_label(NEEDS_HUMAN)), ("rebase 43".into(), false));
}

#[test]
fn commands_are_applied_in_chronological_order() {
    for (first, second, verdict) in [("pause", "retry", "rebase 43"), ("retry", "pause", "waiting")] {
        let fixture = TickFixture::with_open_pr("");
        fixture.set_merge_conflict(43);
        fixture.add_label(OWNER, 43, NEEDS_HUMAN);
        fixture.add_comment(OWNER, 43, &format!("/loop {first}"));
        fixture.advance_clock(SECOND);
        fixture.add_comment(OWNER, 42, &format!("/loop {second}"));
        assert_eq!(
            (fixture.run_tick(), fixture.get_item(43).has_label(NEEDS_HUMAN)),
            (verdict.into(), second == "pause")
        );
    }
}

#[test]
fn command_before_issue_closure_is_ignored() {
    let fixture = TickFixture::new("");
    fixture.open_issue(OWNER, "Add a widget", "");
    fixture.add_comment(OWNER, 42, "/loop pause");
    fixture.close_item(OWNER, 42);
    fixture.reopen_item(OWNER, 42);
    fixture.add_label(OWNER, 42, "planned");
    assert_eq!(fixture.run_tick(), "advance 42");
}

#[test]
fn retry_accepts_only_issue_or_its_pr_number() {
    for number in [42, 43] {
        let fixture = TickFixture::new("");
        fixture.queue_issue("Add a widget", "");
        fixture.open_pr(OWNER, BRANCH, "");
        [42, 43].iter().for_each(|number| fixture.add_label(OWNER, *number, NEEDS_HUMAN));
        assert_eq!((fixture.retry_issue(99), fixture.retry_issue(number)), (None, Some(42)));
        assert!(!fixture.get_item(42).has_label(NEEDS_HUMAN) && !fixture.get_item(43).has_label(NEEDS_HUMAN));
    }
}

#[test]
fn retry_applies_to_dequeued_issue() {
    let fixture = create_escalated_fixture();
    fixture.remove_label(OWNER, 42, "planned");
    assert_eq!((fixture.retry_issue(43), fixture.retry_issue(42)), (None, Some(42)));
    assert_eq!((fixture.get_item(42).has_label(NEEDS_HUMAN), fixture.get_counters(42)), (false, (0, 0)));
}

#[test]
fn retry_cancels_only_own_pending_notices() {
    let fixture = TickFixture::with_queued_issue("budget.per_issue_attempts = 1\nqueue.max_parallel = 2");
    fixture.queue_issue("Another", "");
    fixture.start_job("advance 42, advance 43");
    fixture.inject_fault("POST issues/", Fault::Status(403));
    for _ in 0..2 {
        fixture.finish_job(FakeJob::with_status(JobStatus::NeedsHuman));
    }
    fixture.retry_issue(42);
    fixture.clear_faults();
    fixture.advance_clock(MINUTE);
    assert_eq!(fixture.run_tick(), "advance 42");
    assert_eq!(
        [42, 43]
            .map(|number| (fixture.get_item(number).has_label(NEEDS_HUMAN), fixture.get_bot_comments(number).len())),
        [(false, 0), (true, 1)]
    );
}

#[test]
fn retry_applies_only_to_its_issue_when_label_removal_fails() {
    let fixture = create_escalated_fixture();
    fixture.add_label(OWNER, fixture.queue_issue("Paused by hand", ""), NEEDS_HUMAN);
    fixture.inject_fault("DELETE", Fault::Status(500));
    fixture.retry_issue(42);
    assert_contains(fixture.describe_issue(43), "needs-human");
    fixture.run_job("advance 42", failed_job());
    fixture.clear_faults();
    fixture.assert_steady_state("attempt-budget");
    assert!(fixture.get_item(42).has_label(NEEDS_HUMAN));
    assert_eq!(fixture.get_state().outbox.pending, []);
}

#[test]
fn agent_question_escalates_immediately_and_answer_is_in_next_prompt() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.run_job("advance 42", FakeJob::with_status(JobStatus::NeedsHuman).with_summary("Which way, @all?"));
    assert_contains(&fixture.get_bot_comments(42)[0], "The agent needs an answer");
    assert_contains(&fixture.get_bot_comments(42)[0], "\n\nWhich way, ");
    assert!(!fixture.get_bot_comments(42)[0].contains(" @all"));
    assert!(!fixture.repo().state_commits.iter().any(|commit| commit.text.as_ref().unwrap().contains("Which way")));
    assert_contains(fixture.describe_issue(42), "needs-human: the agent asked a question");
    fixture.add_comment(READER, 42, &fixture.get_bot_comments(42)[0].replace("Which way", "Forged"));
    fixture.add_comment(OWNER, 42, "Clockwise.");
    fixture.remove_label(OWNER, 42, NEEDS_HUMAN);
    let spec = fixture.start_job("advance 42");
    let [question, "Clockwise."] = get_comment_texts(&spec.discussion)[..] else { panic!("{:?}", spec.discussion) };
    assert_contains(question, "Which way, ");
}

#[test]
fn unanswered_question_is_excluded_from_next_prompt() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.add_comment(OWNER, 42, "Said earlier.");
    fixture.run_job("advance 42", FakeJob::with_status(JobStatus::NeedsHuman).with_summary("Which way?"));
    fixture.retry_issue(42);
    assert_eq!(get_comment_texts(&fixture.start_job("advance 42").discussion), ["Said earlier."]);
}

#[test]
fn protected_path_change_and_rejected_pr_escalate() {
    let fixture = TickFixture::with_open_pr("");
    fixture.set_merge_conflict(43);
    fixture.run_job("rebase 43", FakeJob::successful().with_change(WorkspaceChange::Protected));
    assert_contains(&fixture.get_bot_comments(43)[0], ".github/workflows/ci.yml");
    assert_eq!(
        (fixture.get_escalation_reason(42), fixture.get_last_outcome()),
        (Some(EscalationReason::ProtectedContent), JobOutcome::NotPushed)
    );
    fixture.queue_issue("Another", "");
    fixture.inject_fault("POST pulls", Fault::Status(403));
    fixture.run_job("advance 44", FakeJob::successful());
    fixture.assert_steady_state("waiting");
    assert_contains(fixture.describe_issue(44), "needs-human: GitHub would not open its pull request");
}

#[test]
fn retry_before_question_does_not_resume() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.start_job("advance 42");
    fixture.add_comment(OWNER, 42, "/loop retry");
    fixture.finish_job(FakeJob::with_status(JobStatus::NeedsHuman).with_summary("Which way?"));
    fixture.assert_steady_state("waiting");
    assert!(fixture.get_item(42).has_label(NEEDS_HUMAN) && fixture.get_bot_comments(42).len() == 1);
    fixture.add_comment(OWNER, 42, "/loop retry");
    assert_eq!(fixture.run_tick(), "advance 42");
}

#[test]
fn label_removal_before_closure_resumes_reopened_issue() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.run_job("advance 42", FakeJob::with_status(JobStatus::NeedsHuman));
    fixture.remove_label(OWNER, 42, NEEDS_HUMAN);
    fixture.close_item(OWNER, 42);
    fixture.assert_steady_state("idle");
    fixture.advance_clock(MINUTE);
    fixture.reopen_item(OWNER, 42);
    fixture.remove_label(OWNER, 42, "planned");
    fixture.add_label(OWNER, 42, "planned");
    assert_eq!(fixture.run_tick(), "advance 42");
}
