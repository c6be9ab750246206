//! A fixture that runs the real binaries against a GitHub over HTTP.

use std::{ops::Deref, thread};

use chrono::TimeDelta;
use loop_tick::domain::model::Time;
use serde_json::json;

use super::{
    github::{FakeGitHub, FakeGitHubServer, LOOP_LOGIN},
    host::{CommandOutput, TestHost},
    stubs::install_stubs,
};

/// The in-memory GitHub or `github-sim`.
pub trait GitHubServer {
    /// Directs `host` to this server, with the token of `loop-bot`.
    fn configure_host(&self, host: &mut TestHost);

    fn set_time(&self, time: Time);
}

impl GitHubServer for FakeGitHubServer {
    fn configure_host(&self, host: &mut TestHost) {
        self.get_env_vars(LOOP_LOGIN).into_iter().for_each(|(name, value)| host.set_env(name, value));
        if let Some(git_directory) = self.repo().git_directory.clone() {
            host.remote_directory = git_directory;
        }
    }

    fn set_time(&self, time: Time) {
        self.repo().now = time;
    }
}

/// Dereferences to its GitHub server.
pub struct CliFixture<Server = FakeGitHubServer> {
    pub github: Server,
    pub host: TestHost,
    config: String,
}

impl<Server> Deref for CliFixture<Server> {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.github
    }
}

impl CliFixture {
    /// Creates an unarmed repository with an empty queue. The first issue gets number 42.
    pub fn new(config: &str) -> Self {
        let github = FakeGitHub::new();
        github.repo().next_number = 42;
        Self::from_parts(github.start_server(), TestHost::new(), config)
    }

    /// Creates an armed repository with issue 42 queued and an empty request log.
    pub fn with_queued_issue(config: &str) -> Self {
        let fixture = Self::new(config);
        fixture.queue_issue("Add a widget", "It should spin.");
        fixture.run("loop arm").assert_success();
        fixture.take_request_log();
        fixture
    }

    /// Like [`CliFixture::with_queued_issue`], with a git remote and the arguments of [`CliFixture::configure_agent`].
    pub fn with_agent(script: &str, extra_toml: &str) -> Self {
        let mut fixture = Self::new("");
        fixture.host.write_file("README.md", "A project.\n");
        fixture.configure_agent(script, extra_toml);
        fixture.host.create_repository();
        fixture.host.create_remote();
        fixture.attach_git_remote(&fixture.host.remote_directory);
        fixture.set_clocks(fixture.now());
        fixture.queue_issue("Add a widget", "It should spin.");
        fixture.run("loop arm").assert_success();
        fixture.take_request_log();
        fixture
    }

    /// Creates a loop that `loop doctor` accepts: armed, with issue 42, a no-op agent, a git remote and stub schedulers.
    pub fn with_healthy_setup(config: &str) -> Self {
        let fixture = Self::with_queued_issue(&format!(
            "{config}\n[agent]\nkind = 'command'\ncommand = ['true']\ngates = ['true']"
        ));
        let repository = json!({
            "full_name": "acme/widgets", "default_branch": "main", "archived": false, "has_issues": true,
            "permissions": { "admin": false, "push": true },
        });
        fixture.stub_response("GET", repository);
        for route in ["branches/main", "branches/loop-state", "labels/planned", "labels/needs-human", "actions/runs"] {
            fixture.stub_response(&format!("GET {route}"), json!({}));
        }
        for command_line in ["git init -q", "git init -q --bare ../remote", "git remote add origin ../remote"] {
            fixture.run(command_line).assert_success();
        }
        install_stubs(&fixture.host);
        fixture
    }

    /// Advances the clocks of GitHub and the host by `duration`.
    pub fn advance_clocks(&mut self, duration: TimeDelta) {
        self.set_clocks(self.now() + duration);
    }

    /// Like [`TestHost::push_as_user`], and GitHub sees the new head immediately.
    #[track_caller]
    pub fn push_as_user(&self, branch: &str, script: &str) {
        self.host.push_as_user(branch, script);
        self.repo().sync_branches();
    }
}

impl<Server: GitHubServer> CliFixture<Server> {
    pub fn from_parts(github: Server, mut host: TestHost, config: &str) -> Self {
        github.configure_host(&mut host);
        host.write_config(config);
        Self { github, host, config: config.into() }
    }

    /// Creates a host with its own home and project directories, and the same configuration.
    pub fn create_host(&self) -> TestHost {
        let mut host = TestHost::new();
        self.github.configure_host(&mut host);
        host.write_config(&self.config);
        host
    }

    pub fn write_config(&mut self, config: &str) {
        self.config = config.into();
        self.host.write_config(config);
    }

    /// Writes a configuration whose agent runs `script`, with `extra_toml` appended to the `[agent]` table.
    pub fn configure_agent(&mut self, script: &str, extra_toml: &str) {
        install_stubs(&self.host);
        self.host.set_agent_script(script);
        self.write_config(&self.host.format_agent_config(extra_toml));
    }

    /// Sets the clocks of GitHub and the host.
    pub fn set_clocks(&mut self, time: Time) {
        self.github.set_time(time);
        self.host.set_env("LOOP_NOW", time.to_rfc3339());
    }

    pub fn run(&self, command_line: &str) -> CommandOutput {
        self.host.run(command_line)
    }

    /// Runs `loop-tick`, including the jobs that it dispatches. Asserts exit code 0 and returns the verdict.
    #[track_caller]
    pub fn run_full_tick(&self) -> String {
        let output = self.run("loop-tick").assert_success();
        eprint!("{}", output.stderr);
        output.stdout.trim_end().to_owned()
    }

    /// Runs `loop-tick --no-dispatch`, which starts no agent. Asserts exit code 0 and returns the verdict.
    #[track_caller]
    pub fn run_tick(&self) -> String {
        self.host.run_tick()
    }

    /// Runs ticks on eight new hosts concurrently, and returns the sorted verdicts.
    pub fn run_eight_concurrent_ticks(&self) -> Vec<String> {
        let hosts: Vec<_> = (0..8).map(|_| self.create_host()).collect();
        let mut verdicts: Vec<_> = thread::scope(|scope| {
            let ticks: Vec<_> = hosts.iter().map(|host| scope.spawn(|| host.run_tick())).collect();
            ticks.into_iter().map(|handle| handle.join().unwrap()).collect()
        });
        verdicts.sort();
        verdicts
    }

    /// Runs a tick that dispatches `issue`, then reports the job as failed.
    #[track_caller]
    pub fn run_failing_attempt(&self, issue: u64) {
        assert_eq!(self.run_tick(), format!("action=advance issue={issue}"));
        self.run(&format!("loop finish {issue} --failed")).assert_success();
    }

    /// Returns the name of the branch of `issue` on the git remote.
    pub fn find_issue_branch(&self, issue: u64) -> Option<String> {
        let patterns = format!("loop/issue-{issue} loop/issue-{issue}-*");
        let names = self.host.run_remote_git(&format!("branch --list --format=%(refname:short) {patterns}"));
        names.lines().next().map(String::from)
    }

    /// Returns the file `path` on the branch of `issue`, without trailing whitespace.
    #[track_caller]
    pub fn read_issue_file(&self, issue: u64, path: &str) -> String {
        let branch = self.find_issue_branch(issue).expect("the issue has no branch");
        self.host.run_remote_git(&format!("show {branch}:{path}"))
    }
}
