//! Looks up programs and runs shell commands as a job would.

use std::path::Path;

use anyhow::Result;
use chrono::TimeDelta;

use crate::{
    agent::{AgentRunner, ExecutionContext, JobLog},
    context::AppContext,
    domain::model::job::GateResult,
    git::{Git, ScratchCopy},
    os::signals,
    sandbox,
};

/// Shell builtins, which are not on PATH.
pub const SHELL_BUILTINS: [&str; 12] =
    ["cd", "export", "source", ".", "set", "unset", "echo", "test", "[", "true", "exit", ""];

pub fn is_on_path(context: &AppContext, program: &str) -> bool {
    which::which_in(program, context.variables.get("PATH"), &context.checkout_root).is_ok()
}

/// Like [`find_failing_command`], in a fresh copy of the checkout, which a job cannot access.
pub fn find_failing_command_in_copy(
    context: &AppContext,
    command_lines: &[String],
    timeout: TimeDelta,
) -> Result<Option<GateResult>> {
    // Installs the signal handlers, so that Ctrl-C removes the copy.
    signals::create_shutdown_token();
    let parent = context.home.path().join("doctor");
    let copy = ScratchCopy::create(&Git::new(&context.variables), &context.checkout_root, &parent)?;
    let (context, _temporary_directory) = sandbox::create_job_context(context, sandbox::read_alternates(copy.path()));
    Ok(find_failing_command(&context, copy.path(), command_lines, timeout))
}

/// Runs `command_lines` in `directory` with the agent's environment, and returns the result of the first that fails.
pub fn find_failing_command(
    context: &AppContext,
    directory: &Path,
    command_lines: &[String],
    timeout: TimeDelta,
) -> Option<GateResult> {
    let execution = ExecutionContext {
        directory,
        deadline: context.clock.now() + timeout,
        cancellation: &signals::create_shutdown_token(),
        log: &JobLog::null(),
        variables: &[],
    };
    AgentRunner::new(context).run_commands(&execution, command_lines).results.into_iter().find(|result| !result.passed)
}
