//! `queue.base`, `base:NAME` labels, and closing an issue that GitHub leaves open.

use super::*;

const DEVELOP_CONFIG: &str = "queue.base = 'develop'";

/// Issue 42 is queued, and the branches `develop` and `release/1.x` exist.
fn create_fixture(toml: &str) -> TickFixture {
    let fixture = TickFixture::with_queued_issue(toml);
    fixture.push_commit(OWNER, "develop");
    fixture.push_commit(OWNER, "release/1.x");
    fixture
}

fn create_merged_fixture(description: Option<&str>) -> TickFixture {
    let fixture = create_fixture(DEVELOP_CONFIG);
    fixture.run_job("advance 42", FakeJob::successful());
    description.inspect(|description| fixture.edit_body(OWNER, 43, description));
    fixture.merge_pr(OWNER, 43);
    fixture
}

#[test]
fn configured_base_is_used_and_idle_tick_is_one_request() {
    let fixture = create_fixture(DEVELOP_CONFIG);
    let order = fixture.run_job("advance 42", FakeJob::successful());
    assert_eq!((&*order.base, order.base_head.map(|oid| oid.0)), ("develop", fixture.get_branch_head("develop")));
    assert_eq!(fixture.get_item(43).pull_request().base, "develop");
    fixture.assert_steady_state("waiting");
}

#[test]
fn newest_trusted_label_overrides_configured_base() {
    let fixture = create_fixture(DEVELOP_CONFIG);
    fixture.add_label(OWNER, 42, "base:main");
    fixture.add_label(WRITER, 42, "Base: release/1.x");
    fixture.add_label("triager", 42, "base:develop");
    assert_eq!(fixture.start_job("advance 42").base, "release/1.x");
}

#[test]
fn untrusted_and_removed_labels_are_ignored() {
    let fixture = create_fixture("");
    fixture.add_label(OWNER, 42, "base:develop");
    fixture.remove_label(OWNER, 42, "base:develop");
    fixture.add_label("triager", 42, "base:release/1.x");
    assert_eq!(fixture.start_job("advance 42").base, "main");
}

#[test]
fn missing_base_starts_no_job_until_it_exists() {
    let fixture = TickFixture::with_queued_issue(DEVELOP_CONFIG);
    fixture.assert_steady_state("waiting");
    assert_contains(fixture.describe_issue(42), "needs-human: its base `develop` is not a branch");
    assert_eq!(fixture.get_counters(42), (0, 0));
    fixture.push_commit(OWNER, "develop");
    assert_eq!(fixture.start_job("advance 42").base, "develop");
}

#[test]
fn label_with_missing_base_holds_only_its_issue() {
    let fixture = create_fixture("");
    fixture.add_label(OWNER, 42, "base:relase");
    fixture.queue_issue("Add a gear", "");
    assert_eq!(fixture.start_job("advance 43").base, "main");
    assert_contains(fixture.describe_issue(42), "its base `relase` is not a branch");
}

#[test]
fn unfinished_work_keeps_its_base_after_label_changes() {
    let fixture = create_fixture("");
    fixture.add_label(OWNER, 42, "base:release/1.x");
    fixture.run_job("advance 42", failed_job().with_change(WorkspaceChange::Commit));
    fixture.remove_label(OWNER, 42, "base:release/1.x");
    fixture.add_label(OWNER, 42, "base:develop");
    assert_eq!(fixture.start_job("resume 42").base, "release/1.x");
}

#[test]
fn failed_check_is_compared_with_base_of_pull_request() {
    for (red_branch, expected_verdict) in [("release/1.x", "waiting"), ("develop", "ci-fix 43"), ("main", "ci-fix 43")]
    {
        let fixture = create_fixture(DEVELOP_CONFIG);
        fixture.add_label(OWNER, 42, "base:release/1.x");
        fixture.run_job("advance 42", FakeJob::successful());
        fixture.add_commit_check(&fixture.get_branch_head(red_branch).unwrap(), "test", "FAILURE", "");
        fixture.add_check(43, "test", "FAILURE");
        assert_eq!(fixture.run_tick(), expected_verdict, "{red_branch}");
    }
}

#[test]
fn merge_into_other_base_closes_issue_once() {
    let fixture = create_merged_fixture(None);
    assert!(fixture.get_item(42).is_open());
    fixture.run_tick();
    assert!(!fixture.get_item(42).is_open());
    fixture.reopen_item(OWNER, 42);
    fixture.assert_steady_state("idle");
    assert!(fixture.get_item(42).is_open());
}

#[test]
fn merge_without_closing_keyword_leaves_issue_open_and_starts_no_job() {
    for description in ["Refs #42", "Refs #42\n\nFixes #42 in part.", "Closes #7"] {
        let fixture = create_merged_fixture(Some(description));
        fixture.run_tick();
        fixture.assert_steady_state("idle");
        assert!(fixture.get_item(42).is_open(), "{description}");
    }
}

#[test]
fn issue_that_is_queued_again_after_merge_is_not_closed() {
    let fixture = create_merged_fixture(None);
    fixture.advance_clock(MINUTE);
    fixture.requeue_issue(42);
    fixture.run_tick();
    assert_eq!(fixture.run_tick(), "advance 42");
    assert!(fixture.get_item(42).is_open());
}

#[test]
fn unmerged_pull_request_does_not_close_issue() {
    let fixture = create_fixture(DEVELOP_CONFIG);
    fixture.run_job("advance 42", FakeJob::successful());
    fixture.close_item(OWNER, 43);
    fixture.assert_steady_state("idle");
    assert!(fixture.get_item(42).is_open());
}
