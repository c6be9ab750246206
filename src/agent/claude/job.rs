//! Starts Claude Code for a job: under the brake and the hook, with its commands and file tools confined.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    HEADLESS_ARGS,
    conversation::Conversation,
    file_access,
    monitor::StreamMonitor,
    project_config::write_project_config,
    session_files::SessionFiles,
    settings::{apply_user_settings, enforce_variable, isolate_session},
};
use crate::{
    agent::{
        mcp_config::list_mcp_config_files,
        process_builder::ProcessBuilder,
        request::{AgentRequest, ExecutionContext},
        result::{AgentExit, AgentResult},
    },
    claude_code::{GuardFile, create_guard},
    context::AppContext,
    domain::{
        brake::{Guard, UsageSource},
        credentials::CLAUDE_CREDENTIALS,
        guard::Autonomy,
        model::Usd,
    },
    os::file_system::read_default_branch,
    sandbox::SandboxPolicy,
    storage::claude_login::ClaudeUserSettings,
};

/// These tools keep the process alive, or start work that the supervisor cannot monitor.
const BACKGROUND_TOOLS: &str = "ScheduleWakeup,CronCreate,Monitor,Workflow,RemoteTrigger";
/// These tools reach the user's other sessions.
const SESSION_TOOLS: &str = "ListAgents,SendMessage";
/// A read-only job keeps `Write` for its result file. The guard denies it in the workspace.
const EDITING_TOOLS: &str = "Edit,NotebookEdit";
/// `CLAUDE_CODE_SHELL_PREFIX` does not apply to this tool.
const UNCONFINED_TOOLS: &str = "PowerShell";

pub fn run_job(app: &AppContext, execution: &ExecutionContext, request: &AgentRequest) -> Result<AgentResult> {
    let mut guard = request.guard.cloned().unwrap_or_else(|| build_default_guard(app, execution));
    guard.guard_policy.read_only |= request.read_only;
    let account = app.account();
    let usage = account.load_brake_status(&guard.brake_policy, app.clock.now())?;
    if let Some(until) = usage.decision.until() {
        execution.log.write_message(&usage.to_string());
        return Ok(AgentResult::not_started(AgentExit::Braked { until }, String::new()));
    }
    let unmetered_remaining_usd =
        (usage.source == UsageSource::Estimated).then(|| guard.brake_policy.brake.blind_usd - usage.unmetered_cost);

    let workspace = execution.directory.canonicalize().context("cannot open the workspace")?;
    let user_settings = ClaudeUserSettings::read(&app.variables);
    let session_files = SessionFiles::new(&user_settings.directory);
    let mut process = ProcessBuilder::for_agent(app, CLAUDE_CREDENTIALS)?;
    let guard_file = GuardFile::new(process.scratch_directory().join("guard.json"));
    let mut settings = guard_file.build_claude_settings(&app.loop_binary);
    // Commands can read the process's scratch directory, and the settings may name a credential.
    let private_directory = TempDir::new_in(process.scratch_directory().with_file_name(""))?;
    let (settings_path, project_root) =
        (private_directory.path().join("settings.json"), process.scratch_directory().join("project"));

    process.add_args(HEADLESS_ARGS);
    process.add_args(["--input-format", "stream-json", "--session-id", &session_files.session_id]);
    process.add_args([Path::new("--settings"), &settings_path, Path::new("--project-config-root"), &project_root]);
    for path in list_mcp_config_files(app)? {
        process.add_args([Path::new("--mcp-config"), &path]);
    }
    add_job_options(app, request, request.cost_limit.into_iter().chain(unmetered_remaining_usd).min(), &mut process);
    isolate_session(&mut process, &mut settings);
    apply_user_settings(app, &user_settings, &workspace, &mut process, &mut settings)?;
    write_project_config(&workspace, &project_root, request.read_only)
        .context("cannot copy the repository's .claude directory")?;
    if app.config.sandbox.enabled {
        session_files.create_results_directory(&workspace).into_iter().for_each(|path| process.allow_read(path));
    }
    let sandbox_policy = confine_tools(execution, &mut process, &mut settings)?;
    let writable_paths = sandbox_policy.iter().flat_map(|policy| &policy.write);
    guard.guard_policy.temp_directories.extend(writable_paths.filter(|path| **path != workspace).cloned());
    if sandbox_policy.is_none() {
        // `LOOP_RESULT_FILE` is in this directory.
        let temporary_directory = process.temporary_directory().to_owned();
        for directory in app.sandbox_scope.attachment_directory.iter().chain([&temporary_directory]) {
            process.add_args([Path::new("--add-dir"), directory]);
        }
        guard.guard_policy.temp_directories.push(temporary_directory);
    }
    guard_file.write(&guard, &account, &app.clock)?;
    std::fs::write(&settings_path, settings.to_string()).context("cannot write Claude Code's settings")?;

    let monitor = StreamMonitor::new(app, execution.log, Some(&guard.brake_policy));
    let mut conversation = Conversation::start(app, execution, request, &guard_file, sandbox_policy, monitor);
    let exit = process.run(execution, "", &mut conversation)?;
    Ok(conversation.into_result(&exit))
}

fn build_default_guard(app: &AppContext, execution: &ExecutionContext) -> Guard {
    let mut guard =
        create_guard(&app.home, &app.config, execution.directory, &read_default_branch(execution.directory));
    guard.guard_policy.autonomy = Autonomy::local_only();
    guard
}

fn add_job_options(app: &AppContext, request: &AgentRequest, cost_limit: Option<Usd>, process: &mut ProcessBuilder) {
    let agent = &app.config.agent;
    let mut denied_tools = vec![BACKGROUND_TOOLS, SESSION_TOOLS];
    denied_tools.extend(request.read_only.then_some(EDITING_TOOLS));
    denied_tools.extend(app.config.sandbox.enabled.then_some(UNCONFINED_TOOLS));
    let options = [
        ("--permission-mode", Some(agent.permission_mode.clone())),
        ("--permission-prompts", Some("none".into())),
        ("--allowedTools", Some(agent.allowed_tools.join(",")).filter(|tools| !tools.is_empty())),
        ("--disallowedTools", Some(denied_tools.join(","))),
        ("--model", agent.model.clone()),
        ("--max-budget-usd", cost_limit.map(|limit| f64::from(limit).to_string())),
        ("--json-schema", request.schema.map(Value::to_string)),
    ];
    process.add_args(options.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten());
}

/// Claude Code itself stays unconfined, so that it can use and refresh a login that its commands cannot read. Returns
/// `None` if the sandbox is disabled.
fn confine_tools(
    execution: &ExecutionContext,
    process: &mut ProcessBuilder,
    settings: &mut Value,
) -> Result<Option<SandboxPolicy>> {
    let Some(wrapper) = process.confine_commands_only()? else { return Ok(None) };
    let temporary_directory = process.temporary_directory().to_string_lossy().into_owned();
    enforce_variable(process, settings, "CLAUDE_CODE_SHELL_PREFIX", &wrapper.to_string_lossy());
    enforce_variable(process, settings, "CLAUDE_CODE_TMPDIR", &temporary_directory);
    // Sandboxes do not nest.
    settings["sandbox"] = json!({ "enabled": false });
    let policy = process.build_policy(execution)?;
    policy.iter().for_each(|policy| file_access::add_permission_rules(policy, settings));
    Ok(policy)
}
