//! The real Codex CLI under the supervisor.

mod cost;
mod failures;
mod isolation;
mod mcp;
mod overnight;
mod ticks;
mod turns;

use std::fs;

use chrono::{TimeDelta, Utc};
use loop_tick::{
    agent::{AgentRequest, AgentResult, AgentRunner, ExecutionContext, JobLog},
    context::AppContext,
    os::clock::Clock,
    process::CancellationToken,
    storage::{LoopHome, config_files},
};
use serde_json::{Value, json};

use crate::support::{
    codex::CODEX_AGENT_TABLE,
    host::{TestHost, get_binary_path},
    job_fixture::JobFixture,
};

/// One dollar per 10,000 output tokens.
const API_BILLING: &str = "billing = 'api'\nprice = { input = 0, output = 100 }\n";

/// Builds a mock model turn that runs `command` and reports `percent` for the five-hour window.
fn build_command_turn(command: &str, percent: u32) -> Value {
    json!({"commands": [command], "limits": {"primary": percent, "secondary": 5}})
}

fn build_text_turn(text: &str) -> Value {
    json!({"text": text, "limits": {"primary": 10, "secondary": 5}})
}

/// Builds a tool call that starts a subagent with the prompt `SUBAGENT_TASK`.
fn build_spawn_call() -> Value {
    let arguments = json!({"task_name": "worker", "message": "SUBAGENT_TASK", "fork_turns": "none"});
    json!({"namespace": "collaboration", "name": "spawn_agent", "arguments": arguments})
}

fn build_script(turns: impl IntoIterator<Item = Value>) -> Value {
    json!({"limits": {"primary": 10, "secondary": 5}, "turns": Vec::from_iter(turns)})
}

/// Runs Codex in a host's project directory, through the library.
struct CodexFixture {
    host: TestHost,
    context: AppContext,
}

impl CodexFixture {
    /// `settings` is appended to the `[agent]` table.
    fn new(host: TestHost, settings: &str) -> Self {
        let fixture = JobFixture::from_host(host);
        let (home, root, config_file) =
            (LoopHome::new(fixture.loop_home()), fixture.project_directory(), fixture.path("loop.toml"));
        fs::write(&config_file, format!("{CODEX_AGENT_TABLE}{settings}")).unwrap();
        let config = config_files::load_config(&home, &root, Some(&config_file)).unwrap().config;
        let context = AppContext {
            loop_binary: get_binary_path("loop"),
            ..AppContext::new(&config, &home, &fixture.get_environment(), Clock::default(), &root)
        };
        Self { host: fixture.host, context }
    }

    fn run_agent(&self, request: AgentRequest) -> AgentResult {
        self.run_cancellable_agent(request, &CancellationToken::new())
    }

    fn run_cancellable_agent(&self, request: AgentRequest, cancellation: &CancellationToken) -> AgentResult {
        let request = AgentRequest { prompt: "Say hello.", ..request };
        self.with_execution(cancellation, |execution| AgentRunner::new(&self.context).run_agent(execution, &request))
    }

    fn with_execution<T>(&self, cancellation: &CancellationToken, action: impl FnOnce(&ExecutionContext) -> T) -> T {
        let log = JobLog::create(&self.host.path("job.log"), "test", &self.context.redactor).unwrap();
        let execution = ExecutionContext {
            directory: &self.host.project_directory(),
            deadline: Utc::now() + TimeDelta::minutes(5),
            cancellation,
            log: &log,
            variables: &[],
        };
        action(&execution)
    }

    fn run_default_request(&self) -> AgentResult {
        self.run_agent(AgentRequest::default())
    }

    fn read_log(&self) -> String {
        self.host.read_file("../job.log")
    }

    fn has_file(&self, relative_path: &str) -> bool {
        self.host.project_directory().join(relative_path).exists()
    }
}
