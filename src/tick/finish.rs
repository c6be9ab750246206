//! Finishes a job: pushes, opens the pull request, settles the cost and releases the lease. Each step is idempotent.

use tracing::warn;

use super::{
    LeaseStore, Publisher, TickError,
    effects::EffectExecutor,
    order::resolve_author,
    pull_request::{self, PublishedJob, to_wrapped_code_block},
    replies,
    state_store::{StateStore, VersionedState},
};
use crate::{
    domain::{
        issues::{
            plan_comment,
            state::{HistoryEntry, Lease, PullRequestStatus, PushStatus, RepoState, RetriableFailure, Settlement},
        },
        model::{
            Action, LeaseId, Usd, hold,
            job::{JobResult, JobStatus, PushResult},
        },
        text,
    },
    os::log_error::LogError,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ResultSource {
    /// Use the job artifact on this host. Without one, the job counts as unreported.
    Artifact,
    /// Use the job artifact, with the caller's overrides.
    Overridden { failed: bool, cost: Option<Usd> },
    /// The caller did the work, and published it.
    Caller { failed: bool, cost: Option<Usd> },
}

#[derive(Clone, Copy)]
pub(super) struct Finisher<'a> {
    pub store: StateStore<'a>,
    pub effects: EffectExecutor<'a>,
    pub leases: &'a dyn LeaseStore,
    pub publisher: &'a dyn Publisher,
}

