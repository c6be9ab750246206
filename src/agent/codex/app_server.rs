//! `codex app-server`: it holds the login and calls the model. It is not confined, so it runs no command of the model's,
//! and its working directory is never the workspace.

use serde_json::{Value, json};

use super::{client::Client, failure::Failure, server::with_server};
use crate::{
    agent::{process_builder::ProcessBuilder, request::ExecutionContext},
    context::AppContext,
    domain::{config::Billing, credentials::CODEX_CREDENTIALS},
};

pub const LOGIN_HINT: &str = "log in with `codex login`; for an API key set CODEX_API_KEY, agent.billing = \"api\" and \
    agent.price";
const DISABLED_FEATURES: [&str; 8] = [
    // These act outside the sandbox.
    "browser_use",
    "computer_use",
    "shell_snapshot",
    "skill_mcp_dependency_install",
    // These spend usage outside the job's turns, or without reporting tokens.
    "goals",
    "image_generation",
    "memories",
    // With this, a turn never fails while the service is unreachable.
    "unbounded_connection_retries",
];
/// Disabled unless `agent.user_settings` is true.
const USER_FEATURES: [&str; 3] = ["apps", "hooks", "plugins"];

pub struct AppServer<'a> {
    pub client: Client<'a>,
    /// A directory without project configuration, which the job cannot write.
    pub directory: &'a std::path::Path,
}

/// Starts the server, checks that its login matches `agent.billing`, and calls `action`.
pub fn with_app_server<T>(
    app: &AppContext,
    execution: &ExecutionContext,
    action: impl FnOnce(&mut AppServer) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let agent = &app.config.agent;
    let api_key = CODEX_CREDENTIALS
        .list_variables()
        .find_map(|name| app.variables.get(name))
        .filter(|_| agent.billing == Billing::Api);
    let mut process = ProcessBuilder::for_agent(app, CODEX_CREDENTIALS)?;
    process.skip_confinement();
    // Removes the server's own execution environment, so that no tool can fall back to running unconfined.
    process.set_env("CODEX_EXEC_SERVER_URL", "none");
    process.add_args(["app-server"]);
    let user_features = USER_FEATURES.into_iter().filter(|_| !agent.user_settings);
    process.add_args(DISABLED_FEATURES.into_iter().chain(user_features).flat_map(|feature| ["--disable", feature]));
    if api_key.is_some() {
        // Keeps the key in memory. Otherwise logging in would replace the user's stored login.
        process.add_args(["--auth-credentials-store", "ephemeral"]);
    }
    let directory = process.scratch_directory().to_owned();
    with_server("app-server", process, &ExecutionContext { directory: &directory, ..*execution }, |server| {
        let mut app_server = AppServer { client: Client::connect(server)?, directory: &directory };
        let result = log_in(&mut app_server.client, api_key, agent.billing).and_then(|()| action(&mut app_server));
        app_server.client.close_connection();
        result
    })
}

fn log_in(client: &mut Client, api_key: Option<&str>, billing: Billing) -> Result<(), Failure> {
    // The server ignores the key variables.
    if let Some(api_key) = api_key {
        client.call_method("account/login/start", json!({ "type": "apiKey", "apiKey": api_key.trim() }))?;
    }
    check_account(&client.call_method("account/read", json!({}))?, billing)
}

/// Checks the response to `account/read`. A mismatch with `billing` would disable the limit that applies to the login.
fn check_account(response: &Value, billing: Billing) -> Result<(), Failure> {
    let uses_openai_login = response["requiresOpenaiAuth"] != false;
    let is_subscription = uses_openai_login && response["account"]["type"] == "chatgpt";
    Err(Failure::unavailable(match billing {
        _ if uses_openai_login && response["account"].is_null() => format!("Codex is not logged in: {LOGIN_HINT}"),
        Billing::Subscription if !is_subscription => {
            "Codex is paying per token, which the usage brake cannot measure: \
            log in to ChatGPT with `codex login`, or set agent.billing = \"api\" and agent.price"
                .into()
        }
        Billing::Api if is_subscription => "agent.billing is \"api\", but Codex would use a ChatGPT subscription \
            without the usage brake: set CODEX_API_KEY, or agent.billing = \"subscription\""
            .into(),
        _ => return Ok(()),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn login_must_match_billing() {
        let cases = [
            (json!({"account": {"type": "chatgpt"}, "requiresOpenaiAuth": true}), [true, false]),
            (json!({"account": {"type": "apiKey"}, "requiresOpenaiAuth": true}), [false, true]),
            (json!({"account": null, "requiresOpenaiAuth": true}), [false, false]),
            (json!({"account": null, "requiresOpenaiAuth": false}), [false, true]),
            (json!({"account": {"type": "chatgpt"}, "requiresOpenaiAuth": false}), [false, true]),
        ];
        for (response, expected) in cases {
            let accepted =
                [Billing::Subscription, Billing::Api].map(|billing| check_account(&response, billing).is_ok());
            assert_eq!(accepted, expected, "{response}");
        }
    }
}
