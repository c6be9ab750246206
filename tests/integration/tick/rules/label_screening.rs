//! Issues that users without write access labelled neither fill the state nor delay other issues.

use super::*;

/// Opens `count` issues, each labelled by its own author, who has no write access.
fn open_untrusted_issues(fixture: &TickFixture, count: usize) -> Vec<u64> {
    let open_issue = |index| {
        let login = format!("{READER}-{index}");
        let issue = fixture.open_issue(&login, "Spam", "");
        fixture.add_label(&login, issue, "planned");
        fixture.add_comment(&login, issue, "/loop retry");
        fixture.advance_clock(SECOND);
        issue
    };
    (0..count).map(open_issue).collect()
}

#[test]
fn writer_issue_among_untrusted_issues_starts_in_second_tick_with_small_state() {
    let fixture = TickFixture::new("");
    open_untrusted_issues(&fixture, 150);
    let issue = fixture.queue_issue("Real work", "");
    open_untrusted_issues(&fixture, 150);
    fixture.run_tick();
    fixture.take_request_log();
    assert_eq!(fixture.run_tick(), format!("advance {issue}"));
    assert!(fixture.take_request_log().len() < 35);
    assert_eq!(fixture.get_state().items.len(), 1);
    assert_contains(fixture.describe_issue(42), "ignored: no one with write access labelled it");
}

#[test]
fn screened_queue_is_idle_until_writer_relabels_issue() {
    let fixture = TickFixture::new("");
    open_untrusted_issues(&fixture, 30);
    fixture.run_tick();
    fixture.assert_steady_state("idle");
    assert_eq!(fixture.get_state().items.len(), 0);
    fixture.requeue_issue(50);
    assert_eq!(fixture.run_tick(), "advance 50");
}

#[test]
fn screening_ends_when_untrusted_issues_are_closed() {
    let fixture = TickFixture::new("");
    let issues = open_untrusted_issues(&fixture, 30);
    (0..2).for_each(|_| drop(fixture.run_tick()));
    assert!(fixture.get_state().label_screening.is_some());
    issues.into_iter().for_each(|issue| fixture.close_item(OWNER, issue));
    fixture.assert_steady_state("idle");
    assert_eq!(fixture.get_state().label_screening, None);
}

#[test]
fn cached_writer_who_lost_access_starts_no_job() {
    let fixture = TickFixture::with_queued_issue("");
    open_untrusted_issues(&fixture, 30);
    fixture.run_job("advance 42", FakeJob::successful());
    fixture.add_label(WRITER, fixture.open_issue(WRITER, "First", ""), "planned");
    fixture.run_job("advance 74", FakeJob::successful());
    fixture.repo().writers.remove(WRITER);
    fixture.add_label(WRITER, fixture.open_issue(WRITER, "Second", ""), "planned");
    fixture.assert_steady_state("waiting");
}

#[test]
fn issues_with_label_outside_snapshot_do_not_delay_writer_issue() {
    let fixture = TickFixture::new("");
    for issue in open_untrusted_issues(&fixture, 200) {
        fixture.add_filler_comments(READER, issue, 10);
    }
    let issue = fixture.queue_issue("Real work", "");
    fixture.run_tick();
    assert_eq!(fixture.run_tick(), format!("advance {issue}"));
}

#[test]
fn forbidden_collaborator_list_falls_back_to_detail_fetches() {
    let fixture = TickFixture::new("");
    open_untrusted_issues(&fixture, 70);
    let issue = fixture.queue_issue("Real work", "");
    fixture.repo().stubbed_responses.insert("GET collaborators".into(), (403, serde_json::json!({})));
    fixture.run_tick();
    assert_eq!((fixture.run_tick(), fixture.get_state().label_screening), (format!("advance {issue}"), None));
}
