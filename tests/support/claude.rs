//! The real Claude Code against a scripted model, through `claude-mock`.

use std::{env, fs, path::PathBuf, process::Command};

use serde_json::Value;

use super::host::{TestHost, find_program};

pub(super) const INSIDE_MOCK_ENV_VAR: &str = "LOOP_TEST_INSIDE_MOCK";
/// Environment variables that `claude-mock` sets to direct Claude Code to the scripted model.
const MOCK_ENV_VARS: [&str; 10] = [
    "PATH",
    "LANG",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_API_KEY",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "HTTPS_PROXY",
    "NO_PROXY",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_AUTOUPDATER",
];

/// Returns the path of the `run` script of the simulator `name`.
pub fn get_simulator_script(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/simulators", name, "run"].iter().collect()
}

/// Returns the directory in which the simulators are installed.
pub fn get_cache_directory() -> PathBuf {
    env::var_os("XDG_CACHE_HOME").map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from)
}

/// Re-executes the calling test inside the mock's loopback-only namespace, where it calls `test_body` with a host on
/// which `claude` is the real Claude Code.
pub fn with_claude(script: Value, test_body: impl FnOnce(TestHost)) {
    with_claude_auth("oauth", script, test_body);
}

/// `auth` is `oauth`, `key` or `none`.
pub fn with_claude_auth(auth: &str, script: Value, test_body: impl FnOnce(TestHost)) {
    run_in_mock("claude", auth, script, &MOCK_ENV_VARS, test_body);
}

/// Like `with_claude`, once as root and once as a user without capabilities, in a user namespace.
pub fn with_claude_as_each_user(script: Value, test_body: impl Fn(TestHost)) {
    with_claude(script.clone(), &test_body);
    if env::var_os(INSIDE_MOCK_ENV_VAR).is_none() {
        rerun_test("claude", "oauth", &script, &["unshare", "--map-user=1000", "--map-group=1000"]);
    }
}

/// Re-executes the calling test under the mock `simulator`, and there calls `test_body` with a host that has the mock's
/// `env_vars`.
pub fn run_in_mock(simulator: &str, auth: &str, script: Value, env_vars: &[&str], test_body: impl FnOnce(TestHost)) {
    if env::var_os(INSIDE_MOCK_ENV_VAR).is_some() {
        let mut host = TestHost::new();
        for (name, value) in env_vars.iter().filter_map(|name| Some((name, env::var_os(name)?))) {
            host.set_env(name, value);
        }
        host.grant_scratch_directory();
        return test_body(host);
    }
    rerun_test(simulator, auth, &script, &[]);
}

/// `launcher` precedes the test's command line.
pub(super) fn rerun_test(simulator: &str, auth: &str, script: &Value, launcher: &[&str]) {
    let work_directory = tempfile::tempdir().unwrap();
    let script_file = work_directory.path().join("script.json");
    fs::write(&script_file, script.to_string()).unwrap();
    let forwarded_env_vars = [(INSIDE_MOCK_ENV_VAR, "1".into()), ("XDG_CACHE_HOME", get_cache_directory())];
    let output = Command::new(find_program("bash"))
        .arg(get_simulator_script(simulator))
        .envs([("WORK", work_directory.path().to_str().unwrap()), ("AUTH", auth)])
        .env_remove("CLAUDE_BIN")
        .env_remove("CODEX_BIN")
        .arg(script_file)
        .args(forwarded_env_vars.map(|(name, value)| format!("{name}={}", value.display())))
        .args(launcher)
        .arg(env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .output()
        .unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{launcher:?}\n{stdout}\n{stderr}");
}

/// Returns the entries of the mock's request log.
pub fn read_mock_requests() -> Vec<Value> {
    let log = fs::read_to_string(PathBuf::from(env::var_os("WORK").unwrap()).join("requests.jsonl")).unwrap();
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Returns the bodies of all requests sent to the model so far.
pub fn read_model_requests() -> Vec<Value> {
    let entries = read_mock_requests().into_iter();
    let is_messages_request = |entry: &Value| entry["path"].as_str().unwrap().split('?').next() == Some("/v1/messages");
    entries.filter(is_messages_request).map(|mut entry| entry["body"].take()).collect()
}
