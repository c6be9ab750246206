//! The commit message and the default title, with and without a result file.

use loop_tick::domain::model::{Action::*, job::JobStatus};

use crate::support::{assertions::assert_contains_all, job_fixture::*};

fn build_commit_script(paragraphs: &[&str]) -> String {
    let options: Vec<_> = paragraphs.iter().map(|paragraph| format!("-m '{paragraph}'")).collect();
    format!("echo x >> b.txt; git add -A; git commit -q {};", options.join(" "))
}

fn list_pushed_subjects(fixture: &JobFixture) -> String {
    fixture.run_remote_git(&format!("log --reverse --format=%s main..{BRANCH}"))
}

#[test]
fn agent_commits_keep_their_subjects_bodies_and_trailers() {
    let fixture = JobFixture::new();
    let trailer = "Co-authored-by: Reviewer <reviewer@example.com>";
    let script = build_commit_script(&["test: cover version 2", "Uses `@fixture`.", trailer])
        + &build_commit_script(&["feat!: drop version 1", "It is unused.", "BREAKING CHANGE: no version 1\nRefs: #7"])
        + "echo Done.";
    let result = fixture.run_and_publish(Advance, &script);
    let expected = format!(
        "feat!: drop version 1\n\nIt is unused.\n\n* test: cover version 2\n\nUses `@fixture`.\n\n\
         BREAKING CHANGE: no version 1\n\nRefs: #7\n{trailer}\nLoop-Run: advance done"
    );
    assert_eq!(fixture.get_commit_message(), expected);
    assert_eq!(result.report.default_title.as_deref(), Some("feat!: drop version 1"));
}

#[test]
fn unfinished_work_keeps_conventional_subjects_and_its_handoff() {
    let fixture = JobFixture::with_settings("gates = ['test -e finished || { seq -s, 80; exit 1; }']");
    let script = build_commit_script(&["feat: add a gear", "It turns."]) + "echo Next: the axle.";
    assert_eq!(fixture.run_and_publish(Advance, &script).status, JobStatus::GatesFailed);
    let message = fixture.get_commit_message();
    assert!(message.lines().all(|line| line.len() <= 100), "{message}");

    let result = fixture.run_and_publish(Resume, "touch finished");

    assert_contains_all(&fixture.read_scratch_file("prompt"), &["Next: the axle.", "1,2,3", "advance gates-failed"]);
    assert_eq!(list_pushed_subjects(&fixture), "feat: add a gear\nchore: add a greeting");
    assert_eq!(result.report.default_title.as_deref(), Some("feat: add a gear"));
}

#[test]
fn message_of_unpushed_work_is_kept_without_its_notes() {
    let fixture = JobFixture::new();
    let script = build_commit_script(&["feat: add a gear", "It turns.", "Refs: #7"]) + "echo Stuck.; exit 1";
    assert_eq!(fixture.run_job(Advance, &script).status, JobStatus::Failed);
    fixture.run_and_publish(Resume, "touch c.txt; echo Done.");
    assert_eq!(fixture.get_commit_message(), "feat: add a gear\n\nIt turns.\n\nRefs: #7\nLoop-Run: resume done");
}

#[test]
fn feedback_subject_is_the_first_line_of_the_last_message() {
    let fixture = JobFixture::new();
    fixture.run_and_publish(Advance, "touch b.txt");
    fixture.run_and_publish(Feedback, "touch c.txt; echo Renamed the gear.");
    assert_eq!(list_pushed_subjects(&fixture), "Add a greeting\nRenamed the gear");
}

#[test]
fn prompt_has_the_template_and_subjects_of_the_base() {
    for path in ["docs/PULL_REQUEST_TEMPLATE.md", "pull_request_template.txt", ".github/PULL_REQUEST_TEMPLATE/one.md"] {
        let fixture = JobFixture::new();
        fixture.write_file(path, "\u{feff}## Rollback\r\n<!-- Say how. -->\r\n");
        fixture.run_shell("git add -A && git commit -qm 'docs: add the template' && git push -q origin HEAD:main");
        fixture.write_file(path, "LOCAL_EDIT");
        fixture.run_job(Advance, "");
        let prompt = fixture.read_scratch_file("prompt");
        assert_contains_all(&prompt, &["text\n## Rollback\n<!-- Say how. -->\n", "docs: add the template"]);
        assert!(!prompt.contains("LOCAL_EDIT"), "{prompt}");
    }
}

#[test]
fn described_commit_still_names_work_that_is_only_in_the_backup() {
    let fixture = JobFixture::new();
    let script = format!("echo y > a.txt; git stash -q; {} echo LAST_MESSAGE", build_commit_script(&["Add b", "Why."]));
    fixture.run_and_publish(Advance, &script);
    let message = fixture.get_commit_message();
    assert!(message.contains("Kept in `backup.git`") && !message.contains("LAST_MESSAGE"), "{message}");
}
