//! The planner: `(state, input, context) -> TickPlan`, with one file per rule. Limits are checked before the verdict is
//! chosen.
//!
//! Expensive data is fetched lazily: the planner returns a [`DataRequest`], and is called again with the result.

mod accounts;
mod base_branch;
mod base_failures;
mod blockers;
mod checks;
mod closed_issues;
mod closed_pull_requests;
mod commands;
mod discussion;
mod events;
mod feedback;
mod input;
mod label_screening;
mod limits;
mod maintenance;
mod merge_queue;
mod pending_pushes;
mod plans;
mod prompt_budget;
mod prompt_context;
mod pull_request;
mod queue;
mod readiness;
mod repeats;
mod spending;
mod sub_issues;
mod trust;
mod user_commands;
mod verdict;
mod waits;
mod work_item;

pub(super) use events::compute_fingerprint;
pub use input::{AgentAvailability, DataRequest, HostAvailability, PlannerInput};
pub use maintenance::MaintenanceAction;
pub use plans::read_approved_plan;
pub use sub_issues::attribute_labels_to_approver;
pub use user_commands::{retry_item, stop_item};
pub use verdict::{Dispatch, ItemStatus, QueueStatus, StopCode, StopReason, TickPlan, TickVerdict};
use work_item::{NextStep, WorkItem};

use crate::domain::{
    issues::state::{CheckAssessment, Escalation, EscalationReason, IssueState, Lease, RepoState, TickContext},
    model::{
        Action, IssueNumber, ItemNumber, LeaseId,
        repo_snapshot::{IssueRef, ItemDetails, NEEDS_HUMAN, PullRequest},
        time,
    },
};

/// `state` must already be advanced to `context.now`.
pub fn create_plan(state: &RepoState, input: &PlannerInput, context: TickContext) -> Result<TickPlan, DataRequest> {
    let mut next_state = state.clone();
    next_state.enqueue_expiry_notices(context);
    let arming_stop = limits::check_armed(&next_state.arming, context);
    // A loop that is not armed reports its queue and delivers its notices, but discards all other state changes.
    let unarmed_state = arming_stop.is_some().then(|| next_state.clone());
    let work_items = work_item::collect_work_items(&input.repo_snapshot, state, context.config);
    let screening = label_screening::screen_issues(&mut next_state, &work_items, input, context.config)?;
    let mut planner = Planner {
        state: next_state,
        input,
        context,
        arming_stop,
        account_stop: None,
        screening,
        open_pr_counts: limits::OpenPrCounts::default(),
        dispatches: Vec::new(),
        maintenance_actions: Vec::new(),
        push_retries: Vec::new(),
        status_requests: Vec::new(),
    };
    input.require_item_states(&planner.collect_watched_refs(&work_items))?;
    let (item_statuses, verdict) = planner.plan_items(&work_items)?;
    label_screening::prune_rejections(&mut planner.state, &planner.screening.rejected);
    let watched_refs = planner.collect_watched_refs(&work_items);
    let Planner { state: next_state, maintenance_actions, push_retries, .. } = planner;
    let mut next_state = unarmed_state.unwrap_or(next_state);
    if next_state != *state {
        next_state.prune_items(
            |issue| work_items.binary_search_by_key(&issue, |work_item| work_item.number).is_ok(),
            context.now,
        );
    }
    Ok(TickPlan { verdict, item_statuses, maintenance_actions, push_retries, state: next_state, watched_refs })
}

struct Planner<'a> {
    state: RepoState,
    input: &'a PlannerInput,
    context: TickContext<'a>,
    arming_stop: Option<StopReason>,
    /// The first hold that kept a job from starting, while another account is free.
    account_stop: Option<StopReason>,
    screening: label_screening::ScreeningResult,
    open_pr_counts: limits::OpenPrCounts,
    dispatches: Vec<Dispatch>,
    maintenance_actions: Vec<MaintenanceAction>,
    push_retries: Vec<Lease>,
    /// The issue of each new `/loop status`, and the item that it was posted on.
    status_requests: Vec<(IssueNumber, ItemNumber)>,
}

