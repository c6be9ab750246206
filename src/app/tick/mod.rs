//! One tick, in two steps, so that the caller can show the verdict before the jobs start.

mod host_notice;
mod mergeability;
mod orders;
mod records;

use std::path::PathBuf;

use anyhow::Result;
use tracing::{info, warn};

use super::{
    GlobalOptions, bad_config, finish, github_actions,
    repo_context::{RepoContext, no_repository_error},
    stop,
};
use crate::{
    context::AppContext,
    domain::{
        issues::{
            planner::{ItemStatus, StopCode, StopReason, TickVerdict},
            state::HistoryEntry,
        },
        model::TimeZone,
    },
    overnight,
    scheduler::trust,
    storage::disk,
    tick::{Overview, ResultSource, TickDecision, TickMode},
};

pub struct TickOptions {
    pub mode: TickMode,
    /// With [`TickMode::ReserveOnly`]: write the orders here for another machine, and not to `LOOP_HOME`.
    pub order_directory: Option<PathBuf>,
    /// The workflow downloads the artifacts of earlier workflow runs.
    pub can_download_artifacts: bool,
    /// Disable the GitHub Actions workflow if the loop is no longer armed, or has had a bad configuration for a day.
    pub disable_workflow: bool,
    /// Fail unless the configuration matches that of this ref or of the default branch.
    pub trusted_ref: Option<String>,
}

/// A tick whose leases are reserved, and whose effects and jobs are still to be executed.
#[must_use]
pub struct DecidedTick {
    pub verdict: TickVerdict,
    pub timezone: TimeZone,
    /// `None` if there is no GitHub repository.
    pub repo_context: Option<RepoContext>,
    /// `None` if the tick stopped before it had a plan.
    pub decision: Option<TickDecision>,
    options: TickOptions,
}

/// Continues due overnight runs, then plans the tick and reserves its leases. A GitHub failure is a verdict, not an
/// error.
pub fn decide_tick(global: &GlobalOptions, options: TickOptions) -> Result<DecidedTick> {
    let may_disable_workflow = options.disable_workflow;
    load_and_decide(global, options).inspect_err(|error| {
        if may_disable_workflow {
            bad_config::disable_workflow_if_misconfigured(global, error);
        }
    })
}

fn load_and_decide(global: &GlobalOptions, options: TickOptions) -> Result<DecidedTick> {
    let context = global.load_context()?;
    let timezone = context.config.budget.timezone;
    if !matches!(options.mode, TickMode::DryRun(_)) {
        disk::trim_scheduler_logs(&context.home);
        wake_overnight_runs(&context);
    }
    if let Some(trusted_ref) = &options.trusted_ref {
        trust::check_trusted_config(&context, context.config_file.as_deref(), trusted_ref)?;
    }
    let Some(endpoint) = context.resolve_endpoint(global)? else {
        // A user with overnight runs but no GitHub repository also schedules ticks.
        if overnight::list_runs(&context.home, context.clock.now()).is_empty() {
            return Err(no_repository_error().into());
        }
        let message = "there is no GitHub repository here, so only overnight runs are served";
        let verdict = TickVerdict::Stop(StopReason::new(StopCode::NotArmed, message));
        return Ok(DecidedTick { verdict, timezone, repo_context: None, decision: None, options });
    };
    let mut repo_context = RepoContext::new(endpoint, context)?;
    repo_context.host.can_download_artifacts = options.can_download_artifacts;
    let is_dry_run = matches!(options.mode, TickMode::DryRun(_));
    let stop_result = if is_dry_run { Ok(()) } else { stop::apply_pending_stops(&repo_context) };
    let (verdict, decision) = match stop_result.and_then(|()| repo_context.decide(options.mode)) {
        Ok(mut decision) => {
            if options.order_directory.is_none() {
                convert_deadlines_to_local_clock(&repo_context, &mut decision);
            }
            if options.mode == TickMode::ReserveOnly {
                let directory = options.order_directory.as_deref();
                orders::write_orders(&repo_context, &decision, directory)
                    .inspect_err(|_| orders::withdraw_orders(&repo_context, &mut decision, directory))?;
            }
            // With a job to start, the verdict does not wait for a merge, which the log then reports.
            if !matches!(options.mode, TickMode::DryRun(_))
                && decision.orders.is_empty()
                && !decision.plan.maintenance_actions.is_empty()
            {
                let result = repo_context.with_rate_limit(|tick| {
                    tick.apply_maintenance(&mut decision);
                    Ok(())
                });
                result.unwrap_or_else(|error| warn!("{error}"));
            }
            (decision.plan.verdict.clone(), Some(decision))
        }
        Err(error) => (TickVerdict::Stop(error.into()), None),
    };
    Ok(DecidedTick { verdict, timezone, repo_context: Some(repo_context), decision, options })
}

