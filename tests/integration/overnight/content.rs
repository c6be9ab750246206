//! The content check before a task's commit.

use crate::support::{
    assertions::assert_contains_all,
    overnight_fixture::{OvernightFixture, THREE_TASKS},
    secrets::generate_api_key,
};

#[test]
fn held_task_is_parked_and_later_tasks_are_committed_without_its_files() {
    let (mut fixture, key) = (OvernightFixture::new(), generate_api_key());
    fixture.set_agent_script(&format!(
        "[ \"$caller\" != T1 ] || {{ echo {key} > deploy.env; mkdir -p .github; touch .github/deploy.yml; }}"
    ));

    fixture.prepare_run(THREE_TASKS, "").run_headless();

    assert_eq!(
        (fixture.get_called_tasks().as_str(), fixture.list_branch_files().as_str()),
        ("T1 T1 T3", "README.md T3.txt")
    );
    let report = fixture.read_report();
    assert_contains_all(&report, &["deploy.env", "adds a secret", "deploy.yml", "held-1"]);
    assert!(!report.contains(&key) && !fixture.run_git("log --all -p").contains(&key));
    assert_eq!(fixture.run_shell("cat ../loop-home/overnight/*/held-1/T1.txt"), "T1");
}

#[test]
fn task_is_committed_once_agent_removes_the_hold() {
    let mut fixture = OvernightFixture::new();
    fixture
        .set_agent_script("[ \"$caller\" != T1 ] || if is_first_call T1; then touch .mcp.json; else rm .mcp.json; fi");
    fixture.prepare_run("- [ ] T1 Write one\n", "").run_headless().assert_success();
    assert_eq!(
        (fixture.get_called_tasks().as_str(), fixture.list_branch_files().as_str()),
        ("T1 T1", "README.md T1.txt")
    );
}

#[test]
fn gate_that_needs_an_ignored_file_adds_a_gap_task() {
    let mut fixture = OvernightFixture::new();
    fixture.configure_agent("gates = ['test ! -e T1.txt || test -e util.js']");
    fixture.set_agent_script(
        "[ \"$caller\" != T1 ] || { echo util.js > .gitignore; touch util.js; }
[ \"$caller\" != T2 ] || rm .gitignore",
    );
    fixture.prepare_run("- [ ] T1 Write one\n", "").run_headless();
    assert_contains_all(&fixture.read_scratch_file("prompt T2"), &["only with ignored files", "util.js"]);
    assert_eq!(fixture.list_branch_files(), "README.md T1.txt T2.txt util.js");
}

#[test]
fn gate_cannot_make_the_controller_copy_a_private_file_for_the_reviewers() {
    let mut fixture = OvernightFixture::new();
    let private_file = fixture.write_file("../home/private", "private-text\n");
    fixture.configure_agent(&format!("gates = ['git config core.excludesFile {}']", private_file.display()));
    fixture.set_agent_script("[ -z \"$LOOP_ROLE\" ] || cat .git/loop-exclude >> $SCRATCH/rules");

    fixture.prepare_run("- [ ] Write one", "").run_headless().assert_success();

    assert!(fixture.scratch_path("rules").exists() && !fixture.read_scratch_file("rules").contains("private-text"));
}
