//! Fetches a snapshot, plans and reserves. After a write conflict, it starts again with a new snapshot.

use tracing::{info, warn};

use super::{
    LeaseStore, Publisher, ResultSource, TickError, TickMode, attachments, control,
    finish::Finisher,
    format_verdict_lines, initialize, order, planning,
    state_store::{MAX_CAS_ATTEMPTS, StateStore, VersionedState},
};
use crate::{
    domain::{
        budget::MachineUsage,
        issues::{
            outbox::Claim,
            planner::{AgentAvailability, HostAvailability, PlannerInput, TickPlan, TickVerdict},
            state::RepoState,
        },
        model::{
            PrNumber,
            job::JobOrder,
            repo_snapshot::{IssueRef, Mergeability},
        },
    },
    github::{RepoMetadata, SnapshotResponse},
    os::log_error::LogError,
};

#[derive(Debug)]
pub struct TickDecision {
    pub plan: TickPlan,
    /// One per dispatch. Empty in a dry run.
    pub orders: Vec<JobOrder>,
    /// Pull requests whose mergeability GitHub has not computed yet.
    pub unknown_mergeability_prs: Vec<PrNumber>,
    /// Before the reservations of `orders`.
    pub(super) machine_usage: MachineUsage,
    pub(super) versioned_state: VersionedState,
    pub(super) claims: Vec<Claim>,
}

impl TickDecision {
    /// The last state known to be committed.
    pub fn state(&self) -> &RepoState {
        &self.versioned_state.state
    }

    pub fn repo_metadata(&self) -> &RepoMetadata {
        &self.versioned_state.repo_metadata
    }
}

pub(super) struct Decider<'a> {
    pub store: StateStore<'a>,
    pub finisher: Finisher<'a>,
    pub leases: &'a dyn LeaseStore,
    pub publisher: &'a dyn Publisher,
}

