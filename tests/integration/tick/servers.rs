//! Token types, server types, proxies and repository configurations.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    sync::mpsc,
};

use super::*;

/// Exercises a dispatch, a label and a comment, which cover GraphQL and REST reads and writes.
#[track_caller]
fn assert_runs_to_escalation(fixture: &CliFixture) {
    fixture.run_failing_attempt(42);
    assert_eq!(fixture.run_tick(), format_none_verdict("attempt-budget"));
    assert_eq!((fixture.get_item(42).has_label("needs-human"), fixture.get_item(42).comments().len()), (true, 1));
}

#[test]
fn check_failure_falls_back_to_actions_api_without_check_run_access() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.repo().hides_check_runs = true;
    let pr = fixture.open_pr(LOOP_LOGIN, "loop/issue-42", "Closes #42");
    fixture.add_check(pr, "lint", "SUCCESS");
    assert_eq!((fixture.run_tick(), fixture.take_request_names().len()), (format_none_verdict("waiting"), 1));
    fixture.add_commit_check(&fixture.get_branch_head("loop/issue-42").unwrap(), "test", "FAILURE", "it did not spin");
    assert_eq!(fixture.run("loop-tick --no-dispatch --orders .").assert_success().stdout, "action=ci-fix pr=43\n");
    assert_contains(
        std::fs::read_to_string(fixture.host.project_directory().join("42.json")).unwrap(),
        "it did not spin",
    );
}

#[test]
fn workflow_token_works_and_deduplicates_notices() {
    let mut fixture = CliFixture::with_queued_issue(ONE_ATTEMPT_CONFIG);
    fixture.repo().writers.insert("github-actions[bot]".into());
    fixture.host.unset_env("GH_TOKEN");
    fixture.host.set_env("GITHUB_TOKEN", token_for("github-actions[bot]") + "\n");
    fixture.inject_fault_once("POST issues/42/comments", Fault::ResponseLost);
    assert_runs_to_escalation(&fixture);
    fixture.advance_clock(MINUTE * 5);
    fixture.run_tick();
    assert_eq!(fixture.get_item(42).comments_by("github-actions[bot]").len(), 1);
}

#[test]
fn missing_invalid_or_read_only_token_is_unauthorized() {
    let mut fixture = CliFixture::with_queued_issue("");
    // Exclude any system-installed `gh` from PATH.
    fixture.host.set_env("PATH", fixture.host.path("bin"));
    for token in ["", "stale", "token-reader"] {
        fixture.host.set_env("GH_TOKEN", token);
        assert_tick_fails(&fixture, "unauthorized");
    }
    assert_eq!(fixture.get_state().today.actions, 0);
}

#[test]
fn enterprise_server_uses_enterprise_api_paths() {
    let mut fixture = CliFixture::with_queued_issue(ONE_ATTEMPT_CONFIG);
    fixture.repo().is_enterprise = true;
    fixture.host.set_env("GITHUB_API_URL", format!("{}/api/v3/", fixture.github.url));
    assert_runs_to_escalation(&fixture);
}

#[test]
fn git_origin_determines_server_and_repository() {
    let mut fixture = CliFixture::with_queued_issue(ONE_ATTEMPT_CONFIG);
    fixture.repo().is_enterprise = true;
    fixture.run("git init -q").assert_success();
    fixture.run(&format!("git remote add origin {}/{REPO}.git", fixture.github.url)).assert_success();
    ["GITHUB_API_URL", "GITHUB_REPOSITORY"].iter().for_each(|name| fixture.host.unset_env(name));
    // If the origin were parsed incorrectly, this proxy would stop the request from reaching another server.
    fixture.host.set_env("HTTPS_PROXY", &fixture.github.url);
    assert_runs_to_escalation(&fixture);
}

