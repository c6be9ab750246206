//! A job that changes code: prepares the issue's workspace, runs the pipeline and commits the snapshot.

use std::path::Path;

use anyhow::{Context, Result};

use super::{
    commit_message::{MessageBuilder, sanitize_commit_message},
    get_branches,
    prompt::Prompts,
    work::IssueJob,
};
use crate::{
    agent::{AgentRequest, CommandResults},
    domain::{
        config::Author,
        content::ContentRules,
        model::{
            Action,
            hold::{self, Hold},
            job::{JobResult, JobStatus},
        },
    },
    git::{Conventions, IssueSnapshot, PreparedWorkspace},
    job::{self, JobSpec, JobWorkspace, SnapshotStatus},
};

/// Returns an error only if the agent has not started.
pub(super) fn run_change(job: &IssueJob) -> Result<JobResult> {
    let IssueJob { context, order, workspace, heads, spec, cancellation, .. } = *job;
    let prompts = Prompts::load(&context.home, &context.checkout_root)?;
    let content_rules = ContentRules::new(&context.config, &context.redactor)?;
    job::restore_hidden_files(workspace.path())?;
    let unreadable_holds = recover_interrupted_job(job).context("cannot commit the files of the previous job")?;
    if !unreadable_holds.is_empty() {
        let summary = "No agent was started, because the workspace has files that cannot be read.";
        return Ok(JobResult { holds: unreadable_holds, ..JobResult::without_agent(JobStatus::Interrupted, summary) });
    }
    let prepared = workspace
        .prepare(get_branches(order), heads, get_author(job), order.action == Action::Rebase)
        .context("cannot prepare the workspace")?;
    let mut workspace =
        ChangeWorkspace { job, prepared: &prepared, content_rules, snapshot: None, earlier_messages: Vec::new() };

    let needs_agent = order.action != Action::Rebase || !prepared.conflicts.is_empty();
    let render_prompt = |()| Ok(needs_agent.then(|| prompts.render(order, &prepared, &context.config)).transpose()?);
    let prompt = match job.check_out_external_content().and_then(render_prompt) {
        Ok(prompt) => prompt,
        Err(error) => {
            // End the prepared job, so that the next one does not treat it as killed.
            let result = JobResult::without_agent(JobStatus::SetupFailed, "");
            workspace.take_snapshot(&result)?;
            workspace.commit_result(&result)?;
            return Err(error);
        }
    };
    let agent = prompt.as_deref().map(|prompt| AgentRequest {
        prompt,
        cost_limit: order.cost_limit,
        ..AgentRequest::default()
    });
    let spec = JobSpec { runs_setup: needs_agent, agent, takes_snapshot: true, runs_gates: needs_agent, ..spec };
    let mut result = job::run_job(context, &spec, &mut workspace, cancellation);
    // The prompt of this job said why the work was not pushed.
    if prepared.push_failure.is_some() && result.status == JobStatus::Done {
        hold::escalate_holds(&mut result.holds);
    }
    if let Err(error) = workspace.commit_result(&result) {
        job::record_error(&mut result, &error, spec.log, cancellation);
    }
    if order.pr.is_none() {
        let agent_messages = workspace.snapshot.as_ref().map_or(&[][..], |snapshot| &snapshot.messages);
        let builder =
            MessageBuilder { context, order, result: &result, conventions: &prepared.conventions, agent_messages };
        result.report.default_title = Some(builder.build_default_title());
    }
    Ok(result)
}

/// Commits the files left by a job that was killed. Returns the holds if one cannot be read: a reset would delete it.
fn recover_interrupted_job(job: &IssueJob) -> Result<Vec<Hold>> {
    if !job.workspace.has_unsaved_job()? {
        return Ok(Vec::new());
    }
    job.spec.log.write_message("saving the uncommitted changes of a killed job");
    let summary = "The job was interrupted before it wrote a summary.";
    let mut result = JobResult::without_agent(JobStatus::Interrupted, summary);
    let snapshot = job.workspace.take_snapshot(false)?;
    job::record_backup_notes(&mut result, &snapshot.backup_notes);
    commit_snapshot(job, &snapshot, &result, &job.workspace.read_conventions(job.heads))?;
    Ok(if snapshot.is_complete { Vec::new() } else { snapshot.holds })
}

