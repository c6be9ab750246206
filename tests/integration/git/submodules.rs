use loop_tick::{
    domain::model::{Action, job::PushResult},
    git::{Git, OvernightWorkspace, ScratchCopy},
};

use crate::support::{assertions::assert_contains, job_fixture::*};

const COMMIT: &str = "git -c user.name=Agent -c user.email=agent@example.com commit -q";

/// Adds `../library` to main at `vendor/lib`. It has `limit.txt`, and the submodule `inner` with `inner.txt`.
fn create_fixture(settings: &str) -> JobFixture {
    let fixture = JobFixture::with_settings(settings);
    fixture.run_shell(
        "add() { git -c protocol.file.allow=always submodule -q add \"$@\"; }
         (git init -q -b main ../inner; cd ../inner; echo nested > inner.txt; git add -A; git commit -qm inner)
         (git init -q -b main ../library; cd ../library; echo 10 > limit.txt; echo out > .gitignore
          add ../inner inner 2> /dev/null; git add -A; git commit -qm library)
         add ../library vendor/lib; git commit -qm 'Add the library'; git push -q origin main
         git submodule -q deinit --all",
    );
    fixture
}

fn commit_to_library(fixture: &JobFixture) -> String {
    fixture.run_shell("cd ../library; echo 20 > limit.txt; git commit -qam 'Raise the limit'; git rev-parse HEAD")
}

fn move_pointer_on_main(fixture: &JobFixture, script: &str) -> String {
    let commit = commit_to_library(fixture);
    fixture.push_as_user("main", &format!("git update-index --cacheinfo 160000,{commit},vendor/lib; {script}"));
    commit
}

fn get_branch_pointer(fixture: &JobFixture) -> String {
    fixture.run_remote_git(&format!("rev-parse {BRANCH}:vendor/lib"))
}

#[track_caller]
fn assert_held(fixture: &JobFixture, expected_path: &str) {
    let PushResult::Held { holds } = fixture.publish() else { panic!("{expected_path} is not held") };
    assert_eq!(holds.iter().map(|hold| hold.path.as_str()).collect::<Vec<_>>(), [expected_path]);
    assert_eq!(fixture.get_branch_head(BRANCH), None);
}

#[test]
fn nested_submodules_are_checked_out_and_keep_build_output() {
    let fixture = create_fixture("setup = ['echo generated > vendor/lib/generated.txt']");
    fixture.run_and_publish(
        Action::Advance,
        "cd vendor/lib; cat limit.txt inner/inner.txt > ../../copy.txt; echo built > out",
    );
    fixture.run_and_publish(Action::Feedback, "cat vendor/lib/out vendor/lib/inner/inner.txt >> copy.txt");
    assert_eq!(fixture.read_branch_file("copy.txt"), "10\nnested\nbuilt\nnested");
    assert_eq!(fixture.get_changed_files(), "copy.txt");
}

#[test]
fn pointer_moved_on_base_survives_controller_merge() {
    let fixture = create_fixture("");
    fixture.run_and_publish(Action::Advance, "echo branch > a.txt");
    let commit = move_pointer_on_main(&fixture, "echo base > a.txt");
    fixture.run_and_publish(Action::Rebase, "cat vendor/lib/limit.txt > a.txt; git add -A");
    assert_eq!((get_branch_pointer(&fixture), fixture.read_branch_file("a.txt")), (commit, "20".into()));
}

#[test]
fn pointer_moved_on_base_survives_agent_merge() {
    for script in ["git merge -q main", "git merge -q --no-commit main; git add -A; git commit -qm Merge"] {
        let fixture = create_fixture("");
        fixture.run_and_publish(Action::Advance, "echo branch > b.txt");
        let commit = move_pointer_on_main(&fixture, "");
        fixture.run_and_publish(Action::Feedback, script);
        assert_eq!((get_branch_pointer(&fixture), fixture.get_changed_files()), (commit, "b.txt".into()), "{script}");
    }
}

