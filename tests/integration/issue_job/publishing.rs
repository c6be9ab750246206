use std::fs;

use crate::support::job_fixture::*;
use loop_tick::{
    domain::model::{
        Action::*,
        job::{JobStatus, PushResult},
    },
    issue_job::JobArtifact,
    storage::LoopHome,
};

#[test]
fn agent_changes_are_squashed_and_checkout_is_unchanged() {
    let fixture = JobFixture::with_settings("[git]\nsignoff = true");
    fixture.run_shell("echo mine > a.txt && echo draft > draft.txt");
    let get_checkout_state =
        || fixture.run_shell("git status --porcelain --branch && git for-each-ref && cat .git/config a.txt");
    let before = get_checkout_state();

    let script =
        "echo hi > b.txt; git add b.txt; git commit -qm 'feat: greet'; echo x > c.txt; mkdir build; echo x > build/o
                  echo \"Greeted for $LOOP_ACTION $LOOP_ISSUE.\"";
    let outcome = fixture.run_and_publish(Advance, script);

    assert_eq!((outcome.status, outcome.cost), (JobStatus::Done, None));
    assert_eq!(fixture.get_changed_files(), "b.txt c.txt");
    assert_eq!(fixture.run_remote_git(&format!("log '--format=%an %ce' main..{BRANCH}")), "Loop Bot bot@example.com");
    let trailers = "Loop-Run: advance done\nSigned-off-by: Loop Bot <bot@example.com>";
    assert_eq!(fixture.get_commit_message(), format!("feat: greet\n\nGreeted for advance 42.\n\n{trailers}"));
    assert_eq!(get_checkout_state(), before);
    assert!(!fixture.has_unpushed_work());
}

#[test]
fn setup_changes_alone_create_no_branch() {
    let fixture = JobFixture::with_settings(
        "setup = ['echo x > made-by-setup; echo two > a.txt']\ngates = ['touch $SCRATCH/gate']",
    );
    assert_eq!(fixture.run_job(Advance, "true").status, JobStatus::Done);
    assert_eq!((fixture.publish(), fixture.get_branch_head(BRANCH)), (PushResult::Unchanged, None));
    assert!(!fixture.scratch_path("gate").exists() && !fixture.has_unpushed_work());
}

#[test]
fn setup_and_gate_changes_are_excluded_unless_agent_modified_them() {
    let fixture =
        JobFixture::with_settings("setup = ['echo x > .env; echo 1 > lock; rm a.txt']\ngates = ['echo x > coverage']");
    let outcome = fixture.run_and_publish(Advance, "echo 2 > lock; git add -A; git commit -qm all");
    assert_eq!((outcome.status, outcome.gates.len()), (JobStatus::Done, 1));
    assert_eq!((fixture.get_changed_files().as_str(), fixture.read_branch_file("lock").as_str()), ("lock", "2"));
}

#[test]
fn gate_failure_saves_work_and_appears_in_next_prompt() {
    let fixture = JobFixture::with_settings("gates = ['true', 'test -f fixed || { echo 3 tests failed; exit 1; }']");
    assert_eq!(fixture.run_and_publish(Advance, "echo x > b.txt; echo Began.").status, JobStatus::GatesFailed);
    assert!(fixture.get_commit_message().starts_with("Add a greeting\n"));

    assert_eq!(fixture.run_and_publish(Resume, "test -f b.txt && touch fixed").status, JobStatus::Done);
    assert!(
        ["Began.", "    3 tests failed"].iter().all(|expected| fixture.read_scratch_file("prompt").contains(expected))
    );
    assert_eq!(fixture.get_changed_files(), "b.txt fixed");
}

#[test]
fn user_commit_pushed_during_job_is_preserved() {
    let fixture = JobFixture::new();
    fixture.run_and_publish(Advance, "echo x > b.txt");
    fixture.run_job(Feedback, "echo y > c.txt");
    fixture.push_as_user(BRANCH, "echo z > theirs.txt");
    let user_head = fixture.get_branch_head(BRANCH).unwrap();

    assert!(matches!(fixture.publish(), PushResult::PushedOnNewBase { .. }));
    assert_eq!(fixture.run_remote_git(&format!("rev-parse {BRANCH}^")), user_head.0);
    assert_eq!(fixture.get_changed_files(), "b.txt c.txt theirs.txt");
}

