//! How jobs are charged to their issue, and the backoffs that stop uncharged jobs from repeating indefinitely.

use super::*;
use loop_tick::{
    domain::budget::{Backoff, BackoffPolicy},
    tick::ResultSource,
};

const OUTAGE_NOTICE_TITLE: &str = "Loop paused: agent unavailable";

#[test]
fn each_job_status_updates_issue_counters_and_daily_count() {
    let cases = [
        (JobStatus::Done, "changed nothing", (1, 0)),
        (JobStatus::GatesFailed, "failed its gates", (1, 0)),
        (JobStatus::Failed, "failed", (1, 0)),
        (JobStatus::TimedOut, "timed out", (1, 0)),
        (JobStatus::Stalled, "stalled", (1, 0)),
        (JobStatus::NeedsHuman, "requested user input", (1, 0)),
        (JobStatus::Braked { until: parse_time(START_TIME) }, "was stopped by the usage brake", (0, 1)),
        (JobStatus::Interrupted, "was interrupted", (0, 1)),
        (JobStatus::SetupFailed, "failed in setup", (0, 1)),
        (JobStatus::AgentUnavailable, "could not reach the agent", (0, 0)),
    ];
    for (status, expected_outcome, expected_counters) in cases {
        let fixture = TickFixture::with_queued_issue("");
        fixture.run_job("advance 42", FakeJob::with_status(status));
        assert_eq!(
            (&*fixture.get_last_outcome().to_string(), fixture.get_counters(42), fixture.get_state().today.actions),
            (expected_outcome, expected_counters, 1)
        );
        assert_eq!(
            (fixture.get_branch_head(BRANCH), fixture.find_pr_for_issue(42), fixture.get_issue_state(42).unfinished),
            (None, None, false)
        );
    }
}

#[test]
fn interrupted_rebase_counts_once_and_unchanged_rebase_is_not_success() {
    let fixture = TickFixture::with_open_pr("");
    fixture.set_merge_conflict(43);
    fixture.run_job("rebase 43", FakeJob::with_status(JobStatus::Interrupted));
    assert_eq!(fixture.get_counters(42), (1, 1));
    fixture.run_job("rebase 43", unchanged_job());
    assert_eq!((fixture.get_counters(42), fixture.get_last_outcome()), ((1, 2), JobOutcome::NoChange));
}

#[test]
fn interrupted_jobs_escalate_at_non_attempt_limit() {
    let fixture = TickFixture::with_queued_issue("budget.per_issue_attempts = 2");
    for _ in 0..2 {
        fixture.run_job("advance 42", FakeJob::with_status(JobStatus::Interrupted));
    }
    fixture.assert_steady_state("attempt-budget");
    assert_eq!(fixture.get_escalation_reason(42), Some(EscalationReason::NonAttemptRuns));
}

#[test]
fn exhausted_issue_is_escalated_at_daily_limit() {
    let fixture = TickFixture::with_queued_issue("budget = { per_issue_attempts = 1, daily_action_ceiling = 1 }");
    fixture.run_job("advance 42", failed_job());
    fixture.assert_steady_state("daily-ceiling");
    assert!(fixture.get_item(42).has_label(NEEDS_HUMAN));
}

#[test]
fn zero_limit_blocks_dispatch_without_escalation() {
    for key in ["per_issue_attempts", "per_issue_usd", "per_run_usd"] {
        let fixture = TickFixture::with_queued_issue(&format!("budget.{key} = 0"));
        fixture.assert_steady_state("attempt-budget");
        assert_eq!(
            (fixture.describe_issue(42), fixture.get_escalation_reason(42)),
            (format!("over-budget: budget.{key} is 0, which allows no job"), None)
        );
    }
    TickFixture::with_queued_issue("budget.daily_usd = 0").assert_steady_state("daily-usd");
    TickFixture::with_queued_issue("queue.max_parallel = 0").assert_steady_state("waiting");
    TickFixture::with_queued_issue("queue.max_open_prs = 0").assert_steady_state("waiting");
}

#[test]
fn unreported_job_is_charged_attempt_and_reservation() {
    let fixture = TickFixture::with_queued_issue("budget.per_run_usd = 4");
    fixture.start_job("advance 42");
    fixture.advance_clock(LEASE_DURATION - SECOND);
    fixture.assert_steady_state("in-flight");
    fixture.advance_clock(SECOND);
    assert_eq!(fixture.on_second_host().run_tick(), "advance 42");
    assert_eq!(
        (fixture.get_counters(42), fixture.get_issue_state(42).usd, fixture.get_last_outcome()),
        ((2, 0), to_usd(4.0), JobOutcome::Unreported)
    );
    assert_eq!(fixture.get_issue_state(42).pushed_at, fixture.now());
    assert_eq!(
        (fixture.finish_job(FakeJob::successful()), fixture.get_branch_head(BRANCH), fixture.get_state().leases.len()),
        (None, None, 1)
    );
}

