use std::fs;

use crate::support::job_fixture::*;
use loop_tick::git::{Git, OvernightWorkspace, ScratchCopy};

fn open_workspace(fixture: &JobFixture) -> OvernightWorkspace {
    let git = Git::new(&fixture.get_environment());
    OvernightWorkspace::open(&git, &fixture.project_directory(), &fixture.path("space"), "night/run", "HEAD").unwrap()
}

#[test]
fn local_workspace_needs_no_remote_and_exports_only_its_branch() {
    let fixture = JobFixture::new();
    fixture.run_shell(
        "git remote remove origin; echo mine > a.txt; git config user.name Ada; git config user.email a@example.com",
    );
    let identity =
        Git::new(&fixture.get_environment()).resolve_identity(&Default::default(), &fixture.project_directory());

    fs::write(open_workspace(&fixture).path().join("b.txt"), "x").unwrap();
    let reopened = open_workspace(&fixture);
    let commit = reopened.commit_snapshot(reopened.take_snapshot(true).unwrap(), "Add b", &identity).unwrap().unwrap();
    assert_eq!(reopened.commit_snapshot(reopened.take_snapshot(true).unwrap(), "Nothing", &identity).unwrap(), None);
    assert_eq!(reopened.head().unwrap(), commit);
    reopened.export_branch().unwrap();
    reopened.remove().unwrap();

    assert_eq!(fixture.run_shell("git status --porcelain --branch"), "## main\n M a.txt");
    assert_eq!(fixture.run_shell("git log --format=%an --name-only main..night/run"), "Ada\n\nb.txt");
    assert_eq!(open_workspace(&fixture).head().unwrap(), commit);
}

#[test]
fn scratch_copy_has_history_and_uncommitted_files_and_is_removed_on_drop() {
    let fixture = JobFixture::new();
    fixture.run_shell("rm a.txt; echo new > b.txt; mkdir build; echo x > build/o");
    let parent_directory = fixture.path("copies");
    let copy =
        ScratchCopy::create(&Git::new(&fixture.get_environment()), &fixture.project_directory(), &parent_directory)
            .unwrap();

    let listing =
        fixture.run_shell(&format!("cd {}; ls; git log --format=%s; echo changed > b.txt", copy.path().display()));
    assert_eq!(listing, "b.txt\nfirst");
    drop(copy);
    assert_eq!(fixture.run_shell("cat b.txt; git status --porcelain; ls ../copies"), "new\n D a.txt\n?? b.txt");
}

#[test]
fn configuration_and_symlinks_that_a_job_left_in_git_directory_have_no_effect() {
    let fixture = JobFixture::new();
    let identity =
        Git::new(&fixture.get_environment()).resolve_identity(&Default::default(), &fixture.project_directory());
    let workspace = open_workspace(&fixture);
    let script = "SCRATCH=$PWD/../scratch; echo private > $SCRATCH/private; cd ../space
         echo '* filter=marker' > .gitattributes; echo x >> b.txt
         git config filter.marker.clean \"touch $SCRATCH/filter-ran; cat\"
         touch .git/config.lock; mkdir -p .git/logs; ln -sf $SCRATCH/private .git/logs/HEAD";

    workspace.track_setup(|| fixture.run_shell(script)).unwrap();
    fixture.run_shell(script);
    workspace.commit_snapshot(workspace.take_snapshot(true).unwrap(), "Add b", &identity).unwrap().unwrap();

    assert_eq!(fixture.read_scratch_file("private"), "private\n");
    assert_eq!(fixture.run_shell("ls ../scratch | grep -c filter-ran || true"), "0");
    assert_ne!(fixture.run_shell("git -C ../space config --local user.name"), "");
}

#[test]
fn local_workspace_shares_no_object_file_with_the_checkout() {
    let fixture = JobFixture::new();
    open_workspace(&fixture);

    assert_ne!(fixture.run_shell("find ../space/.git/objects -type f"), "");
    assert_eq!(fixture.run_shell("find ../space/.git/objects -type f -links +1"), "");
}