#[test]
fn user_commit_pushed_after_last_check_is_preserved() {
    let fixture = JobFixture::new();
    fixture.run_and_publish(Advance, "echo x > b.txt");
    fixture.run_job(Feedback, "echo y > c.txt");
    let mut check_count = 0;
    let push_result = fixture.create_job_runner("").publish(&fixture.read_artifact(), &get_token(), &mut || {
        check_count += 1;
        if check_count == 1 {
            fixture.push_as_user(BRANCH, "echo z > theirs.txt");
        }
        Ok(())
    });
    assert_eq!(
        (push_result, check_count),
        (PushResult::PushedOnNewBase { head: fixture.get_branch_head(BRANCH).unwrap() }, 2)
    );
    assert_eq!(fixture.get_changed_files(), "b.txt c.txt theirs.txt");
}

#[test]
fn commit_dropped_during_job_is_not_restored() {
    let fixture = JobFixture::new();
    fixture.run_and_publish(Advance, "echo x > unwanted.txt");
    fixture.run_job(Feedback, "echo y > c.txt");
    fixture.push_as_user(BRANCH, "git reset -q --hard origin/main; echo z > theirs.txt");
    fixture.publish();
    assert_eq!(fixture.get_changed_files(), "c.txt theirs.txt");
}

#[test]
fn branch_deleted_during_job_is_not_recreated() {
    let fixture = JobFixture::new();
    fixture.run_and_publish(Advance, "echo x > b.txt");
    fixture.run_and_publish(Feedback, "echo y > b.txt");
    fixture.run_job(Feedback, "echo z > b.txt");
    fixture.run_remote_git(&format!("branch -D {BRANCH}"));
    assert!(matches!(fixture.publish(), PushResult::Deferred { reason } if reason.contains("deleted")));
    assert_eq!(fixture.get_branch_head(BRANCH), None);
}

#[test]
fn user_can_push_or_discard_unpushed_work() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, "echo new > .github/ci.yml");
    fixture.publish();
    let workspace = fixture.wait_for_unpushed_work().display().to_string();
    fixture
        .run_shell(&format!("git fetch -q {workspace} {BRANCH} && git push -q origin FETCH_HEAD:refs/heads/{BRANCH}"));
    fixture.run_and_publish(Resume, "echo x > b.txt");
    assert_eq!(fixture.run_remote_git(&format!("log --format=%ae main..{BRANCH}")), "bot@example.com\nbot@example.com");

    fixture.run_job(Feedback, "echo again > .github/ci.yml");
    fs::remove_dir_all(workspace).unwrap();
    assert!(!fixture.has_unpushed_work());
    fixture.run_and_publish(Feedback, "echo y > b.txt");
    assert_eq!(fixture.read_branch_file(".github/ci.yml"), "new");
}

#[test]
fn publish_is_idempotent() {
    let fixture = JobFixture::new();
    fixture.run_and_publish(Advance, "echo x > b.txt");
    let head = fixture.get_branch_head(BRANCH).unwrap();
    assert_eq!(fixture.publish(), PushResult::Pushed { head: head.clone() });
    assert_eq!(fixture.get_branch_head(BRANCH), Some(head));
}

#[test]
fn protected_path_change_blocks_push_until_reverted() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, "git mv .github/ci.yml moved.yml; ln -sf notes .Claude; echo x > b.txt");
    assert_eq!(fixture.publish_held_work(), [".Claude", ".github/ci.yml"]);
    assert!(fixture.get_branch_head(BRANCH).is_none() && fixture.has_unpushed_work());

    fixture.run_and_publish(Resume, "rm .Claude; mkdir -p .github; mv moved.yml .github/ci.yml");
    assert!(fixture.read_scratch_file("prompt").contains(".github/ci.yml: matches agent.protected_paths"));
    assert_eq!(fixture.run_remote_git(&format!("log --format= --name-only main..{BRANCH}")), "b.txt");
}

