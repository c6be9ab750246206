//! The agent's work is recovered, whatever it did with git.

use loop_tick::{
    domain::model::{Action::*, job::PushResult},
    git::{Git, OvernightWorkspace},
};

use crate::support::{assertions::assert_contains, job_fixture::*};

const COMMIT_C: &str = "echo c-content > c.txt; git add -A; git commit -qm 'Add c'";

/// The branch adds b.txt and edits a.txt. The base has since added base.txt and run `base_script`.
fn create_fixture(base_script: &str) -> JobFixture {
    let fixture = JobFixture::new();
    fixture.run_shell(&format!(
        "git checkout -qb {BRANCH}; echo b > b.txt; echo ours > a.txt; git add -A; git commit -qm 'Add b'
         git checkout -q main; echo base > base.txt; {base_script}
         git add -A; git commit -qm 'Add base'; git push -q origin main {BRANCH}"
    ));
    fixture
}

/// Runs `script` as the agent. If the work goes back to the agent, it changes nothing.
pub fn run_once(fixture: &JobFixture, script: &str) {
    fixture.run_job(Feedback, &format!("test -e $SCRATCH/started && exit 0\ntouch $SCRATCH/started\n{script}"));
}

/// Returns the patches of every commit in the backup repository and in the nested repositories that it holds.
pub fn read_backups(fixture: &JobFixture) -> String {
    fixture.run_shell(
        "find ../loop-home -path '*/backup.git/*' -name HEAD ! -path '*/logs/*' ! -path '*/refs/*' | while read head
         do git --git-dir=${head%HEAD} log --all --reflog -m -p; done",
    )
}

#[test]
fn work_is_published_wherever_agent_left_it() {
    let worktree = "git worktree add -q -b feature .claude/worktrees/feature; cd .claude/worktrees/feature";
    for script in [
        format!("{COMMIT_C}; git checkout -q main"),
        format!("git checkout -qb feature; {COMMIT_C}"),
        format!("git checkout -qb feature; {COMMIT_C}; git checkout -q {BRANCH}"),
        format!("git checkout -q --detach; {COMMIT_C}"),
        "git checkout -q main; echo c-content > c.txt".into(),
        "echo c-content > c.txt; git stash -qu".into(),
        format!("{COMMIT_C}; git bisect start HEAD HEAD~2"),
        format!("{worktree}; {COMMIT_C}"),
        format!("{worktree}; echo c-content > c.txt"),
        format!("git worktree add -q --detach .worktrees/base main; {COMMIT_C}"),
        "echo c-content > c.txt; chmod 000 c.txt".into(),
        "echo c-content > c.txt; : > .git/index".into(),
    ] {
        let mut fixture = create_fixture("");
        fixture.settings = "gates = ['cat b.txt c.txt > $SCRATCH/gate']".into();
        fixture.run_and_publish(Feedback, &script);
        assert_eq!(fixture.get_changed_files(), "a.txt b.txt c.txt", "{script}");
        assert_eq!(fixture.read_scratch_file("gate"), "b\nc-content\n", "{script}");
        assert_eq!(fixture.run_remote_git(&format!("rev-list --merges {BRANCH}")), "", "{script}");
    }
}

#[test]
fn work_that_was_set_aside_is_reported_and_outlives_workspace() {
    let fixture = create_fixture("");
    let result = fixture.run_and_publish(
        Feedback,
        &format!(
            "git checkout -qb experiment; {COMMIT_C}; git checkout -q {BRANCH}
             echo dropped-content > e.txt; git add -A; git commit -qm 'Add e'; git reset -q --hard HEAD~
             echo stashed-content > a.txt; git stash -q; echo d > d.txt"
        ),
    );
    assert_eq!(fixture.get_changed_files(), "a.txt b.txt d.txt");
    assert_eq!(fixture.read_branch_file("a.txt"), "ours");
    assert_contains(&result.summary, "a stash was left out");
    assert_contains(&result.summary, "the branch `experiment` was left out");

    fixture.run_shell("rm -rf ../loop-home/work/acme/widgets/issue-42");
    let backups = read_backups(&fixture);
    for content in ["c-content", "dropped-content", "stashed-content"] {
        assert_contains(&backups, content);
    }
}

#[test]
fn unfinished_merge_or_rebase_is_aborted_and_commits_are_published() {
    for operation in ["merge", "rebase"] {
        let fixture = create_fixture("echo theirs > a.txt");
        let result = fixture.run_and_publish(Feedback, &format!("{COMMIT_C}; git {operation} origin/main; exit 1"));
        assert_contains(&result.summary, &format!("`git {operation}` was aborted"));
        assert_eq!(fixture.get_changed_files(), "a.txt b.txt c.txt");
        assert_eq!(fixture.read_branch_file("a.txt"), "ours");
        assert_contains(read_backups(&fixture), "+<<<<<<< ");
    }
}

