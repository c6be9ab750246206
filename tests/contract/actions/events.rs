//! Which GitHub events trigger a workflow job.

use serde_json::{Value, json};

use super::emulator::{ActionsEmulator, TICK_WORKFLOW};
use crate::support::github_simulator::REPO;

const FORK: &str = "outsider/widgets";

/// How GitHub reports a private member of the organization.
const PRIVATE_MEMBER_ASSOCIATION: &str = "NONE";

fn build_comment_event(body: &str, sender_type: &str) -> (&'static str, Value) {
    let comment = json!({ "body": body, "author_association": PRIVATE_MEMBER_ASSOCIATION });
    ("issue_comment", json!({ "action": "created", "comment": comment, "sender": { "type": sender_type } }))
}

fn build_mention_event(issue: Value) -> (&'static str, Value) {
    let (name, mut event) = build_comment_event("Thanks, @loop-bot. Add a test.", "User");
    event["issue"] = issue;
    (name, event)
}

fn build_thread_comment_event(repo: &str, body: &str) -> (&'static str, Value) {
    let (_, mut event) = build_comment_event(body, "User");
    event["pull_request"] = json!({ "head": { "ref": "loop/issue-1", "repo": { "full_name": repo } } });
    ("pull_request_review_comment", event)
}

fn build_status_event(context: &str, state: &str, branch: &str) -> (&'static str, Value) {
    ("status", json!({ "context": context, "state": state, "branches": [{ "name": branch }] }))
}

fn build_label_event(action: &str, name: &str, sender_type: &str) -> (&'static str, Value) {
    ("issues", json!({ "action": action, "label": { "name": name }, "sender": { "type": sender_type } }))
}

fn build_review_event(repo: &str, branch: &str, state: &str, sender_type: &str) -> (&'static str, Value) {
    let head = json!({ "ref": branch, "repo": { "full_name": repo } });
    let review = json!({ "state": state, "body": null, "author_association": PRIVATE_MEMBER_ASSOCIATION });
    let sender = json!({ "type": sender_type });
    let event = json!({ "action": "submitted", "pull_request": { "head": head }, "review": review, "sender": sender });
    ("pull_request_review", event)
}

fn build_workflow_run_event(repo: &str, name: &str, conclusion: &str) -> (&'static str, Value) {
    let run = json!({ "head_repository": { "full_name": repo }, "name": name, "conclusion": conclusion });
    ("workflow_run", json!({ "action": "completed", "workflow_run": run }))
}

fn build_check_suite_event(branch: Option<&str>) -> (&'static str, Value) {
    ("check_suite", json!({ "action": "completed", "check_suite": { "head_branch": branch } }))
}

/// `max_parallel = 0` prevents ticks from dispatching agents.
fn create_emulator() -> ActionsEmulator {
    ActionsEmulator::new_armed("[queue]\nmax_parallel = 0")
}

#[test]
fn bot_fork_and_own_events_start_no_job() {
    let emulator = create_emulator();
    for (name, event) in [
        build_comment_event("/loop retry", "Bot"),
        build_status_event("preview", "pending", "loop/issue-1"),
        build_status_event("preview", "success", "feature"),
        build_status_event("loop-tick/council", "success", "loop/issue-1"),
        build_comment_event("<!-- loop-tick:x -->\ncomment `/loop retry`", "User"),
        build_mention_event(json!({ "labels": [{ "name": "bug" }], "body": "Unrelated." })),
        build_thread_comment_event(REPO, "<!-- loop-tick:x -->\nRenamed."),
        build_thread_comment_event(FORK, "/loop rename it"),
        build_label_event("labeled", "needs-human", "User"),
        build_label_event("unlabeled", "needs-human", "Bot"),
        build_review_event(FORK, "loop/issue-1", "approved", "User"),
        build_review_event(REPO, "loop/issue-1", "approved", "Bot"),
        build_review_event(REPO, "feature", "approved", "User"),
        // A review thread reply, including the loop's own, is delivered with an empty review.
        build_review_event(REPO, "loop/issue-1", "commented", "User"),
        build_workflow_run_event(FORK, "CI", "failure"),
        build_workflow_run_event(REPO, "loop-tick", "success"),
        build_workflow_run_event(REPO, "CI", "action_required"),
        build_check_suite_event(Some("loop-state")),
        build_check_suite_event(None),
        ("push", json!({ "ref": "refs/heads/loop-state" })),
        ("pull_request", json!({ "action": "opened" })),
        ("pull_request_target", json!({ "action": "opened" })),
    ] {
        assert_eq!(emulator.trigger_event(TICK_WORKFLOW, name, event.clone()).job_ids(), [""; 0], "{name} {event}");
    }
}

#[test]
fn user_command_and_completed_check_trigger_tick() {
    let emulator = create_emulator();
    for (name, event) in [
        build_comment_event("/loop retry", "User"),
        build_comment_event("Thanks!\n\n/loop add a test", "User"),
        build_mention_event(json!({ "labels": [{ "name": "planned" }] })),
        build_mention_event(json!({ "labels": [], "body": "Adds it.\n\n<!-- loop-tick:end -->" })),
        build_label_event("unlabeled", "needs-human", "User"),
        build_workflow_run_event(REPO, "CI", "failure"),
        build_workflow_run_event(REPO, "CI", "cancelled"),
        build_status_event("license/cla", "success", "loop/issue-1"),
        build_check_suite_event(Some("loop/issue-1")),
    ] {
        assert_eq!(
            emulator.trigger_event(TICK_WORKFLOW, name, event.clone()).assert_success().job_ids(),
            ["decide"],
            "{name} {event}"
        );
    }
}

#[test]
fn review_only_dispatches_default_branch_workflow() {
    let emulator = create_emulator();
    let (name, event) = build_review_event(REPO, "loop/issue-1", "changes_requested", "User");
    let run = emulator.trigger_event(TICK_WORKFLOW, name, event).assert_success();
    assert_eq!((run.job_ids(), run.jobs[0].requests.len()), (vec!["wake"], 1));
    assert_eq!(
        emulator.sim.fetch_dump()["dispatches"][1],
        json!({ "workflow": TICK_WORKFLOW, "ref": "main", "inputs": {} })
    );
}

#[test]
fn review_body_and_thread_comment_only_dispatch_workflow() {
    let emulator = create_emulator();
    let mut review = build_review_event(REPO, "loop/issue-1", "commented", "User");
    review.1["review"]["body"] = json!("Add a test.");
    for (name, event) in [review, build_thread_comment_event(REPO, "/loop rename it")] {
        assert_eq!(emulator.trigger_event(TICK_WORKFLOW, name, event).assert_success().job_ids(), ["wake"], "{name}");
    }
}
