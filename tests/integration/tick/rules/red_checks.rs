//! Re-runs, and the classification of a red check before a ci-fix.

use super::*;

fn build_job(conclusion: &str, steps: &[&str], annotation: &str) -> FakeCheck {
    let steps = steps.iter().map(ToString::to_string).collect();
    FakeCheck { steps, annotations: vec![annotation.into()], ..FakeCheck::new_job("test", conclusion) }
}

#[test]
fn flaky_job_passes_on_rerun_and_costs_no_job() {
    let fixture = TickFixture::with_open_pr("merge.enabled = true");
    fixture.approve_pr(WRITER, 43);
    fixture.report_job(43, "test", "FAILURE");
    assert_eq!(fixture.describe_issue(42), "waiting: due: re-run the failed jobs of #43");
    fixture.run_tick();
    fixture.assert_steady_state("waiting");
    fixture.report_job(43, "test", "SUCCESS");
    fixture.run_tick();
    assert!(fixture.get_item(43).is_merged());
    assert_eq!((fixture.get_state().today.actions, fixture.get_bot_comments(43).len()), (1, 0));
    assert_eq!(fixture.repo().rerun_count, 1);
}

#[test]
fn each_head_gets_configured_reruns_before_ci_fix() {
    for rerun_limit in 0..=2 {
        let fixture = TickFixture::with_open_pr(&format!("ci.reruns = {rerun_limit}"));
        for head_count in 1..=2 {
            for _ in 0..rerun_limit {
                fixture.report_job(43, "test", "FAILURE");
                assert_eq!(fixture.run_tick(), "waiting");
            }
            fixture.report_job(43, "test", "FAILURE");
            fixture.run_job("ci-fix 43", FakeJob::successful());
            assert_eq!(fixture.repo().rerun_count, rerun_limit * head_count);
        }
    }
}

#[test]
fn rerun_waits_until_its_workflow_run_has_finished() {
    let fixture = TickFixture::with_open_pr("");
    fixture.report_job(43, "test", "FAILURE");
    fixture.report_job(43, "lint", "PENDING");
    fixture.assert_steady_state("waiting");
    fixture.report_job(43, "lint", "SUCCESS");
    assert_eq!(fixture.run_tick(), "waiting");
    assert_eq!(fixture.repo().rerun_count, 1);
}

#[test]
fn ci_fix_of_outside_check_waits_for_result_of_rerun() {
    let fixture = TickFixture::with_open_pr("");
    fixture.set_status(43, "analysis", "FAILURE");
    fixture.report_job(43, "test", "FAILURE");
    assert_eq!(fixture.run_tick(), "waiting");
    fixture.assert_steady_state("waiting");
    fixture.report_job(43, "test", "SUCCESS");
    let names: Vec<_> = fixture.start_job("ci-fix 43").failures.into_iter().map(|check| check.name).collect();
    assert_eq!(names, ["analysis"]);
}

#[test]
fn queued_rerun_that_still_lists_failed_job_starts_no_ci_fix() {
    let fixture = TickFixture::with_open_pr("");
    fixture.report_job(43, "test", "FAILURE");
    let head = fixture.get_branch_head(BRANCH).unwrap();
    let run_id = fixture.repo().list_workflow_runs(&head)[0].id;
    let run = serde_json::json!({
        "id": run_id, "path": "ci.yml", "workflow_id": 1, "event": "pull_request", "run_attempt": 2, "status": "queued",
    });
    fixture.stub_response("GET actions/runs", serde_json::json!({ "workflow_runs": [run] }));
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.describe_issue(42), "waiting: workflow `ci.yml` has not finished");
}

#[test]
fn rejected_rerun_falls_back_to_ci_fix() {
    let fixture = TickFixture::with_open_pr("");
    fixture.repo().allows_reruns = false;
    fixture.report_job(43, "test", "FAILURE");
    assert_eq!([fixture.run_tick(), fixture.run_tick()], ["waiting", "ci-fix 43"]);
    assert_eq!(fixture.get_bot_comments(43).len(), 0);
}