#[test]
fn pointer_to_published_commit_is_pushed() {
    let fixture = create_fixture("");
    let commit = commit_to_library(&fixture);
    fixture.run_and_publish(Action::Advance, "git -C vendor/lib checkout -q origin/main");
    assert_eq!(get_branch_pointer(&fixture), commit);
}

#[test]
fn work_inside_submodule_is_held_and_given_to_next_job() {
    for (script, expected_path) in [
        ("echo work > limit.txt".into(), "vendor/lib"),
        ("echo work > inner/new.txt".into(), "vendor/lib/inner"),
        (format!("echo work > limit.txt; {COMMIT} -am Work"), "vendor/lib"),
    ] {
        let fixture = create_fixture("");
        fixture.run_job(Action::Advance, &format!("cd vendor/lib; {script}"));
        assert_held(&fixture, expected_path);
        fixture.wait_for_unpushed_work();
        fixture
            .run_job(Action::Advance, "cat vendor/lib/limit.txt vendor/lib/inner/*.txt > $SCRATCH/seen; touch b.txt");
        assert_contains(fixture.read_scratch_file("seen"), "work");
        assert_held(&fixture, expected_path);
    }
}

#[test]
fn pointer_to_unknown_commit_is_held() {
    let fixture = create_fixture("");
    let script = format!(
        "rm -rf vendor/lib; mkdir vendor/lib; git update-index --cacheinfo 160000,{},vendor/lib",
        "1".repeat(40)
    );
    fixture.run_job(Action::Advance, &script);
    assert_held(&fixture, "vendor/lib");
}

#[test]
fn filter_configured_inside_submodule_is_not_run() {
    let fixture = create_fixture("");
    let script = r#"touch b.txt; cd vendor/lib; git config filter.probe.clean "touch $SCRATCH/ran; cat"
        mkdir -p .git/info; echo '* filter=probe' > .git/info/attributes; touch -t 200001010000 limit.txt"#;
    fixture.run_and_publish(Action::Advance, script);
    assert!(!fixture.scratch_path("ran").exists());
}

#[test]
fn local_url_that_base_lacks_is_not_read() {
    let fixture = create_fixture("");
    fixture.run_shell("git clone -q ../library ../private");
    fixture.run_and_publish(Action::Advance, "git config -f .gitmodules submodule.vendor/lib.url ../private");
    fixture.run_shell("rm -rf ../loop-home");
    fixture.run_and_publish(Action::Feedback, "ls -A vendor/lib > listing.txt");
    assert_eq!(fixture.read_branch_file("listing.txt"), "");
    assert_contains(fixture.read_log(), "the submodule vendor/lib is not checked out");
}

#[test]
fn overnight_workspace_and_its_copy_have_submodules() {
    let fixture = create_fixture("");
    let git = Git::new(&fixture.get_environment());
    let workspace =
        OvernightWorkspace::open(&git, &fixture.project_directory(), &fixture.path("space"), "night", "HEAD").unwrap();
    fixture.run_shell("echo gate > ../space/vendor/lib/limit.txt; rm -rf ../library ../inner");
    workspace.discard_changes().unwrap();
    let copy = ScratchCopy::create(&git, workspace.path(), &fixture.path("copies")).unwrap();
    for directory in [workspace.path(), copy.path()] {
        let script =
            format!("cd {directory:?}; git status --porcelain; cat vendor/lib/limit.txt vendor/lib/inner/inner.txt");
        assert_eq!(fixture.run_shell(&script), "10\nnested");
    }
    fixture.run_shell("echo task > ../space/vendor/lib/limit.txt");
    assert_eq!(workspace.take_snapshot(true).unwrap().holds[0].path, "vendor/lib");
}

#[test]
fn damaged_index_does_not_hide_submodules_from_snapshot() {
    let fixture = create_fixture("");
    fixture.run_and_publish(Action::Advance, "echo b > b.txt; : > .git/index");
    assert_eq!(fixture.get_changed_files(), "b.txt");
}
