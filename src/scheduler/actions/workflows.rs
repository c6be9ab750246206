//! Renders the workflow files.

use serde::Serialize;

use super::interval::CronInterval;
use crate::{
    agent::{CODEX_VERSION, select_backend},
    domain::{
        config::Config,
        model::{RepoName, UserError, repo_snapshot::COUNCIL_STATUS, timeline::COMMENT_MARKER},
        text::{redact::is_secret_variable, template},
    },
    github::{JOB_PREFIX, WORKFLOW_FILE},
};

const ARM_WORKFLOW: &str = "loop-tick-arm.yml";
const ACTION_DIRECTORY: &str = ".github/actions/loop-tick";
const ACTION_DEFINITION: &str = include_str!("../../../.github/actions/loop-tick/action.yml");
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The Claude Code version that the contract tests use.
const CLAUDE_VERSION: &str = "2.1.358";
const USER_STEPS_BEGIN: &str = "# >>> Your toolchain's steps go here. `loop schedule actions` keeps them.";
const USER_STEPS_END: &str = "# <<< End of your steps.";
const EXAMPLE_STEPS: &str =
    "      # - uses: actions/setup-python@v6\n      #   with:\n      #     python-version: \"3.13\"\n";

/// Where runners get the loop-tick binaries.
pub enum BinarySource {
    Release(RepoName),
    Build(url::Url),
    Upload,
}

/// What `[agent]` or a profile needs on a runner.
#[derive(PartialEq, Serialize)]
pub struct WorkflowAgent {
    /// The agent's program, if the workflow installs it.
    pub installed_program: Option<&'static str>,
    /// The secrets that can authenticate the agent. One is enough.
    pub credential_names: Vec<&'static str>,
}

/// The variables of the workflow templates.
#[derive(Serialize)]
pub struct Workflows {
    tick_file: &'static str,
    job_prefix: &'static str,
    council_status: &'static str,
    comment_marker: &'static str,
    version: &'static str,
    claude_version: &'static str,
    codex_version: &'static str,
    user_steps_begin: &'static str,
    user_steps_end: &'static str,
    user_steps: String,
    action: String,
    released_by: Option<RepoName>,
    build_from: Option<String>,
    /// Timeout of the jobs that may have to build the binaries.
    timeout_minutes: u32,
    cron: String,
    runs_on: String,
    config_file: Option<String>,
    label: String,
    branch_prefix: String,
    branch_pattern: String,
    pub agents: Vec<WorkflowAgent>,
    pub uses_lfs: bool,
    pub agent_secrets: Vec<String>,
    pub webhook: Option<String>,
}

impl Workflows {
    /// `config_file` is the path relative to the repository, or `None` if runners find the file by default.
    pub fn new(
        config: &Config,
        config_file: Option<String>,
        source: &BinarySource,
        interval: CronInterval,
        runs_on: &str,
    ) -> Result<Self, UserError> {
        let (action, released_by, build_from) = match source {
            BinarySource::Release(repo) => (format!("{repo}/{ACTION_DIRECTORY}@v{VERSION}"), Some(repo.clone()), None),
            BinarySource::Build(url) => (format!("./{ACTION_DIRECTORY}"), None, Some(url.to_string())),
            BinarySource::Upload => (format!("./{ACTION_DIRECTORY}"), None, None),
        };
        let (queue, webhook) = (&config.queue, config.notify.webhook_env.clone());
        if let Some(name) = webhook.as_deref().filter(|name| !is_valid_secret_name(name)) {
            return Err(UserError::new(format!(
                "notify.webhook_env: {name:?} cannot be the name of an Actions secret"
            )));
        }
        let escape_glob_char = |c: char| "+!".contains(c).then_some('\\').into_iter().chain([c]);
        Ok(Self {
            tick_file: WORKFLOW_FILE,
            job_prefix: JOB_PREFIX,
            council_status: COUNCIL_STATUS,
            comment_marker: COMMENT_MARKER,
            version: VERSION,
            claude_version: CLAUDE_VERSION,
            codex_version: CODEX_VERSION,
            user_steps_begin: USER_STEPS_BEGIN,
            user_steps_end: USER_STEPS_END,
            user_steps: EXAMPLE_STEPS.into(),
            timeout_minutes: if build_from.is_some() { 30 } else { 10 },
            action,
            released_by,
            build_from,
            cron: interval.to_cron_expression(),
            runs_on: runs_on.trim().into(),
            config_file,
            label: to_expression_literal("queue.label", &queue.label)?,
            branch_prefix: to_expression_literal("queue.branch_prefix", &queue.branch_prefix)?,
            branch_pattern: queue.branch_prefix.chars().flat_map(escape_glob_char).chain("**".chars()).collect(),
            agents: list_agents(config),
            uses_lfs: false,
            agent_secrets: list_agent_secrets(config),
            webhook,
        })
    }