#[test]
fn rerun_with_unknown_outcome_happens_exactly_once() {
    for fault in [Fault::Status(502), Fault::ResponseLost] {
        let fixture = TickFixture::with_open_pr("");
        fixture.report_job(43, "test", "FAILURE");
        fixture.inject_fault_once("POST actions/runs", fault);
        for _ in 0..3 {
            assert_eq!(fixture.run_tick(), "waiting");
            fixture.advance_clock(MINUTE * 10);
        }
        assert_eq!(fixture.repo().rerun_count, 1);
    }
}

#[test]
fn disarmed_loop_reruns_nothing() {
    let fixture = TickFixture::with_open_pr("");
    fixture.report_job(43, "test", "FAILURE");
    drop(fixture.host.with_tick(&fixture.config, |tick| tick.disarm(false)));
    fixture.assert_steady_state("disarmed");
    assert_eq!(fixture.repo().rerun_count, 0);
}

#[test]
fn rerun_command_reruns_once_even_when_escalated() {
    let fixture = TickFixture::with_open_pr("ci.reruns = 0\nbudget.per_issue_attempts = 1");
    fixture.report_job(43, "test", "FAILURE");
    fixture.add_comment(READER, 43, "/loop rerun");
    fixture.assert_steady_state("attempt-budget");
    assert_eq!(fixture.repo().rerun_count, 0);
    let command_id = fixture.add_comment(OWNER, 43, "/loop rerun");
    fixture.run_tick();
    fixture.report_job(43, "test", "FAILURE");
    fixture.assert_steady_state("attempt-budget");
    assert_eq!(fixture.get_reactions(&command_id), ["THUMBS_UP"]);
    assert_eq!(fixture.repo().rerun_count, 1);
}

#[test]
fn rerun_command_without_failed_job_is_rejected_and_is_not_feedback() {
    let fixture = TickFixture::with_open_pr("");
    fixture.report_job(43, "test", "SUCCESS");
    let command_id = fixture.add_comment(OWNER, 43, "/loop rerun");
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_reactions(&command_id), ["CONFUSED"]);
}

#[test]
fn failed_rerun_command_gets_one_comment() {
    for status in [403, 502] {
        let fixture = TickFixture::with_open_pr("");
        fixture.report_job(43, "test", "CANCELLED");
        fixture.inject_fault("POST actions/runs", Fault::Status(status));
        fixture.add_comment(OWNER, 43, "/loop rerun");
        fixture.run_tick();
        fixture.assert_steady_state("waiting");
        assert_eq!(fixture.get_bot_comments(43).len(), 1);
        assert_contains(&fixture.get_bot_comments(43)[0], "needs a token with write access to Actions");
    }
}

#[test]
fn job_that_never_started_gets_one_notice_and_no_ci_fix() {
    let jobs = [
        build_job("FAILURE", &[], "The job was not started because a payment failed."),
        build_job("CANCELLED", &[], "The job has exceeded the maximum execution time while awaiting a runner"),
    ];
    for job in jobs {
        let fixture = TickFixture::with_open_pr("");
        for _ in 0..3 {
            fixture.report_workflow_job(43, "ci.yml", job.clone());
            assert_eq!(fixture.run_tick(), "waiting");
        }
        fixture.advance_clock(DAY * 2);
        fixture.assert_steady_state("waiting");
        assert_contains(fixture.describe_issue(42), "needs-human: check `test` never started");
        assert_eq!((fixture.get_bot_comments(43).len(), fixture.get_counters(42)), (1, (1, 0)));
    }
}

#[test]
fn outage_on_several_pull_requests_gets_one_notice() {
    let fixture = TickFixture::new("ci.reruns = 0");
    let prs = [1, 2].map(|issue| fixture.open_pr(LOOP_LOGIN, &format!("loop/issue-{issue}"), ""));
    prs.iter().for_each(|pr| fixture.report_workflow_job(*pr, "ci.yml", build_job("FAILURE", &[], "")));
    fixture.assert_steady_state("waiting");
    assert_eq!(prs.map(|pr| fixture.get_bot_comments(pr).len()), [1, 0]);
    assert_contains(fixture.describe_issue(2), "needs-human: check `test` never started");
}