fn commit_snapshot(
    job: &IssueJob,
    snapshot: &IssueSnapshot,
    result: &JobResult,
    conventions: &Conventions,
) -> Result<()> {
    let IssueJob { context, order, .. } = *job;
    let message =
        MessageBuilder { context, order, result, conventions, agent_messages: &snapshot.messages }.build_message();
    let message = sanitize_commit_message(&message, &context.redactor);
    job.workspace.commit_snapshot(snapshot, &message, get_author(job))
}

fn get_author<'a>(job: &IssueJob<'a>) -> &'a Author {
    job.context.config.git.author.as_ref().unwrap_or(&job.order.author)
}

struct ChangeWorkspace<'a> {
    job: &'a IssueJob<'a>,
    prepared: &'a PreparedWorkspace,
    content_rules: ContentRules,
    snapshot: Option<IssueSnapshot>,
    /// The messages of the agent's commits before the last gate retry.
    earlier_messages: Vec<String>,
}

impl ChangeWorkspace<'_> {
    /// Commits the snapshot, if there is one. A job with nothing to report retains the previous job's handoff.
    fn commit_result(&self, result: &JobResult) -> Result<()> {
        let Some(snapshot) = &self.snapshot else { return Ok(()) };
        let has_summary = !result.summary.is_empty()
            && !matches!(result.status, JobStatus::SetupFailed | JobStatus::AgentUnavailable);
        let has_finished = result.status == JobStatus::Done || !result.gates.is_empty();
        match &self.prepared.handoff {
            Some(handoff) if !has_finished && !has_summary && !snapshot.is_changed => {
                self.job.workspace.commit_snapshot(snapshot, handoff, get_author(self.job))
            }
            _ => commit_snapshot(self.job, snapshot, result, &self.prepared.conventions),
        }
        .context("cannot commit the snapshot")
    }
}

impl JobWorkspace for ChangeWorkspace<'_> {
    fn path(&self) -> &Path {
        self.job.workspace.path()
    }

    fn track_setup(&self, setup: &dyn Fn() -> CommandResults) -> Result<CommandResults> {
        self.job.workspace.track_setup(setup)
    }

    fn take_snapshot(&mut self, result: &JobResult) -> Result<SnapshotStatus> {
        let is_finished = matches!(result.status, JobStatus::Done | JobStatus::NeedsHuman);
        let snapshot = self.job.workspace.take_snapshot(is_finished).context("cannot take the snapshot")?;
        // A snapshot whose holds are not reported must not be retained, because it would be committed and pushed.
        let snapshot = self.snapshot.insert(self.job.workspace.check_content(snapshot, &self.content_rules)?);
        snapshot.messages.splice(..0, self.earlier_messages.clone());
        Ok(SnapshotStatus {
            backup_notes: snapshot.backup_notes.clone(),
            is_empty: !snapshot.has_work && self.job.heads.head.is_none(),
            unresolved_conflicts: snapshot.unresolved_conflicts.clone(),
            holds: snapshot.holds.clone(),
            ignored_new_paths: snapshot.ignored_new_paths.clone(),
        })
    }

    fn save_checkpoint(&self, result: &JobResult) -> Result<()> {
        let result = JobResult { status: JobStatus::Interrupted, ..result.clone() };
        let commit = |snapshot| {
            commit_snapshot(self.job, snapshot, &result, &self.prepared.conventions)
                .context("cannot commit the snapshot")
        };
        self.snapshot.as_ref().map_or(Ok(()), commit)
    }

    fn remove_modified_packages(&self) -> Result<bool> {
        self.job.workspace.remove_modified_packages()
    }

    fn resume_after_gates(&mut self) -> Result<()> {
        let snapshot = self.snapshot.as_ref().context("the gates ran without a snapshot")?;
        self.job.workspace.resume_job(snapshot)?;
        // If the next snapshot fails, committing this one again would discard the retry's changes.
        self.earlier_messages = self.snapshot.take().map(|snapshot| snapshot.messages).unwrap_or_default();
        Ok(())
    }
}
