//! Job selection and dispatch order.

use super::*;
use loop_tick::domain::issues::planner::{QueueStatus, StopCode};

const HIGH_CONCURRENCY_CONFIG: &str = "queue = { max_parallel = 20, max_open_prs = 20 }";

#[test]
fn empty_queue_is_idle_with_labeling_hint() {
    let fixture = TickFixture::new("");
    fixture.open_issue(OWNER, "Not labelled", "");
    fixture.assert_steady_state("idle");
    assert_eq!(fixture.get_stop_reason().message, "nothing is queued; label an issue `planned`");
}

#[test]
fn order_contains_issue_branch_and_deadline() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.host.state().workflow_run = Some(7);
    assert_eq!(fixture.describe_issue(42), "starting: it is labelled `planned`");
    let spec = fixture.start_job("advance 42");
    assert_eq!((&*spec.title, &*spec.body), ("Add a widget", "It should spin."));
    assert_eq!((&*spec.branch, &*spec.base, spec.head, spec.cost_limit), (BRANCH, "main", None, None));
    assert_eq!(spec.base_head.map(|oid| oid.0), fixture.get_branch_head("main"));
    assert_eq!(spec.deadline, fixture.now() + MINUTE * 100);
    assert_eq!(fixture.get_state().leases[0].workflow_run, Some(7));
    fixture.assert_steady_state("in-flight");
    assert_eq!(fixture.get_stop_reason().until, Some(fixture.now() + LEASE_DURATION));
    assert_eq!(fixture.describe_issue(42), "running: its advance job ends by Mon 4 Jan 10:45 UTC");
}

#[test]
fn action_precedence_overrides_priority_and_number() {
    let fixture = TickFixture::new(&format!("{HIGH_CONCURRENCY_CONFIG}\ncouncil.on_prs = true"));
    let issues = fixture.queue_issues(6);
    fixture.add_label(OWNER, 42, "priority:critical");
    fixture.push_commit(OWNER, "loop/issue-43");
    let prs: Vec<_> =
        issues[2..].iter().map(|number| fixture.open_pr(LOOP_LOGIN, &format!("loop/issue-{number}"), "")).collect();
    prs[1..].iter().for_each(|pr| fixture.set_merge_conflict(*pr));
    prs[2..].iter().for_each(|pr| fixture.add_check(*pr, "test", "FAILURE"));
    fixture.request_changes(OWNER, prs[3], "No.");
    assert_eq!(fixture.run_tick(), "feedback 51, ci-fix 50, rebase 49, review 48, resume 43, advance 42");
}

#[test]
fn priority_label_overrides_issue_number() {
    let fixture = TickFixture::new(HIGH_CONCURRENCY_CONFIG);
    let labels: [&[&str]; 7] = [
        &["severity:critical"],
        &["priority:unheard-of"],
        &["priority:low"],
        &["Priority: Medium"],
        &["priority:high"],
        &["priority:low", "priority:critical"],
        &["priority:high"],
    ];
    for labels in labels {
        let issue = fixture.queue_issue("Work", "");
        labels.iter().for_each(|label| fixture.add_label(OWNER, issue, label));
    }
    assert_eq!(fixture.run_tick().replace("advance ", ""), "47, 46, 48, 45, 44, 42, 43");
}

#[test]
fn pr_actions_sort_by_pr_and_resumes_sort_by_issue() {
    let fixture = TickFixture::new(HIGH_CONCURRENCY_CONFIG);
    let issues = fixture.queue_issues(5);
    let prs = [46, 45, 44, 43, 42].map(|issue| fixture.open_pr(LOOP_LOGIN, &format!("loop/issue-{issue}"), ""));
    prs[..3].iter().for_each(|pr| fixture.set_merge_conflict(*pr));
    fixture.add_label(OWNER, 49, "priority:low");
    fixture.host.state().unpublished_issues.extend(issues[..2].iter().copied().map(IssueNumber));
    assert_eq!(fixture.run_tick(), "rebase 49, rebase 47, rebase 48, resume 42, resume 43");
}

#[test]
fn max_parallel_applies_across_hosts() {
    let fixture = TickFixture::new("queue.max_parallel = 2");
    fixture.queue_issues(3);
    assert_eq!(fixture.run_tick(), "advance 42, advance 43");
    fixture.on_second_host().assert_steady_state("in-flight");
    assert_contains(fixture.get_stop_reason().message, "2 jobs in flight (queue.max_parallel is 2)");
    assert_eq!(
        fixture.describe_issue(44),
        "queued: it is labelled `planned`; no job slot is free (queue.max_parallel is 2)"
    );
    fixture.finish_job(FakeJob::successful());
    assert_eq!(fixture.on_second_host().run_tick(), "advance 44");
    assert_eq!((fixture.get_state().today.actions, fixture.host.state().probe_count), (3, 1));
}