#[test]
fn crashed_job_is_finished_by_next_tick_on_same_host() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.host.execute_job(&fixture.start_job("advance 42"), FakeJob::successful());
    fixture.host.simulate_crash();
    fixture.on_second_host().assert_steady_state("in-flight");
    fixture.assert_steady_state("waiting");
    assert_eq!((fixture.find_pr_for_issue(42), fixture.get_counters(42)), (Some(43), (1, 0)));
}

#[test]
fn job_is_settled_once_without_affecting_other_leases() {
    let fixture = TickFixture::with_queued_issue("queue.max_parallel = 2");
    fixture.queue_issue("Another", "");
    let lease = fixture.start_job("advance 42, advance 43").lease;
    let caller_result = ResultSource::Caller { failed: false, cost: Some(to_usd(1.0)) };
    let finish_lease =
        || fixture.host.with_tick(&fixture.config, |tick| tick.finish_job(&lease, caller_result)).unwrap();
    assert_eq!(
        (finish_lease().map(|entry| (entry.issue.0, entry.result)), finish_lease()),
        (Some((43, JobOutcome::Done)), None)
    );
    assert_eq!((fixture.get_state().today.usd, fixture.get_state().leases[0].issue.0), (to_usd(1.0), 42));
    assert!(fixture.get_state().find_lease(&lease).is_none());
}

#[test]
fn disarm_now_revokes_leases_and_refunds_attempts() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.host.state().workflow_run = Some(7);
    fixture.start_job("advance 42");
    fixture.on_second_host().host.with_tick(&fixture.config, |tick| tick.disarm(true)).unwrap();
    assert_eq!(
        (fixture.finish_job(FakeJob::successful()), fixture.get_branch_head(BRANCH), fixture.get_counters(42)),
        (None, None, (0, 1))
    );
    assert_eq!(fixture.repo().cancelled_workflow_runs, [7]);
    fixture.arm();
    assert_eq!(fixture.run_tick(), "resume 42");
}

#[test]
fn braked_job_blocks_all_hosts_until_reset_then_resumes() {
    let fixture = TickFixture::with_queued_issue("");
    let until = fixture.now() + HOUR * 3;
    fixture
        .run_job("advance 42", FakeJob::with_status(JobStatus::Braked { until }).with_change(WorkspaceChange::Commit));
    fixture.repo().now = until - SECOND;
    fixture.on_second_host().assert_steady_state("usage-brake");
    assert_eq!(fixture.get_stop_reason().until, Some(until));
    assert_eq!(fixture.describe_issue(42), "queued: it has unfinished work; held by usage-brake");
    fixture.advance_clock(SECOND);
    assert_eq!((fixture.run_tick(), fixture.get_counters(42)), ("resume 42".into(), (1, 1)));
}

#[test]
fn brake_duration_is_clamped_and_cleared_by_arming() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.run_job("advance 42", FakeJob::with_status(JobStatus::Braked { until: fixture.now() + DAY * 400 }));
    assert_eq!(fixture.get_state().holds.braked_until, Some(fixture.now() - MINUTE + DAY * 8));
    fixture.arm();
    assert_eq!(fixture.run_tick(), "advance 42");
}

#[test]
fn host_brake_is_shared_and_updated_only_beyond_ten_minutes() {
    let fixture = TickFixture::with_queued_issue("");
    let initial_until = fixture.now() + HOUR;
    for (shift_seconds, expected_shift_seconds) in [(0, 0), (600, 0), (-1200, 0), (601, 601)] {
        fixture.host.state().braked_until = Some(initial_until + SECOND * shift_seconds);
        fixture.assert_steady_state("usage-brake");
        assert_eq!(fixture.get_state().holds.braked_until, Some(initial_until + SECOND * expected_shift_seconds));
    }
    assert_contains(fixture.get_stop_reason().message, "the five-hour window");
    assert_contains(fixture.on_second_host().get_stop_reason().message, "a usage window reached brake.brake_at");
    assert_eq!(fixture.host.state().probe_count, 0);
}

#[test]
fn missing_agent_backs_off_with_one_notice_closed_on_recovery() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.host.state().agent_error = Some("claude is not installed".into());
    let stop =
        fixture.host.run_tick(&fixture.config, TickMode::Execute).unwrap().plan.verdict.stop_reason().cloned().unwrap();
    assert_contains(stop.message, "claude is not installed");
    assert_contains(fixture.get_stop_reason().message, "is missing, logged out or down");
    for delay_minutes in [10, 20, 40] {
        fixture.advance_clock(MINUTE * delay_minutes - SECOND);
        fixture.assert_steady_state("agent-unavailable");
        fixture.advance_clock(SECOND);
        assert_eq!(fixture.run_tick(), "agent-unavailable");
    }
    assert_eq!(
        (fixture.host.state().probe_count, fixture.get_state().today.actions, fixture.get_counters(42)),
        (4, 4, (0, 0))
    );
    assert_eq!(
        (
            fixture.find_issues_by_title(OUTAGE_NOTICE_TITLE).len(),
            fixture.get_item(43).is_open(),
            fixture.get_bot_comments(43).len()
        ),
        (1, true, 0)
    );
    fixture.host.state().agent_error = None;
    fixture.arm();
    fixture.run_job("advance 42", FakeJob::successful());
    assert_eq!((fixture.get_item(43).is_open(), fixture.get_state().holds.outage), (false, None));
}

