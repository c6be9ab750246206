//! Sequences the steps of a job: setup, agent, snapshot, content check and gates.

use super::{JobSpec, JobWorkspace, turns::TurnSequence};
use crate::{
    agent::{AgentExit, AgentRunner, CommandResults, ExecutionContext, JobLog},
    context::AppContext,
    domain::model::job::{BACKUP_NOTE_PREFIX, JobResult, JobStatus},
    process::{self, CancellationToken},
    sandbox,
};

/// Runs the steps that `spec` enables. An error becomes part of the result, so that the agent's cost is never lost.
pub fn run_job(
    context: &AppContext,
    spec: &JobSpec,
    workspace: &mut dyn JobWorkspace,
    cancellation: &CancellationToken,
) -> JobResult {
    let (context, _temporary_directory) = &sandbox::create_job_context(context, workspace.list_borrowed_objects());
    let (directory, runner) = (workspace.path().to_owned(), AgentRunner::new(context));
    let JobSpec { deadline, log, variables, .. } = *spec;
    let execution = ExecutionContext { directory: &directory, deadline, cancellation, log, variables };
    let mut result = JobResult::without_agent(JobStatus::Done, "");

    if spec.runs_setup && !context.config.agent.setup.is_empty() {
        match workspace.track_setup(&|| runner.run_setup(&execution)) {
            Ok(setup) => record_setup(&mut result, setup),
            Err(error) => {
                result.status = JobStatus::SetupFailed;
                record_error(&mut result, &error, log, cancellation);
            }
        }
    }
    TurnSequence::new(context, spec, &execution, workspace, result).run()
}

fn record_setup(result: &mut JobResult, setup: CommandResults) {
    if setup.termination_reason == Some(AgentExit::Interrupted) {
        result.status = JobStatus::Interrupted;
    } else if let Some(failed) = setup.results.into_iter().find(|command| !command.passed) {
        result.status = JobStatus::SetupFailed;
        result.summary = format!("agent.setup failed: {}\n\n{}", failed.command, failed.output_tail);
        result.failed_setup_command = Some(failed);
    }
}

/// Tells the next job and the user about work that is only in the backup repository.
pub fn record_backup_notes(result: &mut JobResult, notes: &[String]) {
    for note in notes {
        result.summary = format!("{}\n\n{BACKUP_NOTE_PREFIX} {note}.", result.summary).trim().into();
    }
}

/// Logs an error of the controller and prepends it to the summary. A job with such an error is not `Done`.
pub fn record_error(result: &mut JobResult, error: &anyhow::Error, log: &JobLog, cancellation: &CancellationToken) {
    log.write_message(&format!("{error:#}"));
    result.summary = format!("{error:#}\n\n{}", result.summary).trim_end().into();
    result.status = match result.status {
        // SIGINT from the terminal also terminates git.
        JobStatus::SetupFailed | JobStatus::Done if process::is_cancelled(cancellation) => JobStatus::Interrupted,
        JobStatus::Done => JobStatus::Failed,
        status => status,
    };
}
