//! A bare remote repository, a checkout of it, and a scripted agent.

use std::{
    fs,
    ops::Deref,
    path::{Path, PathBuf},
    time::Duration,
};

use chrono::{TimeDelta, Utc};
use loop_tick::{
    context::AppContext,
    domain::model::{
        Action, IssueNumber, LeaseId, Oid,
        job::{JobOrder, JobResult, PushResult},
    },
    issue_job::{IssueJobRunner, JobArtifact},
    os::{clock::Clock, environment::Environment, poll::poll_until},
    process::CancellationToken,
    storage::{LoopHome, config_files},
};
use secrecy::SecretString;

use super::{
    host::{TestHost, get_binary_path},
    wait::wait_until,
};

pub const ISSUE: IssueNumber = IssueNumber(42);
pub const BRANCH: &str = "loop/issue-42";
pub const TOKEN: &str = "the-controllers-token";

/// Dereferences to [`TestHost`].
pub struct JobFixture {
    pub host: TestHost,
    /// TOML appended to the `[agent]` table. It may start further tables.
    pub settings: String,
    pub agent_kind: &'static str,
}

impl Deref for JobFixture {
    type Target = TestHost;

    fn deref(&self) -> &TestHost {
        &self.host
    }
}

impl JobFixture {
    pub fn new() -> Self {
        Self::from_host(TestHost::new())
    }

    pub fn from_host(mut host: TestHost) -> Self {
        host.set_env("GH_TOKEN", TOKEN);
        for (path, contents) in [(".github/ci.yml", "ci\n"), ("a.txt", "one\n"), (".gitignore", "build/\n")] {
            host.write_file(path, contents);
        }
        host.create_repository();
        host.create_remote();
        Self { host, settings: String::new(), agent_kind: "command" }
    }

    pub fn with_settings(settings: &str) -> Self {
        Self { settings: settings.into(), ..Self::new() }
    }

    pub fn get_branch_head(&self, branch: &str) -> Option<Oid> {
        Some(Oid(self.run_remote_git(&format!("for-each-ref '--format=%(objectname)' refs/heads/{branch}"))))
            .filter(|head| !head.0.is_empty())
    }

    pub fn read_branch_file(&self, path: &str) -> String {
        self.run_remote_git(&format!("show {BRANCH}:{path}"))
    }

    pub fn get_changed_files(&self) -> String {
        self.run_remote_git(&format!("diff --name-only main...{BRANCH}")).replace('\n', " ")
    }

    pub fn get_commit_message(&self) -> String {
        self.run_remote_git(&format!("log -1 --format=%B {BRANCH}"))
    }

    pub fn get_environment(&self) -> Environment {
        let command = self.build_command("true");
        let host_variables =
            command.get_envs().map(|(name, value)| (name.display().to_string(), value.unwrap().display().to_string()));
        host_variables.chain([("SCRATCH".into(), self.scratch_directory().display().to_string())]).collect()
    }

    /// Creates a context whose agent saves its prompt and then runs `script`.
    pub fn create_context(&self, script: &str) -> AppContext {
        self.set_agent_script(script);
        let file = self.agent_script_path();
        let toml = format!(
            "[agent]\nkind = {:?}\ncommand = ['sh', {file:?}]\nenv = ['SCRATCH']\n{}",
            self.agent_kind, self.settings
        );
        let config_file = self.path("loop.toml");
        fs::write(&config_file, toml).unwrap();
        let (home, root) = (LoopHome::new(self.loop_home()), self.project_directory());
        let config = config_files::load_config(&home, &root, Some(&config_file)).unwrap().config;
        AppContext {
            loop_binary: get_binary_path("loop"),
            ..AppContext::new(&config, &home, &self.get_environment(), Clock::default(), &root)
        }
    }

    pub fn create_job_runner(&self, script: &str) -> IssueJobRunner {
        build_job_runner(self.create_context(script))
    }

    pub fn build_job_order(&self, action: Action) -> JobOrder {
        JobOrder {
            lease: LeaseId("lease".into()),
            action,
            issue: ISSUE,
            pr: None,
            branch: BRANCH.into(),
            head: self.get_branch_head(BRANCH),
            base: "main".into(),
            base_head: self.get_branch_head("main"),
            deadline: Utc::now() + TimeDelta::hours(1),
            cost_limit: None,
            author: "Loop Bot <bot@example.com>".to_owned().try_into().unwrap(),
            title: "Add a greeting".into(),
            body: "Say hello.".into(),
            discussion: Vec::new(),
            feedback: Vec::new(),
            omissions: Vec::new(),
            failures: Vec::new(),
            attachments: Vec::new(),
            pull_text: None,
            plan_context: Default::default(),
            profile: Default::default(),
        }
    }

    pub fn run_job(&self, action: Action, script: &str) -> JobResult {
        self.create_job_runner(script).run_job(&self.build_job_order(action), None, &CancellationToken::new())
    }

    pub fn read_artifact(&self) -> JobArtifact {
        JobArtifact::read(&self.create_job_runner("").artifact_path(ISSUE)).unwrap()
    }

    pub fn publish(&self) -> PushResult {
        self.create_job_runner("").publish(&self.read_artifact(), &get_token(), &mut || Ok(()))
    }

    /// Publishes the last job, asserts that it is held, and returns the paths of its holds.
    #[track_caller]
    pub fn publish_held_work(&self) -> Vec<String> {
        let PushResult::Held { holds } = self.publish() else { panic!("the work was not held") };
        holds.into_iter().map(|hold| hold.path).collect()
    }

    /// Runs and publishes a job, and asserts that it was pushed.
    #[track_caller]
    pub fn run_and_publish(&self, action: Action, script: &str) -> JobResult {
        let outcome = self.run_job(action, script);
        let push_result = self.publish();
        assert_eq!(
            push_result,
            PushResult::Pushed { head: self.get_branch_head(BRANCH).unwrap_or_default() },
            "{outcome:?}"
        );
        outcome
    }

    pub fn read_log(&self) -> String {
        fs::read_to_string(self.create_job_runner("").find_latest_log(ISSUE).unwrap()).unwrap()
    }

    /// Returns the work tree with the unpushed work. Polls, because a process forked by another test can briefly
    /// inherit the lock.
    pub fn wait_for_unpushed_work(&self) -> PathBuf {
        wait_until("unpushed work exists", || !self.create_job_runner("").list_unpublished_workspaces().is_empty());
        self.create_job_runner("").artifact_path(ISSUE).with_file_name("tree").canonicalize().unwrap()
    }

    pub fn has_unpushed_work(&self) -> bool {
        let job_runner = self.create_job_runner("");
        let has_workspace = || !job_runner.list_unpublished_workspaces().is_empty();
        poll_until(Duration::from_secs(1), || has_workspace().then_some(())).is_some()
    }
}

pub fn build_job_runner(context: AppContext) -> IssueJobRunner {
    IssueJobRunner::new(context, &"acme/widgets".parse().unwrap(), "../remote.git")
}

pub fn get_token() -> SecretString {
    TOKEN.into()
}

/// Returns the files under `directory` that contain `text`.
pub fn find_files_containing(fixture: &JobFixture, text: &str, directory: &Path) -> String {
    fixture.run_shell(&format!("grep -rlF '{text}' '{}' || true", directory.display()))
}
