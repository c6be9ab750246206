//! The `loop work` stage of a job: locks the workspace, executes the order and writes the artifact.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::TimeDelta;
use secrecy::SecretString;

use super::{
    IssueJobRunner, JobArtifact,
    artifact::LFS_DIRECTORY,
    attachments::write_attachments,
    change, get_branches, plan,
    redaction::{redact_for_publication, redact_gate_output, sanitize_path_lists},
    review,
};
use crate::{
    agent::JobLog,
    context::AppContext,
    domain::model::{
        Action, Time,
        job::{JobOrder, JobResult, JobStatus},
    },
    git::{BranchHeads, IssueWorkspace, Remote, RemoteErrorKind},
    job::{self, JobSpec},
    os::log_error::LogError,
    process::{self, CancellationToken, reaper},
};

/// Time reserved before the deadline for stopping the agent and committing its changes.
const SHUTDOWN_MARGIN: TimeDelta = TimeDelta::seconds(30);
/// After system sleep, an earlier job needs time to detect its deadline and commit its changes.
const WORKSPACE_LOCK_TIMEOUT: Duration = Duration::from_secs(20);

/// An order whose workspace is locked and whose commits are fetched.
pub(super) struct IssueJob<'a> {
    pub context: &'a AppContext,
    pub order: &'a JobOrder,
    pub workspace: &'a IssueWorkspace,
    pub heads: &'a BranchHeads,
    pub remote: Remote<'a>,
    /// Has no step enabled.
    pub spec: JobSpec<'a>,
    pub cancellation: &'a CancellationToken,
}

impl IssueJob<'_> {
    /// Checks out submodules and LFS files, and logs those that are unavailable.
    pub fn check_out_external_content(&self) -> Result<()> {
        let warnings = self.workspace.check_out_external_content(self.remote, self.heads)?;
        warnings.iter().for_each(|warning| self.spec.log.write_message(warning));
        Ok(())
    }
}

pub(super) fn run_order(
    runner: &IssueJobRunner,
    order: &JobOrder,
    token: Option<&SecretString>,
    cancellation: &CancellationToken,
) -> JobResult {
    // `_lock` is held until the manifest is written.
    let (directory, outcome, _lock) = match runner.lock_workspace(order.issue, WORKSPACE_LOCK_TIMEOUT, cancellation) {
        Ok(lock) => (runner.artifact_path(order.issue), run_with_lock(runner, order, token, cancellation), Some(lock)),
        // The issue's artifact directory belongs to the job that holds the lock.
        Err(error) => (runner.unstarted_artifact_path(order.issue), Err(error), None),
    };
    let mut result = outcome.unwrap_or_else(|error| build_failed_start(&error, &JobLog::null(), cancellation));
    result.summary = redact_for_publication(&runner.context, result.summary.trim_end());
    result.report.sanitize(&|text| redact_for_publication(&runner.context, text));
    redact_gate_output(&runner.context, &mut result.gates);
    sanitize_path_lists(&mut result, &|text| redact_for_publication(&runner.context, text));
    if let Err(error) = JobArtifact::write_manifest(&directory, order, &result) {
        result.summary += &redact_for_publication(&runner.context, &format!("\n\n{error:#}"));
    }
    result
}

fn run_with_lock(
    runner: &IssueJobRunner,
    order: &JobOrder,
    token: Option<&SecretString>,
    cancellation: &CancellationToken,
) -> Result<JobResult> {
    let bundle_path = JobArtifact::reset_directory(&runner.artifact_path(order.issue))?;
    let (context, label) = (&runner.context, format!("{} #{}", order.action, order.issue));
    let log = runner.log_store(order.issue).create_log(&label, &context.redactor)?;
    log.write_message(&format!("{label} on {}, {}", order.branch, context.clock.now()));
    let workspace = match order.action {
        // A separate directory, so that a read-only job neither reads nor modifies unpushed work.
        action if action.is_read_only() && runner.workspace(order.issue).has_unpublished_work() => {
            IssueWorkspace::new(&runner.object_cache, runner.issue_directory(order.issue).join("review"))
        }
        // The gates of a review must not depend on the agent's ignored files.
        action if action.is_read_only() => {
            let workspace = runner.claim_workspace(order.issue)?;
            workspace.mark_for_cleaning().map(|()| workspace)?
        }
        _ => runner.claim_workspace(order.issue)?,
    };
    let _objects_lock = runner.object_cache.lock_objects()?;
    let execute = || fetch_and_execute(runner, order, &workspace, token, &log, cancellation);
    let outcome = execute().or_else(|error| {
        let may_be_damage = RemoteErrorKind::from_error(&error) != Some(RemoteErrorKind::Transient)
            && !process::is_cancelled(cancellation);
        if !may_be_damage || !runner.repair_object_cache(order, token) {
            return Err(error);
        }
        log.write_message(&format!("repaired the object cache after: {error:#}"));
        execute()
    });
    let mut result = match outcome {
        Ok(result) => result,
        Err(error) => return Ok(build_failed_start(&error, &log, cancellation)),
    };
    match workspace.write_bundle(&bundle_path, &bundle_path.with_file_name(LFS_DIRECTORY)) {
        // The commit is an earlier job's if this one did not replace it.
        Ok(holds) if result.holds.is_empty() => result.holds = holds,
        Ok(_) => {}
        Err(error) => job::record_error(&mut result, &error, &log, cancellation),
    }
    Ok(result)
}

