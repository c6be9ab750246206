//! Merging and other maintenance actions that need no agent.

use super::*;

const MERGE_CONFIG: &str = "merge.enabled = true";

fn create_passing_pr_fixture() -> TickFixture {
    let fixture = TickFixture::with_open_pr(MERGE_CONFIG);
    fixture.add_check(43, "test", "SUCCESS");
    fixture
}

fn create_approved_pr_fixture() -> TickFixture {
    let fixture = create_passing_pr_fixture();
    fixture.approve_pr(WRITER, 43);
    fixture
}

#[track_caller]
fn assert_not_merged(fixture: &TickFixture, expected_reason: &str) {
    fixture.take_request_log();
    fixture.run_tick();
    assert!(!fixture.take_write_names().iter().any(|write| write.ends_with("/merge")));
    assert_contains(fixture.describe_issue(42), expected_reason);
}

#[test]
fn approved_passing_head_is_merged_without_counting_and_branch_is_deleted() {
    let fixture = create_approved_pr_fixture();
    assert_eq!(fixture.describe_issue(42), "waiting: due: merge #43");
    fixture.run_tick();
    assert_eq!(fixture.get_item(43).pull_request().merged_by_and_method, Some((LOOP_LOGIN.into(), "squash".into())));
    fixture.assert_steady_state("idle");
    assert_eq!(
        (fixture.get_branch_head(BRANCH), fixture.get_item(42).is_open(), fixture.get_state().today.actions),
        (None, false, 1)
    );
}

#[test]
fn merge_requires_merge_enabled() {
    let mut fixture = create_approved_pr_fixture();
    fixture.config = parse_config("");
    assert_not_merged(&fixture, "(merge.enabled is off)");
    fixture.config = parse_config(MERGE_CONFIG);
    fixture.run_tick();
    assert!(fixture.get_item(43).is_merged());
}

#[test]
fn each_unmet_precondition_blocks_merge() {
    type MergeBlocker = fn(&TickFixture);
    let cases: [(MergeBlocker, &str); 10] = [
        (|fixture| fixture.add_check(43, "slow", "PENDING"), "check `slow` has not finished"),
        (|fixture| fixture.repo().checks.clear(), "no check has reported"),
        (
            |fixture| fixture.add_commit_check(&fixture.push_commit(OWNER, BRANCH), "test", "SUCCESS", ""),
            "awaits approval of its head",
        ),
        (|fixture| fixture.dismiss_reviews(43), "awaits approval of its head"),
        (|fixture| fixture.repo().writers.retain(|login| login != WRITER), "awaits approval of its head"),
        (|fixture| fixture.repo().pull_request_mut(43).is_draft = true, "it is a draft"),
        (|fixture| fixture.set_mergeability(43, Mergeability::Unknown), "has not yet computed"),
        (|fixture| fixture.set_mergeability(43, Mergeability::Blocked), "the repository's rules require more"),
        (|fixture| fixture.add_label(OWNER, 42, NEEDS_HUMAN), "has needs-human"),
        (|fixture| fixture.add_check(43, "deploy", "ACTION_REQUIRED"), "awaits approval to run"),
    ];
    for (block_merge, expected_reason) in cases {
        let fixture = create_approved_pr_fixture();
        block_merge(&fixture);
        assert_not_merged(&fixture, expected_reason);
    }
}

#[test]
fn expired_or_disarmed_loop_does_not_merge() {
    let cases: [(fn(&TickFixture), _); 2] = [
        (|fixture| fixture.advance_clock(DAY * 7), "expired"),
        (|fixture| drop(fixture.host.with_tick(&fixture.config, |tick| tick.disarm(false))), "disarmed"),
    ];
    for (stop_loop, reason) in cases {
        let fixture = create_approved_pr_fixture();
        fixture.set_mergeability(43, Mergeability::Unknown);
        fixture.run_tick();
        fixture.set_mergeability(43, Mergeability::Clean);
        stop_loop(&fixture);
        assert_not_merged(&fixture, &format!("due: merge #43; held by {reason}"));
    }
}

#[test]
fn daily_limit_does_not_block_merge() {
    let mut fixture = create_approved_pr_fixture();
    fixture.config.budget.daily_action_ceiling = 1;
    assert_eq!((fixture.run_tick(), fixture.get_item(43).is_merged()), ("daily-ceiling".into(), true));
}

