//! `LOOP_RESULT_FILE`, from a confined agent to the artifact.

use loop_tick::domain::model::{Action::*, job::JobStatus};
use serde_json::{Value, json};

use crate::support::{assertions::assert_contains, job_fixture::*};

fn build_result_script(result: &Value) -> String {
    format!("echo x >> b.txt; cat > \"$LOOP_RESULT_FILE\" <<'END'\n{result}\nEND\necho Done.")
}

#[test]
fn report_is_redacted_and_reaches_the_artifact_and_the_commit() {
    let fixture = JobFixture::new();
    let commit_message = format!("feat: greet\n\nUses {TOKEN}. Fixes #7.\n\nReviewed-on: paper");
    let result = json!({
        "title": TOKEN, "body": TOKEN, "commit_message": commit_message,
        "replies": [{ "id": "1", "text": TOKEN }], "subtasks": [{ "title": TOKEN, "body": TOKEN }],
    });
    fixture.run_and_publish(Advance, &build_result_script(&result));

    let report = fixture.read_artifact().result.report;
    assert!(report.body.is_some() && report.find_reply("1").is_some() && report.subtasks.len() == 1, "{report:?}");
    assert_eq!(find_files_containing(&fixture, TOKEN, &fixture.create_job_runner("").artifact_path(ISSUE)), "");
    let message = fixture.get_commit_message();
    assert!(message.starts_with("feat: greet\n\nUses ") && !message.contains(TOKEN), "{message}");
    assert!(message.ends_with("Fixes issue #7.\n\nReviewed-on: paper\nLoop-Run: advance done"), "{message}");
    assert_eq!(fixture.get_changed_files(), "b.txt");
}

#[test]
fn invalid_file_is_reported_and_the_work_is_pushed() {
    let fixture = JobFixture::new();
    for (script, expected_problem) in [
        ("echo '{\"title\": ' >", "not valid JSON"),
        ("echo '[]' >", "not a JSON object"),
        ("printf '\\377' >", "not UTF-8"),
        ("head -c 300000 /dev/zero >", "larger than 256 KiB"),
        ("echo '{\"title\": \"linked\"}' > \"$TMPDIR/target\"; ln -s \"$TMPDIR/target\"", "not a regular file"),
        ("mkfifo", "not a regular file"),
    ] {
        let result = fixture.run_and_publish(Advance, &format!("echo x >> b.txt; {script} \"$LOOP_RESULT_FILE\""));
        assert_eq!((result.status, &result.report.title), (JobStatus::Done, &None));
        assert_contains(result.report.problems.concat(), expected_problem);
        assert_contains(fixture.read_log(), expected_problem);
    }
}

#[test]
fn needs_human_status_is_a_question_without_the_sandbox_too() {
    let fixture = JobFixture::with_settings("[sandbox]\nenabled = false");
    let result = fixture.run_job(Advance, &build_result_script(&json!({ "status": "needs-human" })));
    assert_eq!(result.status, JobStatus::NeedsHuman);
}
