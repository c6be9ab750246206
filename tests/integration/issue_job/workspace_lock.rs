use loop_tick::{
    domain::model::{
        Action::Advance,
        LeaseId, Usd,
        job::{JobOrder, JobStatus, PushResult},
    },
    issue_job::JobArtifact,
    os::files::Lock,
    process::CancellationToken,
};

use crate::support::job_fixture::*;

#[test]
fn job_without_workspace_lock_leaves_artifact_of_lock_holder() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, "echo x > b.txt");
    let runner = fixture.create_job_runner("touch $SCRATCH/ran");
    let lock = Lock::acquire(&runner.artifact_path(ISSUE).join(format!("../../locks/{ISSUE}"))).unwrap();
    let order = JobOrder { lease: LeaseId("later".into()), ..fixture.build_job_order(Advance) };
    // Cancellation ends the wait as the timeout does, but immediately.
    let cancellation = CancellationToken::new();
    cancellation.cancel();

    let result = runner.run_job(&order, None, &cancellation);
    drop(lock);

    assert!(result.summary.contains("waiting for the workspace lock"), "{result:?}");
    assert!(!fixture.scratch_path("ran").exists());
    assert_ne!(fixture.read_artifact().order.lease, order.lease);
    assert!(matches!(fixture.publish(), PushResult::Pushed { .. }));

    // The later job's result still reaches `loop finish`, without the other job's bundle.
    let output_directory = fixture.scratch_path("exported");
    runner.export_artifact(&order, &output_directory).unwrap();
    let artifact = JobArtifact::read(&output_directory).unwrap();
    assert_eq!((artifact.result.status, artifact.result.cost), (JobStatus::Interrupted, Some(Usd::ZERO)));
    assert!(!artifact.has_bundle());
}
