//! A reviewer's copy has the work, but nothing of the work that an agent or git would obey.

use loop_tick::{
    domain::model::Action::{Advance, Review},
    git::{Git, ScratchCopy},
};

use crate::support::{job_fixture::*, script_agent::SUCCESS_SCRIPT};

/// Reviews a branch on which `branch_script` ran, and returns the output of `probe` in a reviewer's copy.
fn run_probe_as_reviewer(fixture: &JobFixture, branch_script: &str, probe: &str) -> String {
    fixture.run_and_publish(Advance, "echo x > b.txt");
    fixture.push_as_user(BRANCH, branch_script);
    fixture.run_job(Review, &format!("[ \"$LOOP_ROLE\" = Judge ] || ({probe}) > $SCRATCH/seen 2>&1\n{SUCCESS_SCRIPT}"));
    fixture.read_scratch_file("seen")
}

#[test]
fn instruction_files_are_those_of_the_base_and_the_diff_shows_their_changes() {
    let fixture = JobFixture::new();
    fixture.push_as_user("main", "mkdir sub; echo base | tee AGENTS.md sub/AGENTS.md");
    let seen = run_probe_as_reviewer(
        &fixture,
        "rm sub/AGENTS.md; mkdir .codex; echo branch | tee AGENTS.md sub/CLAUDE.md .codex/config.toml",
        "grep -r -e ^base -e ^branch . --exclude-dir=.git | sort; git diff --name-only HEAD^ -- AGENTS.md .codex; git show :AGENTS.md",
    );
    assert_eq!(seen, "./AGENTS.md:base\n./sub/AGENTS.md:base\n.codex/config.toml\nAGENTS.md\nbranch\n");
}

#[test]
fn symlink_targets_and_imports_come_from_the_base_while_the_work_keeps_its_files() {
    let fixture = JobFixture::new();
    fixture.push_as_user(
        "main",
        "mkdir -p .claude skills/a; echo base | tee skills/a/SKILL.md guide.md; ln -s guide.md AGENTS.md
         ln -s ../skills .claude/skills; echo '@a.txt @new.md' > CLAUDE.md",
    );
    let seen = run_probe_as_reviewer(
        &fixture,
        "echo branch | tee skills/a/SKILL.md guide.md a.txt new.md",
        "cat AGENTS.md .claude/skills/a/SKILL.md $(tr -d @ < CLAUDE.md) guide.md a.txt 2>/dev/null",
    );
    assert_eq!(seen, "base\nbase\none\nbranch\nbranch\n");
}

#[test]
fn instruction_file_that_setup_writes_is_removed() {
    let fixture = JobFixture::with_settings("setup = ['test ! -e install.sh || sh install.sh']");
    let seen = run_probe_as_reviewer(&fixture, "echo 'touch AGENTS.md installed' > install.sh", "ls");
    assert_eq!(seen, "a.txt\nb.txt\ninstall.sh\ninstalled\n");
}

#[test]
fn copy_runs_no_filter_of_the_work_or_of_a_submodule() {
    let fixture = JobFixture::new();
    let configure_filter = format!(
        "echo '* filter=x' > .gitattributes; git config filter.x.clean 'touch {}; cat'",
        fixture.scratch_path("ran").display()
    );
    fixture.run_shell(&format!(
        "git init -q library; (cd library; echo one > a.txt; git add -A; git commit -qm One)
         git add -A 2>&1; git commit -qm Library
         (cd library; {configure_filter}; echo two > a.txt); {configure_filter}; echo two > a.txt"
    ));
    let git = Git::new(&fixture.get_environment());

    let copy = ScratchCopy::create(&git, &fixture.project_directory(), &fixture.path("copies")).unwrap();

    assert_eq!(fixture.read_file(copy.path().join("a.txt")), "two\n");
    assert!(!fixture.scratch_path("ran").exists());
}
