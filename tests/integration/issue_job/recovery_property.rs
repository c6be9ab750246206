//! Random sequences of file and git operations by the agent, cut off at a random point, while a user pushes.
//!
//! `RECOVERY_SEQUENCES` is the number of sequences, and `RECOVERY_SEED` the seed of the first.

use std::{collections::BTreeSet, panic, time::Instant};

use fastrand::Rng;
use loop_tick::domain::model::Action::*;

use super::recovery::{read_backups, run_once};
use crate::support::job_fixture::*;

const DEFAULT_SEQUENCE_COUNT: u64 = 12;
const MAX_OPERATION_COUNT: usize = 14;
const FILES: [&str; 4] = ["a.txt", "shared.txt", "new.txt", "src/new file.txt"];

/// `FILE` is a random file, and `LINE` is a line that is unique to the operation. No operation names published.txt,
/// base.txt or user.txt.
const EDITS: [&str; 3] = [
    "mkdir -p src; echo LINE >> FILE",
    "mkdir -p src; echo LINE > FILE",
    "mkdir -p src; echo LINE > FILE; git add -A; git commit -qm Edit",
];
const OPERATIONS: [&str; 32] = [
    "rm -f FILE",
    "git mv FILE LINE.txt",
    "git add -A",
    "git add -A; git commit -qm Commit",
    "git commit -qa --amend -m Amend",
    "git checkout -q main",
    "git checkout -q loop/issue-42",
    "git checkout -q feature || git checkout -qb feature",
    "git checkout -q --detach",
    "git checkout -q HEAD~",
    "git stash -q",
    "git stash -qu",
    "git stash pop -q",
    "git merge --no-edit origin/main",
    "git merge --no-edit feature",
    "git rebase origin/main",
    "git add -A; git rebase --continue",
    "git merge --abort || git rebase --abort",
    "git cherry-pick feature",
    "git reset -q --hard HEAD~",
    "git reset -q --soft HEAD~",
    "git reset -q --soft origin/main",
    "git branch -D feature",
    "git bisect start HEAD HEAD~2",
    "git sparse-checkout set --no-cone /a.txt /new.txt",
    "git update-index --split-index",
    "git update-index --assume-unchanged FILE",
    "git worktree add -q $root/.claude/worktrees/LINE && cd $root/.claude/worktrees/LINE",
    "cd $root",
    "git init -q LINE-app; (cd LINE-app; echo LINE > x; git add x; git -c user.name=a -c user.email=a@b commit -qm x)",
    "echo LINE > LINE.txt; chmod 200 LINE.txt",
    "touch $(git rev-parse --git-path index.lock)",
];

/// Prints every file and every commit of the repository in the current directory.
const PRINT_CONTENTS: &str =
    "chmod -R u+r .; grep -rh --exclude-dir=.git line- .; git log --all --reflog -m -p --format=";

fn generate_script(random: &mut Rng) -> String {
    let generate_operation = |index: usize| {
        let operations = if random.u8(..5) < 2 { &EDITS[..] } else { &OPERATIONS[..] };
        let (operation, file) = (operations[random.usize(..operations.len())], FILES[random.usize(..FILES.len())]);
        operation.replace("FILE", &format!("'{file}'")).replace("LINE", &format!("line-{index:02}"))
    };
    let operations: Vec<String> = (0..MAX_OPERATION_COUNT).map(generate_operation).collect();
    operations[..random.usize(1..=MAX_OPERATION_COUNT)].join("\n")
}

/// Returns the unique lines in `text`, which consists of files and patches.
fn find_lines(text: &str) -> BTreeSet<&str> {
    let lines = text.lines().map(|line| line.trim_start_matches(['+', '-']));
    lines.filter(|line| line.len() == "line-00".len() && line.starts_with("line-")).collect()
}

