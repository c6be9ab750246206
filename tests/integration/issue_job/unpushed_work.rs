use loop_tick::{
    domain::model::{
        Action::*,
        job::{JobStatus, PushResult},
    },
    process::{CancellationToken, cancel_when},
};

use crate::support::{job_fixture::*, wait::wait_until};

/// Runs `script` as the agent and interrupts it after the last command.
fn run_and_interrupt(fixture: &JobFixture, script: &str) {
    let job_runner = fixture.create_job_runner(&format!("{script}\ntouch $SCRATCH/ready; sleep 600"));
    let outcome = cancel_when(
        &CancellationToken::new(),
        || fixture.scratch_path("ready").exists(),
        |cancellation| job_runner.run_job(&fixture.build_job_order(Advance), None, cancellation),
    );
    assert_eq!(outcome.status, JobStatus::Interrupted);
}

#[test]
fn work_with_lost_lease_is_retained_and_resumed() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, "echo x > b.txt; echo Half done.");
    let push_result = fixture
        .create_job_runner("")
        .publish(&fixture.read_artifact(), &get_token(), &mut || Err("the lease has ended".into()));
    assert_eq!(
        (push_result, fixture.get_branch_head(BRANCH)),
        (PushResult::Deferred { reason: "the lease has ended".into() }, None)
    );

    fixture.create_job_runner("").prune_workspaces(&|_| false);
    let workspace_path = fixture.wait_for_unpushed_work();
    assert!(workspace_path.join("b.txt").exists());

    fixture.push_as_user("main", "echo two > a.txt");
    fixture.run_and_publish(Resume, "cat a.txt b.txt > c.txt");
    assert!(fixture.read_scratch_file("prompt").contains("Half done."));
    assert_eq!(
        (fixture.get_changed_files().as_str(), fixture.read_branch_file("c.txt").as_str()),
        ("b.txt c.txt", "two\nx")
    );

    let artifact_path = fixture.create_job_runner("").artifact_path(fixture.build_job_order(Advance).issue);
    assert!(artifact_path.exists());
    wait_until("the issue's directory is pruned", || {
        fixture.create_job_runner("").prune_workspaces(&|_| false);
        !artifact_path.exists()
    });
    assert!(workspace_path.exists(), "the workspace stays for the next issue");
    assert!(fixture.read_log().contains("the agent finished"));
}

#[test]
fn work_conflicting_with_user_push_is_retained_for_next_job() {
    let fixture = JobFixture::new();
    fixture.run_and_publish(Advance, "echo x > b.txt");
    fixture.run_job(Feedback, "echo ours > b.txt; echo y > c.txt");
    fixture.push_as_user(BRANCH, "echo theirs > b.txt");
    assert!(matches!(fixture.publish(), PushResult::Deferred { reason } if reason.contains("conflicts")));
    assert_eq!(fixture.read_branch_file("b.txt"), "theirs");

    fixture.run_and_publish(Resume, "grep -q '^<<<<<<<' b.txt && echo both > b.txt");
    assert!(fixture.read_scratch_file("prompt").contains("applied to newer commits"));
    assert_eq!((fixture.read_branch_file("b.txt").as_str(), fixture.read_branch_file("c.txt").as_str()), ("both", "y"));
}

#[test]
fn interrupted_work_is_saved_despite_git_lock_files() {
    let fixture = JobFixture::new();
    run_and_interrupt(&fixture, "echo x > b.txt; touch .git/index.lock .git/HEAD.lock");
    fixture.publish();
    assert_eq!(fixture.get_changed_files(), "b.txt");
}

#[test]
fn interrupted_work_includes_stashed_changes() {
    let fixture = JobFixture::new();
    fixture.run_and_publish(Advance, "echo x > b.txt");
    run_and_interrupt(&fixture, "echo two > a.txt; git stash -q; git checkout -q origin/main");
    fixture.publish();
    assert_eq!(fixture.get_changed_files(), "a.txt b.txt");
}

#[test]
fn work_is_saved_after_agent_deletes_git_directory() {
    let fixture = JobFixture::new();
    fixture.run_and_publish(Advance, "rm -rf .git; echo x > b.txt");
    assert_eq!(fixture.get_changed_files(), "b.txt");
}

#[test]
fn nested_repository_is_saved_as_files_unless_created_by_setup() {
    let fixture = JobFixture::with_settings("setup = ['git clone -q . dependency']");
    fixture.run_and_publish(Advance, "git init -q app; echo x > app/main.c");
    assert_eq!(fixture.get_changed_files(), "app/main.c");
}

#[test]
fn failed_setup_skips_agent_and_preserves_work_and_handoff() {
    let mut fixture = JobFixture::new();
    fixture.run_job(Advance, "echo x > b.txt; echo Half done.");
    fixture.settings = "setup = ['echo junk > junk; echo no compiler >&2; exit 3']".into();

    let outcome = fixture.run_and_publish(Resume, "touch $SCRATCH/ran");
    assert_eq!((outcome.status, outcome.cost), (JobStatus::SetupFailed, Some(Default::default())));
    assert!(outcome.summary.ends_with("no compiler\n(exit code 3)"), "{}", outcome.summary);
    assert!(!fixture.scratch_path("ran").exists() && fixture.get_commit_message().contains("Half done."));
    assert_eq!(fixture.get_changed_files(), "b.txt");
}

#[test]
fn workspace_survives_deletion_of_source_checkout() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, "echo x > b.txt");
    fixture.run_shell("rm -rf .git");
    fixture.run_and_publish(Resume, "git fsck --no-dangling && git log --format=%s > history.txt");
    assert_eq!(fixture.read_branch_file("history.txt"), "Add a greeting\nfirst");
}