#[test]
fn max_open_prs_blocks_only_new_issues() {
    let fixture = TickFixture::with_open_pr("queue.max_open_prs = 2");
    fixture.open_pr(OWNER, "feature", "");
    let [second, third] = [(); 2].map(|()| fixture.queue_issue("More", ""));
    fixture.run_job(&format!("advance {second}"), FakeJob::successful());
    fixture.assert_steady_state("waiting");
    assert_contains(fixture.describe_issue(third), "the loop has 2 open pull requests (queue.max_open_prs)");
    fixture.set_merge_conflict(43);
    fixture.run_job("rebase 43", FakeJob::successful());
    fixture.merge_pr(OWNER, 43);
    assert_eq!(fixture.run_tick(), format!("advance {third}"));
}

#[test]
fn native_dependency_blocks_issue() {
    let fixture = TickFixture::with_queued_issue("");
    let blocker = fixture.open_issue(OWNER, "First this", "");
    fixture.repo().item_mut(42).blocked_by.push(blocker);
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.describe_issue(42), "waiting: blocked by 1 open issue");
    fixture.close_item(OWNER, blocker);
    assert_eq!(fixture.run_tick(), "advance 42");
}

#[test]
fn blocker_in_body_is_watched_without_extra_requests_until_closed() {
    let fixture = TickFixture::new("");
    fixture.queue_issue("Later", "Blocked by #43 and acme/gears#44");
    fixture.open_issue(OWNER, "First this", "");
    fixture.repo().other_repos.insert("acme/gears".into(), [(44, true)].into());
    fixture.queue_issue("Has the neighbour's number", "");
    fixture.add_label(OWNER, 44, NEEDS_HUMAN);
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.describe_issue(42), "waiting: blocked by #43");
    fixture.close_item(OWNER, 43);
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.describe_issue(42), "waiting: blocked by acme/gears#44");
    fixture.repo().other_repos.insert("acme/gears".into(), [(44, false)].into());
    assert_eq!(fixture.run_tick(), "advance 42");
}

#[test]
fn queued_blocker_runs_first_and_is_not_watched() {
    let fixture = TickFixture::new("");
    fixture.queue_issue("Later", "Blocked by #43");
    fixture.queue_issue("First this", "");
    fixture.run_job("advance 43", FakeJob::successful());
    assert_eq!(
        (fixture.describe_issue(42), fixture.compute_plan(None).watched_refs),
        ("waiting: blocked by #43".into(), vec![])
    );
    fixture.merge_pr(OWNER, 44);
    assert_eq!(fixture.run_tick(), "advance 42");
}

#[test]
fn nonexistent_blocker_blocks_until_removed_from_body() {
    let fixture = TickFixture::new("");
    fixture.queue_issue("Later", "Blocked by #999");
    fixture.assert_steady_state("waiting");
    assert_contains(fixture.describe_issue(42), "blocked by #999, which cannot be found");
    fixture.edit_body(OWNER, 42, "Not blocked by #999");
    assert_eq!(fixture.run_tick(), "advance 42");
}

#[test]
fn blockers_of_dequeued_issue_are_not_watched() {
    let fixture = TickFixture::new("");
    fixture.queue_issue("Later", "Blocked by #999");
    fixture.push_commit(OWNER, BRANCH);
    fixture.run_tick();
    fixture.remove_label(OWNER, 42, "planned");
    assert_eq!(fixture.compute_plan(None).watched_refs, []);
}

#[test]
fn issue_with_external_open_pr_is_skipped() {
    let fixture = TickFixture::with_queued_issue("");
    let fork_pr = fixture.open_fork_pr(READER, "patch-1", "Closes #42");
    fixture.assert_steady_state("waiting");
    assert_eq!(fixture.describe_issue(42), "waiting: pull request #43 is open for it");
    fixture.advance_clock(MINUTE);
    fixture.close_item(READER, fork_pr);
    assert_eq!(fixture.start_job("advance 42").branch, BRANCH);
}

#[test]
fn truncated_closing_pr_list_blocks_dispatch() {
    let fixture = TickFixture::with_queued_issue("");
    (0..51).for_each(|_| fixture.close_item(READER, fixture.open_fork_pr(READER, "patch-1", "Closes #42")));
    assert_eq!(fixture.describe_issue(42), "waiting: too many pull requests say they close it");
}

