//! Only the agent's changes are published.

use loop_tick::domain::model::Action::*;

use crate::support::job_fixture::*;

#[test]
fn line_ending_normalization_is_not_work_but_conversion_is() {
    let fixture = JobFixture::new();
    fixture.push_as_user("main", r"printf 'a\r\n' | tee touched.py converted.py");
    fixture.run_shell(
        "git pull -q origin main; echo '*.py text eol=lf' > .gitattributes
         git add .gitattributes; git commit -qm 'Add attributes'; git push -q origin main",
    );
    fixture.run_and_publish(Advance, "touch touched.py; echo a > converted.py; git commit -qam 'Convert'");
    assert_eq!(fixture.get_changed_files(), "converted.py");
}

#[test]
fn setup_output_stays_out_after_gitignore_is_rewritten() {
    for commit in ["", "git add -A; git commit -qm 'Add all'"] {
        let fixture = JobFixture::with_settings("setup = ['mkdir build; echo x > build/local.conf']");
        fixture.run_and_publish(Advance, &format!("echo dist/ > .gitignore; {commit}"));
        assert_eq!(fixture.get_changed_files(), ".gitignore");
    }
}

#[test]
fn ignored_file_of_agent_is_published_once_later_job_unignores_it() {
    let fixture = JobFixture::with_settings("gates = ['touch gate.log']");
    let script = "mkdir build; echo x > build/source.c; echo '*.log' >> .gitignore";
    assert_eq!(fixture.run_and_publish(Advance, script).ignored_new_paths, ["build/"]);
    assert_eq!(fixture.run_and_publish(Feedback, "echo dist/ > .gitignore").ignored_new_paths, [""; 0]);
    assert_eq!(fixture.get_changed_files(), ".gitignore build/source.c");
}

#[test]
fn file_that_branch_ignores_stays_out_when_agent_ends_on_base() {
    let fixture = JobFixture::new();
    let script = "echo local.conf >> .gitignore; git commit -qam 'Ignore'; echo x > local.conf; git checkout -q main";
    assert_eq!(fixture.run_and_publish(Advance, script).ignored_new_paths, ["local.conf"]);
    assert_eq!(fixture.get_changed_files(), ".gitignore");
}

#[test]
fn global_attributes_change_no_bytes() {
    let fixture = JobFixture::new();
    fixture.run_shell("mkdir -p ~/.config/git; echo '* text=auto' > ~/.config/git/attributes");
    fixture.run_and_publish(Advance, r"printf 'a\r\n' | tee staged.bat untracked.bat; git add staged.bat");
    for name in ["staged.bat", "untracked.bat"] {
        assert_eq!(fixture.run_remote_git(&format!("cat-file -s {BRANCH}:{name}")), "3", "{name}");
    }
}

#[test]
fn ignore_rules_of_user_checkout_apply_and_dropped_files_are_listed() {
    let fixture = JobFixture::with_settings("setup = ['mkdir build; echo x > build/output']");
    fixture.run_shell(
        r"git config --global core.excludesFile '~/ignore'; printf '*.sql' > ~/ignore
          mkdir -p .git/info; printf 'notes.txt\r\n!kept.sql\r\n' > .git/info/exclude",
    );
    let result = fixture.run_and_publish(Advance, "touch schema.sql kept.sql notes.txt; git add -A");
    assert_eq!(fixture.get_changed_files(), "kept.sql");
    assert_eq!(result.ignored_new_paths, ["notes.txt", "schema.sql"]);
}