/// Returns an error only if no agent has started.
fn fetch_and_execute(
    runner: &IssueJobRunner,
    order: &JobOrder,
    workspace: &IssueWorkspace,
    token: Option<&SecretString>,
    log: &JobLog,
    cancellation: &CancellationToken,
) -> Result<JobResult> {
    let mut context = runner.context.with_profile(&order.profile)?;
    let attachment_directory = write_attachments(&runner.issue_directory(order.issue), &order.attachments)?;
    context.sandbox_scope.attachment_directory = Some(attachment_directory.path().to_owned());
    let context = &context;
    let _sleep_inhibitor = process::inhibit_sleep(&context.variables);
    let variables = [
        ("LOOP_ACTION", order.action.to_string()),
        ("LOOP_ISSUE", order.issue.to_string()),
        ("LOOP_PR", order.pr.map(|pr| pr.to_string()).unwrap_or_default()),
        ("LOOP_BASE", order.base.clone()),
        ("LOOP_ATTACHMENTS", attachment_directory.path().display().to_string()),
    ];
    let spec = JobSpec::new(compute_deadline(context, order), log, &variables);
    ensure!(reaper::wait_for_reapers(workspace.path()), "an earlier job is still using this issue's workspace");
    let expected_heads = order.base_head.clone().map(|base| BranchHeads { head: order.head.clone(), base });
    let remote = Remote { url: &runner.remote_url, token };
    let heads = runner
        .object_cache
        .ensure_fetched(remote, get_branches(order), expected_heads)
        .context("cannot fetch the repository")?;
    if spec.deadline <= context.clock.now() {
        return Ok(JobResult::without_agent(JobStatus::Interrupted, "The lease expired before the job started."));
    }
    workspace.repair_progress(get_branches(order), &heads).context("cannot rebuild progress.json")?;
    workspace.clean_if_marked(get_branches(order), &heads, &order.author).context("cannot clean the workspace")?;
    let is_warm = workspace.path().is_dir();
    let job = IssueJob { context, order, workspace, heads: &heads, remote, spec, cancellation };
    let execute = || match order.action {
        Action::Review => review::run_review(&job),
        Action::Plan => plan::run_plan(&job),
        _ => change::run_change(&job),
    };
    let result = execute()?;
    let has_setup_failed = result.status == JobStatus::SetupFailed && result.failed_setup_command.is_some();
    if has_setup_failed && is_warm && workspace.remove_build_output().or_log("remove the build output") == Some(true) {
        log.write_message("trying agent.setup again, without the output of earlier jobs");
        return execute();
    }
    Ok(result)
}

fn build_failed_start(error: &anyhow::Error, log: &JobLog, cancellation: &CancellationToken) -> JobResult {
    let mut result = JobResult::without_agent(JobStatus::SetupFailed, "");
    job::record_error(&mut result, error, log, cancellation);
    result
}

fn compute_deadline(context: &AppContext, order: &JobOrder) -> Time {
    let now = context.clock.now();
    let margin = SHUTDOWN_MARGIN.min((order.deadline - now) / 10);
    // One second is added because the clock truncates to whole seconds.
    (now + context.config.agent.timeout.to_time_delta() + TimeDelta::seconds(1)).min(order.deadline - margin)
}
