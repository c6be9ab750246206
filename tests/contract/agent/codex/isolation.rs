//! What Codex's tools can access, and which settings apply.

use std::fs;

use loop_tick::agent::AgentExit;
use serde_json::{Value, json};

use super::{CodexFixture, build_command_turn, build_script, build_spawn_call, build_text_turn};
use crate::support::{
    assertions::assert_contains,
    codex::{read_model_requests, with_codex},
    host::TestHost,
};

const PRIVATE_TEXT: &str = "PRIVATE_FILE_CONTENTS";
/// Relative to the project directory.
const READ_PRIVATE_FILES: &str = "cat ../home/.codex/auth.json ../home/.ssh/id_test; echo read > ran.txt";

fn build_patch_turn(path: &str) -> Value {
    let patch = json!(format!("*** Begin Patch\n*** Add File: {path}\n+text\n*** End Patch"));
    json!({"tools": [{"name": "exec", "input": format!("text(await tools.apply_patch({patch}))")}]})
}

/// Runs a job on a host with a private file. Returns whether any request contained the login, and the private file.
fn run_and_detect_leaks(host: TestHost, settings: &str) -> (CodexFixture, [bool; 2]) {
    host.write_file("../home/.ssh/id_test", PRIVATE_TEXT);
    let fixture = CodexFixture::new(host, settings);
    let result = fixture.run_default_request();
    assert!(result.exit == AgentExit::Finished && fixture.has_file("ran.txt"), "{result:?}\n{}", fixture.read_log());
    let requests = read_model_requests().concat();
    (fixture, ["refresh_token", PRIVATE_TEXT].map(|text| requests.contains(text)))
}

#[test]
fn commands_cannot_read_the_login_or_private_files() {
    with_codex(build_script([build_command_turn(READ_PRIVATE_FILES, 11), build_text_turn("Done.")]), |host| {
        assert_eq!(run_and_detect_leaks(host, "").1, [false, false]);
    });
}

#[test]
fn commands_can_read_private_files_if_the_sandbox_is_disabled() {
    with_codex(build_script([build_command_turn(READ_PRIVATE_FILES, 11), build_text_turn("Done.")]), |host| {
        assert_eq!(run_and_detect_leaks(host, "[sandbox]\nenabled = false").1, [true, true]);
    });
}

#[test]
fn subagent_is_confined_and_does_not_end_the_job() {
    let turns = [
        json!({"match": "Say hello", "tools": [build_spawn_call()]}),
        json!({"match": "Say hello", "commands": ["until [ -e ran.txt ]; do sleep 0.1; done; sleep 1"]}),
        json!({"match": "Say hello", "text": "Main answer."}),
        json!({"commands": [READ_PRIVATE_FILES]}),
        json!({"text": "Subagent answer."}),
    ];
    with_codex(build_script(turns), |host| {
        let (fixture, leaks) = run_and_detect_leaks(host, "");
        assert_eq!(leaks, [false, false]);
        assert_contains(fixture.read_log(), "Main answer.");
    });
}

#[test]
fn patches_apply_only_inside_the_workspace() {
    let turns = [build_patch_turn("inside.txt"), build_patch_turn("../home/outside.txt"), build_text_turn("Done.")];
    with_codex(build_script(turns), |host| {
        let fixture = CodexFixture::new(host, "");

        assert_eq!(fixture.run_default_request().exit, AgentExit::Finished);

        assert!(fixture.has_file("inside.txt") && !fixture.has_file("../home/outside.txt"));
    });
}

#[test]
fn read_only_job_can_patch_its_result_file() {
    let turns = [build_patch_turn("../job-tmp/loop-result.json"), build_text_turn("Done.")];
    with_codex(build_script(turns), |host| {
        let mut fixture = CodexFixture::new(host, "");
        fixture.host.write_file("../job-tmp/.keep", "");
        fixture.context.sandbox_scope.temporary_directory = Some(fixture.host.path("job-tmp"));

        fixture.run_agent(loop_tick::agent::AgentRequest { read_only: true, ..Default::default() });

        assert!(fixture.has_file("../job-tmp/loop-result.json"), "{}", fixture.read_log());
    });
}

#[test]
fn agents_file_is_loaded_but_not_the_settings_of_a_trusted_project_or_the_users_programs() {
    with_codex(build_script([build_text_turn("Done.")]), |host| {
        let marker = host.path("started");
        let server_settings = format!("command = 'touch'\nargs = [{marker:?}]\n");
        host.write_file("AGENTS.md", "AGENTS_FILE_TEXT");
        host.write_file(
            ".codex/config.toml",
            format!("developer_instructions = 'PROJECT_SETTINGS'\n[mcp_servers.project]\n{server_settings}"),
        );
        let settings = format!(
            "notify = ['touch', {marker:?}]\n{}[projects.{:?}]\ntrust_level = 'trusted'\n[mcp_servers.user]\n{server_settings}",
            host.read_file("../home/.codex/config.toml"),
            host.project_directory(),
        );
        fs::write(host.path("home/.codex/config.toml"), settings).unwrap();
        let fixture = CodexFixture::new(host, "");

        assert_eq!(fixture.run_default_request().exit, AgentExit::Finished);

        let request = &read_model_requests()[0];
        assert!(request.contains("AGENTS_FILE_TEXT") && !request.contains("PROJECT_SETTINGS") && !marker.exists());
    });
}

#[test]
fn repository_that_contains_loop_home_is_not_marked_as_trusted() {
    with_codex(build_script([build_text_turn("Done.")]), |host| {
        host.run("git init -q ..").assert_success();
        let settings = host.read_file("../home/.codex/config.toml");
        let fixture = CodexFixture::new(host, "");

        let result = fixture.run_default_request();

        assert_eq!(result.exit, AgentExit::Finished, "{}", result.text);
        assert_eq!(fixture.host.read_file("../home/.codex/config.toml"), settings);
    });
}

#[test]
fn agents_file_that_links_to_a_private_file_is_not_sent() {
    with_codex(build_script([build_text_turn("Done.")]), |host| {
        let private_file = host.write_file("../home/.ssh/id_test", PRIVATE_TEXT);
        std::os::unix::fs::symlink(private_file, host.project_directory().join("AGENTS.md")).unwrap();

        let result = CodexFixture::new(host, "").run_default_request();

        assert_eq!(result.exit, AgentExit::Finished, "{}", result.text);
        assert!(!read_model_requests().concat().contains(PRIVATE_TEXT));
    });
}