impl Decider<'_> {
    pub fn decide(&self, mode: TickMode, watched_refs: &[IssueRef]) -> Result<TickDecision, TickError> {
        self.plan_and_commit(mode, watched_refs).inspect_err(|error| {
            let is_queue_unreadable =
                matches!(error, TickError::GitHub(source) if source.is_skippable([]) && source.status() != Some(401));
            if is_queue_unreadable && !matches!(mode, TickMode::DryRun(_)) {
                self.deliver_notices_without_queue().or_log("deliver the notices without the queue");
            }
        })
    }

    /// Delivers the deadline's notices, and any others that are due. They depend only on the state.
    fn deliver_notices_without_queue(&self) -> Result<(), TickError> {
        let mut versioned_state = self.store.fetch()?;
        let (mut next_state, context) = (versioned_state.state.clone(), self.store.context());
        next_state.enqueue_expiry_notices(context);
        next_state.outbox.claim_due_entries(&versioned_state.repo_metadata.login, context);
        if next_state == versioned_state.state {
            return Ok(());
        }
        let effects = self.finisher.effects;
        effects.update_state_and_deliver(
            &mut versioned_state,
            "Send the due notices",
            RepoState::enqueue_expiry_notices,
        )
    }

    fn plan_and_commit(&self, mode: TickMode, watched_refs: &[IssueRef]) -> Result<TickDecision, TickError> {
        let StateStore { github, config, host } = self.store;
        let is_dry_run = matches!(mode, TickMode::DryRun(_));
        let unchecked_accounts = config.agent.list_accounts().filter(|_| mode != TickMode::Execute);
        let mut agent_availability =
            unchecked_accounts.map(|account| (account, AgentAvailability::Available)).collect();
        let (mut has_checked_leases, mut has_published_settlements) = (false, false);
        for attempt in 0..MAX_CAS_ATTEMPTS {
            let SnapshotResponse { state: state_response, snapshot: repo_snapshot, item_states, item_error } =
                github.fetch_snapshot(config, watched_refs)?;
            let mut versioned_state = initialize::load_or_import_state(self.store, state_response, is_dry_run)?;
            if !is_dry_run && attempt == 0 && self.finish_orphaned_jobs(&versioned_state) {
                continue;
            }
            if !is_dry_run
                && !std::mem::replace(&mut has_checked_leases, true)
                && self.finisher.refund_abandoned_leases(&versioned_state)
            {
                continue;
            }
            if !is_dry_run
                && !std::mem::replace(&mut has_published_settlements, true)
                && self.store.try_publish_settlements(&mut versioned_state)
            {
                continue;
            }
            let mut input = PlannerInput::from_snapshot(repo_snapshot);
            input.item_states = item_states;
            input.host_availability = (mode != TickMode::Execute).then_some(HostAvailability::Available);
            self.store.add_machine_usage(&versioned_state.state, &mut input, mode);
            input.agent_availability = agent_availability;
            input.unpublished_issues = self.publisher.list_unpublished_issues();
            self.finisher.add_unpushed_work(&versioned_state.state, &mut input);
            planning::add_usage_brakes(self.store, &mut input, mode, self.store.context().now);
            input.focus = if let TickMode::DryRun(focus) = mode { focus } else { None };
            (input.nonce, input.workflow_run) = (host.generate_random_id(), host.workflow_run_id());
            input.viewer = versioned_state.repo_metadata.viewer();
            let (plan, fetch_error) = planning::run_planner(self.store, &mut versioned_state.state, &mut input, mode)?;
            let pull_requests =
                input.repo_snapshot.branches.iter().filter_map(|branch| branch.open_pull_request.as_ref());
            let unknown_mergeability_prs = pull_requests
                .filter(|pull_request| pull_request.mergeability == Mergeability::Unknown)
                .map(|pull_request| pull_request.number)
                .collect();
            let mut decision = TickDecision {
                plan,
                orders: Vec::new(),
                unknown_mergeability_prs,
                machine_usage: input.machine_usage,
                versioned_state,
                claims: Vec::new(),
            };
            if let (Some(error), TickVerdict::Stop(stop)) = (fetch_error.or(item_error), &mut decision.plan.verdict)
                && stop.code.is_caused_by_queue()
            {
                *stop = TickError::from(error).into();
            }
            if is_dry_run || self.commit_plan(&mut decision, mode, attempt + 1 == MAX_CAS_ATTEMPTS)? {
                return Ok(decision);
            }
            agent_availability = input.agent_availability;
        }
        Err(TickError::Contention)
    }

    /// Finishes jobs whose process on this host has died. Returns true if there were any.
    fn finish_orphaned_jobs(&self, versioned_state: &VersionedState) -> bool {
        self.store.host.mark_legacy_state_imported();
        let orphaned_leases =
            versioned_state.state.leases.iter().filter(|lease| self.leases.recover_orphaned_lease(&lease.id));
        let finished = orphaned_leases.map(|lease| {
            info!("finishing the job on #{}, which an earlier process left open", lease.issue);
            self.finisher.finish_job(&lease.id, ResultSource::Artifact).inspect_err(|error| warn!("{error}"))
        });
        finished.count() > 0
    }

    /// Commits the plan with its leases and claims. Returns false if a write conflict requires replanning.
    fn commit_plan(
        &self,
        decision: &mut TickDecision,
        mode: TickMode,
        is_last_attempt: bool,
    ) -> Result<bool, TickError> {
        let TickDecision { plan, versioned_state, .. } = decision;
        let author = order::resolve_author(self.store.config, &versioned_state.repo_metadata);
        let dispatches = plan.verdict.dispatches();
        let mut orders: Vec<_> = dispatches
            .iter()
            .map(|dispatch| {
                order::build_order(self.store.github, dispatch, author.clone(), &versioned_state.repo_metadata.login)
            })
            .collect::<Result<_, _>>()?;
        let mut next_state = plan.state.clone();
        let claims = next_state.outbox.claim_due_entries(&versioned_state.repo_metadata.login, self.store.context());
        if next_state == versioned_state.state {
            return Ok(true);
        }
        let newly_stopped_leases: Vec<_> = plan
            .state
            .list_stopped_leases()
            .filter(|lease| versioned_state.state.may_job_continue(&lease.id))
            .collect();
        if !self.store.reserve_orders(&orders, mode)? {
            return Ok(false);
        }
        // Lock before committing, so that a crash at any point leaves a detectable orphaned lease.
        let locked_orders = if mode == TickMode::Execute { &orders[..] } else { &[] };
        locked_orders.iter().for_each(|order| self.leases.lock_lease(&order.lease));
        let commit_result =
            self.store.commit(versioned_state, next_state, &format_verdict_lines(&plan.verdict).join(", "));
        if !matches!(commit_result, Ok(true)) {
            self.store.cancel_orders(&orders);
        }
        match commit_result {
            Ok(true) => {
                control::cancel_stopped_workflow_runs(self.store, newly_stopped_leases);
                // After the commit, so that a slow download neither causes a write conflict nor is repeated after one.
                for order in &mut orders {
                    let repository_url = &versioned_state.repo_metadata.url;
                    order.attachments = attachments::download_attachments(self.store.github, order, repository_url);
                }
                (decision.orders, decision.claims) = (orders, claims);
            }
            Ok(false) if !orders.is_empty() || !is_last_attempt => {
                locked_orders.iter().for_each(|order| self.leases.release_lease(&order.lease));
                return Ok(false);
            }
            Err(error) if !orders.is_empty() => return Err(error),
            // A failed write that would have started no job does not change the verdict.
            commit_result => {
                plan.maintenance_actions.clear();
                warn!("{}", commit_result.err().unwrap_or(TickError::Contention));
            }
        }
        Ok(true)
    }
}
