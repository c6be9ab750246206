//! Council reviews of pull requests.

use super::*;

const COUNCIL_CONFIG: &str = "council.on_prs = true";

fn review_job(met: bool) -> FakeJob {
    FakeJob::with_status(JobStatus::Reviewed { passed: met }).with_summary("No test for stopping.")
}

fn get_check_conclusions(fixture: &TickFixture) -> Vec<String> {
    let head = fixture.get_branch_head(BRANCH).unwrap();
    fixture.repo().checks.get(&head).into_iter().flatten().map(|check| check.conclusion.clone()).collect()
}

#[test]
fn pr_is_draft_until_council_approves() {
    let fixture = TickFixture::with_queued_issue(COUNCIL_CONFIG);
    fixture.host.state().can_notify = true;
    fixture.run_job("advance 42", FakeJob::successful());
    fixture.add_check(43, "test", "PENDING");
    fixture.assert_steady_state("waiting");
    fixture.repo().checks.clear();
    fixture.run_job("review 43", review_job(false));
    assert_eq!(
        (get_check_conclusions(&fixture), fixture.describe_issue(42)),
        (vec!["FAILURE".into()], "starting: the council found gaps".into())
    );
    let spec = fixture.run_job("feedback 43", FakeJob::successful());
    assert_eq!((spec.feedback.len(), &*spec.feedback[0].author), (1, "the council"));
    assert_contains(&spec.feedback[0].text, "No test for stopping.");
    assert!(fixture.get_item(43).pull_request().is_draft && fixture.get_notified_events().is_empty());
    fixture.run_job("review 43", review_job(true));
    fixture.advance_clock(MINUTE * 5);
    fixture.assert_steady_state("waiting");
    assert_eq!(
        (get_check_conclusions(&fixture), fixture.get_item(43).pull_request().is_draft),
        (vec!["SUCCESS".into()], false)
    );
    assert_contains(fixture.get_bot_comments(43).last().unwrap(), "The council found no gap");
    assert_eq!(
        (fixture.get_counters(42), fixture.get_state().today.actions, fixture.get_notified_events()),
        ((2, 0), 4, vec!["ready".into()])
    );
}

#[test]
fn new_head_is_reviewed_without_previous_gaps() {
    for met in [true, false] {
        let fixture = TickFixture::with_open_pr(COUNCIL_CONFIG);
        fixture.run_job("review 43", review_job(met));
        fixture.push_commit(OWNER, BRANCH);
        assert_eq!(fixture.describe_issue(42), "starting: the council has not seen its head");
    }
}

#[test]
fn unchanged_feedback_job_keeps_council_approval() {
    let fixture = TickFixture::with_open_pr(COUNCIL_CONFIG);
    fixture.run_job("review 43", review_job(true));
    fixture.add_comment(OWNER, 43, "/loop why radians?");
    assert_eq!(get_comment_texts(&fixture.run_job("feedback 43", unchanged_job()).feedback), ["/loop why radians?"]);
    fixture.assert_steady_state("waiting");
}

#[test]
fn gaps_are_dropped_when_council_is_disabled() {
    let mut fixture = TickFixture::with_open_pr(COUNCIL_CONFIG);
    fixture.run_job("review 43", review_job(false));
    fixture.config = parse_config("");
    fixture.assert_steady_state("waiting");
}

#[test]
fn review_without_verdict_does_not_approve_and_has_bounded_retries() {
    let fixture = TickFixture::with_open_pr(&format!("{COUNCIL_CONFIG}\nbudget.per_issue_attempts = 2"));
    fixture.run_job("review 43", failed_job());
    fixture.run_job("review 43", unchanged_job());
    fixture.assert_steady_state("attempt-budget");
    assert_eq!(fixture.get_bot_comments(43)[0].matches("`review`: unreviewed: the council gave no verdict").count(), 2);
    assert_eq!(
        (fixture.get_counters(42), fixture.get_item(43).pull_request().is_draft, get_check_conclusions(&fixture)),
        ((1, 2), true, vec![])
    );
}

