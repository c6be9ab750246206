//! Behavior after a pull request is merged or closed.

use super::*;

#[test]
fn user_merge_is_recorded_once_with_cost_and_branch_is_deleted() {
    for is_deleted_by_github in [false, true] {
        let fixture = TickFixture::with_queued_issue("");
        fixture.repo().deletes_merged_branches = is_deleted_by_github;
        fixture.run_job("advance 42", failed_job().with_cost(1.0));
        fixture.retry_issue(42);
        fixture.run_job("advance 42", FakeJob::successful().with_cost(0.5));
        fixture.merge_pr(OWNER, 43);
        let merged_at = fixture.now();
        fixture.advance_clock(HOUR);
        fixture.assert_steady_state("idle");
        let merged: Vec<_> = fixture
            .get_state()
            .history
            .merges
            .iter()
            .map(|merge| (merge.issue.0, merge.pr.0, merge.usd, merge.merged_at))
            .collect();
        assert_eq!((merged, fixture.get_branch_head(BRANCH)), (vec![(42, 43, to_usd(1.5), merged_at)], None));
        assert_eq!(fixture.retry_issue(43), Some(42));
    }
}

#[test]
fn branch_with_later_commit_or_unmerged_pr_is_not_deleted() {
    let close_actions: [fn(&TickFixture); 2] = [
        |fixture| fixture.close_item(OWNER, 43),
        |fixture| {
            fixture.merge_pr(OWNER, 43);
            fixture.push_commit(OWNER, BRANCH);
        },
    ];
    for close_pr in close_actions {
        let fixture = TickFixture::with_open_pr("");
        close_pr(&fixture);
        assert_eq!(fixture.compute_plan(None).maintenance_actions, []);
        fixture.assert_steady_state("idle");
    }
}

#[test]
fn failed_branch_deletion_backs_off() {
    let fixture = TickFixture::with_open_pr("");
    fixture.merge_pr(OWNER, 43);
    assert_eq!(fixture.compute_plan(None).maintenance_actions[0].to_string(), "delete the merged branch loop/issue-42");
    fixture.inject_fault_once("UpdateRefs", Fault::Status(422));
    fixture.assert_steady_state("idle");
    fixture.advance_clock(MINUTE * 10);
    fixture.run_tick();
    assert_eq!(fixture.get_branch_head(BRANCH), None);
}

#[test]
fn closed_pr_stops_work_until_writer_requeues_issue() {
    for is_branch_deleted in [false, true] {
        let fixture = TickFixture::with_open_pr("");
        fixture.request_changes(OWNER, 43, "No.");
        fixture.run_job("feedback 43", failed_job().with_change(WorkspaceChange::Commit));
        if is_branch_deleted {
            fixture.delete_branch(OWNER, BRANCH)
        } else {
            fixture.close_item(OWNER, 43)
        }
        fixture.advance_clock(MINUTE);
        fixture.assert_steady_state("idle");
        assert_contains(fixture.describe_issue(42), "its pull request was closed or merged after it was labelled");
        fixture.requeue_issue(42);
        let spec = fixture.run_job("advance 42", FakeJob::successful());
        assert_eq!((&*spec.branch, spec.head, fixture.get_counters(42)), ("loop/issue-42-after-43", None, (3, 0)));
        fixture.assert_steady_state("waiting");
        assert_contains(fixture.describe_issue(42), "it awaits a user's review");
        assert_eq!(fixture.get_state().history.merges, []);
    }
}

#[test]
fn label_in_same_second_as_closure_requires_removal_in_that_second() {
    for (delay, verdict) in [(TimeDelta::zero(), "advance 42"), (SECOND, "idle")] {
        let fixture = TickFixture::with_open_pr("");
        fixture.add_label(OWNER, 42, "bug");
        fixture.remove_label(OWNER, 42, "planned");
        fixture.advance_clock(delay);
        fixture.remove_label(OWNER, 42, "bug");
        fixture.close_item(OWNER, 43);
        fixture.add_label(OWNER, 42, "planned");
        assert_eq!(fixture.run_tick(), verdict);
    }
}

#[test]
fn closing_untracked_pr_stops_work() {
    let close_actions: [fn(&TickFixture); 3] = [
        |fixture| fixture.close_item(OWNER, fixture.open_pr(OWNER, BRANCH, "")),
        |fixture| {
            fixture.open_pr(OWNER, BRANCH, "Closes #42");
            fixture.delete_branch(OWNER, BRANCH);
        },
        |fixture| fixture.merge_pr(OWNER, fixture.open_pr(OWNER, "mine", "Closes #42")),
    ];
    for close_pr in close_actions {
        let fixture = TickFixture::with_queued_issue("");
        fixture.advance_clock(MINUTE);
        close_pr(&fixture);
        // Simulate a merge that did not close the issue.
        fixture.repo().item_mut(42).closed_at = None;
        fixture.repo().item_mut(42).events.retain(|event| event.kind != EventKind::Closed);
        fixture.assert_steady_state("idle");
    }
}

#[test]
fn pr_missing_from_stale_read_is_not_restarted() {
    let fixture = TickFixture::with_open_pr("");
    let pull_request = fixture.repo().items.remove(&43).unwrap();
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.describe_issue(42), "waiting: pull request #43 is open for it");
    fixture.repo().items.insert(43, pull_request);
    assert_contains(fixture.describe_issue(42), "reviewable");
    fixture.repo().items.remove(&43);
    fixture.delete_branch(OWNER, BRANCH);
    fixture.assert_steady_state("idle");
    assert_eq!(fixture.get_issue_state(42).last_closed_pr.map(|closed_pr| closed_pr.pr.0), Some(43));
}