#[test]
fn schema_without_dependencies_adds_one_request_once() {
    let fixture = CliFixture::with_queued_issue("queue.max_parallel = 0");
    fixture.repo().has_dependencies = false;
    let run_and_count_requests = || (fixture.run_tick(), fixture.take_request_names().len());
    assert_eq!(
        [run_and_count_requests(), run_and_count_requests()],
        [(format_none_verdict("waiting"), 2), (format_none_verdict("waiting"), 1)]
    );
}

#[test]
fn renamed_repository_works_under_former_name() {
    let fixture = CliFixture::with_queued_issue(ONE_ATTEMPT_CONFIG);
    fixture.rename_repository("acme/gadgets");
    assert_runs_to_escalation(&fixture);
    assert_contains(fixture.run("loop status").assert_success().stdout, "acme/gadgets");
}

#[test]
fn all_requests_use_http_proxy() {
    let (mut fixture, direct_fixture) = (CliFixture::with_queued_issue(ONE_ATTEMPT_CONFIG), CliFixture::new(""));
    fixture.host.set_env("GITHUB_API_URL", &direct_fixture.github.url);
    fixture.host.set_env("HTTP_PROXY", &fixture.github.url);
    assert_runs_to_escalation(&fixture);
    assert!(direct_fixture.take_request_log().is_empty());
    fixture.host.set_env("NO_PROXY", "127.0.0.1");
    assert_eq!(fixture.run_tick(), format_none_verdict("not-armed"));
}

#[test]
fn https_proxy_tunnel_does_not_expose_token() {
    let mut fixture = CliFixture::with_queued_issue("");
    fixture.host.set_env("GITHUB_API_URL", fixture.github.url.replace("http:", "https:"));
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    fixture.host.set_env("HTTPS_PROXY", format!("http://{}", proxy.local_addr().unwrap()));
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut lines = BufReader::new(proxy.accept().unwrap().0).lines();
        sender.send(lines.by_ref().map(Result::unwrap).take_while(|line| !line.is_empty()).collect::<Vec<_>>())
    });
    assert_tick_fails(&fixture, "github-unavailable");
    let request_head = receiver.try_recv().expect("the proxy received no request").join("\n");
    assert!(
        request_head.starts_with(&fixture.github.url.replace("http://", "CONNECT ")) && !request_head.contains("token"),
        "{request_head}"
    );
}

#[test]
fn state_can_be_stored_in_another_repository_and_branch() {
    let mut fixture =
        CliFixture::new(&format!("{ONE_ATTEMPT_CONFIG}\nstate = {{ repo = \"acme/private\", branch = \"widgets\" }}"));
    fixture.queue_issue("Add a widget", "");
    assert_tick_fails(&fixture, "unauthorized");
    fixture.repo().other_repos.insert("acme/private".into(), [].into());
    fixture.run("loop arm").assert_success();
    assert_runs_to_escalation(&fixture);
    assert_eq!(fixture.repo().state_repo.as_deref(), Some("acme/private"));
    assert_eq!(fixture.repo().state_branch, "widgets");
    assert!(fixture.repo().state_commits.iter().all(|commit| commit.headline.ends_with("[skip ci]")));
    fixture.write_config("");
    assert_eq!(fixture.run_tick(), format_none_verdict("not-armed"));
}

#[test]
fn gates_json_provides_budget_and_legacy_branch_prefix() {
    let fixture = CliFixture::with_queued_issue("");
    std::fs::remove_file(fixture.host.project_directory().join(".github/loop.toml")).unwrap();
    let gates_json =
        "\u{feff}{\r\n\"lint\": \"make lint\",\r\n\"budget\": { \"_note\": \"\", \"per_issue_attempts\": 1 }\r\n}";
    fixture.host.write_file(".claude/gates.json", gates_json);
    let dry_run_json = fixture.run("loop-tick --dry-run --json").assert_success().parse_json();
    assert_eq!(dry_run_json["dispatches"][0]["branch"], "feat/issue-42");
    assert_runs_to_escalation(&fixture);
}
