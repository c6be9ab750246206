//! Sub-issues: those that an approved plan creates, and those that users add.

use loop_tick::domain::model::report::{AgentReport, Subtask};

use super::{
    plans::{create_plan_fixture, edit_plan_comment, get_last_notice},
    *,
};

const APP_LOGIN: &str = "loop-app[bot]";

/// The first subtask depends on the second, so `Schema` becomes issue 43 and `API` issue 44.
fn split_job() -> FakeJob {
    let subtask = |title: &str, after| Subtask { title: title.into(), body: format!("{title}_BODY"), after };
    let subtasks = vec![subtask("API", vec![1]), subtask("Schema", Vec::new())];
    FakeJob { report: AgentReport { subtasks, ..AgentReport::default() }, ..unchanged_job().with_summary("TWO_STEPS") }
}

/// The loop runs as an App, whose own labels queue nothing.
fn create_approved_fixture(toml: &str) -> TickFixture {
    let mut fixture = create_plan_fixture(toml);
    fixture.repo().writers.insert(APP_LOGIN.into());
    fixture.host.login = APP_LOGIN.into();
    fixture.run_job("plan 42", split_job());
    fixture.add_comment(WRITER, 42, "/loop go");
    fixture
}

fn list_sub_issue_titles(fixture: &TickFixture) -> Vec<String> {
    fixture.repo().items.values().filter(|item| item.body.contains("_BODY")).map(|item| item.title.clone()).collect()
}

#[test]
fn sub_issues_run_in_dependency_order_and_then_parent() {
    for has_server_support in [true, false] {
        let fixture = create_approved_fixture("queue.max_parallel = 3");
        fixture.repo().has_sub_issues = has_server_support;
        fixture.repo().has_dependencies = has_server_support;
        assert_eq!(fixture.run_tick(), "waiting");
        assert_eq!(list_sub_issue_titles(&fixture), ["Schema", "API"]);
        let links = (fixture.get_item(44).parent, fixture.get_item(44).blocked_by);
        assert_eq!(links, if has_server_support { (Some(42), vec![43]) } else { (None, vec![]) });
        for (issue, expected_body) in [(43, "Schema_BODY"), (44, "API_BODY")] {
            let order = fixture.run_job(&format!("advance {issue}"), FakeJob::successful());
            let parent = order.plan_context.parent.unwrap();
            assert_contains(order.body, expected_body);
            assert_contains(parent.approved_plan.unwrap(), "TWO_STEPS");
            assert_eq!(parent.body, "It should spin.");
            fixture.merge_pr(OWNER, fixture.find_pr_for_issue(issue).unwrap());
        }
        assert_eq!(fixture.start_job("advance 42").plan_context.sub_issues.len(), 2);
    }
}

#[test]
fn worst_case_is_stated_before_and_after_approval() {
    let fixture = create_approved_fixture("budget.per_issue_usd = 25");
    let expected_text = "Worst case for 2 sub-issues: 10 attempts and $50.00";
    assert_contains(get_last_notice(&fixture), expected_text);
    assert!(list_sub_issue_titles(&fixture).is_empty());
    fixture.run_tick();
    fixture.start_job("advance 43");
    assert_contains(get_last_notice(&fixture), &format!("- #44\n- #43\n\n{expected_text}"));
    assert!(!fixture.get_state_json().to_string().contains("Schema"));
}

#[test]
fn sub_issues_are_created_once_after_any_failed_request() {
    let request_names =
        ["POST issues", "POST issues/42/sub_issues", "POST issues/44/dependencies", "POST issues/43/labels"];
    for (request_name, fault) in
        request_names.into_iter().flat_map(|name| [Fault::ResponseLost, Fault::Status(403)].map(|fault| (name, fault)))
    {
        let fixture = create_approved_fixture("");
        fixture.inject_fault_once(request_name, fault);
        fixture.run_tick();
        assert!(fixture.get_state().has_pending_plan_effect(IssueNumber(42)), "{request_name}");
        fixture.add_comment(OWNER, 42, "/loop go");
        fixture.advance_clock(MINUTE * 5);
        let second_host = fixture.on_second_host();
        assert_eq!([second_host.run_tick(), second_host.run_tick()], ["waiting", "advance 43"], "{request_name}");
        assert_eq!(list_sub_issue_titles(&fixture), ["Schema", "API"], "{request_name}");
        assert_eq!((fixture.get_item(43).parent, fixture.get_item(44).blocked_by), (Some(42), vec![43]));
    }
}

