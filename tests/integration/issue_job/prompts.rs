use crate::support::job_fixture::*;
use loop_tick::{
    domain::model::{
        Action::*,
        NodeId, PrNumber,
        job::{CodeLocation, Comment, FailedCheck, Finding, JobStatus},
    },
    process::CancellationToken,
};

#[test]
fn prompt_includes_feedback_failure_log_and_handoff() {
    let fixture = JobFixture::with_settings("gates = ['true']");
    fixture.run_and_publish(Advance, "echo x > b.txt; echo Added b.");
    let mut job_order = fixture.build_job_order(Feedback);
    let location = CodeLocation {
        thread_id: NodeId("T".into()),
        path: "b.txt".into(),
        start_line: Some(1),
        line: Some(3),
        hunk: "+x".into(),
    };
    let build_request = |id: &str, text: &str| Comment { id: Some(id.into()), ..Comment::new("pat", text) };
    let finding = Some(Finding { author: "linter".into(), text: "The name is unclear.".into() });
    let closing_comment = Comment { closed_pr: Some(PrNumber(7)), ..Comment::new("pat", "No globals.") };
    job_order.discussion = vec![Comment::new("pat", "In English."), closing_comment];
    job_order.feedback = vec![
        build_request("comment-1", "Add a test."),
        Comment { location: Some(location.clone()), finding, ..build_request("thread-1", "Rename this.") },
        Comment { location: Some(location), ..build_request("thread-1", "To `count`.") },
    ];
    job_order.omissions = vec!["2 older comments".into()];
    job_order.failures =
        vec![FailedCheck { name: "unit".into(), log_tail: "assertion failed".into(), ..FailedCheck::default() }];
    fixture.create_job_runner("").run_job(&job_order, None, &CancellationToken::new());
    // The last line has the random path of the result file.
    let prompt = fixture.read_scratch_file("prompt");
    insta::assert_snapshot!(prompt.rsplit_once("`LOOP_RESULT_FILE` is `").unwrap().0.trim_end());
}

#[test]
fn user_template_tolerates_bom_crlf_and_file_name_case() {
    let fixture = JobFixture::new();
    fixture.write_file(
        ".github/loop/prompts/Advance.md",
        "\u{feff}Do {{ title }}.\r\n{% if true %} \r{{ rules }}{% endif %}\r\n",
    );
    fixture.write_file(".github/loop/prompts/rules.md", "Use tabs.");
    fixture.run_job(Advance, "");
    assert_eq!(fixture.read_scratch_file("prompt").trim_end(), "Do Add a greeting.\nUse tabs.");
}

#[test]
fn invalid_or_misnamed_template_fails_setup() {
    for (name, source, expected_message) in [
        ("advance.md", "Hello\n{{ titel }}", ".github/loop/prompts/advance.md:2"),
        ("advance.md", "", "advance.md is empty"),
        ("cifix.md", "Fix it", "cifix.md is not a prompt"),
    ] {
        let fixture = JobFixture::new();
        fixture.write_file(format!(".github/loop/prompts/{name}"), source);
        let outcome = fixture.run_job(Advance, "");
        assert_eq!(outcome.status, JobStatus::SetupFailed);
        assert!(
            outcome.summary.contains(expected_message) && !fixture.scratch_path("prompt").exists(),
            "{}",
            outcome.summary
        );
    }
}

#[test]
fn prompt_over_limit_omits_comments_and_says_so() {
    let fixture = JobFixture::new();
    fixture.write_file(".github/loop/prompts/advance.md", "{{ context }}{{ context }}");
    let mut job_order = fixture.build_job_order(Advance);
    job_order.discussion = vec![Comment::new("pat", &"x".repeat(300_000))];
    fixture.create_job_runner("").run_job(&job_order, None, &CancellationToken::new());
    let prompt = fixture.read_scratch_file("prompt");
    assert!(prompt.len() < 10_000 && prompt.contains("Say hello."), "{} bytes", prompt.len());
    assert!(prompt.contains("limited to 500 KB, so this one omits:\n\n- all earlier comments"), "{prompt}");
}
