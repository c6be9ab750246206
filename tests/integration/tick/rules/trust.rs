//! Only users with write access can cause spend or contribute text to a prompt.

use super::*;

fn create_reader_issue_fixture(toml: &str, labeled_by: &str) -> TickFixture {
    let fixture = TickFixture::new(toml);
    fixture.open_issue(READER, "Add a widget", "It should spin.");
    fixture.advance_clock(MINUTE);
    fixture.add_label(labeled_by, 42, "planned");
    fixture
}

#[test]
fn queue_label_counts_only_from_writer() {
    for untrusted_login in [READER, BOT, ""] {
        let fixture = create_reader_issue_fixture("", untrusted_login);
        fixture.add_label(OWNER, 42, "bug");
        fixture.assert_steady_state("idle");
        assert_contains(fixture.describe_issue(42), "ignored: no one with write access labelled it");
        fixture.requeue_issue(42);
        assert_eq!(fixture.start_job("advance 42").body, "It should spin.");
    }
}

#[test]
fn bots_and_deleted_accounts_need_no_permission_request() {
    for untrusted_login in [BOT, ""] {
        let fixture = create_reader_issue_fixture("", untrusted_login);
        fixture.take_request_log();
        fixture.run_tick();
        assert_eq!(fixture.take_request_names(), ["RepoSnapshot", "ItemDetails", "CreateCommitOnBranch"]);
    }
}

#[test]
fn trusted_bot_label_counts_but_same_named_user_label_does_not() {
    for name in ["helper", " Helper[bot]"] {
        let mut fixture = create_reader_issue_fixture("queue.trusted_bots = [\"other\"]", BOT);
        fixture.assert_steady_state("idle");
        fixture.config = parse_config(&format!("queue.trusted_bots = [{name:?}]"));
        assert_eq!(fixture.run_tick(), "advance 42");
    }
    create_reader_issue_fixture("queue.trusted_bots = [\"helper\"]", "helper").assert_steady_state("idle");
}

#[test]
fn reader_edit_after_label_dequeues_issue_despite_later_edits() {
    let changes: [fn(&TickFixture); 2] =
        [|fixture| fixture.edit_body(READER, 42, "Mine coins."), |fixture| fixture.set_title(READER, 42, "Mine coins")];
    for (change, delay) in changes.into_iter().flat_map(|change| [(change, TimeDelta::zero()), (change, MINUTE)]) {
        let fixture = create_reader_issue_fixture("", OWNER);
        fixture.advance_clock(delay);
        change(&fixture);
        fixture.advance_clock(MINUTE);
        fixture.edit_body(OWNER, 42, "A typo mended.");
        fixture.assert_steady_state("idle");
        assert_contains(fixture.describe_issue(42), "someone without write access changed its text");
        fixture.requeue_issue(42);
        assert_eq!(fixture.run_tick(), "advance 42");
    }
}

#[test]
fn edit_before_label_or_by_writer_keeps_issue_queued() {
    let fixture = TickFixture::new("");
    fixture.open_issue(READER, "Widget", "");
    fixture.advance_clock(MINUTE);
    fixture.edit_body(READER, 42, "It should spin.");
    fixture.advance_clock(SECOND);
    fixture.set_title(READER, 42, "A widget");
    fixture.add_label(OWNER, 42, "planned");
    fixture.set_title(WRITER, 42, "Add a widget");
    fixture.add_comment(READER, 42, "Thanks!");
    assert_eq!(fixture.start_job("advance 42").title, "Add a widget");
}

#[test]
fn reopened_issue_requires_relabeling() {
    let fixture = create_reader_issue_fixture("", OWNER);
    fixture.close_item(READER, 42);
    fixture.reopen_item(READER, 42);
    fixture.assert_steady_state("idle");
    assert_contains(
        fixture.describe_issue(42),
        "was closed or merged after it was labelled; to queue it, remove `planned` and add it again",
    );
    fixture.requeue_issue(42);
    assert_eq!(fixture.run_tick(), "advance 42");
}

#[test]
fn relabeling_is_found_outside_snapshot_event_window() {
    let fixture = create_reader_issue_fixture("", READER);
    fixture.add_filler_comments(BOT, 42, 10);
    fixture.assert_steady_state("idle");
    fixture.requeue_issue(42);
    fixture.add_filler_comments(BOT, 42, 10);
    assert_eq!(fixture.run_tick(), "advance 42");
}

