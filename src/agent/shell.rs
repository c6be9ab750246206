//! Runs setup and gate commands in a shell, with the agent's environment and deadline.

use std::{ffi::OsString, path::Path, process::Command};

use anyhow::{Context, Result};

use super::{
    log::JobLog,
    output::{OutputCapture, extract_redacted_tail},
    process_builder::ProcessBuilder,
    request::ExecutionContext,
    result::AgentExit,
};
use crate::{
    context::AppContext,
    domain::{credentials::CredentialSet, model::job::GateResult},
    process::{CancellationToken, ProcessExit, platform},
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CommandResults {
    /// Up to and including the first command that did not pass.
    pub results: Vec<GateResult>,
    /// Set if the supervisor terminated that command, so its result is inconclusive.
    pub termination_reason: Option<AgentExit>,
}

impl CommandResults {
    pub fn all_passed(&self) -> bool {
        self.results.iter().all(|result| result.passed)
    }
}

/// Runs `commands` until one fails.
pub fn run_commands(app: &AppContext, execution: &ExecutionContext, commands: &[String]) -> CommandResults {
    let mut command_results = CommandResults::default();
    for command in commands {
        execution.log.write_message(&format!("$ {command}"));
        let mut capture = OutputCapture::new(execution.log, None);
        let mut process = None;
        let result = ProcessBuilder::new(app, CredentialSet::NONE).and_then(|builder| {
            let builder = process.insert(builder);
            builder.add_args(platform::SHELL.into_iter().chain([command.as_str()]));
            builder.run(execution, "", &mut capture)
        });
        command_results.termination_reason = result.as_ref().ok().and_then(|exit| exit.termination_reason);
        let failure_message = match result {
            Ok(ProcessExit { code: Some(0), termination_reason: None }) => None,
            Ok(ProcessExit { termination_reason: Some(reason), .. }) => Some(format!("it {reason}")),
            Ok(ProcessExit { code, .. }) => {
                Some(code.map_or("it was killed".into(), |code| format!("exit code {code}")))
            }
            Err(error) => Some(format!("{error:#}")),
        };
        let mut output = capture.combined.to_text();
        if let Some(failure_message) = &failure_message {
            execution.log.write_message(failure_message);
            let explanation = process.and_then(|process| process.explain_denial(execution, &output));
            output.extend([failure_message].into_iter().chain(&explanation).map(|note| format!("\n({note})")));
        }
        command_results.results.push(GateResult {
            command: app.redactor.redact(command),
            passed: failure_message.is_none(),
            output_tail: extract_redacted_tail(&output, &app.redactor),
        });
        if failure_message.is_some() {
            break;
        }
    }
    command_results
}

/// Runs `argv` in the current directory with this process's standard streams, and with the environment and confinement
/// of a gate in `workspace`. Returns its exit code.
pub fn run_in_foreground(app: &AppContext, workspace: &Path, argv: &[OsString]) -> Result<u8> {
    let mut builder = ProcessBuilder::new(app, CredentialSet::NONE)?;
    builder.add_args(argv);
    let process = builder.prepare(&ExecutionContext {
        directory: workspace,
        deadline: app.clock.now(),
        cancellation: &CancellationToken::new(),
        log: &JobLog::null(),
        variables: &[],
    })?;
    let child = Command::new(&process.argv[0]).args(&process.argv[1..]).env_clear().envs(&process.environment).spawn();
    let child = child.with_context(|| format!("cannot start {}", process.argv[0].display()))?;
    Ok(u8::try_from(platform::wait_for_child(child)).unwrap_or(1))
}
