//! The MCP servers of `agent.mcp_config` and of the user's `config.toml`.

use loop_tick::agent::{AgentExit, AgentRequest, AgentRunner};
use serde_json::{Value, json};

use super::{CodexFixture, build_script, build_text_turn};
use crate::support::{
    codex::{read_model_requests, with_codex},
    host::TestHost,
};

/// Builds a turn that calls the tool of each of `servers` that is available, and prints `SERVER=RESULT`.
fn build_call_turn(servers: &[&str]) -> Value {
    let script = format!(
        "for (const name of {}) {{ const tool = tools[`mcp__${{name}}__read`]; \
         text(`${{name}}=${{tool ? (await tool({{}})).content[0].text : 'MISSING'}}`) }}",
        json!(servers)
    );
    json!({"tools": [{"name": "exec", "input": script}]})
}

/// Defines the server `listed` in `servers.json`, and `personal` in the user's `config.toml`. Both try to read the login.
fn create_fixture(host: TestHost, settings: &str) -> CodexFixture {
    let arguments =
        json!([host.write_file("server.py", include_str!("mcp-server.py")), host.path("home/.codex/auth.json")]);
    let servers = json!({"mcpServers": {"listed": {"command": "python3", "args": arguments}}});
    host.write_file("servers.json", format!("\u{feff}{servers}\r\n"));
    let user_settings = host.read_file("../home/.codex/config.toml");
    let server_table = format!("[mcp_servers.personal]\ncommand = 'python3'\nargs = {arguments}\nrequired = true");
    host.write_file("../home/.codex/config.toml", user_settings + &server_table);
    CodexFixture::new(host, settings)
}

fn count_outputs(output: &str) -> usize {
    read_model_requests().last().unwrap().matches(output).count()
}

#[test]
fn listed_server_is_confined_and_restarts_for_the_next_turn() {
    let turns = [build_call_turn(&["listed", "personal"]), build_text_turn("Done.")];
    with_codex(build_script([turns.clone(), turns].concat()), |host| {
        let fixture = create_fixture(host, "mcp_config = ['servers.json']");
        let mut next_prompt = Some("Again.".into());

        let result = fixture.with_execution(&Default::default(), |execution| {
            let request = AgentRequest { prompt: "Start.", ..Default::default() };
            AgentRunner::new(&fixture.context).run_conversation(execution, &request, |_| next_prompt.take())
        });

        assert_eq!(result.exit, AgentExit::Finished, "{}", result.text);
        assert_eq!([count_outputs("listed=ACCESS_DENIED"), count_outputs("personal=MISSING")], [2, 2]);
    });
}

#[test]
fn user_settings_starts_the_users_server_in_the_sandbox() {
    with_codex(build_script([build_call_turn(&["listed", "personal"]), build_text_turn("Done.")]), |host| {
        let result = create_fixture(host, "user_settings = true").run_default_request();

        assert_eq!(result.exit, AgentExit::Finished, "{}", result.text);
        assert_eq!([count_outputs("listed=MISSING"), count_outputs("personal=ACCESS_DENIED")], [1, 1]);
    });
}
