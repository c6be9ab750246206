use crate::support::job_fixture::*;
use loop_tick::domain::model::{
    Action::*,
    job::{JobStatus, PushResult},
};

fn create_diverged_fixture(branch_script: &str, base_script: &str) -> JobFixture {
    let fixture = JobFixture::new();
    fixture.run_and_publish(Advance, branch_script);
    fixture.push_as_user("main", base_script);
    fixture
}

fn create_conflicting_fixture() -> JobFixture {
    create_diverged_fixture("echo ours > a.txt", "echo theirs > a.txt; echo new > .github/ci.yml")
}

#[track_caller]
fn assert_merged(fixture: &JobFixture) {
    assert_eq!(fixture.run_remote_git(&format!("rev-parse {BRANCH}^2")), fixture.get_branch_head("main").unwrap().0);
    assert_eq!(fixture.read_branch_file(".github/ci.yml"), "new");
}

#[test]
fn clean_merge_skips_agent_and_allows_protected_paths_from_base() {
    let fixture = create_diverged_fixture("echo x > b.txt", "echo new > .github/ci.yml");
    let outcome = fixture.run_and_publish(Rebase, "touch $SCRATCH/ran");
    assert_eq!((outcome.status, outcome.cost), (JobStatus::Done, Some(Default::default())));
    assert!(!fixture.scratch_path("ran").exists());
    assert_merged(&fixture);
}

#[test]
fn agent_resolves_conflict_with_or_without_commit() {
    for script in ["echo both > a.txt", "echo both > a.txt; git commit -qam merged"] {
        let fixture = create_conflicting_fixture();
        assert_eq!(fixture.run_and_publish(Rebase, script).status, JobStatus::Done);
        assert!(fixture.read_scratch_file("prompt").contains("```text\na.txt\n```"));
        assert_eq!(fixture.read_branch_file("a.txt"), "both");
        assert_merged(&fixture);
    }
}

#[test]
fn conflict_markers_are_not_pushed_and_next_job_resumes_merge() {
    let fixture = create_conflicting_fixture();
    let previous_head = fixture.get_branch_head(BRANCH);
    let outcome = fixture.run_job(Rebase, "echo x > b.txt; git commit -qam 'as it is'");
    assert_eq!((outcome.status, outcome.summary.as_str()), (JobStatus::Failed, "Conflicts remain in a.txt."));
    assert_eq!((fixture.publish(), fixture.get_branch_head(BRANCH)), (PushResult::Unchanged, previous_head));

    fixture.run_and_publish(Rebase, "echo both > a.txt");
    assert_eq!(fixture.get_changed_files(), "a.txt b.txt");
    assert_merged(&fixture);
}

#[test]
fn push_during_partial_merge_reopens_only_changed_files() {
    let format_write_script = |content| format!("for name in a gone open pushed; do echo {content} > $name.txt; done");
    let fixture = create_diverged_fixture(
        &format_write_script("ours"),
        &format!("{}; echo new > .github/ci.yml", format_write_script("theirs")),
    );
    fixture.run_job(Rebase, "echo both | tee a.txt new.txt pushed.txt; rm gone.txt");
    assert_eq!(fixture.publish(), PushResult::Unchanged);
    fixture.push_as_user(BRANCH, "echo again > pushed.txt");

    fixture.run_and_publish(Rebase, "grep -l '^<<<<<<<' *.txt > $SCRATCH/marked; echo later | tee open.txt pushed.txt");
    assert_eq!(fixture.read_scratch_file("marked").trim_end(), "open.txt\npushed.txt");
    assert_eq!(["a.txt", "new.txt"].map(|name| fixture.read_branch_file(name)), ["both", "both"]);
    assert!(
        fixture.get_changed_files().contains("gone.txt")
            && !fixture.run_remote_git(&format!("ls-tree {BRANCH}")).contains("gone")
    );
    assert_merged(&fixture);
}

#[test]
fn aborted_merge_creates_no_merge_commit() {
    let fixture = create_conflicting_fixture();
    fixture.run_and_publish(Rebase, "git merge --abort; echo x > b.txt");
    assert_eq!(fixture.run_remote_git(&format!("rev-list --merges {BRANCH}")), "");
}

#[test]
fn agent_merge_of_base_allows_protected_paths_from_base() {
    let fixture = create_diverged_fixture("echo x > b.txt", "echo new > .github/ci.yml");
    fixture.run_and_publish(CiFix, "git merge -q --no-edit origin/main; echo y > b.txt");
    assert_merged(&fixture);
}

#[test]
fn merge_cannot_modify_protected_path() {
    let fixture = create_conflicting_fixture();
    fixture.run_job(Rebase, "echo both > a.txt; echo ci > .github/ci.yml");
    assert_eq!(fixture.publish_held_work(), [".github/ci.yml"]);
}