impl DecidedTick {
    pub fn item_statuses(&self) -> &[ItemStatus] {
        self.decision.as_ref().map_or(&[], |decision| &decision.plan.item_statuses)
    }

    pub fn build_overview(&self) -> Option<Overview> {
        Some(self.repo_context.as_ref()?.tick().build_overview(self.decision.as_ref()?))
    }

    /// Refunds the reservations of a tick that cannot report its verdict. It must not be executed afterwards.
    pub fn withdraw_orders(&mut self) {
        if let (Some(repo_context), Some(decision)) = (&self.repo_context, &mut self.decision)
            && !decision.orders.is_empty()
        {
            orders::withdraw_orders(repo_context, decision, self.options.order_directory.as_deref());
        }
    }

    /// Executes the effects and jobs that the mode permits. Returns false if the verdict is a failure, or if a job
    /// could not be settled.
    pub fn execute(self, on_job_settled: impl FnMut(&HistoryEntry)) -> Result<bool> {
        let Self { verdict, repo_context: Some(repo_context), decision, options, .. } = self else { return Ok(true) };
        let mut is_success = verdict.stop_reason().is_none_or(|stop| !stop.code.is_failure());
        match (options.mode, decision) {
            (TickMode::DryRun(_), _) => {}
            (_, None) => records::record_tick(&repo_context, &verdict, None),
            (mode, Some(decision)) => is_success &= execute_decision(&repo_context, decision, mode, on_job_settled)?,
        }
        if options.disable_workflow {
            github_actions::disable_workflow_if_finished(&repo_context, &verdict);
        }
        Ok(is_success)
    }
}

pub fn wake_overnight_runs(context: &AppContext) {
    for (run, start_result) in overnight::wake_due_runs(&context.home, context.clock.now()) {
        match start_result {
            Ok(()) => info!("continuing overnight run {}", run.state.id),
            Err(error) => warn!("overnight run {} cannot continue: {error:#}", run.state.id),
        }
    }
}

/// Lease deadlines use GitHub's clock, and jobs use the local clock.
fn convert_deadlines_to_local_clock(repo_context: &RepoContext, decision: &mut TickDecision) {
    let clock_skew = repo_context.context.clock.now() - repo_context.tick().context().now;
    decision.orders.iter_mut().for_each(|order| order.deadline += clock_skew);
}

/// Returns true if every job was settled.
fn execute_decision(
    repo_context: &RepoContext,
    mut decision: TickDecision,
    mode: TickMode,
    on_job_settled: impl FnMut(&HistoryEntry),
) -> Result<bool> {
    repo_context.host.stop_jobs(decision.plan.state.list_stopped_leases().map(|lease| &lease.id));
    let result = repo_context.with_rate_limit(|tick| {
        tick.apply_decision(&mut decision);
        mergeability::request_unknown_mergeability(repo_context, &decision.unknown_mergeability_prs);
        Ok(())
    });
    result.unwrap_or_else(|error| warn!("{error}"));
    let overview = repo_context.cache_overview(&decision);
    records::record_tick(repo_context, &decision.plan.verdict, Some(&overview));
    let has_jobs = mode == TickMode::Execute && !decision.orders.is_empty();
    let is_settled = !has_jobs || run_and_settle_jobs(repo_context, &decision, on_job_settled)?;
    repo_context
        .host
        .create_job_runner()
        .prune_workspaces(&|issue| overview.item_statuses.iter().any(|item| item.issue == issue));
    Ok(is_settled)
}

/// Returns true if every job was settled.
fn run_and_settle_jobs(
    repo_context: &RepoContext,
    decision: &TickDecision,
    mut on_job_settled: impl FnMut(&HistoryEntry),
) -> Result<bool> {
    let (token, tick) = (repo_context.github.get_token()?, repo_context.tick());
    let mut is_settled = true;
    repo_context.host.run_jobs(
        &decision.orders,
        &decision.repo_metadata().url,
        Some(&token),
        Some(&tick),
        |order, _| match finish::settle_lease(repo_context, &order.lease, order.issue, ResultSource::Artifact) {
            Ok(history_entry) => history_entry.iter().for_each(&mut on_job_settled),
            Err(error) => {
                warn!("the job on #{} is retained locally, for the next tick to finish: {error}", order.issue);
                is_settled = false;
            }
        },
    )?;
    Ok(is_settled)
}
