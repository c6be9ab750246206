//! Pushes that the remote refuses, and bases that change during a job.

use chrono::TimeDelta;
use loop_tick::domain::model::{Action::*, job::PushResult};
use serde_json::json;

use crate::support::{cli_fixture::CliFixture, doctor_output::DoctorOutput, job_fixture::*};

/// Makes the remote refuse a work branch whose `.github` differs from that of `main`.
fn require_current_workflows(fixture: &JobFixture) {
    let script = "[ $1 = refs/heads/main ] || git diff --quiet main $3 -- .github ||
        { echo 'refusing to allow a GitHub App to create or update workflow' >&2; exit 1; }";
    fixture.write_executable("../remote.git/hooks/update", script);
}

#[test]
fn new_branch_is_rebased_after_workflow_change_on_base() {
    let fixture = JobFixture::new();
    require_current_workflows(&fixture);
    fixture.run_job(Advance, "echo x > b.txt");
    fixture.push_as_user("main", "echo new > .github/ci.yml");
    assert!(matches!(fixture.publish(), PushResult::PushedOnNewBase { .. }));
    assert_eq!(fixture.get_changed_files(), "b.txt");
    assert_eq!(fixture.run_remote_git(&format!("rev-parse {BRANCH}^@")), fixture.get_branch_head("main").unwrap().0);
}

#[test]
fn existing_branch_merges_base_after_workflow_change() {
    let fixture = JobFixture::new();
    require_current_workflows(&fixture);
    fixture.run_and_publish(Advance, "echo x > b.txt");
    fixture.run_job(Feedback, "echo y > c.txt");
    fixture.push_as_user("main", "echo new > .github/ci.yml");
    assert!(matches!(fixture.publish(), PushResult::PushedOnNewBase { .. }));
    assert_eq!(fixture.get_changed_files(), "b.txt c.txt");
}

#[test]
fn own_workflow_change_is_deferred_to_next_job() {
    let fixture = JobFixture::with_settings("protected_paths = []");
    require_current_workflows(&fixture);
    fixture.run_job(Advance, "echo new > .github/ci.yml");
    assert!(matches!(fixture.publish(), PushResult::Deferred { reason } if reason.contains("update workflow")));
    assert!(fixture.get_branch_head(BRANCH).is_none() && fixture.has_unpushed_work());
}

#[test]
fn commit_removed_from_base_is_not_published() {
    for (action, expected_files) in [(Advance, "b.txt"), (Rebase, "first.txt")] {
        let fixture = JobFixture::new();
        if action == Rebase {
            fixture.run_and_publish(Advance, "echo x > first.txt");
        }
        fixture.push_as_user("main", "echo x > removed.txt");
        fixture.run_job(action, "echo x > b.txt");
        fixture.push_as_user("main", "git reset -q --hard HEAD^; echo two > a.txt");
        assert!(matches!(fixture.publish(), PushResult::Pushed { .. } | PushResult::PushedOnNewBase { .. }));
        assert_eq!(fixture.get_changed_files(), expected_files);
        assert_eq!(fixture.run_remote_git(&format!("log --oneline {BRANCH} -- removed.txt")), "");
    }
}

#[test]
fn conflicting_branch_name_costs_one_agent_start() {
    let mut fixture = CliFixture::with_agent("echo ran >> $SCRATCH/starts; echo x > b.txt", "");
    fixture.host.run_remote_git("branch loop main");
    assert_eq!(fixture.run_full_tick(), "action=advance issue=42");
    assert_eq!(fixture.run_full_tick(), "action=none reason=push-refused");
    fixture.host.run_remote_git("branch -D loop");
    fixture.advance_clocks(TimeDelta::hours(1));
    fixture.run_full_tick();
    assert_eq!(fixture.read_issue_file(42, "b.txt"), "x");
    assert_eq!(fixture.host.read_scratch_file("starts"), "ran\n");
}

#[test]
fn pull_request_targets_renamed_default_branch() {
    let fixture = CliFixture::with_agent("echo x > b.txt", "");
    fixture.run_tick();
    fixture.run("loop work").assert_success();
    fixture.host.run_remote_git("branch -m main trunk");
    fixture.stub_response("GET", json!({ "clone_url": "", "default_branch": "trunk" }));
    fixture.run("loop finish 42").assert_success();
    let request = fixture.take_request_log().into_iter().find(|request| request.name == "POST pulls").unwrap();
    assert_eq!(request.body["base"], "trunk");
}

#[test]
fn pull_request_on_rewritten_base_claims_no_passed_gate() {
    let fixture = CliFixture::with_agent("echo x > b.txt", "gates = ['true']");
    fixture.push_as_user("main", "echo x > removed.txt");
    fixture.run_tick();
    fixture.run("loop work").assert_success();
    fixture.host.run_remote_git("update-ref refs/heads/main main~");
    fixture.run("loop finish 42").assert_success();
    let body = fixture.get_item(43).body;
    assert!(body.contains("not verified on this commit") && !body.contains("Passed"), "{body}");
}

#[test]
fn doctor_reports_conflicting_branch_name() {
    let fixture = CliFixture::with_healthy_setup("");
    fixture.stub_response("GET branches/loop", json!({}));
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("branches needs-human", "a branch named loop exists");
}

#[test]
fn imported_artifact_is_validated_before_use() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, "echo x > b.txt");
    fixture.run_shell("cp -r ../loop-home/work/acme/widgets/issue-42/parcel ../kept && rm -rf ../loop-home/work");
    let (runner, directory, mut order) =
        (fixture.create_job_runner(""), fixture.path("kept"), fixture.build_job_order(Resume));
    let (bundle_path, bundle) = (directory.join("work.bundle"), std::fs::read(directory.join("work.bundle")).unwrap());

    order.issue.0 = 7;
    assert!(runner.import_artifact(&order, &directory, None).unwrap_err().to_string().contains("expected #7"));
    order.issue = ISSUE;
    std::fs::write(&bundle_path, &bundle[..200]).unwrap();
    assert!(runner.import_artifact(&order, &directory, None).is_err() && !fixture.has_unpushed_work());

    std::fs::write(&bundle_path, bundle).unwrap();
    runner.import_artifact(&order, &directory, None).unwrap();
    fixture.run_and_publish(Resume, "cp b.txt c.txt");
    assert_eq!(fixture.get_changed_files(), "b.txt c.txt");
}

#[test]
fn imported_artifact_restores_lfs_objects() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, "echo x > b.txt");
    let id = "ab".repeat(32);
    fixture.run_shell(&format!(
        "cp -r ../loop-home/work/acme/widgets/issue-42/parcel ../kept && rm -rf ../loop-home/work
         mkdir -p ../kept/lfs && echo content > ../kept/lfs/{id}"
    ));
    let manifest_path = fixture.path("kept/parcel.json");
    let mut manifest: serde_json::Value = serde_json::from_slice(&std::fs::read(&manifest_path).unwrap()).unwrap();
    manifest["lfs_objects"] = json!([id]);
    std::fs::write(manifest_path, manifest.to_string()).unwrap();

    let order = fixture.build_job_order(Resume);
    fixture.create_job_runner("").import_artifact(&order, &fixture.path("kept"), None).unwrap();
    assert_eq!(fixture.run_job(Resume, &format!("cat .git/lfs/objects/ab/ab/{id}")).summary, "content");
}
