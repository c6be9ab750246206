//! A held commit stays unpushed when the next job does not replace it.

use std::{env, fs, os::unix::fs::PermissionsExt};

use chrono::Utc;
use loop_tick::{
    domain::model::{
        Action::*,
        job::{JobOrder, JobStatus},
    },
    process::CancellationToken,
};

use crate::support::{
    job_fixture::*,
    ordinary_user::{is_root, run_tests_as_nobody},
};

fn create_fixture_with_held_markers() -> JobFixture {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, r"printf '<<<<<<< ours\none\n=======\ntwo\n>>>>>>> theirs\n' > a.txt");
    assert_eq!(fixture.publish_held_work(), ["a.txt"]);
    fixture
}

#[test]
fn job_with_expired_lease_does_not_push_held_commit() {
    let fixture = create_fixture_with_held_markers();
    let order = JobOrder { deadline: Utc::now() - chrono::TimeDelta::hours(1), ..fixture.build_job_order(Resume) };

    let result = fixture.create_job_runner("true").run_job(&order, None, &CancellationToken::new());
    fixture.publish();

    assert_eq!((result.status, fixture.get_branch_head(BRANCH)), (JobStatus::Interrupted, None));
    assert!(fixture.has_unpushed_work());
}

#[test]
fn job_that_leaves_conflict_open_does_not_push_held_commit() {
    let fixture = create_fixture_with_held_markers();
    fixture.push_as_user("main", "echo three > a.txt");

    let result = fixture.run_job(Resume, "exit 75");
    fixture.publish();

    assert_eq!((result.status, fixture.get_branch_head(BRANCH)), (JobStatus::AgentUnavailable, None));
    assert!(fixture.has_unpushed_work());
}

#[test]
fn imported_artifact_keeps_its_holds() {
    let fixture = create_fixture_with_held_markers();
    fixture.run_shell("cp -r ../loop-home/work/acme/widgets/issue-42/parcel ../kept && rm -rf ../loop-home/work");
    let order = JobOrder { deadline: Utc::now() - chrono::TimeDelta::hours(1), ..fixture.build_job_order(Resume) };
    let runner = fixture.create_job_runner("true");

    runner.import_artifact(&order, &fixture.path("kept"), None).unwrap();
    runner.run_job(&order, None, &CancellationToken::new());

    assert_eq!((fixture.publish_held_work(), fixture.get_branch_head(BRANCH)), (vec!["a.txt".to_owned()], None));
}

/// Only root can create the file, and only an ordinary user cannot read it.
#[test]
fn unreadable_file_is_kept_and_starts_no_agent_until_it_is_removed() {
    if is_root() {
        let directory = tempfile::tempdir_in("/tmp").unwrap();
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o777)).unwrap();
        let file = tempfile::NamedTempFile::new_in(&directory).unwrap();
        return run_tests_as_nobody(&["unreadable_file_is_kept"], &[("ROOT_OWNED_FILE", file.path())]);
    }
    let Ok(file) = env::var("ROOT_OWNED_FILE") else { return };
    let fixture = JobFixture::with_settings("[sandbox]\nenabled = false");
    fixture.run_job(Advance, &format!("echo x > b.txt; mv {file} data.db"));
    assert_eq!(fixture.publish_held_work(), ["data.db"]);

    fixture.run_job(Resume, "true");
    assert_eq!((fixture.publish_held_work(), fixture.count_calls("42")), (vec!["data.db".to_owned()], 1));

    fs::remove_file(fixture.wait_for_unpushed_work().join("data.db")).unwrap();
    fixture.run_and_publish(Resume, "true");
    assert_eq!(fixture.get_changed_files(), "b.txt");
}
