use loop_tick::{
    domain::model::{Action, job::PushResult},
    git::{Git, OvernightWorkspace, ScratchCopy},
    issue_job::JobArtifact,
};

use crate::support::{
    assertions::assert_contains, doctor_output::DoctorOutput, job_fixture::*, simulator_fixture::SimulatorFixture,
};

/// In a subdirectory, where the attributes are harder to detect.
const ADD_ATTRIBUTES: &str = "mkdir data; echo '*.dat filter=lfs -text' > data/.gitattributes";
const POINTER_PREFIX: &str = "version https://git-lfs";

/// Main has the LFS file `data/old.dat`, whose object only the remote has.
fn create_fixture() -> JobFixture {
    let fixture = JobFixture::new();
    fixture.push_as_user("main", &format!("git lfs install --local; {ADD_ATTRIBUTES}; echo old > data/old.dat"));
    fixture.run_shell("git pull -q origin main");
    fixture
}

fn read_remote_object(fixture: &JobFixture, path: &str) -> String {
    let pointer = fixture.read_branch_file(path);
    let id = pointer.split_once("sha256:").expect("not a pointer").1.lines().next().unwrap();
    fixture.run_shell(&format!("cat ../remote.git/lfs/objects/*/*/{id}"))
}

#[test]
fn objects_use_repository_server_whatever_agent_writes_in_lfsconfig() {
    let script = "echo new > data/new.dat; git config -f .lfsconfig lfs.url file://$SCRATCH/other.git";
    let fixture = SimulatorFixture::with_simulated_agent(script, "");
    fixture.host.run_shell("git init -q --bare ../scratch/other.git");
    fixture.host.push_as_user("main", ADD_ATTRIBUTES);
    assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
    let id = fixture.fetch_dump()["lfs_oids"][0].as_str().unwrap().to_owned();
    assert_contains(fixture.read_issue_file(1, "data/new.dat"), &format!("oid sha256:{id}"));

    fixture.host.run_shell("rm -rf ../loop-home/work");
    fixture.add_comment("owner", 2, "/loop Continue.");
    fixture.host.set_agent_script("cp data/new.dat copy.txt");
    assert_eq!(fixture.run_full_tick(), "action=feedback pr=2");
    assert_eq!(fixture.read_issue_file(1, "copy.txt"), "new");
    assert!(!fixture.host.scratch_path("other.git/lfs").exists());
}

#[test]
fn unedited_file_has_its_content_and_is_no_change() {
    let fixture = create_fixture();
    fixture.run_and_publish(
        Action::Advance,
        "cp data/old.dat copy.txt; touch data/old.dat; git add -A; git commit -qm Copy",
    );
    assert_eq!((fixture.read_branch_file("copy.txt"), fixture.get_changed_files()), ("old".into(), "copy.txt".into()));
}

#[test]
fn objects_travel_with_exported_artifact() {
    let fixture = create_fixture();
    fixture.run_job(Action::Advance, "echo more >> data/old.dat");
    let (runner, directory) = (fixture.create_job_runner(""), fixture.path("artifact"));
    runner.export_artifact(&fixture.build_job_order(Action::Advance), &directory).unwrap();
    fixture.run_shell("rm -rf ../loop-home/work; cp -r ../artifact ../incomplete; rm ../incomplete/lfs/*");

    assert!(JobArtifact::read(&fixture.path("incomplete")).is_err());
    let push_result = runner.publish(&JobArtifact::read(&directory).unwrap(), &get_token(), &mut || Ok(()));
    assert!(matches!(push_result, PushResult::Pushed { .. }), "{push_result:?}");
    assert_eq!(read_remote_object(&fixture, "data/old.dat"), "old\nmore");
}

#[test]
fn object_with_secret_and_pointer_without_object_are_held() {
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 5", "1".repeat(64));
    for content in [TOKEN, &pointer] {
        let fixture = create_fixture();
        fixture.run_job(Action::Advance, &format!("echo '{content}' > data/new.dat"));
        let PushResult::Held { holds } = fixture.publish() else { panic!("{content} is not held") };
        assert_eq!((holds[0].path.as_str(), fixture.get_branch_head(BRANCH)), ("data/new.dat", None));
        let (runner, directory) = (fixture.create_job_runner(""), fixture.path("artifact"));
        runner.export_artifact(&fixture.build_job_order(Action::Advance), &directory).unwrap();
        assert_eq!(find_files_containing(&fixture, TOKEN, &directory), "");
    }
}

#[test]
fn without_git_lfs_doctor_fails_and_work_is_held() {
    let mut fixture = create_fixture();
    fixture.run_shell("mkdir ../programs; ln -s /usr/bin/* ../programs; rm -f ../programs/git-lfs");
    let search_path = format!("{}:{}", fixture.path("bin").display(), fixture.path("programs").display());
    fixture.host.set_env("PATH", search_path);
    fixture.write_config(&fixture.format_agent_config(""));
    DoctorOutput::run_doctor(&fixture, "--no-github").assert_finding("lfs needs-human", "install git-lfs");

    fixture.run_job(Action::Advance, "echo new > data/new.dat");
    let PushResult::Held { holds } = fixture.publish() else { panic!("data/new.dat is not held") };
    assert_contains(&holds[0].reason, "git-lfs is not installed");
    assert_eq!(fixture.get_branch_head(BRANCH), None);
}

#[test]
fn overnight_workspace_and_its_copy_have_content_and_checkout_gets_new_objects() {
    let fixture = create_fixture();
    let (git, checkout) = (Git::new(&fixture.get_environment()), fixture.project_directory());
    let workspace = OvernightWorkspace::open(&git, &checkout, &fixture.path("space"), "night", "HEAD").unwrap();
    fixture.run_shell("cd ../space/data; cat old.dat old.dat > new.dat");
    let identity = git.resolve_identity(&Default::default(), &checkout);
    workspace.commit_snapshot(workspace.take_snapshot(true).unwrap(), "Add", &identity).unwrap();
    workspace.export_branch().unwrap();

    let copy = ScratchCopy::create(&git, workspace.path(), &fixture.path("copies")).unwrap();
    assert_eq!(fixture.run_shell(&format!("cd {:?}; git status --porcelain; cat data/old.dat", copy.path())), "old");
    assert!(fixture.run_git("show night:data/new.dat").starts_with(POINTER_PREFIX));
    assert_eq!(fixture.run_shell("cat .git/lfs/objects/*/*/*"), "old\nold");
}
