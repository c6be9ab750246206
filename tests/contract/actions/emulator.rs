//! Runs the workflows of a repository on `github-sim`. Each job gets a separate host with only its token and artifacts.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    expression::{as_text, evaluate_condition, interpolate, interpolate_map, parse_yaml},
    runner::WorkflowRunner,
};
use crate::support::{
    github_simulator::{GitHubSimulator, REPO},
    host::{TestHost, get_binary_path},
};

pub const TICK_WORKFLOW: &str = "loop-tick.yml";
pub const ARM_WORKFLOW: &str = "loop-tick-arm.yml";
const WRITE_TOKEN: &str = "token-github-actions[bot]";
/// The simulator's tokens have no scopes, so a job without write permissions gets a read-only user's token.
const READ_TOKEN: &str = "token-outsider";

pub struct ActionsEmulator {
    pub sim: GitHubSimulator,
    /// The user's own machine and checkout.
    pub user_host: TestHost,
    pub secrets: Value,
    /// The environment variables that every runner starts with.
    pub runner_env: Value,
}

pub struct WorkflowJob {
    pub id: String,
    pub has_failed: bool,
    pub log: String,
    pub summary: String,
    pub requests: Vec<Value>,
}

pub struct WorkflowRun {
    pub jobs: Vec<WorkflowJob>,
    pub artifacts: TempDir,
    workflow: Value,
    context: Value,
}

impl WorkflowRun {
    pub fn job_ids(&self) -> Vec<&str> {
        self.jobs.iter().map(|job| job.id.as_str()).collect()
    }

    pub fn logs(&self) -> String {
        self.jobs.iter().map(|job| format!("== {}\n{}{}", job.id, job.log, job.summary)).collect()
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert!(self.jobs.iter().all(|job| !job.has_failed), "{}", self.logs());
        self
    }

    pub fn find_artifact(&self, prefix: &str) -> Option<PathBuf> {
        let mut entries = fs::read_dir(&self.artifacts).unwrap().flatten();
        entries.find(|entry| entry.file_name().to_string_lossy().starts_with(prefix)).map(|entry| entry.path())
    }
}

/// Returns the workflow permission that GitHub requires for the write `request`.
fn get_required_permission(request: &Value) -> &'static str {
    let target = format!("{} {}", request["path"], request["operation"]).to_lowercase();
    let permissions_by_pattern = [("/actions/", "actions"), ("/statuses/", "statuses"), ("pull", "pull-requests")];
    let mut permissions_by_pattern =
        permissions_by_pattern.into_iter().chain(["/issues", "/labels", "reaction"].map(|pattern| (pattern, "issues")));
    permissions_by_pattern
        .find(|(pattern, _)| target.contains(pattern))
        .map_or("contents", |(_, permission)| permission)
}

impl ActionsEmulator {
    /// Pushes the workflows that `loop schedule actions` generates with `flags`. No binaries are uploaded.
    pub fn new(config: &str, flags: &str) -> Self {
        let sim = GitHubSimulator::start();
        let mut user_host = sim.create_host();
        user_host.set_env("GH_TOKEN", "token-owner");
        let git_dir = as_text(&sim.fetch_dump()["git_dir"]);
        user_host.run(&format!("git clone -q {git_dir} .")).assert_success();
        user_host.run("git config --global user.name Owner").assert_success();
        user_host.run("git config --global user.email owner@example.com").assert_success();
        user_host.write_config(config);
        user_host.run(&format!("loop schedule actions {flags}")).assert_success();
        let runner_env = json!({ "PATH": format!("{}:/usr/bin:/bin", user_host.path("bin").display()) });
        let emulator = Self { sim, user_host, secrets: json!({}), runner_env };
        emulator.commit_and_push();
        emulator
    }

    /// Arms the loop and queues issue 1. Uploads launcher scripts instead of the binaries, which are large.
    pub fn new_armed(config: &str) -> Self {
        let emulator = Self::new(config, "");
        emulator.write_launchers();
        let reference = concat!("refs/loop-tick/", env!("CARGO_PKG_VERSION"));
        let (os, arch, git_dir) =
            (std::env::consts::OS, std::env::consts::ARCH, as_text(&emulator.sim.fetch_dump()["git_dir"]));
        for step in ["init -q", "add .", "commit -qm x", &format!("push -q {git_dir} HEAD:{reference}/{os}-{arch}")] {
            emulator.user_host.run(&format!("git -C ../launchers {step}")).assert_success();
        }
        emulator.sim.queue_issue("Add a greeting", "Say hello.");
        emulator.user_host.run("loop arm").assert_success();
        emulator
    }

    pub fn write_launchers(&self) {
        for name in ["loop", "loop-tick"] {
            self.write_script(
                &format!("launchers/{name}"),
                &format!("exec {} \"$@\"", get_binary_path(name).display()),
            );
        }
    }

