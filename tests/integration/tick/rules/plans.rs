//! Plan jobs, revisions and approval.

use super::*;

pub(super) fn create_plan_fixture(toml: &str) -> TickFixture {
    let fixture = TickFixture::with_queued_issue(toml);
    fixture.add_label(OWNER, 42, "plan-first");
    fixture
}

fn plan_job(text: &str) -> FakeJob {
    unchanged_job().with_summary(text)
}

fn create_posted_plan_fixture() -> TickFixture {
    let fixture = create_plan_fixture("");
    fixture.run_job("plan 42", plan_job("FIRST_PLAN"));
    fixture
}

/// Replaces `from` with `to` in the loop's comments on issue 42.
pub(super) fn edit_plan_comment(fixture: &TickFixture, from: &str, to: &str) {
    let (now, mut repo) = (fixture.now(), fixture.repo());
    let item = repo.item_mut(42);
    for event in &mut item.events {
        if let Some(body) = event.body().filter(|body| body.starts_with("<!--") && body.contains(from)) {
            event.kind = EventKind::Comment(body.replace(from, to));
            item.comment_edits.insert(event.id.clone(), now);
        }
    }
}

pub(super) fn get_last_notice(fixture: &TickFixture) -> String {
    fixture.get_bot_comments(42).pop().unwrap()
}

#[test]
fn plan_is_posted_and_awaits_approval_at_one_request_per_tick() {
    let fixture = create_plan_fixture("");
    fixture.host.state().can_notify = true;
    fixture.run_job("plan 42", plan_job("FIRST_PLAN").with_change(WorkspaceChange::Commit).with_cost(2.0));
    assert_contains(get_last_notice(&fixture), "FIRST_PLAN");
    fixture.assert_steady_state("waiting");
    assert_contains(fixture.describe_issue(42), "reviewable: its plan awaits approval");
    assert_eq!((fixture.get_branch_head(BRANCH), fixture.get_notified_events()), (None, vec!["plan-ready".into()]));
    assert_eq!((fixture.get_issue_state(42).usd, fixture.get_state().today.actions), (to_usd(2.0), 1));
    assert!(!fixture.get_state_json().to_string().contains("FIRST_PLAN"));
}

#[test]
fn plan_ranks_after_resume_and_before_advance() {
    let fixture = TickFixture::with_queued_issue("queue.max_parallel = 3\nqueue.plan_label = 'Design'");
    fixture.queue_issues(2);
    fixture.add_label(OWNER, 43, "design");
    fixture.push_commit(LOOP_LOGIN, "loop/issue-44");
    assert_eq!(fixture.run_tick(), "resume 44, plan 43, advance 42");
}

#[test]
fn plan_command_needs_write_access() {
    for (login, expected_verdict) in [(WRITER, "plan 42"), (READER, "advance 42"), (BOT, "advance 42")] {
        let fixture = TickFixture::with_queued_issue("");
        fixture.add_comment(login, 42, "/loop plan");
        fixture.add_filler_comments(READER, 42, 30);
        assert_eq!(fixture.run_tick(), expected_verdict, "{login}");
    }
}

#[test]
fn feedback_revises_plan_and_approval_passes_latest_revision() {
    let fixture = create_posted_plan_fixture();
    fixture.add_comment(WRITER, 42, "/loop keep the OLD_API");
    let order = fixture.run_job("plan 42", plan_job("SECOND_PLAN"));
    assert_eq!(order.plan_context.plan.as_deref(), Some("FIRST_PLAN"));
    assert_contains(format!("{order:?}"), "OLD_API");
    assert_contains(get_last_notice(&fixture), "revision 2");
    fixture.add_comment(WRITER, 42, "/loop go");
    fixture.add_filler_comments(READER, 42, 30);
    let order = fixture.run_job("advance 42", FakeJob::successful());
    assert_eq!(order.plan_context.plan.as_deref(), Some("SECOND_PLAN"));
    fixture.add_comment(WRITER, 43, "/loop rename the function");
    assert_eq!(fixture.start_job("feedback 43").plan_context.plan.as_deref(), Some("SECOND_PLAN"));
}

#[test]
fn untrusted_commands_plain_comments_and_label_removal_start_nothing() {
    let fixture = create_posted_plan_fixture();
    for login in [READER, BOT] {
        fixture.add_comment(login, 42, "/loop go");
        fixture.add_comment(login, 42, "/loop use another design");
    }
    fixture.add_comment(WRITER, 42, "Looks fine.");
    fixture.remove_label(READER, 42, "plan-first");
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_bot_comments(42).len(), 1);
}

#[test]
fn go_during_revision_approves_nothing() {
    for is_processed_during_job in [false, true] {
        let fixture = create_posted_plan_fixture();
        fixture.add_comment(WRITER, 42, "/loop keep the old API");
        fixture.start_job("plan 42");
        let command_id = fixture.add_comment(OWNER, 42, "/loop go");
        if is_processed_during_job {
            assert_eq!(fixture.run_tick(), "in-flight");
        }
        fixture.finish_job(plan_job("SECOND_PLAN"));
        fixture.assert_steady_state("waiting");
        assert_eq!(fixture.get_reactions(&command_id), ["CONFUSED"]);
        assert_contains(fixture.get_bot_comments(42).concat(), "precedes the latest revision");
    }
}

#[test]
fn feedback_during_plan_job_gets_one_more_revision() {
    for is_processed_during_job in [false, true] {
        let fixture = create_plan_fixture("");
        fixture.start_job("plan 42");
        fixture.add_comment(WRITER, 42, "/loop keep the old API");
        if is_processed_during_job {
            assert_eq!(fixture.run_tick(), "in-flight");
        }
        fixture.finish_job(plan_job("FIRST_PLAN"));
        fixture.run_job("plan 42", plan_job("SECOND_PLAN"));
        fixture.assert_steady_state("waiting");
    }
}