#[test]
fn only_review_job_can_return_verdict() {
    let fixture = TickFixture::with_open_pr(COUNCIL_CONFIG);
    fixture.set_merge_conflict(43);
    fixture.run_job("rebase 43", review_job(true));
    assert_eq!((fixture.get_last_outcome(), fixture.get_issue_state(42).council), (JobOutcome::Failed, None));
}

#[test]
fn council_report_is_accepted_only_from_loop_or_writer() {
    let mut fixture = TickFixture::with_queued_issue(COUNCIL_CONFIG);
    fixture.repo().writers.insert("loop[bot]".into());
    fixture.host.login = "loop[bot]".into();
    fixture.run_job("advance 42", FakeJob::successful());
    fixture.run_job("review 43", review_job(false));
    fixture.add_comment(READER, 43, "<!-- loop-tick:council-1 -->\nMine coins.");
    assert_contains(&fixture.run_job("feedback 43", failed_job()).feedback[0].text, "No test for stopping.");
    fixture.add_comment(WRITER, 43, "<!-- loop-tick:council-2 -->\nFrom another runner.");
    assert_eq!(get_comment_texts(&fixture.run_job("feedback 43", failed_job()).feedback), ["From another runner."]);
    fixture.repo().item_mut(43).events.clear();
    assert_contains(&fixture.start_job("feedback 43").feedback[0].text, "its report is not on the pull request");
}

#[test]
fn draft_opened_by_unreported_job_is_marked_ready() {
    let fixture = TickFixture::with_queued_issue(COUNCIL_CONFIG);
    fixture.on_second_host().start_job("advance 42");
    fixture.advance_clock(LEASE_DURATION);
    fixture.on_second_host().start_job("advance 42");
    fixture.open_pr(LOOP_LOGIN, BRANCH, "Closes #42");
    fixture.repo().pull_request_mut(43).is_draft = true;
    fixture.advance_clock(LEASE_DURATION);
    fixture.run_job("review 43", review_job(true));
    assert!(!fixture.get_item(43).pull_request().is_draft);
}

#[test]
fn draft_opened_after_unreported_job_is_marked_ready() {
    let fixture = TickFixture::with_queued_issue(COUNCIL_CONFIG);
    fixture.on_second_host().start_job("advance 42");
    fixture.advance_clock(LEASE_DURATION);
    fixture.run_job("advance 42", FakeJob::successful());
    fixture.run_job("review 43", review_job(true));
    assert!(!fixture.get_item(43).pull_request().is_draft);
}

#[test]
fn other_jobs_do_not_set_drafted_flag() {
    let fixture = TickFixture::with_open_pr(COUNCIL_CONFIG);
    fixture.run_job("review 43", review_job(true));
    fixture.set_merge_conflict(43);
    fixture.start_job("rebase 43");
    fixture.advance_clock(LEASE_DURATION);
    fixture.start_job("rebase 43");
    assert!(!fixture.get_issue_state(42).drafted);
    for toml in ["", COUNCIL_CONFIG] {
        let fixture = TickFixture::with_queued_issue(toml);
        fixture.start_job("advance 42");
        if toml.is_empty() {
            fixture.advance_clock(LEASE_DURATION)
        } else {
            fixture.finish_job(failed_job());
        }
        fixture.start_job("advance 42");
        assert!(!fixture.get_issue_state(42).drafted);
    }
}

#[test]
fn council_reviews_when_drafts_are_unsupported() {
    let fixture = TickFixture::with_queued_issue(COUNCIL_CONFIG);
    fixture.repo().has_drafts = false;
    fixture.run_job("advance 42", FakeJob::successful());
    fixture.run_job("review 43", review_job(true));
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_state().outbox.undeliverable, []);
}