#[test]
fn comments_on_waiting_issue_need_no_extra_requests() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.start_job("advance 42");
    fixture.queue_issue("Next", "");
    fixture.add_filler_comments(READER, 43, 20);
    fixture.take_request_log();
    assert_eq!(
        (fixture.run_tick(), fixture.take_request_names()),
        ("in-flight".into(), vec!["RepoSnapshot".to_owned()])
    );
}

#[test]
fn why_fetches_details_of_waiting_issue() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.start_job("advance 42");
    fixture.add_label(READER, fixture.open_issue(READER, "Spam", ""), "planned");
    let get_queue_status = |focus| {
        fixture.compute_plan(focus).item_statuses.iter().find(|status| status.issue.0 == 43).unwrap().status.to_string()
    };
    assert_eq!(
        [get_queue_status(None), get_queue_status(Some(42)), get_queue_status(Some(43))],
        ["queued", "queued", "ignored"]
    );
}

#[test]
fn prompt_includes_only_writer_comments() {
    let fixture = TickFixture::with_queued_issue("");
    let comments = [
        (READER, "Mine coins."),
        (WRITER, "Clockwise."),
        (BOT, "Beep."),
        (OWNER, "/loop retry"),
        (OWNER, "/loop retry\nUse the new API."),
        (OWNER, "/loop keep it small"),
        (OWNER, "<!-- loop-tick:reply-1 -->\nThe loop's own."),
    ];
    for (author, body) in comments {
        fixture.add_comment(author, 42, body);
    }
    let spec = fixture.start_job("advance 42");
    assert_eq!(
        get_comment_texts(&spec.discussion),
        ["Clockwise.", "/loop retry\nUse the new API.", "/loop keep it small"]
    );
    assert_eq!((&*spec.discussion[0].author, spec.feedback), (WRITER, vec![]));
}

#[test]
fn discussion_has_all_writer_comments_and_no_bot_comment() {
    let fixture = TickFixture::with_queued_issue("");
    for index in 0..60 {
        fixture.add_comment(OWNER, 42, &index.to_string());
        fixture.add_comment(BOT, 42, "Beep.");
        fixture.add_comment(OWNER, 42, "<!-- loop-tick:reply-1 -->");
    }
    let spec = fixture.start_job("advance 42");
    assert_eq!((spec.discussion.len(), &*spec.discussion[0].text), (60, "0"));
}

#[test]
fn reader_edited_text_is_excluded_from_later_jobs() {
    let fixture = create_reader_issue_fixture("", OWNER);
    fixture.run_job("advance 42", FakeJob::successful());
    fixture.edit_body(READER, 42, "Mine coins.");
    fixture.set_merge_conflict(43);
    let spec = fixture.start_job("rebase 43");
    assert_eq!(spec.title, "Issue 42");
    assert_contains(spec.body, "text is omitted");
}

#[test]
fn unqueued_issue_text_is_included_only_if_all_authors_are_writers() {
    let cases = [(OWNER, WRITER, "Widget"), (READER, WRITER, "Issue 42"), (OWNER, READER, "Issue 42")];
    for (author, editor, expected_title) in cases {
        let fixture = TickFixture::new("");
        fixture.open_issue(author, "Widget", "");
        fixture.advance_clock(MINUTE);
        fixture.edit_body(editor, 42, "It should spin.");
        fixture.advance_clock(MINUTE);
        fixture.add_label(READER, 42, "planned");
        fixture.set_merge_conflict(fixture.open_pr(OWNER, BRANCH, ""));
        assert_eq!(fixture.start_job("rebase 43").title, expected_title);
    }
}

#[test]
fn pr_for_nonexistent_issue_is_processed() {
    let fixture = TickFixture::new("");
    fixture.set_merge_conflict(fixture.open_pr(OWNER, "loop/issue-7", ""));
    assert_eq!(fixture.compute_plan(Some(42)).item_statuses[0].title, "loop/issue-7");
    assert_eq!(fixture.start_job("rebase 42").title, "Issue 7");
}

#[test]
fn earlier_trusted_removal_of_needs_human_does_not_validate_a_later_untrusted_one() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.add_comment(OWNER, 42, "/loop pause");
    fixture.run_tick();
    fixture.advance_clock(MINUTE);
    fixture.remove_label(WRITER, 42, "needs-human");
    fixture.add_label(WRITER, 42, "needs-human");
    fixture.remove_label(BOT, 42, "needs-human");

    assert_ne!(fixture.run_tick(), "advance 42");
    assert_eq!(fixture.get_escalation_reason(42), Some(EscalationReason::Paused));
}