#[test]
fn outstanding_change_request_overrides_approval() {
    let fixture = create_approved_pr_fixture();
    fixture.request_changes(OWNER, 43, "Why?");
    fixture.run_job("feedback 43", unchanged_job());
    assert_not_merged(&fixture, "awaits its reviewer");
    fixture.approve_pr(OWNER, 43);
    fixture.request_changes(READER, 43, "No!");
    fixture.run_tick();
    assert!(fixture.get_item(43).is_merged());
}

#[test]
fn untrusted_approval_is_ignored() {
    let fixture = create_passing_pr_fixture();
    for untrusted_login in [READER, BOT] {
        fixture.approve_pr(untrusted_login, 43);
        fixture.add_comment(untrusted_login, 43, "/loop merge");
    }
    assert_not_merged(
        &fixture,
        "reviewable: it awaits approval of its head from a user with write access, by review or `/loop merge`",
    );
}

#[test]
fn cached_approval_is_revalidated_before_merge() {
    let fixture = create_approved_pr_fixture();
    fixture.add_check(43, "test", "PENDING");
    fixture.assert_steady_state("waiting");
    fixture.add_check(43, "test", "SUCCESS");
    fixture.inject_fault("ItemDetails", Fault::Status(502));
    fixture.run_tick();
    fixture.clear_faults();
    fixture.repo().writers.remove(WRITER);
    assert_not_merged(&fixture, "awaits approval of its head");
    assert!(!fixture.get_item(43).is_merged());
}

#[test]
fn merge_command_in_comment_or_review_approves_head() {
    let command_senders: [fn(&TickFixture) -> String; 2] = [
        |fixture| fixture.add_comment(OWNER, 43, "/loop merge"),
        |fixture| fixture.add_review(OWNER, 43, "COMMENTED", "/loop merge"),
    ];
    for send_command in command_senders {
        let fixture = create_passing_pr_fixture();
        // Send the command in the same second as the loop's push.
        fixture.advance_clock(-MINUTE);
        let command_id = send_command(&fixture);
        fixture.add_comment(OWNER, 43, "Thanks!");
        fixture.run_tick();
        assert_eq!(
            (fixture.get_item(43).is_merged(), fixture.get_reactions(&command_id)),
            (true, vec!["THUMBS_UP".into()])
        );
    }
}

#[test]
fn merge_command_does_not_approve_later_commit() {
    let command_senders: [fn(&TickFixture) -> String; 2] = [
        |fixture| fixture.add_comment(OWNER, 43, "/loop merge"),
        |fixture| fixture.add_review(OWNER, 43, "COMMENTED", "/loop merge"),
    ];
    for send_command in command_senders {
        let fixture = create_passing_pr_fixture();
        let command_id = send_command(&fixture);
        fixture.add_commit_check(&fixture.push_commit(WRITER, BRANCH), "test", "SUCCESS", "");
        assert_not_merged(&fixture, "awaits approval of its head");
        assert_eq!(
            (fixture.get_reactions(&command_id), fixture.get_bot_comments(43).len()),
            (vec!["CONFUSED".into()], 1)
        );
        assert_contains(&fixture.get_bot_comments(43)[0], "it approves nothing");
    }
}

#[test]
fn merge_command_during_job_does_not_approve_its_push() {
    for is_settled in [false, true] {
        let fixture = create_passing_pr_fixture();
        fixture.add_comment(OWNER, 43, "/loop faster");
        fixture.start_job("feedback 43");
        let command_id = fixture.add_comment(OWNER, 43, "/loop merge");
        if is_settled {
            fixture.finish_job(FakeJob::successful());
        } else {
            fixture.push_commit(LOOP_LOGIN, BRANCH);
        }
        // GitHub orders a commit by its creation time, which precedes the comment.
        fixture.repo().item_mut(43).events.sort_by_key(|event| !matches!(event.kind, EventKind::Pushed(_)));
        fixture.run_tick();
        assert_eq!(
            (fixture.get_reactions(&command_id), fixture.get_issue_state(42).merge_approval),
            (vec!["CONFUSED".into()], None)
        );
    }
}

#[test]
fn merge_command_stays_valid_after_unchanged_job() {
    let fixture = create_passing_pr_fixture();
    fixture.add_comment(OWNER, 43, "/loop why radians?");
    fixture.start_job("feedback 43");
    fixture.add_comment(OWNER, 43, "/loop merge");
    assert_eq!((fixture.run_tick(), fixture.get_item(43).is_merged()), ("in-flight".into(), false));
    fixture.finish_job(unchanged_job());
    fixture.run_tick();
    assert!(fixture.get_item(43).is_merged());
}

