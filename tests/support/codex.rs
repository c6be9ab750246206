//! The real Codex CLI against a scripted model, through `codex-mock`.

use std::{env, fs, net::TcpStream, path::PathBuf};

use serde_json::Value;

use super::{
    claude::{
        INSIDE_MOCK_ENV_VAR, get_cache_directory, get_simulator_script, read_mock_requests, rerun_test, run_in_mock,
        with_claude,
    },
    host::TestHost,
    process::BackgroundProcess,
    wait::wait_until,
};

/// The variables that `codex-mock` sets, other than the directories.
const MOCK_ENV_VARS: [&str; 5] = ["PATH", "LANG", "HTTPS_PROXY", "NO_PROXY", "CODEX_REFRESH_TOKEN_URL_OVERRIDE"];
const MOCK_ADDRESS: &str = "127.0.0.1:8788";
/// The start of an `[agent]` table for the mock.
pub const CODEX_AGENT_TABLE: &str = "[agent]\nkind = 'codex'\nenv = ['CODEX_REFRESH_TOKEN_URL_OVERRIDE']\n";

/// Re-executes the calling test inside the mock's loopback-only namespace, where it calls `test_body` with a host on
/// which `codex` is the real Codex CLI, logged in to ChatGPT in `~/.codex`.
pub fn with_codex(script: Value, test_body: impl FnOnce(TestHost)) {
    with_codex_auth("chatgpt", script, test_body);
}

/// `auth` is `chatgpt`, `key` or `none`.
pub fn with_codex_auth(auth: &str, script: Value, test_body: impl FnOnce(TestHost)) {
    run_in_mock("codex", auth, script, &MOCK_ENV_VARS, |host| {
        copy_codex_home(&host);
        test_body(host);
    });
}

/// Like [`with_codex`], and `claude` is the real Claude Code, with the model `claude_script`.
pub fn with_claude_and_codex(claude_script: Value, codex_script: Value, test_body: impl FnOnce(TestHost)) {
    if env::var_os(INSIDE_MOCK_ENV_VAR).is_none() {
        let script_file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&script_file, claude_script.to_string()).unwrap();
        let launcher = [
            get_simulator_script("claude").display().to_string(),
            script_file.path().display().to_string(),
            format!("XDG_CACHE_HOME={}", get_cache_directory().display()),
            format!("{INSIDE_MOCK_ENV_VAR}=1"),
        ];
        return rerun_test("codex", "chatgpt", &codex_script, &launcher.each_ref().map(String::as_str));
    }
    with_claude(claude_script, |host| {
        copy_codex_home(&host);
        // The namespace of `claude-mock` cannot reach the model of the enclosing `codex-mock`, so it needs its own.
        let mut command = host.build_command("python3 -B");
        command.arg(get_simulator_script("codex").with_file_name("mock.py"));
        command.arg(host.write_file("../codex.json", codex_script.to_string())).arg(host.path("codex.jsonl"));
        let _model = BackgroundProcess::spawn(&mut command);
        wait_until("Codex's model listens", || TcpStream::connect(MOCK_ADDRESS).is_ok());
        test_body(host);
    });
}

/// Copies the mock's login and settings to `~/.codex` on `host`.
fn copy_codex_home(host: &TestHost) {
    let mock_home = PathBuf::from(env::var_os("HOME").unwrap()).join(".codex");
    for name in ["auth.json", "config.toml"].into_iter().filter(|name| mock_home.join(name).exists()) {
        host.write_file(format!("../home/.codex/{name}"), fs::read(mock_home.join(name)).unwrap());
    }
}

/// Returns the body of each request sent to the model so far, as JSON text.
pub fn read_model_requests() -> Vec<String> {
    let is_model_request = |entry: &Value| entry["method"] == "POST" && entry["path"] == "/v1/responses";
    read_mock_requests().into_iter().filter(is_model_request).map(|entry| entry["body"].to_string()).collect()
}
