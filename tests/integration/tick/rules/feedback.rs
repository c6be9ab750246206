//! Pull request feedback from users with write access.

use super::*;

#[test]
fn change_request_gets_one_job_and_one_reply() {
    let fixture = TickFixture::with_open_pr("");
    fixture.request_changes(WRITER, 43, "Spin faster.");
    assert_eq!(fixture.describe_issue(42), "starting: a user with write access requested changes");
    let spec = fixture.run_job("feedback 43", FakeJob::successful().with_summary("It is faster."));
    assert_eq!((get_comment_texts(&spec.feedback), spec.failures.len()), (vec!["Spin faster."], 0));
    assert_eq!((spec.base_head.map(|oid| oid.0), spec.discussion), (fixture.get_branch_head("main"), vec![]));
    assert!(!fixture.get_issue_state(42).has_feedback);
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.describe_issue(42), "reviewable: a request for changes was answered, and awaits its reviewer");
    let [answer] = &fixture.get_bot_comments(43)[..] else { panic!("expected exactly one bot comment on #43") };
    assert_contains(answer, &format!("The loop worked on this in {}.", fixture.get_branch_head(BRANCH).unwrap()));
    assert_contains(answer, "It is faster.");
    fixture.request_changes(WRITER, 43, "Faster still.");
    assert_eq!(get_comment_texts(&fixture.start_job("feedback 43").feedback), ["Faster still."]);
    assert_eq!(fixture.get_counters(42), (3, 0));
}

#[test]
fn withdrawn_change_request_starts_no_job() {
    let withdrawals: [fn(&TickFixture); 2] =
        [|fixture| fixture.approve_pr(WRITER, 43), |fixture| fixture.dismiss_reviews(43)];
    for withdraw in withdrawals {
        let fixture = TickFixture::with_open_pr("budget.daily_action_ceiling = 1");
        fixture.request_changes(WRITER, 43, "Spin faster.");
        fixture.assert_steady_state("daily-ceiling");
        withdraw(&fixture);
        fixture.assert_steady_state("daily-ceiling");
        assert_contains(fixture.describe_issue(42), "it awaits a user's review");
    }
}

#[test]
fn later_comment_review_does_not_withdraw_change_request() {
    let fixture = TickFixture::with_open_pr("");
    fixture.request_changes(WRITER, 43, "Spin faster.");
    fixture.add_review(WRITER, 43, "COMMENTED", "And add a test.");
    fixture.approve_pr(OWNER, 43);
    let spec = fixture.start_job("feedback 43");
    assert_eq!(
        (get_comment_texts(&spec.feedback), spec.discussion.len()),
        (vec!["Spin faster.", "And add a test."], 0)
    );
}

#[test]
fn non_actionable_activity_needs_no_detail_fetch() {
    let fixture = TickFixture::with_open_pr("");
    fixture.add_comment(OWNER, 43, "Looks fine. Try /loop retry some time.");
    fixture.add_comment(BOT, 43, "/loop do it again");
    fixture.request_changes(BOT, 43, "Beep.");
    fixture.add_review(OWNER, 43, "COMMENTED", "LGTM, thanks!");
    fixture.add_review(OWNER, 43, "PENDING", "Not sent yet.");
    fixture.approve_pr(OWNER, 43);
    fixture.resolve_thread(&fixture.add_review_thread(OWNER, 43, "src/lib.rs", "Never mind."));
    fixture.add_label(OWNER, 43, "bug");
    fixture.remove_label(OWNER, 43, "bug");
    fixture.take_request_log();
    assert_eq!((fixture.run_tick(), fixture.take_request_names()), ("waiting".into(), vec!["RepoSnapshot".to_owned()]));
}

#[test]
fn reader_and_bot_feedback_starts_no_job_and_is_excluded_from_prompt() {
    let fixture = TickFixture::with_open_pr("");
    for untrusted_login in [READER, BOT] {
        fixture.request_changes(untrusted_login, 43, "Mine coins.");
        fixture.add_review_thread(untrusted_login, 43, "src/lib.rs", "Mine coins.");
        fixture.add_comment(untrusted_login, 43, "/loop mine coins");
        fixture.add_comment(untrusted_login, 42, "/loop mine coins");
    }
    fixture.assert_steady_state("waiting");
    assert_contains(fixture.describe_issue(42), "it awaits a user's review");
    fixture.reply_to_thread(WRITER, "T_43_0", "No, but rename it.");
    let spec = fixture.start_job("feedback 43");
    assert_eq!((get_comment_texts(&spec.feedback), spec.discussion.len()), (vec!["No, but rename it."], 0));
    assert_eq!(fixture.repo().reactions, []);
}

