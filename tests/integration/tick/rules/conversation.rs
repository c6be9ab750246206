//! The forms of a request, commands that need no job, and answers to the agent's questions.

use super::*;

/// Posts each form of request on pull request 43 as `login`, in a fixture of its own.
fn create_request_fixtures(login: &str) -> [TickFixture; 3] {
    let fixtures = std::array::from_fn(|_| TickFixture::with_open_pr(""));
    let mention = format!("@{}", fixtures[1].host.login.trim_end_matches("[bot]"));
    fixtures[0].add_comment(login, 43, "Thanks!\n\n/loop Add a test.");
    fixtures[1].add_comment(login, 43, &format!("{mention} Add a test."));
    fixtures[2].add_review(login, 43, "COMMENTED", "Add a test.");
    fixtures
}

fn create_question_fixture() -> TickFixture {
    let fixture = TickFixture::with_queued_issue("budget.per_issue_attempts = 1");
    fixture.run_job("advance 42", FakeJob::with_status(JobStatus::NeedsHuman).with_summary("A cache, or a trie?"));
    fixture
}

#[test]
fn later_line_mention_and_review_body_each_start_one_job() {
    for fixture in create_request_fixtures(WRITER) {
        let order = fixture.run_job("feedback 43", FakeJob::successful());
        assert_contains(&order.feedback[0].text, "Add a test.");
        fixture.assert_steady_state("waiting");
    }
}

#[test]
fn requests_by_reader_and_bot_start_no_job() {
    for fixture in [READER, BOT].into_iter().flat_map(create_request_fixtures) {
        fixture.assert_steady_state("waiting");
        assert_eq!(fixture.repo().reactions, []);
    }
}

#[test]
fn quoted_and_hidden_commands_have_no_effect() {
    let fixture = TickFixture::with_open_pr("");
    for body in ["> /loop add a test\n\nNo.", "```\n/loop add a test\n```", "Fine.\n<!--\n/loop pause\n-->"] {
        fixture.add_comment(OWNER, 43, body);
    }
    fixture.add_review(OWNER, 43, "COMMENTED", "<!-- Add a test. -->");
    fixture.assert_steady_state("waiting");
    assert_eq!((fixture.get_escalation_reason(42), fixture.repo().reactions.len()), (None, 0));
}

#[test]
fn mention_of_personal_token_account_is_not_request() {
    let mut fixture = TickFixture::with_queued_issue("");
    fixture.host.login = OWNER.into();
    fixture.run_job("advance 42", FakeJob::successful());
    fixture.add_comment(WRITER, 43, &format!("@{OWNER} could you review this?"));
    fixture.assert_steady_state("waiting");
}

#[test]
fn status_help_and_misspelled_word_get_one_reply_and_no_job() {
    for (command, expected_text) in [
        ("/loop status", "**#42: reviewable.** `it awaits a user's review"),
        ("/loop help", "| `/loop retry` |"),
        ("/loop stauts", "That word is not a command"),
    ] {
        let post_actions: [fn(&TickFixture, &str, &str); 4] = [
            |fixture, login, body| drop(fixture.add_comment(login, 43, body)),
            |fixture, login, body| drop(fixture.add_review(login, 43, "COMMENTED", body)),
            |fixture, login, body| fixture.request_changes(login, 43, body),
            |fixture, login, body| drop(fixture.add_review_thread(login, 43, "a.rs", body)),
        ];
        for (index, post) in post_actions.into_iter().enumerate() {
            let fixture = TickFixture::with_open_pr("");
            [READER, BOT, WRITER].into_iter().for_each(|login| post(&fixture, login, command));
            fixture.assert_steady_state("waiting");
            let [reply] = &fixture.get_bot_comments(43)[..] else {
                panic!("expected one reply to {command} ({index})")
            };
            assert!(index == 2 || reply.contains(expected_text), "{reply}");
            assert!(!reply.contains("/loop merge"), "merge.enabled is false: {reply}");
        }
    }
}

#[test]
fn stop_in_review_thread_pauses_without_job() {
    let fixture = TickFixture::with_open_pr("");
    fixture.add_review_thread(WRITER, 43, "a.rs", "/loop stop");
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_escalation_reason(42), Some(EscalationReason::Paused));
}

#[test]
fn merge_in_review_thread_does_not_approve_later_head() {
    let fixture = TickFixture::with_open_pr("merge.enabled = true");
    fixture.add_review_thread(WRITER, 43, "a.rs", "/loop merge");
    fixture.push_commit(WRITER, BRANCH);
    fixture.add_check(43, "test", "SUCCESS");
    fixture.assert_steady_state("waiting");
    assert!(!fixture.get_item(43).is_merged());
}

#[test]
fn answer_by_writer_resumes_issue() {
    let fixture = create_question_fixture();
    assert!(
        fixture.get_bot_comments(42)[0].ends_with("\n\nComment `/loop` followed by your answer, and the work resumes.")
    );
    fixture.add_comment(WRITER, 42, "/loop trie");
    let order = fixture.run_job("advance 42", FakeJob::successful());
    assert_eq!(get_comment_texts(&order.discussion).last(), Some(&"/loop trie"));
    assert!(!fixture.get_item(42).has_label(NEEDS_HUMAN));
    fixture.assert_steady_state("waiting");
}

#[test]
fn untrusted_answer_plain_comment_and_status_do_not_resume() {
    let fixture = create_question_fixture();
    for (login, body) in [(READER, "/loop trie"), (BOT, "/loop trie"), (WRITER, "A trie?"), (WRITER, "/loop status")] {
        fixture.add_comment(login, 42, body);
    }
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_escalation_reason(42), Some(EscalationReason::Question));
}

#[test]
fn request_before_question_is_not_answer() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.start_job("advance 42");
    fixture.add_comment(WRITER, 42, "/loop keep it small");
    fixture.finish_job(FakeJob::with_status(JobStatus::NeedsHuman));
    fixture.assert_steady_state("waiting");
}