#[test]
fn outage_during_job_backs_off_and_persists_after_interrupted_job() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.run_job("advance 42", FakeJob::with_status(JobStatus::AgentUnavailable));
    fixture.assert_steady_state("agent-unavailable");
    fixture.advance_clock(MINUTE * 9);
    fixture.run_job("advance 42", FakeJob::with_status(JobStatus::Interrupted));
    assert!(fixture.get_item(43).is_open());
}

#[test]
fn backoff_doubles_up_to_six_hours() {
    let (mut backoff, now) = (Backoff::default(), parse_time(START_TIME));
    let record_failure = |_| {
        backoff.record_failure(BackoffPolicy::ISSUE_LOOP, now);
        (backoff.until - now).num_minutes()
    };
    let delays_minutes: Vec<_> = (0..40).map(record_failure).collect();
    assert_eq!((&delays_minutes[..8], delays_minutes[39]), (&[10, 20, 40, 80, 160, 320, 360, 360][..], 360));
}

#[test]
fn setup_failure_backs_off_only_its_issue() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.queue_issue("Another", "");
    fixture.run_job("advance 42", FakeJob::with_status(JobStatus::SetupFailed));
    assert_contains(
        fixture.describe_issue(42),
        "waiting: its setup failed (agent.setup; see `loop log`); next try Mon 4 Jan 09:11",
    );
    fixture.repo().item_mut(42).blocked_by.push(43);
    assert_contains(fixture.describe_issue(42), "blocked by");
    fixture.repo().item_mut(42).blocked_by.clear();
    fixture.run_job("advance 43", FakeJob::successful());
    fixture.advance_clock(MINUTE * 7);
    fixture.run_job("advance 42", failed_job());
    assert_eq!(fixture.get_issue_state(42).backoff, Backoff::default());
}

/// Runs each of `jobs` on its own issue, numbered from 42, with a limit of one attempt per issue.
fn create_fixture_after_jobs(jobs: Vec<FakeJob>) -> TickFixture {
    let fixture = TickFixture::new("budget.per_issue_attempts = 1");
    fixture.queue_issues(jobs.len() as u64 + 1);
    for (job, issue) in jobs.into_iter().zip(42..) {
        fixture.run_job(&format!("advance {issue}"), job);
    }
    fixture
}

#[test]
fn three_consecutive_issues_without_change_pause_loop() {
    let fixture = create_fixture_after_jobs(vec![
        failed_job(),
        FakeJob::with_status(JobStatus::GatesFailed),
        FakeJob::with_status(JobStatus::Interrupted),
        FakeJob::with_status(JobStatus::Stalled),
    ]);
    fixture.assert_steady_state("agent-unavailable");
    assert_contains(fixture.get_stop_reason().message, "three issues in a row failed without a change");
    assert_contains(&fixture.find_issues_by_title(OUTAGE_NOTICE_TITLE)[0].body, "Three issues in a row");
    fixture.advance_clock(MINUTE * 9);
    fixture.run_job("advance 46", failed_job());
    assert_eq!(
        (fixture.get_stop_reason().until, fixture.find_issues_by_title(OUTAGE_NOTICE_TITLE).len()),
        (Some(fixture.now() + MINUTE * 19), 1)
    );
    assert_eq!(fixture.arm().failed_without_change, []);
}

#[test]
fn commit_or_question_resets_consecutive_failures() {
    for middle_job in [failed_job().with_change(WorkspaceChange::Commit), FakeJob::with_status(JobStatus::NeedsHuman)] {
        assert_eq!(
            create_fixture_after_jobs(vec![failed_job(), failed_job(), middle_job, failed_job(), failed_job()])
                .run_tick(),
            "advance 47"
        );
    }
}

#[test]
fn repeated_failures_on_one_issue_or_answered_feedback_are_not_an_outage() {
    let fixture = TickFixture::with_open_pr("");
    fixture.set_status(43, "test", "FAILURE");
    for _ in 0..3 {
        fixture.run_job("ci-fix 43", failed_job());
    }
    assert_eq!(
        (fixture.get_state().failed_without_change, fixture.get_state().holds.outage),
        (vec![IssueNumber(42)], None)
    );
    fixture.add_comment(OWNER, 43, "/loop why is it red?");
    fixture.run_job("feedback 43", unchanged_job());
    assert_eq!(fixture.get_state().failed_without_change, []);
}
