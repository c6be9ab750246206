//! Reuse of a published workspace by the next issue.

use std::thread;

use loop_tick::{
    domain::model::{
        Action::*,
        IssueNumber,
        job::{JobOrder, JobResult, JobStatus},
    },
    process::CancellationToken,
};

use crate::support::job_fixture::*;

const SAVE_PATH: &str = "pwd -P > $SCRATCH/path-$caller";

fn run_issue(fixture: &JobFixture, number: u64, script: &str) -> JobResult {
    let (issue, branch) = (IssueNumber(number), format!("loop/issue-{number}"));
    let order = JobOrder { issue, branch, head: None, ..fixture.build_job_order(Advance) };
    fixture.create_job_runner(script).run_job(&order, None, &CancellationToken::new())
}

fn read_path(fixture: &JobFixture, number: u64) -> String {
    let path = fixture.read_scratch_file(&format!("path-{number}"));
    assert!(!path.is_empty(), "the agent of issue {number} did not run");
    path
}

#[test]
fn next_issue_gets_same_path_with_only_the_output_of_setup_and_gates() {
    let fixture = JobFixture::with_settings(
        "setup = ['test $LOOP_ISSUE != 42 || { mkdir tmp; touch tmp/setup setup.local edited.local; }']
         gates = ['test $LOOP_ISSUE != 42 || { mkdir -p build _build dist; touch build/gate _build/gate dist/gate tmp/gate gate.txt; }']",
    );
    fixture.push_as_user("main", r"printf 'build/\n_build/\ndist/\ntmp/\ncache/\n*.local\n.env\n' >> .gitignore");
    fixture.run_and_publish(
        Advance,
        &format!(
            "{SAVE_PATH}; echo x > b.txt; echo key > .env; echo key >> edited.local; git hash-object -w .env > $SCRATCH/blob
             mkdir build _build cache; touch build/credentials.json _build/agent.o _build/.env _build/notes.md tmp/notes cache/CACHEDIR.TAG cache/agent.o"
        ),
    );
    fixture.create_job_runner("").prune_workspaces(&|_| false);
    let list_files = format!(
        "{SAVE_PATH}; {{ find . -path ./.git -prune -o -type f -print | sort; git cat-file -t $(cat $SCRATCH/blob); }} | xargs > $SCRATCH/files; true"
    );

    // The second reuse has no setup or gate output of its own.
    for number in [43, 44] {
        run_issue(&fixture, number, &list_files);

        assert_eq!(read_path(&fixture, number), read_path(&fixture, 42));
        assert_eq!(
            fixture.read_scratch_file("files").trim_end(),
            "./.github/ci.yml ./.gitignore ./_build/agent.o ./_build/gate ./a.txt ./cache/CACHEDIR.TAG ./cache/agent.o \
             ./dist/gate ./setup.local ./tmp/gate ./tmp/setup"
        );
    }
}

#[test]
fn workspace_with_unpublished_work_is_left_for_its_issue() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, &format!("{SAVE_PATH}; echo x > b.txt; mkdir build; echo y > build/notes.md"));
    let first_path = read_path(&fixture, 42);

    assert_eq!(run_issue(&fixture, 43, &format!("{SAVE_PATH}; test ! -e b.txt")).status, JobStatus::Done);
    fixture.create_job_runner("").prune_workspaces(&|_| false);
    fixture.run_and_publish(Resume, &format!("{SAVE_PATH}; cat b.txt build/notes.md > c.txt"));

    assert_ne!(read_path(&fixture, 43), first_path);
    assert_eq!((read_path(&fixture, 42), fixture.read_branch_file("c.txt")), (first_path, "x\ny".into()));
}

#[test]
fn parallel_jobs_do_not_share_a_workspace() {
    let fixture = JobFixture::new();
    fixture.run_and_publish(Advance, &format!("{SAVE_PATH}; echo x > b.txt"));
    let job_runner = fixture.create_job_runner(&format!(
        "{SAVE_PATH}; for index in $(seq 600); do test -e $SCRATCH/path-43 -a -e $SCRATCH/path-44 && break; sleep 0.1; done"
    ));

    thread::scope(|scope| {
        for number in [43, 44] {
            let (issue, branch) = (IssueNumber(number), format!("loop/issue-{number}"));
            let (order, job_runner) =
                (JobOrder { issue, branch, head: None, ..fixture.build_job_order(Advance) }, &job_runner);
            scope.spawn(move || job_runner.run_job(&order, None, &CancellationToken::new()));
        }
    });

    let paths = [read_path(&fixture, 43), read_path(&fixture, 44)];
    assert!(paths[0] != paths[1] && paths.contains(&read_path(&fixture, 42)), "{paths:?}");
}

#[test]
fn setup_that_fails_in_a_reused_workspace_is_tried_once_more_from_clean() {
    let mut fixture =
        JobFixture::with_settings("setup = ['echo >> $SCRATCH/setups; mkdir build && touch build/stale']");
    let count_setups = |fixture: &JobFixture| fixture.read_scratch_file("setups").lines().count();
    fixture.run_and_publish(Advance, "echo x > b.txt");

    assert_eq!(run_issue(&fixture, 43, "true").status, JobStatus::Done);
    assert_eq!((count_setups(&fixture), fixture.count_calls("43")), (3, 1));

    fixture.settings = "setup = ['echo >> $SCRATCH/setups; mkdir -p build; touch build/stale; false']".into();
    assert_eq!(run_issue(&fixture, 44, "true").status, JobStatus::SetupFailed);
    assert_eq!((count_setups(&fixture), fixture.count_calls("44")), (5, 0));
}

#[test]
fn installed_packages_reach_the_next_issue_only_if_the_agent_did_not_change_them() {
    let fixture = JobFixture::with_settings(
        "setup = ['test $LOOP_ISSUE != 42 || { mkdir -p node_modules/a venv/lib; touch node_modules/a/index.js venv/pyvenv.cfg venv/lib/a.py; }']",
    );
    fixture.push_as_user("main", r"printf 'node_modules/\nvenv/\n' >> .gitignore");
    fixture.run_and_publish(
        Advance,
        "echo x > b.txt; echo patch >> node_modules/a/index.js; mkdir venv/lib/__pycache__; touch venv/lib/__pycache__/a.pyc",
    );

    run_issue(&fixture, 43, "find node_modules venv -type f | sort | xargs > $SCRATCH/files");

    assert_eq!(fixture.read_scratch_file("files"), "venv/lib/a.py venv/pyvenv.cfg\n");
}