#[test]
fn edit_after_go_needs_another_go() {
    for is_processed_before_edit in [false, true] {
        let fixture = create_posted_plan_fixture();
        fixture.add_comment(WRITER, 42, "/loop go");
        if is_processed_before_edit {
            fixture.run_job("advance 42", failed_job());
        }
        edit_plan_comment(&fixture, "FIRST_PLAN", "EDITED_PLAN");
        fixture.assert_steady_state("waiting");
        assert_contains(get_last_notice(&fixture), "was edited");
        fixture.advance_clock(MINUTE);
        fixture.add_comment(WRITER, 42, "/loop go");
        assert_eq!(fixture.start_job("advance 42").plan_context.plan.as_deref(), Some("EDITED_PLAN"));
    }
}

#[test]
fn copied_marker_is_not_the_plan() {
    let fixture = create_posted_plan_fixture();
    let copy = get_last_notice(&fixture).replace("FIRST_PLAN", "OTHER_PLAN");
    fixture.repo().item_mut(42).events.retain(|event| event.body().is_none());
    fixture.add_comment(READER, 42, &copy);
    fixture.add_comment(WRITER, 42, "/loop go");
    fixture.assert_steady_state("waiting");
    assert_contains(fixture.describe_issue(42), "needs-human: its plan's comment is missing");
    fixture.add_comment(WRITER, 42, "/loop plan");
    assert_eq!(fixture.start_job("plan 42").plan_context.plan, None);
}

#[test]
fn plan_commands_are_refused_once_pull_request_is_open() {
    for command in ["/loop plan", "/loop go"] {
        let fixture = TickFixture::with_open_pr("");
        fixture.add_label(OWNER, 42, "plan-first");
        fixture.add_comment(WRITER, 42, command);
        fixture.assert_steady_state("waiting");
        assert_contains(fixture.get_bot_comments(43).concat(), "has started");
    }
}

#[test]
fn go_before_first_plan_does_not_skip_it() {
    let fixture = create_plan_fixture("");
    fixture.add_comment(WRITER, 42, "/loop go");
    fixture.run_job("plan 42", plan_job("FIRST_PLAN"));
    fixture.assert_steady_state("waiting");
}

#[test]
fn empty_plan_is_escalated_without_pull_request() {
    let fixture = create_plan_fixture("");
    fixture.push_commit(LOOP_LOGIN, BRANCH);
    fixture.run_job("plan 42", plan_job(" "));
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.get_escalation_reason(42), Some(EscalationReason::NoChange));
    assert_eq!(fixture.find_pr_for_issue(42), None);
}

#[test]
fn failed_plan_jobs_use_attempts() {
    let fixture = create_plan_fixture("budget.per_issue_attempts = 1");
    fixture.run_job("plan 42", failed_job().with_summary("HALF_A_PLAN"));
    fixture.assert_steady_state("attempt-budget");
    assert_eq!(fixture.get_issue_state(42).plan, None);
}

#[test]
fn approval_resets_attempts_once_and_retains_cost() {
    let fixture = create_plan_fixture("budget.per_issue_attempts = 1\nbudget.per_issue_usd = 10");
    fixture.run_job("plan 42", plan_job("FIRST_PLAN").with_cost(4.0));
    fixture.add_comment(WRITER, 42, "/loop go");
    assert_eq!(fixture.run_job("advance 42", failed_job()).cost_limit, Some(to_usd(6.0)));
    fixture.add_comment(WRITER, 42, "/loop go");
    fixture.assert_steady_state("attempt-budget");
}

#[test]
fn reopened_issue_needs_new_plan() {
    let fixture = create_posted_plan_fixture();
    fixture.add_comment(WRITER, 42, "/loop go");
    fixture.run_job("advance 42", failed_job());
    fixture.close_item(OWNER, 42);
    fixture.reopen_item(OWNER, 42);
    fixture.requeue_issue(42);
    assert_eq!(fixture.start_job("plan 42").plan_context.plan, None);
}

#[test]
fn plan_job_retains_artifact_with_unpushed_work() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.host.state().workflow_run = Some(7);
    fixture.run_job("advance 42", failed_job().with_change(WorkspaceChange::Unpushable));
    let kept_artifact = fixture.get_issue_state(42).kept_artifact.unwrap();
    fixture.add_comment(WRITER, 42, "/loop plan");
    fixture.run_job("plan 42", plan_job("FIRST_PLAN"));
    let issue_state = fixture.get_issue_state(42);
    assert_eq!((issue_state.kept_artifact, issue_state.unfinished), (Some(kept_artifact), true));
}

#[test]
fn open_pull_request_limit_holds_work_but_not_plan() {
    let fixture = TickFixture::with_open_pr("queue.max_open_prs = 1");
    let issue = fixture.queue_issue("Add a gear", "");
    fixture.add_comment(WRITER, issue, "/loop plan");
    fixture.run_job("plan 44", plan_job("FIRST_PLAN"));
    fixture.add_comment(WRITER, issue, "/loop go");
    fixture.assert_steady_state("waiting");
    assert_contains(fixture.describe_issue(issue), "queue.max_open_prs");
}

#[test]
fn answer_to_question_of_plan_job_resumes_planning() {
    let fixture = create_plan_fixture("");
    fixture.run_job("plan 42", FakeJob::with_status(JobStatus::NeedsHuman).with_summary("WHICH_DESIGN"));
    assert_contains(get_last_notice(&fixture), "WHICH_DESIGN");
    fixture.add_comment(WRITER, 42, "/loop the second one");
    fixture.run_job("plan 42", plan_job("FIRST_PLAN"));
    fixture.assert_steady_state("waiting");
}