impl Planner<'_> {
    /// Returns the relevant items that are not in the snapshot: blockers, missing pull requests, and the unqueued
    /// issues of open pull requests.
    fn collect_watched_refs(&self, work_items: &[WorkItem]) -> Vec<IssueRef> {
        let missing_prs = work_items
            .iter()
            .filter_map(|work_item| closed_pull_requests::find_missing_pr(work_item, self.get_issue_state(work_item)));
        let blockers =
            work_items.iter().flat_map(|work_item| queue::cached_blockers(work_item, self.get_issue_state(work_item)));
        let mut watched_refs: Vec<_> = missing_prs.map(IssueRef::in_current_repo).chain(blockers.cloned()).collect();
        watched_refs.extend(work_items.iter().filter_map(closed_issues::find_unlisted_issue));
        watched_refs.retain(|reference| !self.input.is_listed(reference));
        watched_refs.sort();
        watched_refs.dedup();
        watched_refs
    }

    fn get_issue_state(&self, work_item: &WorkItem) -> &IssueState {
        static DEFAULT_ISSUE_STATE: std::sync::LazyLock<IssueState> = std::sync::LazyLock::new(IssueState::default);
        self.state.items.get(&work_item.number).unwrap_or(&DEFAULT_ISSUE_STATE)
    }

    fn plan_items(&mut self, work_items: &[WorkItem]) -> Result<(Vec<ItemStatus>, TickVerdict), DataRequest> {
        if self.arming_stop.is_none() {
            limits::record_exceeded_limits(&mut self.state, self.input, self.context);
        }
        let mut next_steps = Vec::with_capacity(work_items.len());
        for work_item in work_items {
            closed_pull_requests::record_pr_transition(&mut self.state, work_item, self.input, self.context);
            if let Some(pull_request) = work_item.pull_request {
                base_branch::record_base(&mut self.state, work_item, &pull_request.base, self.input);
            }
            closed_issues::announce_closure(&mut self.state, work_item, self.input, self.context);
            next_steps.push((
                work_item,
                self.select_next_step(work_item).map_err(|request| request.with_work_item(work_item))?,
            ));
        }
        if self.arming_stop.is_none() {
            self.push_retries = pending_pushes::plan_retries(&mut self.state, work_items, self.input, self.context.now);
        }
        self.open_pr_counts = limits::OpenPrCounts::count(work_items, &self.state, self.input);
        next_steps.sort_by_cached_key(|(work_item, next_step)| {
            next_step.sort_key(work_item, self.get_issue_state(work_item))
        });
        let mut item_statuses = Vec::with_capacity(next_steps.len());
        for (work_item, next_step) in next_steps {
            let action = next_step.action();
            let wait_cause = waits::begin_step(&mut self.state, work_item, &next_step);
            let outcome = match next_step {
                NextStep::Run(action, reason) => {
                    self.try_dispatch(work_item, action, reason).map_err(|request| request.with_work_item(work_item))?
                }
                NextStep::Maintenance(maintenance) => self.try_maintenance(work_item, maintenance)?,
                NextStep::Wait(cause, reason) => (waits::get_initial_status(cause), reason),
                NextStep::NoAction(status, reason) => (status, reason),
            };
            let (status, reason) =
                waits::track_wait(&mut self.state, work_item, wait_cause, outcome, self.input, self.context);
            for (issue, item_number) in self.status_requests.extract_if(.., |(issue, _)| *issue == work_item.number) {
                events::enqueue_status_reply(&mut self.state, issue, item_number, (status, &reason), self.context);
            }
            item_statuses.extend(work_item.to_item_status(status, action, reason));
        }
        let verdict = match std::mem::take(&mut self.dispatches) {
            dispatches if dispatches.is_empty() => TickVerdict::Stop(self.select_stop_reason(&item_statuses)),
            dispatches => TickVerdict::Run(dispatches),
        };
        Ok((item_statuses, verdict))
    }

    fn select_next_step(&mut self, work_item: &WorkItem) -> Result<NextStep, DataRequest> {
        if self.screening.rejected.contains(&work_item.number) && !self.input.is_detail_requested(work_item) {
            return Ok(queue::build_ignored_step(queue::UNTRUSTED_LABEL_REASON, self.context.config));
        }
        if self.screening.deferred.contains(&work_item.number) {
            return Ok(NextStep::waiting("who labelled it is checked in a later tick"));
        }
        let needs_details = self.input.is_detail_requested(work_item)
            || (self.arming_stop.is_none()
                && events::needs_detail_fetch(
                    work_item,
                    self.get_issue_state(work_item),
                    self.input,
                    self.context.config,
                ));
        let mut fetched_details = None;
        if needs_details {
            let Some(details) = self.input.get_details(work_item)? else {
                return Ok(NextStep::waiting(input::DETAILS_UNAVAILABLE_MESSAGE));
            };
            let status_targets = events::process_events(&mut self.state, work_item, details, self.input, self.context)?;
            self.status_requests.extend(status_targets.into_iter().map(|item_number| (work_item.number, item_number)));
            queue::validate_issue(&mut self.state, work_item, details, self.input, self.context)?;
            fetched_details = Some(details);
        }
        if let Some(rerun) = self.resume_if_input_changed(work_item)? {
            return Ok(rerun);
        }
        events::relocate_escalation_label(&mut self.state, work_item, self.context);
        let (issue_state, timezone) = (self.get_issue_state(work_item), self.context.config.budget.timezone);
        if let Some(lease) = self.state.find_lease_by_issue(work_item.number) {
            let reason =
                format!("its {} job ends by {}", lease.action, time::format_local_time(lease.deadline, timezone));
            return Ok(NextStep::NoAction(QueueStatus::Running, reason));
        }
        if let Some(maintenance) = maintenance::plan_branch_deletion(work_item, issue_state, self.context.now) {
            return Ok(NextStep::Maintenance(maintenance));
        }
        if work_item.issue.is_none() && work_item.pull_request.is_none() {
            return Ok(NextStep::NoAction(QueueStatus::Inactive, String::new()));
        }
        if let Some(rerun) = pull_request::plan_requested_rerun(work_item, issue_state) {
            return Ok(NextStep::Maintenance(rerun));
        }
        if let Some(merge) = self.plan_over_budget_merge(work_item, fetched_details)? {
            return Ok(merge);
        }
        let issue_state = self.get_issue_state(work_item);
        if let Some(escalation) = &issue_state.escalation {
            let (status, reason) = describe_escalation(work_item, escalation);
            return Ok(NextStep::NoAction(status, reason));
        }
        let labeled_numbers = work_item.needs_human_numbers(fetched_details);
        // Treat a label removal that a retry has enqueued as already applied.
        if let Some(item_number) =
            labeled_numbers.into_iter().find(|item_number| !self.state.outbox.has_pending_label_removal(*item_number))
        {
            return Ok(NextStep::NoAction(
                QueueStatus::NeedsHuman,
                format!("#{item_number} has {NEEDS_HUMAN}; remove it to resume"),
            ));
        }
        if let Some(escalation) = self.escalate_if_repeat(work_item)? {
            let (status, reason) = describe_escalation(work_item, &escalation);
            return Ok(NextStep::NoAction(status, reason));
        }
        let issue_state = self.get_issue_state(work_item);
        let next_step = match (work_item.pull_request, work_item.issue) {
            (Some(pull_request), _) => {
                let assessment = self.assess_head(work_item, pull_request)?;
                let issue_state = self.get_issue_state(work_item);
                let (input, context) = (self.input, self.context);
                let next_step =
                    pull_request::select_next_step(work_item, pull_request, &assessment, issue_state, input, context);
                if self.arming_stop.is_none() {
                    readiness::announce_if_ready(&mut self.state, work_item, &assessment, &next_step, input, context)?;
                }
                next_step
            }
            (None, Some(issue)) => {
                let config = self.context.config;
                let step = queue::select_next_step(work_item, issue, issue_state, self.input, config)?;
                step.action()
                    .and_then(|_| plans::find_preceding_step(issue, &self.state, self.input, config))
                    .unwrap_or(step)
            }
            (None, None) => unreachable!("returned above"),
        };
        if next_step.action().is_some() && closed_issues::is_issue_closed(work_item, self.input) {
            return Ok(closed_issues::build_blocked_step(work_item));
        }
        let issue_state = self.get_issue_state(work_item);
        if next_step.action().is_some() && issue_state.backoff.is_active(self.context.now) {
            let until = time::format_local_time(issue_state.backoff.until, timezone);
            return Ok(NextStep::waiting(format!("its setup failed (agent.setup; see `loop log`); next try {until}")));
        }
        Ok(next_step)
    }

    fn assess_head(
        &mut self,
        work_item: &WorkItem,
        pull_request: &PullRequest,
    ) -> Result<CheckAssessment, DataRequest> {
        // A loop that is not armed cannot cache the result.
        let may_inspect = self.arming_stop.is_none();
        checks::assess_head(&mut self.state, work_item, pull_request, self.input, self.context, may_inspect)
    }

    fn plan_over_budget_merge(
        &mut self,
        work_item: &WorkItem,
        details: Option<&ItemDetails>,
    ) -> Result<Option<NextStep>, DataRequest> {
        let is_candidate = pull_request::is_approved_over_budget(
            work_item,
            self.get_issue_state(work_item),
            details,
            self.context.config,
        );
        let Some(pull_request) = work_item.pull_request.filter(|_| is_candidate) else { return Ok(None) };
        let assessment = self.assess_head(work_item, pull_request)?;
        let issue_state = self.get_issue_state(work_item);
        Ok(pull_request::plan_over_budget_merge(work_item, pull_request, &assessment, issue_state, self.context))
    }

    fn try_dispatch(
        &mut self,
        work_item: &WorkItem,
        action: Action,
        reason: String,
    ) -> Result<(QueueStatus, String), DataRequest> {
        let (config, now) = (self.context.config, self.context.now);
        if self.state.pending_pushes.iter().any(|pending| pending.lease.issue == work_item.number) {
            return Ok((QueueStatus::Waiting, "its push failed, and is retried without an agent".into()));
        }
        if let Some(reason) =
            base_branch::check_likely_base(work_item, self.get_issue_state(work_item), self.input, config)
        {
            return Ok((QueueStatus::NeedsHuman, reason));
        }
        if let Some(key) = limits::find_zero_limit(&config.budget) {
            return Ok((QueueStatus::OverBudget, format!("{key} is 0, which allows no job")));
        }
        let exceeded_limit = self
            .get_issue_state(work_item)
            .find_exceeded_limit(action, &config.budget)
            .filter(|_| self.arming_stop.is_none());
        let stop_reason =
            self.arming_stop.clone().or_else(|| limits::check_global_limits(&self.state, self.input, self.context));
        if exceeded_limit.is_none() {
            if let Some(code) =
                stop_reason.map(|stop| stop.code).or_else(|| self.check_likely_profile(work_item, action))
            {
                return Ok((QueueStatus::Queued, format!("{reason}; held by {code}")));
            }
            // Unpushed work does not wait for `queue.max_open_prs`, because its host or artifact may not last.
            let is_pr_limited = work_item.pull_request.is_none()
                && !action.is_read_only()
                && !self.input.unpublished_issues.contains(&work_item.number);
            let pr_limit =
                limits::check_open_pr_limit(self.open_pr_counts, &self.state, config).filter(|_| is_pr_limited);
            if let Some(limit) = limits::check_parallel_limit(&self.state, config).or(pr_limit) {
                return Ok((QueueStatus::Queued, format!("{reason}; {limit}")));
            }
            if self.is_machine_limit_reached() {
                return Ok((QueueStatus::Queued, format!("{reason}; held by {}", StopCode::MachineLimit)));
            }
        }
        let Some(details) = self.input.get_details(work_item)? else {
            return Ok((QueueStatus::Waiting, input::DETAILS_UNAVAILABLE_MESSAGE.into()));
        };
        if let Some(cause) = exceeded_limit {
            let escalation =
                Escalation { cause, item_number: work_item.comment_target(), since: self.context.server_now };
            let last_lease_id = self.get_issue_state(work_item).last_lease_id.clone();
            self.state.escalate(work_item.number, escalation.clone(), last_lease_id, self.context);
            return Ok(describe_escalation(work_item, &escalation));
        }
        let base =
            match base_branch::select_base(work_item, details, self.get_issue_state(work_item), self.input, config)? {
                Ok(base) => base,
                Err(reason) => return Ok((QueueStatus::NeedsHuman, reason)),
            };
        let lease = Lease {
            id: LeaseId(format!("{}-{}", work_item.number, self.input.nonce)),
            action,
            issue: work_item.number,
            pr: work_item.pull_request.map(|pull_request| pull_request.number),
            branch: work_item.branch_name(self.get_issue_state(work_item), config),
            base,
            review_thread_ids: Vec::new(),
            deferred_request_ids: Vec::new(),
            inputs: Default::default(),
            head: work_item.branch.map(|branch| branch.head.clone()),
            started_at: now,
            deadline: Lease::compute_deadline(self.context),
            reserved: self.compute_cost_limit(work_item.number),
            command_cursors: self.get_issue_state(work_item).command_cursors.clone(),
            workflow_run: self.input.workflow_run,
            profile: accounts::select_trusted_profile(action, details, self.input, config)?,
        };
        let mut dispatch = prompt_context::build_dispatch(
            lease,
            work_item,
            details,
            self.get_issue_state(work_item),
            self.input,
            config,
        )?;
        dispatch.plan_context = plans::build_plan_context(action, work_item, details, &self.state, self.input, config)?;
        dispatch.lease.inputs = repeats::list_job_inputs(&dispatch, work_item, self.get_issue_state(work_item));
        if let Some(escalation) =
            repeats::escalate_if_lease_repeats(&mut self.state, work_item, &dispatch.lease, self.context)
        {
            return Ok(describe_escalation(work_item, &escalation));
        }
        // An unavailable host is a global limit, so the next pass of the planner does not get here.
        self.input.host_availability.as_ref().ok_or(DataRequest::HostAvailability)?;
        // Requested last, because a usage probe has a small cost.
        let Some(profile) = self.find_available_profile(&dispatch.lease.profile)? else {
            let code = self.check_profile(&dispatch.lease.profile).unwrap_or(StopCode::AgentUnavailable);
            return Ok((QueueStatus::Queued, format!("{reason}; held by {code}")));
        };
        dispatch.lease.profile = profile;
        self.state.reserve(dispatch.lease.clone());
        base_branch::record_base(&mut self.state, work_item, &dispatch.lease.base, self.input);
        self.dispatches.push(dispatch);
        Ok((QueueStatus::Starting, reason))
    }

    fn try_maintenance(
        &mut self,
        work_item: &WorkItem,
        maintenance: MaintenanceAction,
    ) -> Result<(QueueStatus, String), DataRequest> {
        let status = if work_item.pull_request.is_some() { QueueStatus::Waiting } else { QueueStatus::Inactive };
        if let Some(stop) = &self.arming_stop {
            return Ok((status, format!("due: {maintenance}; held by {}", stop.code)));
        }
        if self.maintenance_actions.len() == maintenance::MAX_ACTIONS_PER_TICK {
            return Ok((status, format!("due: {maintenance}; a later tick does it")));
        }
        // A merge requires freshly fetched reviews, not the cached status.
        if matches!(maintenance, MaintenanceAction::Merge { .. }) && self.input.get_details(work_item)?.is_none() {
            return Ok((status, input::DETAILS_UNAVAILABLE_MESSAGE.into()));
        }
        if matches!(maintenance, MaintenanceAction::Merge { .. } | MaintenanceAction::Rerun { .. }) {
            // Neither relies on a cached inspection.
            self.input.get_inspected_checks(work_item)?;
        }
        let previous_attempt = maintenance.find_previous_attempt(self.get_issue_state(work_item));
        let failure_suffix = previous_attempt
            .and_then(|attempt| Some(format!("; the last try failed ({})", attempt.error_message.as_ref()?)))
            .unwrap_or_default();
        maintenance.record_attempt(&mut self.state, self.context.now);
        let reason = format!("due: {maintenance}{failure_suffix}");
        self.maintenance_actions.push(maintenance);
        Ok((status, reason))
    }

    fn select_stop_reason(&self, item_statuses: &[ItemStatus]) -> StopReason {
        let stop_reason =
            self.arming_stop.clone().or_else(|| limits::check_global_limits(&self.state, self.input, self.context));
        stop_reason
            .or_else(|| self.account_stop.clone())
            .or_else(|| self.explain_machine_limit(item_statuses))
            .unwrap_or_else(|| verdict::explain_no_dispatch(item_statuses, &self.state, self.context.config))
    }
}

