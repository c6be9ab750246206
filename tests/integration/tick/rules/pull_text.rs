//! The title and body of a pull request, across jobs and users' edits.

use chrono::TimeDelta;
use loop_tick::domain::{issues::state::JobOutcome, model::job::JobStatus};
use serde_json::{Value, json};

use crate::support::{
    assertions::{assert_contains, assert_contains_all},
    github::{FakeJob, OWNER, READER, WorkspaceChange},
    tick_fixture::TickFixture,
};

const PR: u64 = 43;

fn build_job(report: &Value) -> FakeJob {
    FakeJob::successful().with_report(report)
}

fn open_pull_request(toml: &str, job: FakeJob) -> TickFixture {
    let fixture = TickFixture::with_queued_issue(toml);
    fixture.run_job("advance 42", job);
    fixture
}

fn run_feedback(fixture: &TickFixture, job: FakeJob) {
    fixture.add_comment(OWNER, PR, "/loop Please revise it.");
    fixture.run_job("feedback 43", job);
}

#[test]
fn later_job_revises_title_description_and_total_cost() {
    let report = json!({ "title": "feat: first", "body": "## Summary\n\nFIRST" });
    let fixture = open_pull_request("", build_job(&report).with_cost(1.25));
    let pull_request = fixture.get_item(PR);
    assert!(pull_request.title == "feat: first" && pull_request.body.starts_with("## Summary\n\nFIRST\n\n"));

    run_feedback(&fixture, build_job(&json!({ "title": "feat: second", "body": "SECOND" })).with_cost(4.10));

    let (title, body) = (fixture.get_item(PR).title, fixture.get_item(PR).body);
    assert!(title == "feat: second" && body.starts_with("SECOND") && !body.contains("FIRST"), "{title}: {body}");
    assert_contains(body.split_once("<details>").unwrap().1, "$5.35 in total");
}

#[test]
fn last_message_of_a_later_job_does_not_replace_the_description() {
    let fixture = open_pull_request("", FakeJob::successful().with_summary("WHOLE_CHANGE"));
    run_feedback(&fixture, FakeJob::successful().with_summary("INCREMENT"));
    let body = fixture.get_item(PR).body;
    assert!(body.starts_with("WHOLE_CHANGE") && !body.contains("INCREMENT"), "{body}");
}

#[test]
fn edits_by_a_user_survive_every_later_job() {
    let fixture = open_pull_request("", build_job(&json!({ "title": "first", "body": "- [ ] Tested" })));
    let body = fixture.get_item(PR).body.replace("[ ]", "[x]").replace("Closes #42", "Refs #42") + "\n\nAPPENDED";
    fixture.edit_body(OWNER, PR, &body.replace('\n', "\r\n"));
    fixture.set_title(OWNER, PR, "edited");
    for _ in 0..2 {
        run_feedback(&fixture, build_job(&json!({ "status": "done", "title": "NEW", "body": "NEW" })).with_cost(1.0));
    }
    let (title, body) = (fixture.get_item(PR).title, fixture.get_item(PR).body);
    assert!(title == "edited" && !body.contains("NEW") && !body.contains("Closes"), "{title}: {body}");
    assert_contains_all(&body, &["- [x] Tested", "Refs #42", "APPENDED", "$2.00"]);
}

#[test]
fn body_without_the_markers_is_not_changed() {
    let fixture = open_pull_request("", FakeJob::successful());
    fixture.edit_body(OWNER, PR, "Rewritten.");
    run_feedback(&fixture, build_job(&json!({ "body": "NEW" })));
    assert_eq!(fixture.get_item(PR).body, "Rewritten.");
}

#[test]
fn text_of_work_that_was_not_pushed_is_not_published() {
    let fixture = open_pull_request("", build_job(&json!({ "title": "first" })));
    run_feedback(
        &fixture,
        build_job(&json!({ "title": "NEW", "body": "NEW" })).with_change(WorkspaceChange::Protected),
    );
    assert!(fixture.get_item(PR).title == "first" && !fixture.get_item(PR).body.contains("NEW"));
}