    pub fn tick_path() -> String {
        format!(".github/workflows/{WORKFLOW_FILE}")
    }

    pub fn preserve_user_steps(&mut self, existing_text: &str) {
        let after_begin =
            existing_text.split_once(USER_STEPS_BEGIN).and_then(|(_, remainder)| remainder.split_once('\n'));
        if let Some((steps, _)) = after_begin.and_then(|(_, remainder)| remainder.split_once(USER_STEPS_END)) {
            self.user_steps = steps.trim_end_matches(' ').into();
        }
    }

    /// Returns each file's path in the repository and its content.
    pub fn render_files(&self) -> Vec<(String, String)> {
        let mut files = vec![
            (Self::tick_path(), self.render(include_str!("tick.yml.jinja"))),
            (format!(".github/workflows/{ARM_WORKFLOW}"), self.render(include_str!("arm.yml.jinja"))),
        ];
        files.extend(
            self.released_by.is_none().then(|| (format!("{ACTION_DIRECTORY}/action.yml"), ACTION_DEFINITION.into())),
        );
        files
    }

    fn render(&self, source: &str) -> String {
        // Escape `${{`, because GitHub expressions use the same delimiters as the template.
        let source = [include_str!("parts.yml.jinja"), source].concat().replace("${{", "${{ '{{' }}");
        template::render_built_in("workflow", &source, self) + "\n"
    }
}

/// Quotes `text` as a string literal for a GitHub expression. `key` is the configuration key to name in errors.
fn to_expression_literal(key: &str, text: &str) -> Result<String, UserError> {
    if text.contains("{{") || text.contains("}}") {
        return Err(UserError::new(format!(
            "{key}: {text:?} cannot be used in a workflow, because it contains double braces"
        )));
    }
    Ok(format!("'{}'", text.replace('\'', "''")))
}

fn is_valid_secret_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !["GITHUB_", "GH_", "LOOP_APP_", "LOOP_GITHUB_"]
            .iter()
            .any(|reserved_prefix| name.to_uppercase().starts_with(reserved_prefix))
}

/// Credentials that `agent.billing` does not use are never passed to the runner.
fn list_agents(config: &Config) -> Vec<WorkflowAgent> {
    let mut agents = Vec::new();
    for (_, agent) in config.agent.list_profiles() {
        let backend = select_backend(agent.kind);
        let agent = WorkflowAgent {
            installed_program: backend.capabilities().installable_program.filter(|name| *name == agent.command.name()),
            credential_names: backend.credentials().list_workflow_secrets(agent.billing).collect(),
        };
        if !agents.contains(&agent) {
            agents.push(agent);
        }
    }
    agents
}

/// Returns the secret names for the agent, credentials first.
fn list_agent_secrets(config: &Config) -> Vec<String> {
    let credential_names = list_agents(config).into_iter().flat_map(|agent| agent.credential_names).map(String::from);
    let mut names = Vec::new();
    for name in credential_names.chain(config.agent.env.iter().map(|name| name.trim().to_uppercase())) {
        if is_secret_variable(&name) && is_valid_secret_name(&name) && !names.contains(&name) {
            names.push(name);
        }
    }
    names
}