#[test]
fn merge_command_on_issue_is_rejected() {
    let fixture = create_passing_pr_fixture();
    let command_id = fixture.add_comment(OWNER, 42, "/loop merge");
    assert_not_merged(&fixture, "awaits approval of its head");
    assert_eq!((fixture.get_reactions(&command_id), fixture.get_bot_comments(42).len()), (vec!["CONFUSED".into()], 0));
}

#[test]
fn concurrent_push_prevents_merge() {
    let fixture = create_approved_pr_fixture();
    fixture.before_next_request("PUT pulls/43/merge", |github| {
        github.push_commit(WRITER, BRANCH);
        None
    });
    fixture.run_tick();
    assert!(!fixture.get_item(43).is_merged() && fixture.get_branch_head(BRANCH).is_some());
}

#[test]
fn merge_uses_method_allowed_by_repository() {
    let fixture = create_approved_pr_fixture();
    fixture.repo().merge_methods = vec!["rebase"];
    fixture.run_tick();
    assert_eq!(fixture.get_item(43).pull_request().merged_by_and_method, Some((LOOP_LOGIN.into(), "rebase".into())));
}

#[test]
fn pr_is_added_to_merge_queue_once() {
    let fixture = create_approved_pr_fixture();
    fixture.repo().has_merge_queue = true;
    fixture.set_mergeability(43, Mergeability::Blocked);
    assert_eq!(fixture.describe_issue(42), "waiting: due: put #43 in the merge queue");
    fixture.assert_steady_state("waiting");
    assert!(fixture.get_item(43).pull_request().is_in_merge_queue && !fixture.get_item(43).is_merged());
    assert_eq!(fixture.describe_issue(42), "waiting: it is in the merge queue");
}

#[test]
fn rejected_merge_is_reported_and_retried_with_backoff() {
    let fixture = create_approved_pr_fixture();
    fixture.inject_fault("PUT pulls/43/merge", Fault::Status(405));
    for delay_minutes in [10, 20] {
        fixture.assert_steady_state("waiting");
        fixture.advance_clock(MINUTE * delay_minutes - SECOND);
        assert_contains(fixture.describe_issue(42), "the loop tried to merge #43, which failed (GitHub answered 405");
        fixture.advance_clock(SECOND);
        assert_contains(
            fixture.describe_issue(42),
            "waiting: due: merge #43; the last try failed (GitHub answered 405",
        );
    }
    fixture.run_tick();
    fixture.add_commit_check(&fixture.push_commit(OWNER, BRANCH), "test", "SUCCESS", "");
    fixture.approve_pr(WRITER, 43);
    assert_eq!(fixture.describe_issue(42), "waiting: due: merge #43");
    fixture.run_tick();
    assert_eq!(fixture.get_issue_state(42).maintenance_attempt.unwrap().backoff.until, fixture.now() + MINUTE * 10);
}

#[test]
fn outdated_branch_is_updated_without_job_or_counters() {
    let fixture = TickFixture::with_open_pr("");
    let previous_head = fixture.get_branch_head(BRANCH);
    fixture.set_mergeability(43, Mergeability::Behind);
    assert_eq!(fixture.describe_issue(42), "waiting: due: update #43 from its base");
    fixture.assert_steady_state("waiting");
    assert_ne!(fixture.get_branch_head(BRANCH), previous_head);
    assert_eq!((fixture.get_counters(42), fixture.get_state().today.actions), ((1, 0), 1));
}

#[test]
fn tick_performs_at_most_ten_maintenance_actions() {
    let fixture = TickFixture::new("");
    for issue in 1..=11 {
        fixture.set_mergeability(fixture.open_pr(OWNER, &format!("loop/issue-{issue}"), ""), Mergeability::Behind);
    }
    assert_contains(fixture.describe_issue(11), "a later tick does it");
    let run_and_count_updates = || {
        fixture.run_tick();
        fixture.take_write_names().iter().filter(|write| write.starts_with("PUT")).count()
    };
    assert_eq!([run_and_count_updates(), run_and_count_updates(), run_and_count_updates()], [10, 1, 0]);
}

#[test]
fn merge_of_user_created_pr_is_recorded() {
    let fixture = TickFixture::with_queued_issue(MERGE_CONFIG);
    fixture.add_check(fixture.open_pr(OWNER, BRANCH, "Closes #42"), "test", "SUCCESS");
    fixture.approve_pr(WRITER, 43);
    fixture.run_tick();
    fixture.assert_steady_state("idle");
    assert_eq!(fixture.get_state().history.merges.len(), 1);
}