#[test]
fn older_closed_pr_on_branch_does_not_affect_open_pr() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.close_item(OWNER, fixture.open_pr(OWNER, BRANCH, ""));
    fixture.set_merge_conflict(fixture.open_pr(OWNER, BRANCH, ""));
    fixture.run_job("rebase 44", FakeJob::successful());
    fixture.assert_steady_state("waiting");
    assert_eq!(
        (fixture.get_issue_state(42).pr.map(|pr| pr.0), fixture.get_issue_state(42).last_closed_pr),
        (Some(44), None)
    );
    fixture.close_item(OWNER, 44);
    fixture.open_pr(OWNER, BRANCH, "");
    fixture.run_tick();
    assert_eq!(fixture.get_issue_state(42).last_closed_pr.map(|closed_pr| closed_pr.pr.0), Some(44));
}

#[test]
fn merge_during_job_is_recorded_after_job_finishes() {
    let fixture = TickFixture::with_open_pr("");
    fixture.add_comment(OWNER, 43, "/loop faster");
    fixture.start_job("feedback 43");
    fixture.merge_pr(OWNER, 43);
    fixture.assert_steady_state("in-flight");
    assert!(fixture.get_branch_head(BRANCH).is_some() && fixture.get_state().history.merges.is_empty());
    fixture.finish_job(unchanged_job().with_cost(2.0));
    fixture.assert_steady_state("idle");
    assert_eq!(fixture.get_state().history.merges.iter().map(|merged| merged.usd).collect::<Vec<_>>(), [to_usd(2.0)]);
    assert_eq!(fixture.get_bot_comments(43), [""; 0]);
}

#[test]
fn work_excluded_from_merge_is_preserved_and_reported_once() {
    for (change, expected_text) in
        [(WorkspaceChange::Commit, "open a new pull request"), (WorkspaceChange::Unpushable, "/actions/runs/77")]
    {
        let fixture = TickFixture::with_open_pr("");
        fixture.host.state().workflow_run = Some(77);
        fixture.add_comment(OWNER, 43, "/loop faster");
        fixture.start_job("feedback 43");
        fixture.merge_pr(OWNER, 43);
        fixture.finish_job(FakeJob::successful().with_change(change));
        let head = fixture.get_branch_head(BRANCH).unwrap();
        fixture.assert_steady_state("idle");
        let [comment] = &fixture.get_bot_comments(43)[..] else { panic!("{:?}", fixture.get_bot_comments(43)) };
        assert_contains(comment, expected_text);
        let is_pushed = change == WorkspaceChange::Commit;
        assert_eq!((comment.contains(&head), fixture.get_branch_head(BRANCH).is_some()), (is_pushed, is_pushed));
    }
}

#[test]
fn closing_escalated_pr_moves_label_to_issue() {
    let fixture = TickFixture::with_open_pr("budget.per_issue_attempts = 1");
    fixture.add_check(43, "test", "FAILURE");
    fixture.assert_steady_state("attempt-budget");
    let pull_request = fixture.repo().items.remove(&43).unwrap();
    fixture.run_tick();
    assert!(!fixture.get_item(42).has_label(NEEDS_HUMAN), "the label moved to the issue after a stale read");
    fixture.repo().items.insert(43, pull_request);
    fixture.close_item(OWNER, 43);
    fixture.advance_clock(MINUTE);
    fixture.requeue_issue(42);
    fixture.assert_steady_state("attempt-budget");
    assert_contains(fixture.describe_issue(42), "remove needs-human from #42");
    fixture.remove_label(OWNER, 42, NEEDS_HUMAN);
    assert_eq!((fixture.run_tick(), fixture.get_bot_comments(42).len()), ("advance 42".into(), 0));
}

#[test]
fn escalation_stays_on_open_or_merged_pr() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.open_pr(OWNER, BRANCH, "Closes #42");
    fixture.add_comment(OWNER, 43, "/loop pause");
    fixture.assert_steady_state("waiting");
    fixture.merge_pr(OWNER, 43);
    fixture.assert_steady_state("idle");
    assert!(!fixture.get_item(42).has_label(NEEDS_HUMAN));
}

#[test]
fn pause_on_merged_pr_does_not_apply_to_requeued_issue() {
    let fixture = TickFixture::with_open_pr("");
    fixture.add_comment(OWNER, 43, "/loop pause");
    fixture.assert_steady_state("waiting");
    fixture.merge_pr(OWNER, 43);
    fixture.assert_steady_state("idle");
    fixture.advance_clock(MINUTE);
    fixture.reopen_item(OWNER, 42);
    fixture.requeue_issue(42);
    assert_eq!((fixture.run_tick(), fixture.get_item(42).has_label(NEEDS_HUMAN)), ("advance 42".into(), false));
}

#[test]
fn reopened_pr_resumes_pending_feedback() {
    let fixture = TickFixture::with_open_pr("");
    fixture.add_comment(OWNER, 43, "/loop faster");
    fixture.run_job("feedback 43", failed_job().with_change(WorkspaceChange::Commit));
    fixture.close_item(OWNER, 43);
    fixture.assert_steady_state("idle");
    fixture.reopen_item(OWNER, 43);
    assert_eq!(get_comment_texts(&fixture.run_job("feedback 43", FakeJob::successful()).feedback), ["/loop faster"]);
    fixture.assert_steady_state("waiting");
    assert_contains(fixture.describe_issue(42), "it awaits a user's review");
}