fn describe_escalation(work_item: &WorkItem, escalation: &Escalation) -> (QueueStatus, String) {
    let (status, reason) = match escalation.cause {
        EscalationReason::Attempts => (QueueStatus::OverBudget, "out of attempts (budget.per_issue_attempts)"),
        EscalationReason::NonAttemptRuns => {
            (QueueStatus::OverBudget, "too many rebases and interrupted jobs (budget.per_issue_attempts)")
        }
        EscalationReason::CostLimit => (QueueStatus::OverBudget, "out of dollars (budget.per_issue_usd)"),
        EscalationReason::NoChange => (QueueStatus::NeedsHuman, "its last job changed nothing; its comment says why"),
        EscalationReason::Question => (QueueStatus::NeedsHuman, "the agent asked a question"),
        EscalationReason::ProtectedContent => {
            (QueueStatus::NeedsHuman, "its work is held; the comment on the issue names each path and rule")
        }
        EscalationReason::PullRequestRejected => (QueueStatus::NeedsHuman, "GitHub would not open its pull request"),
        EscalationReason::Paused => (QueueStatus::NeedsHuman, "paused by `/loop pause` or a stop"),
    };
    let (item_number, issue) = (escalation.item_number, work_item.number);
    (status, format!("{reason}; remove {NEEDS_HUMAN} from #{item_number} or run `loop retry {issue}`"))
}