#[test]
fn user_change_to_protected_path_does_not_block_push() {
    let fixture = JobFixture::new();
    fixture.run_and_publish(Advance, "echo x > b.txt");
    fixture.push_as_user(BRANCH, "echo theirs > .github/ci.yml");
    fixture.run_and_publish(Feedback, "echo y > b.txt");
    assert_eq!(fixture.read_branch_file(".github/ci.yml"), "theirs");
}

#[test]
fn another_host_publishes_from_artifact_alone() {
    let fixture = JobFixture::new();
    fixture.run_shell("cd .. && rm -rf project && git clone -q --depth 1 file://$PWD/remote.git project");
    fixture.run_job(Advance, "echo x > b.txt");
    fixture.run_shell("cp -r ../loop-home/work/acme/widgets/issue-42/parcel ../artifact && rm -rf ../loop-home .git");

    let mut other_supervisor = fixture.create_context("");
    other_supervisor.home = LoopHome::new(fixture.path("other-home"));
    let artifact = JobArtifact::read(&fixture.path("artifact")).unwrap();
    assert!(matches!(
        build_job_runner(other_supervisor).publish(&artifact, &get_token(), &mut || Ok(())),
        PushResult::Pushed { .. }
    ));
    assert_eq!(fixture.get_changed_files(), "b.txt");
}

#[test]
fn full_checkout_suffices_when_remote_is_unreachable() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, "true");
    fixture.push_as_user("main", "echo two > a.txt");
    let job_order = fixture.build_job_order(Advance);
    fixture.run_shell("git fetch -q && mv ../remote.git ../gone.git");
    assert_eq!(fixture.create_job_runner("cat a.txt").run_job(&job_order, None, &Default::default()).summary, "two");
}

#[test]
fn corrupt_artifact_is_rejected_without_push() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, "echo x > b.txt");
    let directory = fixture.create_job_runner("").artifact_path(ISSUE);

    let mut wrong_branch_artifact = fixture.read_artifact();
    wrong_branch_artifact.order.branch = "release".into();
    let push_result = fixture.create_job_runner("").publish(&wrong_branch_artifact, &get_token(), &mut || Ok(()));
    assert!(
        matches!(&push_result, PushResult::Deferred { reason } if reason.contains("not the loop's branch")),
        "{push_result:?}"
    );

    let bundle = directory.join("work.bundle");
    fs::write(&bundle, &fs::read(&bundle).unwrap()[..200]).unwrap();
    assert!(matches!(fixture.publish(), PushResult::Deferred { .. }));
    fs::remove_file(&bundle).unwrap();
    std::os::unix::fs::symlink(fixture.path("loop.toml"), &bundle).unwrap();
    assert!(JobArtifact::read(&directory).unwrap_err().to_string().contains("not a regular file"));
    assert_eq!(fixture.run_remote_git("branch --format='%(refname:short)'"), "main");
    assert!(fixture.has_unpushed_work());
}

#[test]
fn commits_are_signed_with_user_key() {
    let fixture = JobFixture::with_settings("[git]\nsign = true\nauthor = 'Ada <ada@example.com>'");
    fixture.run_shell("git config gpg.format ssh && git config user.signingkey $HOME/key");
    fixture.run_job(Advance, "echo x > b.txt");
    assert!(matches!(fixture.publish(), PushResult::Refused { reason } if reason.contains("git.sign")));

    fixture.run_shell("ssh-keygen -q -t ed25519 -N '' -f $HOME/key");
    fixture.publish();
    let commit = fixture.run_remote_git(&format!("cat-file commit {BRANCH}"));
    assert!(commit.contains("BEGIN SSH SIGNATURE") && commit.contains("author Ada <ada@example.com>"), "{commit}");
}