impl Finisher<'_> {
    pub fn finish_job(&self, id: &LeaseId, source: ResultSource) -> Result<Option<HistoryEntry>, TickError> {
        let mut versioned_state = self.store.fetch()?;
        let Some(lease) = versioned_state.state.find_lease(id).cloned() else {
            let pending_push = versioned_state.state.find_pending_push(id).cloned();
            let result =
                pending_push.map_or(Ok(None), |pending| self.retry_push(&mut versioned_state, &pending, source));
            self.leases.release_lease(id);
            return result;
        };
        let publish_artifact = |failed: bool, cost: Option<Usd>| {
            let Some((title, mut job_result)) = self.publisher.load_job_result(&lease) else {
                return Ok(Settlement { cost, ..Settlement::unreported() });
            };
            job_result.cost = cost.or(job_result.cost);
            if failed && job_result.status == JobStatus::Done {
                job_result.status = JobStatus::Failed;
            }
            self.publish_job(&lease, &title, &job_result, &versioned_state)
        };
        let settlement = match source {
            ResultSource::Artifact => publish_artifact(false, None)?,
            ResultSource::Overridden { failed, cost } => publish_artifact(failed, cost)?,
            ResultSource::Caller { failed, cost } => Settlement {
                job_status: Some(if failed { JobStatus::Failed } else { JobStatus::Done }),
                cost,
                ..Settlement::default()
            },
        };
        self.store.ledger().settle(id, settlement.cost).or_log("settle the job in the ledger");
        let commit_message = format!("Finish {} of issue {}", lease.action, lease.issue);
        let entry =
            self.effects.update_state_and_deliver(&mut versioned_state, &commit_message, |state, context| {
                state.settle_lease(id, &settlement, context)
            })?;
        self.leases.release_lease(id);
        if settlement.retriable_failure == Some(RetriableFailure::Unreachable) {
            return Err(TickError::PushUnreachable { branch: lease.branch.clone() });
        }
        Ok(entry)
    }

    /// Stores the plan of a finished plan job as its summary, which the outbox posts.
    fn save_plan(&self, lease: &Lease, job_result: &JobResult, state: &RepoState) -> Settlement {
        let (description, report) = (job_result.get_description(), &job_result.report);
        let has_plan = !description.trim().is_empty() || !report.subtasks.is_empty();
        if has_plan {
            let may_split = state.items.get(&lease.issue).is_none_or(|issue_state| issue_state.may_split());
            let plan = plan_comment::format_plan(description, report, may_split, &self.store.config.budget);
            self.leases.save_summary(&lease.id, &plan);
        }
        Settlement {
            job_status: Some(job_result.status),
            cost: job_result.cost,
            push_status: PushStatus::Unchanged,
            has_plan,
            ..Settlement::default()
        }
    }

    pub(super) fn publish_job(
        &self,
        lease: &Lease,
        title: &str,
        job_result: &JobResult,
        versioned_state: &VersionedState,
    ) -> Result<Settlement, TickError> {
        if lease.action == Action::Plan && job_result.status == JobStatus::Done {
            return Ok(self.save_plan(lease, job_result, &versioned_state.state));
        }
        let repo_metadata = &versioned_state.repo_metadata;
        let mut read_error = None;
        let is_authorized = |state: &RepoState| {
            state.find_lease(&lease.id).is_some()
                || (state.find_pending_push(&lease.id).is_some() && state.arming.is_armed(self.store.context().now))
        };
        let mut may_push = || match self.store.fetch() {
            Ok(latest) => is_authorized(&latest.state).then_some(()).ok_or_else(|| "its lease has ended".to_owned()),
            Err(error) => Err(read_error.insert(error).to_string()),
        };
        let mut push = |lease: &Lease| -> Result<PushResult, TickError> {
            let (author, token) = (resolve_author(self.store.config, repo_metadata), self.store.github.get_token()?);
            Ok(self.publisher.push_job(lease, repo_metadata, author, &token, &mut may_push))
        };
        let lease = &mut lease.clone();
        let mut push_result = if lease.action.is_read_only() { PushResult::Unchanged } else { push(lease)? };
        if let PushResult::BaseMissing { .. } = push_result {
            lease.base = match &self.store.config.queue.base {
                Some(base) => base.to_string(),
                None => self.store.github.fetch_clone_info()?.default_branch,
            };
            push_result = push(lease)?;
        }
        // On a read error the artifact is retained, and the next tick on this host publishes it.
        read_error.map_or(Ok(()), Err)?;
        let mut summary_parts = vec![replies::save_thread_replies(self.leases, lease, job_result)];
        if let Some(gate) =
            job_result.gates.iter().find(|gate| !gate.passed && job_result.status == JobStatus::GatesFailed)
        {
            summary_parts.push(format!("Then {} (`agent.gates`) failed.", text::to_code_span(&gate.command)));
            summary_parts.push(to_wrapped_code_block(&gate.output_tail));
        }
        summary_parts.extend(pull_request::describe_ignored_paths(job_result));
        summary_parts.extend(pull_request::describe_report_problems(job_result));
        let retriable_failure = match push_result {
            PushResult::Refused { .. } | PushResult::BaseMissing { .. } => Some(RetriableFailure::Refused),
            PushResult::Unreachable { .. } => Some(RetriableFailure::Unreachable),
            _ => None,
        };
        let has_new_base = matches!(push_result, PushResult::PushedOnNewBase { .. });
        let push_status = match push_result {
            PushResult::Unchanged => PushStatus::Unchanged,
            PushResult::Pushed { head } | PushResult::PushedOnNewBase { head } => PushStatus::Pushed(head),
            PushResult::Deferred { reason }
            | PushResult::Refused { reason }
            | PushResult::BaseMissing { reason }
            | PushResult::Unreachable { reason } => {
                warn!("the work on #{} is retained locally, and was not pushed: {reason}", lease.issue);
                summary_parts.insert(0, to_wrapped_code_block(&reason));
                PushStatus::Deferred
            }
            PushResult::Held { holds } => {
                summary_parts.insert(0, to_wrapped_code_block(&hold::format_holds(&holds)));
                if hold::needs_user(&holds) { PushStatus::Protected } else { PushStatus::Deferred }
            }
        };
        if let (PushStatus::Deferred | PushStatus::Protected, Some(run_id)) = (&push_status, lease.workflow_run) {
            summary_parts.push(format!(
                "The work is among the artifacts of [its workflow run]({}/actions/runs/{run_id}).",
                repo_metadata.url
            ));
        }
        let has_branch = matches!(push_status, PushStatus::Pushed(_))
            || (push_status == PushStatus::Unchanged && lease.head.is_some());
        let published_job = PublishedJob {
            store: self.store,
            lease,
            result: job_result,
            push_status: &push_status,
            has_new_base,
            state: &versioned_state.state,
        };
        let (mut pr_status, has_revised_text) = match has_branch || lease.pr.is_some() {
            true => published_job.update_pull_request()?,
            false => (PullRequestStatus::None, false),
        };
        let is_done = job_result.status == JobStatus::Done;
        let lacks_pr = pr_status == PullRequestStatus::None && lease.pr.is_none();
        let is_unchanged = is_done && push_status == PushStatus::Unchanged;
        let is_issue_closed =
            lacks_pr && (has_branch || is_unchanged) && !self.store.github.is_issue_open(lease.issue)?;
        let has_user_intervened =
            is_unchanged && !lease.inputs.is_empty() && pull_request::has_user_intervened(self.store.github, lease)?;
        if is_done && lacks_pr && has_branch && !is_issue_closed {
            let rejection;
            (pr_status, rejection) = published_job.create_pull_request(title)?;
            if let Some(error) = rejection {
                summary_parts.insert(0, to_wrapped_code_block(&error.to_string()));
            }
        }
        self.leases.save_summary(&lease.id, summary_parts.join("\n\n").trim());
        Ok(Settlement {
            job_status: Some(job_result.status),
            cost: job_result.cost,
            push_status,
            retriable_failure,
            pr_status,
            is_issue_closed,
            has_user_intervened,
            has_revised_text,
            has_plan: false,
        })
    }
}
