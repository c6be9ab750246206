//! Logins that do not match the billing, and the classification of the service's errors.

use loop_tick::{agent::AgentExit, domain::model::Usd};
use serde_json::{Value, json};

use super::{API_BILLING, CodexFixture, build_script};
use crate::support::{
    assertions::assert_contains,
    codex::{read_model_requests, with_codex_auth},
};

fn assert_login_is_refused(auth: &str, settings: &str, expected_text: &str) {
    with_codex_auth(auth, build_script([]), |host| {
        let result = CodexFixture::new(host, settings).run_default_request();

        assert_eq!((result.exit, result.cost), (AgentExit::Unavailable, Some(Usd::ZERO)));
        assert_contains(result.text, expected_text);
        assert_eq!(read_model_requests().len(), 0);
    });
}

#[test]
fn missing_login_is_refused() {
    assert_login_is_refused("none", "", "Codex is not logged in");
}

#[test]
fn stored_api_key_is_refused_under_subscription_billing() {
    assert_login_is_refused("key", "", "paying per token");
}

#[test]
fn subscription_is_refused_under_api_billing() {
    assert_login_is_refused("chatgpt", API_BILLING, "would use a ChatGPT subscription");
}

fn assert_error_exit(auth: &str, status: u16, error: Value, expected: AgentExit) {
    with_codex_auth(auth, build_script([json!({"status": status, "error": error, "times": 99})]), |host| {
        let result = CodexFixture::new(host, if auth == "key" { API_BILLING } else { "" }).run_default_request();

        assert_eq!((result.exit, result.cost), (expected, Some(Usd::ZERO)), "{}", result.text);
        assert!(!result.text.is_empty() && !read_model_requests().is_empty());
    });
}

#[test]
fn expired_login_is_an_outage() {
    assert_error_exit("chatgpt", 401, json!({}), AgentExit::Unavailable);
}

#[test]
fn overloaded_service_is_an_outage() {
    assert_error_exit("chatgpt", 503, json!({"code": "server_is_overloaded"}), AgentExit::Unavailable);
}

#[test]
fn server_error_during_the_stream_is_an_outage() {
    assert_error_exit("chatgpt", 200, json!({"code": "server_error"}), AgentExit::Unavailable);
}

#[test]
fn exhausted_api_quota_is_an_outage() {
    let error = json!({"type": "insufficient_quota", "code": "insufficient_quota"});
    assert_error_exit("key", 429, error, AgentExit::Unavailable);
}

#[test]
fn unknown_model_is_an_outage() {
    assert_error_exit("key", 404, json!({"code": "model_not_found"}), AgentExit::Unavailable);
}

#[test]
fn invalid_request_is_a_task_failure() {
    assert_error_exit("chatgpt", 400, json!({"message": "Invalid image data"}), AgentExit::Failed);
}

#[test]
fn exceeded_context_window_is_a_task_failure() {
    assert_error_exit("chatgpt", 200, json!({"code": "context_length_exceeded"}), AgentExit::Failed);
}

#[test]
fn silent_model_is_a_stall_with_an_unknown_cost() {
    with_codex_auth("key", build_script([json!({"text": "Too late.", "delay": 600})]), |host| {
        let result = CodexFixture::new(host, &format!("{API_BILLING}stall = '2s'")).run_default_request();

        assert_eq!((result.exit, result.cost), (AgentExit::Stalled, None));
    });
}

#[test]
fn command_that_kills_the_exec_server_fails_the_job() {
    let turns = [json!({"commands": ["kill -KILL $PPID"]}), json!({"text": "Too late.", "delay": 600})];
    with_codex_auth("chatgpt", build_script(turns), |host| {
        let result = CodexFixture::new(host, "").run_default_request();

        assert_eq!(result.exit, AgentExit::Failed);
        assert_contains(result.text, "`codex exec-server` exited unexpectedly");
    });
}