#[test]
fn permanent_failure_withdraws_approval_and_next_go_reuses_issues() {
    let fixture = create_approved_fixture("");
    fixture.inject_fault_once("POST issues/44/labels", Fault::Status(422));
    fixture.run_tick();
    fixture.assert_steady_state("waiting");
    assert_contains(get_last_notice(&fixture), "approval is withdrawn");
    fixture.add_comment(WRITER, 42, "/loop go");
    assert_eq!([fixture.run_tick(), fixture.run_tick()], ["waiting", "advance 43"]);
    assert_eq!(list_sub_issue_titles(&fixture), ["Schema", "API"]);
}

#[test]
fn plan_edited_while_in_outbox_creates_nothing() {
    let fixture = create_approved_fixture("");
    fixture.inject_fault_once("POST issues", Fault::Status(403));
    fixture.run_tick();
    edit_plan_comment(&fixture, "Schema_BODY", "OTHER_BODY");
    fixture.advance_clock(MINUTE * 5);
    fixture.run_tick();
    fixture.assert_steady_state("waiting");
    assert!(list_sub_issue_titles(&fixture).is_empty());
}

#[test]
fn sub_issue_is_rejected_without_authority_of_approver() {
    let revoke_access = |fixture: &TickFixture| assert!(fixture.repo().writers.remove(WRITER));
    let relabel = |fixture: &TickFixture| {
        fixture.remove_label(OWNER, 43, "planned");
        fixture.add_label(APP_LOGIN, 43, "planned");
    };
    let edit = |fixture: &TickFixture| fixture.edit_body(READER, 43, "Other text.");
    let changes: [&dyn Fn(&TickFixture); 3] = [&revoke_access, &relabel, &edit];
    for change in changes {
        let fixture = create_approved_fixture("");
        fixture.run_tick();
        change(&fixture);
        assert_eq!(fixture.run_tick(), "waiting");
        assert_contains(fixture.describe_issue(43), "ignored");
    }
}

#[test]
fn sub_issue_inherits_only_trusted_labels() {
    let fixture = create_approved_fixture("[agent.profiles.large]\nlabels = ['hard']");
    fixture.add_label(OWNER, 42, "hard");
    fixture.add_label(READER, 42, "priority:critical");
    fixture.run_tick();
    assert_eq!(fixture.get_item(43).labels, ["hard", "planned"]);
    assert_contains(fixture.start_job("advance 43").profile.to_string(), "large");
}

#[test]
fn sub_issue_cannot_be_split() {
    let fixture = create_approved_fixture("");
    fixture.run_tick();
    fixture.add_comment(WRITER, 43, "/loop plan");
    assert_eq!(fixture.run_job("plan 43", split_job()).plan_context.max_subtasks, 0);
    assert_contains(fixture.get_bot_comments(43).concat(), "will not become sub-issues");
    fixture.add_comment(WRITER, 43, "/loop go");
    fixture.start_job("advance 43");
    assert_eq!(list_sub_issue_titles(&fixture).len(), 2);
}

#[test]
fn parent_waits_for_sub_issue_that_user_added() {
    let fixture = TickFixture::with_queued_issue("");
    let sub_issue = fixture.open_issue(OWNER, "Part", "");
    fixture.repo().item_mut(sub_issue).parent = Some(42);
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.describe_issue(42), "waiting: it has 1 open sub-issue");
    fixture.close_item(OWNER, sub_issue);
    assert_eq!(fixture.run_tick(), "advance 42");
}

#[test]
fn parent_text_is_passed_only_if_trusted() {
    for (author, expected_body) in [(WRITER, Some("PARENT_TEXT")), (READER, None)] {
        let fixture = TickFixture::with_queued_issue("");
        let parent = fixture.open_issue(author, "Parent", "PARENT_TEXT<!-- HIDDEN -->");
        fixture.repo().item_mut(42).parent = Some(parent);
        let parent = fixture.start_job("advance 42").plan_context.parent;
        assert_eq!(parent.map(|parent| parent.body).as_deref(), expected_body);
    }
}
