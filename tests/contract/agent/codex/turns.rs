//! Wind-down, cancellation and structured output.

use loop_tick::{
    agent::{AgentExit, AgentRequest},
    process::{CancellationToken, cancel_when},
};
use serde_json::{Value, json};

use super::{CodexFixture, build_command_turn, build_script, build_text_turn};
use crate::support::{
    assertions::assert_contains,
    codex::{read_model_requests, with_codex},
    process::is_alive,
};

fn build_schema() -> Value {
    json!({"type": "object", "properties": {"met": {"type": "boolean"}}, "required": ["met"], "additionalProperties": false})
}

#[test]
fn wind_down_is_sent_once_and_the_handoff_is_the_result() {
    let turns = [
        build_command_turn("touch b.txt", 71),
        json!({"match": "Wind down now", "text": "Next: the tests.", "limits": {"primary": 72}}),
        json!({"commands": ["sleep 1"], "times": 30}),
    ];
    with_codex(build_script(turns), |host| {
        let fixture = CodexFixture::new(host, "");

        let result = fixture.run_default_request();

        assert!(matches!(result.exit, AgentExit::Braked { .. }), "{result:?}");
        assert_eq!(result.text, "Next: the tests.");
        assert_contains(fixture.read_log(), "touch b.txt");
        assert_eq!(read_model_requests().last().unwrap().matches("Wind down now").count(), 1);
    });
}

#[test]
fn final_response_at_hard_at_is_finished_work_and_the_next_job_does_not_start() {
    with_codex(build_script([json!({"text": "Done.", "limits": {"primary": 90}})]), |host| {
        let fixture = CodexFixture::new(host, "");

        assert_eq!(fixture.run_default_request().exit, AgentExit::Finished);
        assert!(matches!(fixture.run_default_request().exit, AgentExit::Braked { .. }));

        assert_eq!(read_model_requests().len(), 1);
    });
}

#[test]
fn cancellation_terminates_the_running_command() {
    let turn = build_command_turn("echo $$ > pid.new && mv pid.new pid; exec sleep 600", 11);
    with_codex(build_script([turn]), |host| {
        let fixture = CodexFixture::new(host, "");

        let result = cancel_when(
            &CancellationToken::new(),
            || fixture.has_file("pid"),
            |cancellation| fixture.run_cancellable_agent(AgentRequest::default(), cancellation),
        );

        assert_eq!(result.exit, AgentExit::Interrupted);
        assert!(!is_alive(&fixture.host.read_file("pid")));
    });
}

#[test]
fn invalid_structured_output_is_returned_to_the_model() {
    with_codex(build_script([r#"{"met": "yes"}"#, r#"{"met": true}"#].map(build_text_turn)), |host| {
        let request = AgentRequest { schema: Some(&build_schema()), ..Default::default() };

        let result = CodexFixture::new(host, "").run_agent(request);

        assert_eq!((result.exit, result.structured_output), (AgentExit::Finished, Some(json!({"met": true}))));
        assert_contains(&read_model_requests()[0], "json_schema");
        assert_contains(&read_model_requests()[1], "$.met must have the type");
    });
}

#[test]
fn second_invalid_structured_output_fails_the_job() {
    with_codex(build_script(["Approved.", "{}", r#"{"met": true}"#].map(build_text_turn)), |host| {
        let request = AgentRequest { schema: Some(&build_schema()), ..Default::default() };

        let result = CodexFixture::new(host, "").run_agent(request);

        assert_eq!((result.exit, result.structured_output), (AgentExit::Failed, None));
        assert_contains(result.text, "$.met is missing");
        assert_eq!(read_model_requests().len(), 2);
    });
}
