//! Runs the jobs that a reserve-only tick dispatched. This needs no GitHub API access.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use secrecy::SecretString;

use super::{
    GlobalOptions,
    repo_context::{RepoContext, open_local_host},
};
use crate::{
    context::AppContext,
    domain::{
        budget::Refusal,
        credentials::GITHUB_TOKEN_VARS,
        model::{
            ItemNumber, UserError,
            job::{JobOrder, JobResult},
        },
    },
    issue_job,
    os::log_error::LogError,
    storage::leases::JobOrderFile,
    tick::LocalHost,
};

/// A job whose order was written on another machine, and where to copy its outputs.
pub struct RemoteJobOptions {
    pub order_file: PathBuf,
    pub artifact_directory: Option<PathBuf>,
    pub log_file: Option<PathBuf>,
    pub previous_artifact_directory: Option<PathBuf>,
}

/// Runs the unexpired jobs that are stored on this machine: all of them, or those of the item `number`.
pub fn run_stored_jobs(
    global: &GlobalOptions,
    number: Option<ItemNumber>,
    on_job_finished: impl FnMut(&JobOrder, JobResult),
) -> Result<()> {
    let context = global.load_context()?;
    let host = open_local_host(&context, global)?;
    let is_selected = |JobOrderFile { order, .. }: &JobOrderFile| {
        let matches_number =
            |number: ItemNumber| number == order.issue.into() || order.pr.is_some_and(|pr| number == pr.into());
        number.is_none_or(matches_number) && context.clock.now() < order.deadline
    };
    let order_files: Vec<_> = host.leases.read_orders()?.into_iter().filter(is_selected).collect();
    let repo_url = order_files.first().map(|order_file| order_file.url.clone()).ok_or_else(|| {
        UserError::new("there is no such order on this machine, or its lease has expired")
            .with_hint("`loop-tick --no-dispatch` leaves one for each job that it reserves")
    })?;
    let orders: Vec<_> = order_files.into_iter().map(|order_file| order_file.order).collect();
    lock_and_run_jobs(&context, &host, &orders, &repo_url, on_job_finished)
}

pub fn run_remote_job(
    global: &GlobalOptions,
    options: RemoteJobOptions,
    on_job_finished: impl FnMut(&JobOrder, JobResult),
) -> Result<()> {
    let context = global.load_context()?;
    let JobOrderFile { repo, url, order, .. } = JobOrderFile::read(&options.order_file)?;
    let host = LocalHost::new(context.clone(), repo);
    if let Some(directory) = options.previous_artifact_directory.filter(|directory| directory.exists())
        && let Err(error) = host.create_connected_job_runner(&url).import_artifact(
            &order,
            &directory,
            find_fetch_token(&context).as_ref(),
        )
    {
        tracing::warn!("the job starts without the work in {}: {error:#}", directory.display());
    }
    if let Err(error) = lock_and_run_jobs(&context, &host, std::slice::from_ref(&order), &url, on_job_finished) {
        // Without an artifact, a job that a `[machine]` limit refused would cost an attempt and its reservation.
        let artifact_directory = options.artifact_directory.filter(|_| error.is::<Refusal>());
        artifact_directory.map_or(Ok(()), |directory| issue_job::export_setup_failure(&order, &directory))?;
        return Err(error);
    }
    let job_runner = host.create_job_runner();
    if let Some(directory) = &options.artifact_directory {
        job_runner
            .export_artifact(&order, directory)
            .with_context(|| format!("cannot write {}", directory.display()))?;
    }
    if let Some((log_path, destination)) = job_runner.find_latest_log(order.issue).zip(options.log_file) {
        fs::copy(log_path, &destination).with_context(|| format!("cannot write {}", destination.display()))?;
    }
    Ok(())
}

/// Writes an artifact that reports that this machine's setup failed, without running the job of `order_file`.
pub fn report_setup_failure(order_file: &Path, artifact_directory: &Path) -> Result<()> {
    issue_job::export_setup_failure(&JobOrderFile::read(order_file)?.order, artifact_directory)
}

fn lock_and_run_jobs(
    context: &AppContext,
    host: &LocalHost,
    orders: &[JobOrder],
    repo_url: &str,
    on_job_finished: impl FnMut(&JobOrder, JobResult),
) -> Result<()> {
    for order in orders {
        ensure!(host.leases.try_lock(&order.lease)?, "another process is working on #{}", order.issue);
    }
    let token = find_fetch_token(context);
    let repo_context = connect_to_repository(context, host).or_log("connect to GitHub to poll for stop requests");
    let tick = repo_context.as_ref().map(RepoContext::tick);
    let mut held_orders = orders.to_vec();
    let result = host
        .hold_reservations(&mut held_orders)
        .and_then(|()| host.run_jobs(&held_orders, repo_url, token.as_ref(), tick.as_ref(), on_job_finished));
    orders.iter().for_each(|order| host.leases.release(&order.lease));
    result
}

/// Fails on a machine without credentials, where only a local command or a signal stops a job.
fn connect_to_repository(context: &AppContext, host: &LocalHost) -> Result<RepoContext> {
    let options = GlobalOptions { repo: Some(host.repo.clone()), ..GlobalOptions::default() };
    RepoContext::new(context.resolve_endpoint(&options)?.context("no GitHub endpoint")?, context.clone())
}

/// The token is only used to fetch a private repository. It is never passed to the agent.
fn find_fetch_token(context: &AppContext) -> Option<SecretString> {
    GITHUB_TOKEN_VARS.into_iter().find_map(|name| context.variables.get(name)).map(SecretString::from)
}
