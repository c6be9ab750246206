//! Repair and pruning of the object cache and of a workspace's progress file.

use loop_tick::domain::model::{Action::*, IssueNumber, job::JobStatus};

use crate::support::job_fixture::*;

const WORK_DIRECTORY: &str = "../loop-home/work/acme/widgets";

/// Replaces each file that `find_arguments` selects, without writing through its hard links.
fn replace_files(fixture: &JobFixture, find_arguments: &str, contents: &str) {
    let paths = fixture.run_shell(&format!("find {WORK_DIRECTORY} -type f {find_arguments}"));
    assert!(!paths.is_empty(), "no file matches {find_arguments}");
    for path in paths.lines() {
        std::fs::remove_file(fixture.project_directory().join(path)).unwrap();
        fixture.write_file(path, contents);
    }
}

#[test]
fn corrupt_progress_file_loses_no_work_and_reverts_no_later_commit() {
    for (unsaved_edit, expected_files) in [("true", "b.txt c.txt"), ("echo z > d.txt", "b.txt c.txt d.txt")] {
        let fixture = JobFixture::new();
        fixture.run_job(Advance, "echo x > b.txt");
        fixture.run_shell(&format!("cd {:?} && {unsaved_edit}", fixture.wait_for_unpushed_work()));
        replace_files(&fixture, "-name '*.json'", "");
        fixture.push_as_user("main", "echo two > a.txt");

        fixture.run_and_publish(Resume, "echo y > c.txt");

        assert_eq!(fixture.get_changed_files(), expected_files);
        assert_eq!(fixture.read_branch_file("a.txt"), "two");
    }
}

#[test]
fn damaged_object_cache_is_repaired_without_losing_unpushed_work() {
    let damages = [
        ("-name references", "not a ref\n"),
        ("-path '*/store/objects/*' -name '*.idx'", ""),
        ("-path '*/store/objects/*'", ""),
    ];
    for (find_arguments, contents) in damages {
        let fixture = JobFixture::new();
        fixture.push_as_user("main", "echo two > a.txt");
        fixture.run_job(Advance, "echo x > b.txt");
        replace_files(&fixture, find_arguments, contents);
        fixture.push_as_user("main", "echo three > a.txt");

        let result = fixture.run_and_publish(Resume, "git log -p > /dev/null && cat a.txt b.txt > c.txt");

        assert_eq!(result.status, JobStatus::Done, "{find_arguments}: {}", result.summary);
        assert_eq!(fixture.read_branch_file("c.txt"), "three\nx");
        assert_eq!(fixture.count_calls("42"), 2);
    }
}

#[test]
fn damaged_object_cache_does_not_block_a_push() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, "echo x > b.txt");
    replace_files(&fixture, "-path '*/store/*'", "damaged");

    fixture.publish();

    assert_eq!((fixture.get_changed_files().as_str(), fixture.count_calls("42")), ("b.txt", 1));
}

#[test]
fn unreachable_objects_are_pruned_only_without_unpublished_work() {
    let fixture = JobFixture::new();
    let git = format!("GIT_OBJECT_DIRECTORY=$PWD/{WORK_DIRECTORY}/store/objects git");
    // Adds enough packs to trigger compaction, and a finished issue. Returns whether an unreachable object survives.
    let is_retained_by_pruning = || {
        let pack = format!("{git} pack-objects -q $PWD/{WORK_DIRECTORY}/store/objects/pack/pack");
        let blob = fixture.run_shell(&format!(
            "mkdir {WORK_DIRECTORY}/issue-7; for index in $(seq 51); do
               blob=$(echo $index | {git} hash-object -w --stdin); echo $blob | {pack} > /dev/null; done; echo $blob"
        ));
        fixture.create_job_runner("").prune_workspaces(&|issue| issue != IssueNumber(7));
        fixture.run_shell(&format!("{git} cat-file -t {blob} || true")) == "blob"
    };
    fixture.run_job(Advance, "echo x > b.txt");
    assert!(is_retained_by_pruning());

    fixture.publish();
    // A backup of a commit whose parent is in the cache, but on no branch.
    let backup = format!("git --git-dir {WORK_DIRECTORY}/backup.git");
    let tree = fixture.run_shell("git rev-parse 'HEAD^{tree}'");
    let commit_tree = format!("-c user.name=a -c user.email=a@example.invalid commit-tree -m old {tree}");
    fixture.run_shell(&format!(
        "{backup} init -q --bare; echo $PWD/{WORK_DIRECTORY}/store/objects > {WORK_DIRECTORY}/backup.git/objects/info/alternates
         {backup} update-ref refs/backups/old $({backup} {commit_tree} -p $({git} {commit_tree}))"
    ));
    assert!(!is_retained_by_pruning());
    assert_eq!(fixture.run_shell(&format!("{backup} rev-list --count refs/backups/old")), "2");

    fixture.run_and_publish(Feedback, "cp b.txt c.txt");
    assert_eq!(fixture.get_changed_files(), "b.txt c.txt");
}
