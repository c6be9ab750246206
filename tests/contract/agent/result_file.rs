//! The real Claude Code writes `LOOP_RESULT_FILE`.

use chrono::{TimeDelta, Utc};
use loop_tick::{
    agent::{AgentRequest, AgentRunner, ExecutionContext, JobLog, ResultFile},
    domain::model::job::JobStatus,
    process::CancellationToken,
};
use serde_json::{Value, json};

use super::{build_bash_turn, build_text_turn, create_context, run_job};
use crate::support::{
    assertions::assert_contains,
    claude::{read_model_requests, with_claude},
    job_fixture::JobFixture,
};

fn build_write_turn(path: &str) -> Value {
    let input = json!({ "file_path": path, "content": r#"{"title": "written"}"# });
    json!({ "tools": [{ "name": "Write", "input": input }], "limits": { "5h": 0.1, "7d": 0.1 } })
}

#[test]
fn write_tool_of_a_read_only_job_reaches_the_result_file_but_not_the_workspace() {
    let build_turns = |index| {
        let result_path = format!("../job-tmp-{index}/loop-result.json");
        [build_write_turn(&result_path), build_write_turn("b.txt"), build_text_turn("Done.", 0.1)]
    };
    with_claude(json!({ "turns": (0..2).flat_map(build_turns).collect::<Vec<_>>() }), |host| {
        let fixture = JobFixture::from_host(host);
        for (index, is_sandboxed) in [true, false].into_iter().enumerate() {
            let (mut context, temporary_directory) =
                (create_context(&fixture), fixture.path(&format!("job-tmp-{index}")));
            std::fs::create_dir(&temporary_directory).unwrap();
            context.config.sandbox.enabled = is_sandboxed;
            context.sandbox_scope.temporary_directory = Some(temporary_directory.clone());
            let execution = ExecutionContext {
                directory: &fixture.project_directory(),
                deadline: Utc::now() + TimeDelta::minutes(5),
                cancellation: &CancellationToken::new(),
                log: &JobLog::null(),
                variables: &[],
            };
            let request = AgentRequest { prompt: "Plan.", read_only: true, ..AgentRequest::default() };

            AgentRunner::new(&context).run_agent(&execution, &request);

            let title = ResultFile::new(&temporary_directory).read_report().and_then(|report| report.title);
            let messages = read_model_requests().pop().unwrap()["messages"].take();
            assert_eq!(title.as_deref(), Some("written"), "is_sandboxed = {is_sandboxed}: {messages}");
            assert!(!fixture.project_directory().join("b.txt").exists());
        }
    });
}

#[test]
fn invalid_result_file_returns_to_the_conversation_once() {
    let turns = [
        build_bash_turn(r#"echo x > b.txt; echo '{"title": ' > "$LOOP_RESULT_FILE""#, 0.1),
        build_text_turn("Added b.", 0.1),
        build_bash_turn(r#"echo '{"title": "repaired", "extra": 1}' > "$LOOP_RESULT_FILE""#, 0.1),
        build_text_turn("Added b.", 0.1),
    ];
    with_claude(json!({ "turns": turns }), |host| {
        let fixture = JobFixture::from_host(host);

        let result = run_job(&fixture);
        fixture.publish();

        assert_contains(read_model_requests()[2].to_string(), "the file is not valid JSON");
        assert_eq!((result.status, result.report.title.as_deref()), (JobStatus::Done, Some("repaired")));
        assert_eq!((read_model_requests().len(), result.report.problems.len()), (4, 1));
        assert_eq!(fixture.get_changed_files(), "b.txt");
    });
}
