//! `github-sim`, the simulator that executes GitHub's published schema and serves real git.

use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use loop_tick::{domain::model::Time, os::http};
use serde_json::{Value, json};

use super::{
    claude::{get_cache_directory, get_simulator_script},
    cli_fixture::GitHubServer,
    host::{TestHost, find_program},
    process::{Signal, send_signal},
};

pub use super::github::REPO;

pub struct GitHubSimulator {
    pub url: String,
    git_directory: PathBuf,
    server: Child,
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

impl GitHubSimulator {
    pub fn start() -> Self {
        Self::start_with_arguments(&[])
    }

    pub fn start_with_arguments(arguments: &[&str]) -> Self {
        let mut command = Command::new(find_program("bash"));
        command.arg(get_simulator_script("github")).args(arguments).env("XDG_CACHE_HOME", get_cache_directory());
        let mut server = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let ready_line = BufReader::new(server.stdout.take().unwrap())
            .lines()
            .next()
            .expect("github-sim exited before printing its URL")
            .unwrap();
        let url = serde_json::from_str::<Value>(&ready_line).unwrap()["url"].as_str().unwrap().to_owned();
        // Build the product's client first: that also initializes TLS for the client below.
        http::build_client(&url.parse().unwrap()).unwrap();
        let client =
            reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).tls_certs_only([]).build().unwrap();
        let mut simulator =
            Self { url, git_directory: PathBuf::new(), server, client, runtime: http::build_runtime().unwrap() };
        simulator.git_directory = simulator.fetch_dump()["git_dir"].as_str().unwrap().into();
        simulator
    }

    pub fn create_host(&self) -> TestHost {
        let mut host = TestHost::new();
        self.configure_host(&mut host);
        host
    }

    /// `route` is a method and a path, such as `POST /_sim/seed`.
    #[track_caller]
    pub fn send_request(&self, login: &str, route: &str, body: Value) -> Value {
        let (method, path) = route.split_once(' ').unwrap();
        let request = self
            .client
            .request(method.parse().unwrap(), format!("{}{path}", self.url))
            .bearer_auth(format!("token-{login}"));
        let request = if body.is_null() { request } else { request.json(&body) };
        let (status, text) = self.runtime.block_on(async {
            let response = request.send().await.unwrap();
            (response.status(), response.text().await.unwrap())
        });
        assert!(status.is_success(), "{route}: {status} {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    /// Calls the repository's REST API as `login`: `call_repo_api("owner", "POST issues/1/comments", ..)`.
    #[track_caller]
    pub fn call_repo_api(&self, login: &str, route: &str, body: Value) -> Value {
        self.send_request(login, &route.replacen(' ', &format!(" /repos/{REPO}/"), 1), body)
    }

    /// Sends `POST /_sim/<endpoint>`.
    #[track_caller]
    pub fn call_control_api(&self, endpoint: &str, body: Value) -> Value {
        self.send_request("owner", &format!("POST /_sim/{endpoint}"), body)
    }

    /// Creates an issue that the owner authored and labelled `planned`.
    pub fn queue_issue(&self, title: &str, body: &str) -> u64 {
        let seeded = self
            .call_control_api("seed", json!({ "issues": [{ "title": title, "body": body, "labels": ["planned"] }] }));
        seeded["issues"][0].as_u64().unwrap()
    }

    pub fn add_comment(&self, login: &str, number: u64, body: &str) {
        self.call_repo_api(login, &format!("POST issues/{number}/comments"), json!({ "body": body }));
    }

    pub fn fetch_dump(&self) -> Value {
        self.send_request("owner", "GET /_sim/dump", Value::Null)
    }

    /// Returns issue or pull request `number` from the simulator's dump.
    pub fn fetch_item(&self, number: u64) -> Value {
        let dump = self.fetch_dump();
        let mut items = ["issues", "pulls"].into_iter().flat_map(|kind| dump[kind].as_array().unwrap());
        items.find(|item| item["number"] == number).cloned().unwrap_or_default()
    }

    /// Sets the simulator's clock, which keeps running.
    pub fn set_now(&self, time: &str) {
        self.call_control_api("clock", json!({ "now": time }));
    }

    /// Opens a pull request from the branch of `issue`, as the loop would. Returns its number.
    pub fn create_pull_request(&self, issue: u64) -> u64 {
        let files = json!({ "a.txt": format!("{issue}\n") });
        let pull = json!({ "branch": format!("loop/issue-{issue}"), "title": "Work", "files": files });
        self.call_control_api("seed", json!({ "pulls": [pull] }))["pulls"][0].as_u64().unwrap()
    }

    /// Completes the check `test` on the head of `pr`.
    pub fn report_check(&self, pr: u64, conclusion: &str, log: &str) {
        self.call_control_api("check", json!({ "pr": pr, "name": "test", "conclusion": conclusion, "log": log }));
    }

    pub fn get_pull_requests(&self) -> Vec<Value> {
        self.fetch_dump()["pulls"].as_array().unwrap().clone()
    }

    pub fn get_tracking_issues(&self) -> Vec<Value> {
        let dump = self.fetch_dump();
        dump["issues"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|issue| issue["labels"] == json!(["backlog"]))
            .cloned()
            .collect()
    }

    /// Returns the comment bodies of issue or pull request `number`.
    pub fn get_comments(&self, number: u64) -> Vec<String> {
        let item = self.fetch_item(number);
        item["comments"].as_array().unwrap().iter().map(|comment| comment["body"].as_str().unwrap().into()).collect()
    }

    pub fn has_label(&self, number: u64, label: &str) -> bool {
        self.fetch_item(number)["labels"].as_array().unwrap().contains(&json!(label))
    }

    /// Runs `operation` and returns its request count, rate limit points and write count.
    pub fn measure_api_usage(&self, operation: impl FnOnce()) -> (usize, u64, usize) {
        self.take_request_log();
        operation();
        let log = self.take_request_log();
        let points = log.iter().filter_map(|entry| entry["points"].as_u64()).sum();
        (log.len(), points, log.iter().filter(|entry| entry["kind"] == "write").count())
    }

    /// Returns the request log and clears it.
    pub fn take_request_log(&self) -> Vec<Value> {
        let log = self.send_request("owner", "GET /_sim/log", Value::Null);
        self.send_request("owner", "DELETE /_sim/log", Value::Null);
        serde_json::from_value(log).unwrap()
    }
}

impl GitHubServer for GitHubSimulator {
    fn configure_host(&self, host: &mut TestHost) {
        host.set_env("GITHUB_API_URL", &self.url);
        host.set_env("GITHUB_REPOSITORY", REPO);
        host.set_env("GH_TOKEN", "token-loop-bot");
        host.remote_directory = self.git_directory.clone();
    }

    fn set_time(&self, time: Time) {
        self.set_now(&time.to_rfc3339());
    }
}

impl Drop for GitHubSimulator {
    fn drop(&mut self) {
        // Send SIGTERM so that the simulator removes its temporary files.
        send_signal(self.server.id(), Signal::TERM);
        self.server.wait().ok();
    }
}
