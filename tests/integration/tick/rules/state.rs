//! The repository state: parsing, concurrent writes and pruning.

use super::*;
use loop_tick::domain::{
    issues::state::{ClosedPullRequestRef, JobRecord, MergeRecord},
    model::{Action, PrNumber},
};

#[test]
fn corrupt_newer_or_foreign_state_starts_no_job() {
    let cases = [
        ("\"version\":2", "\"version\":3", "it has format version 3"),
        ("\"leases\":[]", "\"leases\":7", "invalid type"),
        ("R_widgets", "R_upstream", "it belongs to another repository"),
    ];
    for (from, to, expected_message) in cases {
        let fixture = TickFixture::with_queued_issue("");
        fixture.write_state(Some(&fixture.get_state().to_json().replace(from, to)));
        assert_contains(
            fixture.host.run_tick(&fixture.config, TickMode::Execute).unwrap_err().to_string(),
            expected_message,
        );
    }
}

#[test]
fn write_conflict_replans_without_dispatch() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.before_next_request("CreateCommitOnBranch", |github| {
        FakeHost::new(github).run_tick(&parse_config(""), TickMode::Execute).unwrap();
        None
    });
    assert_eq!((fixture.run_tick(), fixture.get_counters(42)), ("in-flight".into(), (1, 0)));
}

#[test]
fn stale_read_causes_write_conflict_and_no_duplicate_job() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.start_job("advance 42");
    fixture.inject_fault_once("RepoSnapshot", Fault::StaleRead(1));
    assert_eq!((fixture.run_tick(), fixture.get_counters(42)), ("in-flight".into(), (1, 0)));
}

#[test]
fn write_with_lost_response_is_detected_by_write_id() {
    for (fault, verdict, expected_actions) in
        [(Fault::ResponseLost, "advance 42", 1), (Fault::Hang, "github-unavailable", 0)]
    {
        let fixture = TickFixture::with_queued_issue("");
        fixture.inject_fault_once("CreateCommitOnBranch", fault);
        assert_eq!((&*fixture.run_tick(), fixture.get_state().today.actions), (verdict, expected_actions));
    }
}

#[test]
fn last_16_write_ids_are_retained() {
    let mut state = TickFixture::new("").get_state();
    let initial_sequence = state.sequence;
    (0..17).for_each(|write_id| state.record_write(&write_id.to_string()));
    assert_eq!(
        (state.sequence - initial_sequence, state.contains_write("0"), state.contains_write("1")),
        (17, false, true)
    );
}

#[test]
fn default_values_are_not_serialized() {
    let fixture = TickFixture::with_open_pr("");
    let text = fixture.repo().state_commits.last().unwrap().text.clone().unwrap();
    assert!(text.contains("\"attempts\":1") && !text.contains("extras") && !text.contains("\"pull\""), "{text}");
}

#[test]
fn dequeued_issue_retains_attempts_for_30_days() {
    for (dequeued_duration, expected_attempts) in [(DAY * 30 - SECOND, 1), (DAY * 30, 0)] {
        let fixture = TickFixture::with_queued_issue("budget.stop_after_days = 90");
        fixture.run_job("advance 42", failed_job());
        fixture.remove_label(OWNER, 42, "planned");
        fixture.advance_clock(dequeued_duration - MINUTE);
        fixture.assert_steady_state("idle");
        assert_eq!(fixture.get_counters(42), (1, 0));
        fixture.queue_issue("Another", "");
        fixture.start_job("advance 43");
        assert_eq!(fixture.get_counters(42), (expected_attempts, 0));
    }
}

#[test]
fn queued_issue_is_never_pruned() {
    let fixture = TickFixture::with_queued_issue("budget = { stop_after_days = 90, per_issue_attempts = 1 }");
    fixture.run_job("advance 42", failed_job());
    fixture.run_tick();
    fixture.advance_clock(DAY * 60);
    fixture.queue_issue("Another", "");
    fixture.start_job("advance 43");
    assert_eq!(fixture.get_escalation_reason(42), Some(EscalationReason::Attempts));
}

#[test]
fn pruning_retains_issues_with_lease_pr_or_history() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.add_comment(OWNER, fixture.queue_issue("Paused", ""), "/loop pause");
    fixture.start_job("advance 42");
    let (mut state, now) = (fixture.get_state(), fixture.now());
    state.get_or_insert_item(IssueNumber(1), now).has_feedback = true;
    state.get_or_insert_item(IssueNumber(2), now).attempts = 1;
    state
        .get_or_insert_item(IssueNumber(3), now)
        .recent_jobs
        .push(JobRecord { action: Action::Rebase, result: JobOutcome::Done });
    state.get_or_insert_item(IssueNumber(4), now).last_closed_pr =
        Some(ClosedPullRequestRef { pr: PrNumber(8), closed_at: now });
    state.get_or_insert_item(IssueNumber(5), now).pr = Some(PrNumber(9));
    let mut prune_and_list_issues = |now| {
        state.prune_items(|_| false, now);
        state.items.keys().map(|issue| issue.0).collect::<Vec<_>>()
    };
    assert_eq!(prune_and_list_issues(now), [2, 3, 4, 5, 42, 43]);
    assert_eq!(prune_and_list_issues(now + DAY * 30), [5, 42]);
    assert_eq!(state.resolve_issue_number(ItemNumber(9)), Some(IssueNumber(5)));
}

#[test]
fn pruning_retains_latest_100_dequeued_issues() {
    let fixture = TickFixture::new("");
    let mut state = fixture.get_state();
    (1..=101).for_each(|issue| {
        state.get_or_insert_item(IssueNumber(issue as u64), fixture.now() + SECOND * issue).attempts = 1
    });
    state.prune_items(|_| false, fixture.now() + HOUR);
    assert_eq!((state.items.len(), state.items.keys().next()), (100, Some(&IssueNumber(2))));
}

#[test]
fn history_is_bounded_and_omits_empty_days() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.start_job("advance 42");
    let mut state = fixture.get_state();
    let lease = state.leases.remove(0);
    for day in 1..=101 {
        state.reserve(lease.clone());
        fixture.advance_clock(DAY);
        state.advance_to(fixture.create_context());
        state.history.record_merge(MergeRecord {
            merged_at: fixture.now(),
            issue: lease.issue,
            pr: PrNumber(day),
            usd: Usd::ZERO,
        });
    }
    let history = &state.history;
    assert_eq!((history.jobs.len(), history.days.len(), state.items[&lease.issue].recent_jobs.len()), (100, 30, 10));
    assert_eq!((history.merges.len(), history.merges[0].pr.0), (50, 52));
    state.history.days.clear();
    for cost in [0.0, 2.0] {
        state.today.usd = to_usd(cost);
        fixture.advance_clock(DAY);
        state.advance_to(fixture.create_context());
    }
    assert_eq!(state.history.days.iter().map(|day| day.usd).collect::<Vec<_>>(), [to_usd(2.0)]);
}