#[test]
fn job_that_exceeded_time_limit_gets_ci_fix_with_step_and_annotations() {
    let fixture = TickFixture::with_open_pr("ci.reruns = 0");
    let annotation = "The job has exceeded the maximum execution time of 15m0s";
    fixture.report_workflow_job(43, "ci.yml", build_job("CANCELLED", &["Install", "Test"], annotation));
    let failure = fixture.start_job("ci-fix 43").failures.remove(0);
    assert_eq!((&*failure.failed_step, failure.annotations), ("Test", format!(".github:1: failure: {annotation}")));
}

#[test]
fn cancelled_or_waiting_job_needs_user_and_is_not_rerun() {
    let cases = [("CANCELLED", "or was cancelled"), ("WAITING", "awaits the approval of its environment")];
    for (conclusion, expected_reason) in cases {
        let fixture = TickFixture::with_open_pr("");
        fixture.report_workflow_job(43, "ci.yml", build_job(conclusion, &["Test"], "The run was canceled by a user."));
        fixture.assert_steady_state("waiting");
        assert_contains(fixture.describe_issue(42), expected_reason);
        assert!(fixture.compute_plan(None).item_statuses[0].status.needs_user_action());
        assert_eq!(fixture.repo().rerun_count, 0);
    }
}

#[test]
fn failure_held_by_daily_limit_costs_one_request_per_tick() {
    let fixture = TickFixture::with_open_pr("budget.daily_action_ceiling = 1");
    fixture.add_check(43, "test", "FAILURE");
    fixture.assert_steady_state("daily-ceiling");
}

/// The check `test` has failed on `main`, and a tick has seen that. It then fails on pull request 43.
fn create_red_base_fixture() -> TickFixture {
    let fixture = TickFixture::with_open_pr("");
    fixture.add_commit_check(&fixture.get_branch_head("main").unwrap(), "test", "FAILURE", "");
    fixture.assert_steady_state("waiting");
    fixture.report_job(43, "test", "FAILURE");
    fixture
}

#[test]
fn base_failure_counts_until_its_check_passes() {
    let fixture = create_red_base_fixture();
    let base_head = fixture.push_commit(OWNER, "main");
    fixture.assert_steady_state("waiting");
    for (name, conclusion) in [("build", "PENDING"), ("test", "PENDING"), ("test", "FAILURE"), ("test", "PENDING")] {
        fixture.add_commit_check(&base_head, name, conclusion, "");
        fixture.advance_clock(HOUR * 2);
        fixture.assert_steady_state("waiting");
        assert_contains(fixture.describe_issue(42), "also fails on the base branch");
    }
    assert_eq!(fixture.repo().rerun_count, 0);
    fixture.add_commit_check(&base_head, "test", "SUCCESS", "");
    fixture.run_tick();
    assert_eq!((fixture.get_state().base_failures.len(), fixture.repo().rerun_count), (0, 1));
}

#[test]
fn base_failure_expires_if_new_base_head_has_no_checks() {
    let fixture = create_red_base_fixture();
    fixture.push_commit(OWNER, "main");
    let rerun_counts = [0, 59, 1].map(|minutes| {
        fixture.advance_clock(MINUTE * minutes);
        fixture.run_tick();
        fixture.repo().rerun_count
    });
    assert_eq!(rerun_counts, [0, 0, 1]);
}

#[test]
fn cancelled_base_job_is_base_failure_only_if_it_timed_out() {
    for (annotation, expected_rerun_count) in [("exceeded the maximum execution time", 0), ("canceled by a user", 1)] {
        let fixture = TickFixture::with_open_pr("");
        let base_head = fixture.get_branch_head("main").unwrap();
        fixture.add_commit_check(&base_head, "test", "CANCELLED", "");
        fixture.repo().checks.get_mut(&base_head).unwrap()[0].annotations.push(annotation.into());
        fixture.report_job(43, "test", "FAILURE");
        fixture.run_tick();
        fixture.assert_steady_state("waiting");
        assert_eq!(fixture.repo().rerun_count, expected_rerun_count, "{annotation}");
    }
}