    /// Writes an executable script. Scripts under `bin/` are on every runner's PATH.
    pub fn write_script(&self, path: &str, text: &str) {
        self.user_host.write_executable(&format!("../{path}"), &format!("set -e\n{text}"));
    }

    pub fn commit_and_push(&self) {
        self.user_host.commit_all();
        self.user_host.run_git("push -q");
    }

    pub fn trigger_schedule(&self) -> WorkflowRun {
        self.trigger_event(TICK_WORKFLOW, "schedule", json!({}))
    }

    pub fn trigger_event(&self, file: &str, event_name: &str, mut event: Value) -> WorkflowRun {
        let workflow = parse_yaml(&self.user_host.run_remote_git(&format!("show main:.github/workflows/{file}")));
        event["repository"] = json!({ "default_branch": "main" });
        let github = json!({
            "event_name": event_name, "event": event, "repository": REPO, "workflow": workflow["name"], "run_attempt": "1",
        });
        let context = json!({ "github": github, "inputs": event["inputs"], "secrets": self.secrets });
        let is_enabled = self.sim.fetch_dump()["workflows"].get(file).is_none_or(|state| state == "active");
        let is_subscribed = workflow["on"]
            .get(event_name)
            .is_some_and(|filter| filter["types"].as_array().is_none_or(|types| types.contains(&event["action"])));
        let mut run = WorkflowRun { jobs: Vec::new(), artifacts: TempDir::new().unwrap(), workflow, context };
        if is_enabled && is_subscribed {
            self.run_workflow(&mut run, 0);
        }
        run
    }

    /// Re-runs job `id` and all later jobs, as the Actions UI does.
    pub fn rerun_from_job(&self, mut run: WorkflowRun, id: &str) -> WorkflowRun {
        run.jobs.clear();
        run.context["github"]["run_attempt"] = "2".into();
        let first_job_index = run.workflow["jobs"].as_object().unwrap().keys().position(|other| other == id).unwrap();
        self.run_workflow(&mut run, first_job_index);
        run
    }

    fn run_workflow(&self, run: &mut WorkflowRun, first_job_index: usize) {
        for (id, job) in run.workflow["jobs"].as_object().unwrap().clone().iter().skip(first_job_index) {
            if !evaluate_condition(&job["if"], &run.context, run.jobs.iter().any(|job| job.has_failed)) {
                continue;
            }
            let matrix_rows = serde_json::from_str(&interpolate(&job["strategy"]["matrix"]["run"], &run.context));
            for matrix_row in matrix_rows.unwrap_or(vec![Value::Null]) {
                self.run_job(run, id, job, matrix_row);
            }
        }
    }

    fn run_job(&self, run: &mut WorkflowRun, id: &str, job: &Value, matrix_row: Value) {
        let (mut host, mut context) = (TestHost::new(), run.context.clone());
        let may_write = job["permissions"].as_object().unwrap().values().any(|level| level == "write");
        context["github"]["token"] = if may_write { WRITE_TOKEN } else { READ_TOKEN }.into();
        context["matrix"]["run"] = matrix_row;
        context["runner"]["temp"] = json!(host.path("tmp"));
        host.unset_env("LOOP_HOME");
        let summary = host.write_file("../summary", "");
        let archive = &self.user_host.path("artifacts");
        fs::create_dir_all(archive).unwrap();
        let mut runner = WorkflowRunner {
            host,
            context,
            artifacts: run.artifacts.path(),
            archive,
            log: String::new(),
            has_failed: false,
        };
        runner.set_variables(&json!({
            "GITHUB_API_URL": self.sim.url, "GITHUB_SERVER_URL": self.sim.url, "GITHUB_REPOSITORY": REPO,
            "GITHUB_RUN_ID": 77, "GITHUB_EVENT_NAME": "${{ github.event_name }}", "GITHUB_STEP_SUMMARY": summary,
            "RUNNER_TEMP": "${{ runner.temp }}", "RUNNER_OS": "Linux",
            "RUNNER_ARCH": if cfg!(target_arch = "aarch64") { "ARM64" } else { "X64" },
        }));
        [&self.runner_env, &run.workflow["env"], &job["env"]]
            .into_iter()
            .for_each(|variables| runner.set_variables(variables));
        self.sim.take_request_log();
        runner.run_steps(&job["steps"]);

        let requests = self.sim.take_request_log();
        for write in
            requests.iter().filter(|request| request["kind"] == "write" && request["login"] == "github-actions[bot]")
        {
            assert_eq!(
                job["permissions"][get_required_permission(write)],
                "write",
                "{id} lacks the permission for {write}"
            );
        }
        let WorkflowRunner { host: _host_guard, context, log, has_failed, .. } = runner;
        run.context["needs"][id]["outputs"] = interpolate_map(&job["outputs"], &context).into();
        run.context["needs"][id]["result"] = if has_failed { "failure" } else { "success" }.into();
        run.jobs.push(WorkflowJob {
            id: id.into(),
            has_failed,
            log,
            summary: fs::read_to_string(summary).unwrap(),
            requests,
        });
    }
}