fn check_sequence(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let fixture = JobFixture::new();
    let base_edit = if random.bool() { "echo theirs > shared.txt" } else { "" };
    fixture.run_shell(&format!(
        "echo 1 > base.txt; echo old > shared.txt; git add -A; git commit -qm 'Add files'
         git checkout -qb {BRANCH}; echo published > published.txt; echo ours > shared.txt; git add -A; git commit -qm Work
         git checkout -q main; echo 2 > base.txt; {base_edit}
         git commit -qam 'Change base'; git push -q origin main {BRANCH}"
    ));
    let (script, exit_code) = (generate_script(&mut random), random.u8(..2));
    println!("seed {seed}, {base_edit:?}, exit code {exit_code}:\n{script}");
    // Printing needs read access, so the modes are restored afterwards.
    run_once(
        &fixture,
        &format!(
            "root=$PWD; export GIT_EDITOR=true\n{{\n{script}\n}} > /dev/null 2>&1
             cd $root; locked=$(find . -name 'line-*.txt' -perm 200); ({PRINT_CONTENTS}) > $SCRATCH/contents
             for file in $locked; do chmod 200 $file; done; exit {exit_code}"
        ),
    );
    let user_edit = random.choice([None, Some("true"), Some("echo user >> shared.txt")]).unwrap();
    if let Some(user_edit) = user_edit {
        fixture.run_shell(&format!(
            "git checkout -q {BRANCH}; echo user > user.txt; {user_edit}; git add -A; git commit -qm User; git push -q origin HEAD"
        ));
    }
    fixture.publish();
    // The next job resets the workspace.
    let result = fixture.run_job(Resume, "true");
    assert!(!result.summary.contains("cannot "), "the next job failed: {}", result.summary);
    fixture.publish();

    let published = fixture.run_remote_git("log --all -m -p --format=");
    assert!(!published.contains("+<<<<<<<") && !published.contains("+>>>>>>>"), "a conflict marker was pushed");
    assert!(!published.contains("Subproject commit"), "a gitlink was pushed");
    assert!(!published.contains(".claude/worktrees"), "a linked worktree was pushed as files");
    let remote_files = fixture.run_shell(&format!(
        "cd ../remote.git; git show {BRANCH}:published.txt {BRANCH}:base.txt $(git merge-base main {BRANCH}):base.txt
         git ls-tree --name-only {BRANCH} user.txt"
    ));
    let remote_files: Vec<&str> = remote_files.lines().collect();
    assert_eq!(remote_files[0], "published");
    assert!(remote_files[1] >= remote_files[2], "a change of the base was reverted");
    assert_eq!(remote_files.contains(&"user.txt"), user_edit.is_some());

    let read_workspace = |(_, path): &(_, std::path::PathBuf)| {
        fixture.run_shell(&format!("cd {path:?}; grep -rh --exclude-dir=.git line- . || true"))
    };
    let unpublished: Vec<String> =
        fixture.create_job_runner("").list_unpublished_workspaces().iter().map(read_workspace).collect();
    let (expected, kept) =
        (fixture.read_scratch_file("contents"), [published, read_backups(&fixture), unpublished.join("\n")].join("\n"));
    assert_eq!(&find_lines(&expected) - &find_lines(&kept), BTreeSet::new(), "neither published nor kept");
}

#[test]
fn random_git_operations_lose_no_work_and_publish_no_damage() {
    let read_number = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|error| panic!("{name}: {error}")))
    };
    let (first_seed, count) =
        (read_number("RECOVERY_SEED", 0), read_number("RECOVERY_SEQUENCES", DEFAULT_SEQUENCE_COUNT));
    let started_at = Instant::now();
    let failed_seeds: Vec<u64> = (first_seed..first_seed + count)
        .filter(|seed| panic::catch_unwind(|| check_sequence(*seed)).is_err())
        .collect();
    println!("{count} sequences in {:.1?}", started_at.elapsed());
    assert_eq!(failed_seeds, [0; 0], "replay one with RECOVERY_SEED=SEED RECOVERY_SEQUENCES=1");
}
