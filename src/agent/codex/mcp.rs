//! Selects the MCP servers of a thread. A server that is a program runs in the exec server, and so in the sandbox.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::exec_server::ENVIRONMENT_ID;
use crate::{
    agent::{mcp_config::list_mcp_config_files, request::ExecutionContext},
    context::AppContext,
    domain::config::AgentConfig,
    os::files,
};

/// A file of `agent.mcp_config`, in the format of `.mcp.json`.
#[derive(Deserialize)]
struct McpConfigFile {
    #[serde(rename = "mcpServers")]
    servers: BTreeMap<String, Map<String, Value>>,
}

pub fn allows_mcp_servers(agent: &AgentConfig) -> bool {
    agent.user_settings || !agent.mcp_config.is_empty()
}

/// Builds the thread's `mcp_servers` table, which Codex merges into `user_servers`, the table of its `config.toml`.
pub fn build_server_table(app: &AppContext, execution: &ExecutionContext, user_servers: &Value) -> Result<Value> {
    let mut table = Map::new();
    for (name, server) in user_servers.as_object().into_iter().flatten() {
        let overrides = match app.config.agent.user_settings {
            true => build_placement(server, execution.directory),
            false => Map::from_iter([("enabled".into(), false.into())]),
        };
        table.insert(name.clone(), overrides.into());
    }
    for path in list_mcp_config_files(app)? {
        let file: McpConfigFile = files::read_json(&path)?.with_context(|| format!("{} is missing", path.display()))?;
        for (name, server) in file.servers {
            let Some(server) = convert_server(&server, execution.directory) else {
                let reason = "Codex supports neither ${VARIABLE} nor the transport \"sse\"";
                execution.log.write_message(&format!("the MCP server {name:?} is skipped: {reason}"));
                continue;
            };
            let is_user_name = user_servers.get(&name).is_some();
            table.insert(if is_user_name { format!("{name}-job") } else { name }, server);
        }
    }
    Ok(table.into())
}

/// Returns the keys that start `server` in the exec server, if it is a program.
fn build_placement(server: &Value, workspace: &Path) -> Map<String, Value> {
    let directory = server["cwd"].as_str().map_or_else(|| workspace.to_owned(), |directory| workspace.join(directory));
    let keys = [("environment_id".into(), json!(ENVIRONMENT_ID)), ("cwd".into(), json!(directory.to_string_lossy()))];
    keys.into_iter().filter(|_| server["command"].is_string()).collect()
}

/// Converts an entry of `.mcp.json` to Codex's format. Returns `None` if it has no equivalent.
fn convert_server(server: &Map<String, Value>, workspace: &Path) -> Option<Value> {
    const KEYS: [(&str, &str); 5] =
        [("command", "command"), ("args", "args"), ("env", "env"), ("url", "url"), ("headers", "http_headers")];
    let server = json!(server);
    let mut converted = build_placement(&server, workspace);
    converted
        .extend(KEYS.into_iter().filter_map(|(key, codex_key)| Some((codex_key.into(), server.get(key)?.clone()))));
    (server["type"] != "sse" && !server.to_string().contains("${")).then(|| converted.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert_entry(entry: Value) -> Option<Value> {
        convert_server(entry.as_object().unwrap(), Path::new("workspace"))
    }

    #[test]
    fn program_runs_in_the_exec_server() {
        assert_eq!(
            convert_entry(json!({"type": "stdio", "command": "server", "args": ["-v"]})),
            Some(json!({"command": "server", "args": ["-v"], "environment_id": "job", "cwd": "workspace"}))
        );
    }

    #[test]
    fn http_server_keeps_its_headers() {
        assert_eq!(
            convert_entry(json!({"type": "http", "url": "https://example.test", "headers": {"A": "b"}})),
            Some(json!({"url": "https://example.test", "http_headers": {"A": "b"}}))
        );
    }

    #[test]
    fn variable_reference_and_sse_have_no_equivalent() {
        assert_eq!(convert_entry(json!({"command": "server", "env": {"KEY": "${KEY}"}})), None);
        assert_eq!(convert_entry(json!({"type": "sse", "url": "https://example.test"})), None);
    }
}