#[test]
fn title_repair_is_progress_and_reruns_the_check_before_another_job() {
    let fixture = open_pull_request("[ci]\nreruns = 0", build_job(&json!({ "title": "Widgets", "body": "FIRST" })));
    fixture.report_job(PR, "title", "FAILURE");
    let repair = build_job(&json!({ "title": "feat: widgets" })).with_change(WorkspaceChange::None);

    let pull_text = fixture.run_job("ci-fix 43", repair).pull_text.unwrap();

    assert_eq!((pull_text.title.as_str(), pull_text.description.as_str()), ("Widgets", "FIRST"));
    assert_eq!(fixture.get_item(PR).title, "feat: widgets");
    assert_eq!((fixture.get_last_outcome(), fixture.get_escalation_reason(42)), (JobOutcome::Done, None));
    fixture.run_tick();
    assert_contains(fixture.describe_issue(42), "has not finished");
    assert_eq!(fixture.get_counters(42), (2, 0));
}

#[test]
fn status_that_stays_red_after_a_title_repair_gets_one_more_job_after_a_delay() {
    let fixture = open_pull_request("[budget]\nper_issue_attempts = 9", FakeJob::successful());
    fixture.set_status(PR, "title", "FAILURE");
    let build_repair = || build_job(&json!({ "title": "feat: widgets" })).with_change(WorkspaceChange::None);
    fixture.run_job("ci-fix 43", build_repair());
    assert_eq!(fixture.run_tick(), "waiting");

    fixture.advance_clock(TimeDelta::minutes(10));
    fixture.run_job("ci-fix 43", build_repair());

    assert_eq!(fixture.get_last_outcome(), JobOutcome::NoChange);
    assert!(fixture.get_escalation_reason(42).is_some());
}

#[test]
fn text_of_an_outsiders_pull_request_is_not_in_the_order() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.push_commit(OWNER, "loop/issue-42");
    let pr = fixture.open_pr(READER, "loop/issue-42", "Closes #42");
    fixture.add_comment(OWNER, pr, "/loop Please revise it.");
    assert_eq!(fixture.start_job("feedback 43").pull_text, None);
}

#[test]
fn gates_are_not_shown_as_passed_after_a_push_without_them() {
    let fixture =
        open_pull_request("[agent]\ngates = ['make test']", FakeJob::successful().with_passed_gate("make test"));
    let get_short_head = || fixture.get_item(PR).pull_request().head[..7].to_owned();
    let passed_line = format!("- Passed on {}: `make test`", get_short_head());
    run_feedback(&fixture, FakeJob::with_status(JobStatus::Done).with_cost(1.0));
    assert_contains_all(&fixture.get_item(PR).body, &[&passed_line, "$1.00"]);

    let unfinished_job = FakeJob::with_status(JobStatus::TimedOut).with_change(WorkspaceChange::Commit);
    run_feedback(&fixture, unfinished_job.with_passed_gate("make test"));

    let body = fixture.get_item(PR).body;
    assert!(body.contains(&format!("did not run on {}", get_short_head())) && !body.contains("Passed"), "{body}");
}

#[test]
fn merged_partial_work_leaves_the_issue_open_and_starts_no_job() {
    let fixture = open_pull_request("", build_job(&json!({ "status": "partial", "body": "Fixes #42 in part." })));
    fixture.set_status(PR, "lint", "FAILURE");
    fixture.run_job("ci-fix 43", build_job(&json!({ "status": "done" })));
    let body = fixture.get_item(PR).body;
    assert!(body.contains("Refs #42") && !body.contains("Closes") && !body.contains("Fixes #42"), "{body}");

    fixture.merge_pr(OWNER, PR);
    let verdicts = [(); 3].map(|()| fixture.run_tick());

    assert!(fixture.get_item(42).is_open() && !verdicts.concat().contains("42"), "{verdicts:?}");
}

#[test]
fn feedback_job_can_complete_partial_work() {
    let fixture = open_pull_request("", build_job(&json!({ "status": "partial" })));
    run_feedback(&fixture, build_job(&json!({ "status": "done" })));
    let body = fixture.get_item(PR).body;
    assert!(body.contains("Closes #42") && !body.contains("Refs"), "{body}");
}

#[test]
fn description_that_grows_when_escaped_still_fits() {
    let fixture = open_pull_request("", build_job(&json!({ "body": "<x>".repeat(13_000) })));
    assert_contains_all(&fixture.get_item(PR).body, &["&lt;x>", "Closes #42"]);
}

#[test]
fn invalid_result_key_is_named_in_the_body() {
    let fixture = open_pull_request("", build_job(&json!({ "title": "first", "description": "a" })));
    assert_eq!(fixture.get_item(PR).title, "first");
    assert_contains_all(&fixture.get_item(PR).body, &["Ignored in `LOOP_RESULT_FILE`", "\"description\" is invalid"]);
}