#[test]
fn new_conflict_markers_are_not_pushed() {
    let fixture = create_fixture("echo theirs > a.txt");
    let head = fixture.get_branch_head(BRANCH);
    for script in ["git cherry-pick origin/main; git commit -qam 'Pick'", "echo d > d.txt"] {
        fixture.run_job(Feedback, script);
        assert!(!matches!(fixture.publish(), PushResult::Pushed { .. }));
        assert_eq!(fixture.get_branch_head(BRANCH), head);
    }
    fixture.run_and_publish(Feedback, "echo both > a.txt");
    assert_eq!(fixture.read_branch_file("d.txt"), "d");
}

#[test]
fn conflict_markers_that_base_has_are_published() {
    let fixture = create_fixture("printf '<<<<<<< a\\n>>>>>>> b\\n' > example.txt");
    fixture.run_and_publish(Feedback, "git merge -q --no-edit origin/main; echo more >> example.txt");
    assert_eq!(fixture.read_branch_file("example.txt"), "<<<<<<< a\n>>>>>>> b\nmore");
}

#[test]
fn rewriting_branch_drops_no_published_change() {
    for rewrite in [
        "git reset -q --hard origin/main",
        "git reset -q --soft origin/main",
        "git rebase -q origin/main",
        "git checkout -qb feature; git reset -q --soft origin/main",
        "git reset -q --soft origin/main; git commit -qm Squash; git checkout -qb feature",
    ] {
        let fixture = create_fixture("");
        run_once(&fixture, &format!("{rewrite}; {COMMIT_C}"));
        fixture.publish();
        assert_eq!(fixture.get_changed_files(), "a.txt b.txt c.txt", "{rewrite}");
        // Of another branch only the changes are used, so the base is not merged.
        if !rewrite.contains("feature") {
            assert_eq!(fixture.read_branch_file("base.txt"), "base", "{rewrite}");
        }
    }
}

#[test]
fn amending_the_root_commit_drops_no_published_change() {
    let fixture = create_fixture("");
    let rewrite = "git reset -q --hard $(git rev-list --max-parents=0 HEAD); git commit -q --amend -m Amend";
    run_once(&fixture, &format!("{rewrite}; {COMMIT_C}"));
    fixture.publish();
    assert_eq!(fixture.get_changed_files(), "a.txt b.txt c.txt");
}

#[test]
fn conflicting_worktree_goes_back_to_agent_with_its_commit() {
    let fixture = create_fixture("");
    run_once(&fixture, "git worktree add -q other; echo worktree-content > other/b.txt; echo main > b.txt");
    assert_contains(fixture.read_scratch_file("prompt"), "b.txt: the worktree `other` (commit ");
    assert_contains(read_backups(&fixture), "worktree-content");
}

#[test]
fn index_settings_hide_no_edit_and_delete_no_file() {
    for command in
        ["sparse-checkout set --no-cone /c.txt", "update-index --split-index", "update-index --assume-unchanged b.txt"]
    {
        let fixture = create_fixture("");
        fixture.run_and_publish(Feedback, &format!("git {command}; echo c > c.txt"));
        assert_eq!(fixture.get_changed_files(), "a.txt b.txt c.txt", "{command}");
        fixture.run_and_publish(Feedback, "echo edited >> b.txt");
        assert_eq!(fixture.read_branch_file("b.txt"), "b\nedited", "{command}");
    }
}

#[test]
fn committed_nested_repository_is_published_as_files_and_its_history_is_kept() {
    let fixture = JobFixture::new();
    let commit = "git add -A; git -c user.name=a -c user.email=a@example.com commit -qm Add";
    let script = format!("git init -q app; cd app; echo old-content > x; {commit}; echo new > x; cd ..; {commit}");
    fixture.run_and_publish(Advance, &script);
    assert_eq!((fixture.get_changed_files().as_str(), fixture.read_branch_file("app/x").as_str()), ("app/x", "new"));
    assert_contains(read_backups(&fixture), "old-content");
}

#[test]
fn index_damaged_between_jobs_loses_no_unpushed_work() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, "echo b > b.txt");
    std::fs::write(fixture.wait_for_unpushed_work().join(".git/index"), "").unwrap();
    fixture.run_and_publish(Resume, "echo c > c.txt");
    assert_eq!(fixture.get_changed_files(), "b.txt c.txt");
}

#[test]
fn overnight_tasks_are_recovered_and_earlier_stash_is_not_reused() {
    let fixture = JobFixture::new();
    let (git, project) = (Git::new(&fixture.get_environment()), fixture.project_directory());
    let workspace = OvernightWorkspace::open(&git, &project, &fixture.path("loop-home/run"), "night", "HEAD").unwrap();
    for script in [
        "echo stashed-content > a.txt; git stash -q; echo b > b.txt",
        "true",
        &format!("{COMMIT_C}; git sparse-checkout set --no-cone /a.txt; git checkout -q main"),
    ] {
        fixture.run_shell(&format!("cd ../loop-home/run; {script}"));
        let snapshot = workspace.take_snapshot(true).unwrap();
        assert_eq!(snapshot.holds, []);
        workspace.commit_snapshot(snapshot, "Task", &git.resolve_identity(&Default::default(), &project)).unwrap();
    }
    workspace.export_branch().unwrap();
    workspace.remove().unwrap();
    assert_eq!(fixture.run_git("diff --name-only main night"), "b.txt\nc.txt");
    assert_contains(read_backups(&fixture), "stashed-content");
}