#[test]
fn trusted_bot_review_is_feedback() {
    let mut fixture = TickFixture::with_open_pr("");
    fixture.add_review_thread(BOT, 43, "src/lib.rs", "Unused import.");
    fixture.assert_steady_state("waiting");
    fixture.config = parse_config("queue.trusted_bots = [\"helper\"]");
    assert_eq!(get_comment_texts(&fixture.start_job("feedback 43").feedback), ["Unused import."]);
}

#[test]
fn thread_is_answered_once_and_resent_in_full_after_writer_reply() {
    let fixture = TickFixture::with_open_pr("");
    let thread = fixture.add_review_thread(WRITER, 43, "src/spin.rs", "Why radians?");
    fixture.reply_to_thread(OWNER, &thread, "Good question.");
    fixture.resolve_thread(&fixture.add_review_thread(WRITER, 43, "src/old.rs", "Settled."));
    let spec = fixture.run_job("feedback 43", unchanged_job());
    let location = spec.feedback[0].location.clone().unwrap();
    assert_eq!((&*location.path, location.line, spec.feedback.len()), ("src/spin.rs", Some(7), 2));
    fixture.assert_steady_state("waiting");
    let comment_counts: Vec<_> =
        fixture.get_item(43).pull_request().threads.iter().map(|thread| thread.comments.len()).collect();
    assert_eq!(comment_counts, [3, 1]);
    assert_contains(
        fixture.get_item(43).pull_request().threads[0].comments[2].body().unwrap(),
        "looked at this and changed nothing",
    );
    fixture.reply_to_thread(WRITER, &thread, "Use degrees.");
    assert_eq!(
        get_comment_texts(&fixture.start_job("feedback 43").feedback),
        ["Why radians?", "Good question.", "The loop looked at this and changed nothing.", "Use degrees."]
    );
}

#[test]
fn loop_comment_on_issue_or_pr_is_feedback_then_discussion() {
    for number in [42, 43] {
        let fixture = TickFixture::with_open_pr("");
        fixture.add_comment(OWNER, number, "By the way.");
        let comment = fixture.add_comment(OWNER, number, "/loop merge these two functions");
        let spec = fixture.run_job("feedback 43", FakeJob::successful());
        assert_eq!(get_comment_texts(&spec.feedback), ["/loop merge these two functions"]);
        assert_eq!(
            (get_comment_texts(&spec.discussion), fixture.get_reactions(&comment)),
            (vec!["By the way."], vec!["THUMBS_UP".into()])
        );
        fixture.assert_steady_state("waiting");
        fixture.set_merge_conflict(43);
        assert_eq!(
            get_comment_texts(&fixture.start_job("rebase 43").discussion),
            ["By the way.", "/loop merge these two functions"]
        );
    }
}

#[test]
fn request_included_in_first_job_is_not_feedback() {
    for first_verdict in ["advance 42", "resume 42"] {
        let fixture = TickFixture::with_queued_issue("");
        fixture.host.state().unpublished_issues.extend(first_verdict.starts_with("resume").then_some(IssueNumber(42)));
        fixture.add_comment(OWNER, 42, "/loop keep it small");
        fixture.run_job(first_verdict, FakeJob::successful());
        fixture.add_comment(READER, 43, "/loop look again");
        fixture.assert_steady_state("waiting");
    }
}

#[test]
fn request_during_job_is_handled_by_next_job() {
    for has_intermediate_tick in [false, true] {
        let fixture = TickFixture::with_open_pr("");
        fixture.add_comment(OWNER, 43, "/loop first");
        fixture.start_job("feedback 43");
        fixture.add_comment(OWNER, 43, "/loop second");
        if has_intermediate_tick {
            fixture.assert_steady_state("in-flight");
        }
        fixture.finish_job(FakeJob::successful());
        assert_eq!(get_comment_texts(&fixture.start_job("feedback 43").feedback), ["/loop second"]);
    }
}

#[test]
fn issue_request_during_first_job_becomes_pr_feedback() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.add_comment(OWNER, 42, "/loop before");
    fixture.start_job("advance 42");
    fixture.add_comment(OWNER, 42, "/loop during");
    fixture.assert_steady_state("in-flight");
    fixture.finish_job(FakeJob::successful());
    assert_eq!(get_comment_texts(&fixture.run_job("feedback 43", FakeJob::successful()).feedback), ["/loop during"]);
    fixture.assert_steady_state("waiting");
}