#[test]
fn managed_branch_requires_plain_number_after_prefix() {
    let fixture = TickFixture::with_queued_issue("");
    for branch in ["loop/issue-42x", "loop/issue-+42", "loop/issue-#42", "loop/issue-", "loop/old-issue-42"] {
        fixture.set_merge_conflict(fixture.open_pr(OWNER, branch, ""));
    }
    assert_eq!(fixture.describe_issue(42), "starting: it is labelled `planned`");
    let head = fixture.push_commit(OWNER, "loop/issue-42-spin");
    let spec = fixture.start_job("resume 42");
    assert_eq!((&*spec.branch, spec.head.unwrap().0), ("loop/issue-42-spin", head));
}

#[test]
fn older_of_two_prs_for_issue_is_selected() {
    let fixture = TickFixture::with_queued_issue("");
    ["loop/issue-42-z", "loop/issue-42-a"]
        .iter()
        .for_each(|branch| fixture.set_merge_conflict(fixture.open_pr(OWNER, branch, "")));
    assert_eq!(fixture.start_job("rebase 43").branch, "loop/issue-42-z");
}

#[test]
fn queue_label_and_branch_prefix_are_configurable() {
    let fixture = TickFixture::with_queued_issue("queue = { label = \"Agent\", branch_prefix = \"bot-\" }");
    fixture.assert_steady_state("idle");
    fixture.add_label(OWNER, 42, "agent");
    assert_eq!(fixture.start_job("advance 42").branch, "bot-42");
}

#[test]
fn branch_without_queued_issue_starts_no_job() {
    let fixture = TickFixture::new("");
    fixture.push_commit(OWNER, "loop/issue-7");
    fixture.assert_steady_state("idle");
    fixture.take_request_log();
    assert_eq!(
        (fixture.compute_plan(Some(7)).item_statuses, fixture.take_request_names()),
        (vec![], vec!["RepoSnapshot".to_owned()])
    );
}

#[test]
fn labeled_tracking_issue_is_never_dispatched() {
    let mut fixture = TickFixture::new("budget.daily_action_ceiling = 0");
    fixture.run_tick();
    fixture.add_label(OWNER, 42, "planned");
    fixture.config = parse_config("");
    fixture.assert_steady_state("idle");
    fixture.queue_issue("Real work", "");
    assert_eq!(fixture.run_tick(), "advance 43");
}

#[test]
fn unreadable_item_is_skipped_and_next_is_dispatched() {
    let fixture = TickFixture::with_queued_issue("");
    fixture.queue_issue("Next", "");
    fixture.add_before_hook(|request| (request.body["issue"] == 42).then_some(Fault::Status(502)));
    assert_eq!(fixture.run_tick(), "advance 43");
}

#[test]
fn item_modified_during_fetch_is_deferred_to_next_tick() {
    let changes: [fn(&FakeGitHub); 5] = [
        |github| github.set_title(OWNER, 42, "Add two"),
        |github| github.edit_body(OWNER, 42, "Faster."),
        |github| github.add_label(OWNER, 43, NEEDS_HUMAN),
        |github| github.close_item(OWNER, 42),
        |github| drop(github.push_commit(OWNER, BRANCH)),
    ];
    for change in changes {
        let fixture = TickFixture::with_open_pr("");
        fixture.set_merge_conflict(43);
        fixture.before_next_request("ItemDetails", move |github| {
            change(github);
            None
        });
        assert_eq!((fixture.run_tick(), fixture.get_state().today.actions), ("waiting".into(), 1));
    }
}

#[test]
fn tick_fetches_details_of_at_most_60_items() {
    let fixture = TickFixture::new("");
    (0..60).for_each(|_| fixture.add_label(READER, fixture.open_issue(READER, "Spam", ""), "planned"));
    fixture.queue_issue("Real work", "");
    assert_eq!([fixture.run_tick(), fixture.run_tick()], ["waiting", "advance 102"]);
}

#[test]
fn stop_reason_names_item_most_in_need_of_attention() {
    let fixture = TickFixture::with_open_pr("");
    assert_eq!(fixture.get_stop_reason().message, "#42: it awaits a user's review and merge (merge.enabled is off)");
    for _ in 0..2 {
        fixture.add_label(OWNER, fixture.queue_issue("Paused", ""), NEEDS_HUMAN);
        assert_contains(
            fixture.get_stop_reason().message,
            "#44: #44 has needs-human; remove it to resume (`loop status` lists",
        );
    }
    assert_contains(fixture.get_stop_reason().message, "lists 2 more)");
}

#[test]
fn failure_and_needs_attention_predicates_match_documented_boundaries() {
    assert!(StopCode::Unauthorized.is_failure() && !StopCode::NotArmed.is_failure() && !StopCode::Idle.is_failure());
    assert!(QueueStatus::Reviewable.needs_user_action() && !QueueStatus::Running.needs_user_action());
}
