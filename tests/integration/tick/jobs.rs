//! Complete ticks: the real binaries, a script agent and real git against the in-memory GitHub.

use super::*;

#[test]
fn tick_pushes_agent_changes_and_opens_pull_request() {
    let fixture = CliFixture::with_agent("echo hello > a.txt", "gates = ['test -s a.txt']");

    assert_eq!(fixture.run_full_tick(), "action=advance issue=42");

    assert_eq!(fixture.read_issue_file(42, "a.txt"), "hello");
    assert_eq!(fixture.get_item(43).pull_request().head, fixture.host.run_remote_git("rev-parse loop/issue-42"));
    assert_eq!(fixture.host.list_remote_files("main"), [".github/loop.toml", "README.md"]);
    assert_eq!(fixture.run_full_tick(), format_none_verdict("waiting"));
    assert_eq!(fixture.host.count_calls("42"), 1);
}

#[test]
fn feedback_job_builds_on_user_commit() {
    let fixture = CliFixture::with_agent("echo hello > a.txt", "");
    fixture.run_full_tick();
    fixture.push_as_user("loop/issue-42", "echo user >> a.txt");
    fixture.add_comment(OWNER, 43, "/loop Say more.");
    fixture.host.set_agent_script("echo more >> a.txt");

    assert_eq!(fixture.run_full_tick(), "action=feedback pr=43");

    assert_contains(fixture.host.read_scratch_file("prompt"), "Say more.");
    assert_eq!(fixture.read_issue_file(42, "a.txt"), "hello\nuser\nmore");
    assert_eq!(fixture.find_pr_for_issue(42), Some(43));
}

#[test]
fn merge_deletes_branch_and_next_issue_starts() {
    let mut fixture = CliFixture::with_agent("echo hello > a.txt", "[merge]\nenabled = true");
    fixture.run_full_tick();
    fixture.add_check(43, "test", "SUCCESS");
    fixture.approve_pr(OWNER, 43);
    fixture.advance_clocks(HOUR);

    fixture.run_full_tick();

    assert!(fixture.get_item(43).is_merged());
    assert_eq!(fixture.find_issue_branch(42), None);
    let next_issue = fixture.queue_issue("Add a gadget", "");
    assert_eq!(fixture.run_full_tick(), format!("action=advance issue={next_issue}"));
    assert!(fixture.find_pr_for_issue(next_issue).is_some());
}
