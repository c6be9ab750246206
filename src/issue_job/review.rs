//! The council's review of a pull request's head.

use anyhow::{Context, Result};

use super::{get_branches, redaction::redact_gate_output, work::IssueJob};
use crate::{
    council::{self, ReviewerLauncher},
    domain::{
        council::verdict::ReviewStatus,
        model::job::{JobResult, JobStatus},
        text::template,
    },
    job::{self, JobSpec, UntrackedWorkspace},
};

/// Returns an error only if no reviewer has started.
pub(super) fn run_review(job: &IssueJob) -> Result<JobResult> {
    let IssueJob { context, order, workspace, heads, spec, cancellation, .. } = *job;
    // The verdict is recorded for `order.head`, so the branch must still be at that commit.
    if heads.head.is_none() || order.head.as_ref().is_some_and(|expected| expected != heads.start()) {
        return Ok(JobResult::without_agent(JobStatus::Interrupted, "The branch changed before the review began."));
    }
    let check_out = || {
        workspace.check_out(get_branches(order), heads, &order.author).and_then(|()| job.check_out_external_content())
    };
    check_out().context("cannot prepare the workspace")?;
    let mut gates = Vec::new();
    if !context.config.agent.gates.is_empty() {
        let gates_spec = JobSpec { runs_setup: true, runs_gates: true, ..spec };
        let result = job::run_job(context, &gates_spec, &mut UntrackedWorkspace(workspace.path()), cancellation);
        if !matches!(result.status, JobStatus::Done | JobStatus::GatesFailed) {
            return Ok(result);
        }
        gates = result.gates;
        redact_gate_output(context, &mut gates);
        // Discard changes made by the gates, so that reviewers see only the commit.
        check_out()?;
    }
    let comments = order.discussion.iter().map(|comment| comment.text.as_str());
    let objective = [order.title.as_str(), &order.body].into_iter().chain(comments).collect::<Vec<_>>().join("\n\n");
    let launcher = ReviewerLauncher { context, spec, work_directory: workspace.path(), cancellation };
    let review = council::review_pull_request(
        launcher,
        &objective,
        &workspace.find_merge_base(heads)?,
        &gates,
        order.cost_limit,
    );
    let status = match review.verdict.status {
        ReviewStatus::Unreviewed => review.early_exit.unwrap_or(JobStatus::Failed),
        review_status => JobStatus::Reviewed { passed: review_status == ReviewStatus::Met },
    };
    // Plain text, because `loop finish` quotes the job's summary.
    let report = template::render_built_in("review.txt", include_str!("review.txt"), &review.verdict);
    spec.log.write_message(report.trim_end());
    Ok(JobResult { cost: review.cost, gates, ..JobResult::without_agent(status, report) })
}