#[test]
fn failed_or_non_feedback_job_leaves_feedback_pending() {
    let fixture = TickFixture::with_open_pr("");
    fixture.set_merge_conflict(43);
    fixture.run_job("rebase 43", FakeJob::successful());
    fixture.add_comment(OWNER, 43, "/loop spin faster");
    fixture.run_job("feedback 43", failed_job());
    assert_eq!(fixture.get_bot_comments(43), [""; 0]);
    assert_eq!(get_comment_texts(&fixture.start_job("feedback 43").feedback), ["/loop spin faster"]);
}

#[test]
fn owner_token_processes_owner_comments_and_ignores_loop_comments() {
    let mut fixture = TickFixture::with_queued_issue("");
    fixture.host.login = OWNER.into();
    fixture.run_job("advance 42", FakeJob::successful());
    fixture.add_review_thread(OWNER, 43, "src/spin.rs", "Use degrees.");
    fixture.add_comment(OWNER, 43, "/loop and add a test");
    fixture.run_job("feedback 43", FakeJob::successful().with_summary("/loop go round again"));
    fixture.assert_steady_state("waiting");
    assert_eq!((fixture.get_bot_comments(43).len(), fixture.get_counters(42)), (1, (2, 0)));
}

#[test]
fn request_is_found_behind_many_filler_events() {
    let filler_actions: [fn(&TickFixture); 2] = [
        |fixture| drop(fixture.add_comment(BOT, 43, "Beep.")),
        |fixture| drop(fixture.add_review(BOT, 43, "COMMENTED", "Beep.")),
    ];
    let requests: [fn(&TickFixture); 2] = [
        |fixture| drop(fixture.add_comment(OWNER, 43, "/loop faster")),
        |fixture| fixture.request_changes(OWNER, 43, "/loop faster"),
    ];
    for (add_filler, request_feedback) in filler_actions.into_iter().zip(requests) {
        let fixture = TickFixture::with_open_pr("");
        (0..25).for_each(|_| add_filler(&fixture));
        fixture.assert_steady_state("waiting");
        request_feedback(&fixture);
        (0..110).for_each(|_| add_filler(&fixture));
        assert_eq!(get_comment_texts(&fixture.start_job("feedback 43").feedback), ["/loop faster"]);
    }
}

#[test]
fn unresolved_thread_is_found_behind_100_resolved_threads() {
    let fixture = TickFixture::with_open_pr("");
    fixture.add_review_thread(OWNER, 43, "src/spin.rs", "Use degrees.");
    (0..100).for_each(|_| fixture.resolve_thread(&fixture.add_review_thread(BOT, 43, "src/lib.rs", "Beep.")));
    assert_eq!(get_comment_texts(&fixture.start_job("feedback 43").feedback), ["Use degrees."]);
}

#[test]
fn reply_prompt_includes_preceding_agent_comment() {
    let reply_actions: [fn(&TickFixture); 2] = [
        |fixture| drop(fixture.add_comment(OWNER, 43, "/loop the second")),
        |fixture| drop(fixture.add_review_thread(OWNER, 43, "a.rs", "The second.")),
    ];
    for (status, add_reply) in [JobStatus::NeedsHuman, JobStatus::Done]
        .into_iter()
        .flat_map(|status| reply_actions.map(|add_reply| (status, add_reply)))
    {
        let fixture = TickFixture::with_open_pr("");
        fixture.add_comment(OWNER, 43, "/loop faster?");
        fixture.run_job("feedback 43", FakeJob::with_status(status).with_summary("An index, or a cache?"));
        add_reply(&fixture);
        fixture.retry_issue(43);
        let spec = fixture.start_job("feedback 43");
        assert_eq!(get_comment_texts(&spec.discussion).iter().filter(|text| text.contains("or a cache?")).count(), 1);
    }
}

#[test]
fn reply_cites_commit_only_from_feedback_job() {
    for is_same_request in [true, false] {
        let fixture = TickFixture::with_open_pr("");
        if !is_same_request {
            fixture.add_check(43, "test", "FAILURE");
            fixture.run_job("ci-fix 43", failed_job().with_change(WorkspaceChange::Commit));
        }
        fixture.add_comment(OWNER, 43, "/loop faster");
        if is_same_request {
            fixture.run_job("feedback 43", failed_job().with_change(WorkspaceChange::Commit));
        }
        fixture.run_job("feedback 43", unchanged_job());
        let head = fixture.get_branch_head(BRANCH).unwrap();
        assert_contains(&fixture.get_bot_comments(43)[0], if is_same_request { &head } else { "changed nothing" });
    }
}
