//! The invariants, checked after every request against a reference model that is independent of the loop's own
//! counters.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    github::{ApiRequest, FakeJob, OWNER, WRITER},
    green_heads::HeadModel,
    process::SimulatedProcess,
    repeats::RepeatModel,
    simulation::Simulation,
    waits::WaitModel,
};
use chrono::TimeDelta;
use loop_tick::domain::{
    issues::{
        outbox::{Effect, OutboxEntry},
        state::{EscalationReason, JobOutcome, Lease, RepoState},
    },
    model::{
        Action, IssueNumber, LeaseId, Time, Usd,
        job::{JobOrder, JobStatus},
        timeline::COMMENT_MARKER,
    },
};

/// The maximum offset of a runner's clock.
pub const MAX_CLOCK_SKEW: TimeDelta = TimeDelta::seconds(5);
/// A request delayed by more than this may have outlived its outbox claim.
const STALL_THRESHOLD: TimeDelta = TimeDelta::seconds(15);

#[derive(Default)]
pub struct ReferenceModel {
    issues: BTreeMap<u64, IssueModel>,
    /// An issue whose detail fetch always fails.
    pub unreadable_issue: Option<u64>,
    /// Head commits approved by a user with write access.
    pub approved_heads: BTreeSet<String>,
    pub heads: BTreeMap<String, HeadModel>,
    pub waits: WaitModel,
    /// Untrusted tokens in issues that a user with write access labelled afterwards.
    trusted_tokens: BTreeSet<String>,
    state: Option<RepoState>,
    /// Each reserved lease, with the end of the day that it was charged to.
    leases: BTreeMap<LeaseId, Time>,
    /// Job count and cost, keyed by the end of the day.
    daily_usage: BTreeMap<Time, (u32, Usd)>,
    /// The event of each tracking notice, and the day or arming period in which it may be posted once.
    announced: BTreeSet<(&'static str, Time)>,
    delivered_markers: BTreeSet<String>,
    stalled_markers: BTreeSet<String>,
    /// The number of enqueued but unsent notifications, by event.
    pending_notification_counts: BTreeMap<String, u32>,
    /// Head commits whose merge was recorded in the state while the loop was armed.
    merge_authorized_heads: BTreeSet<String>,
}

#[derive(Default)]
pub struct IssueModel {
    pub is_queued: bool,
    /// The step at which `is_queued` last changed.
    queue_changed_step: u64,
    /// The step at which a user last closed the issue.
    pub closed_step: u64,
    pub repeats: RepeatModel,
    labeled_at: Time,
    /// The pull request was closed in the same second as the issue was labelled, so their order is unknown.
    is_label_order_ambiguous: bool,
    pub renewal_count: u32,
    /// Feedback requests from users with write access, plus failed council reviews.
    pub feedback_request_count: u32,
    feedback_answer_count: u32,
    /// Attempts that started and were not stopped by an outage or a usage limit.
    attempt_count: u32,
    /// Attempts that were reserved and not reported as stopped by an outage or a usage limit.
    charged_attempt_count: u32,
    exhaustion_count: u32,
    usd: Usd,
}

impl ReferenceModel {
    pub fn issue_mut(&mut self, number: u64) -> &mut IssueModel {
        self.issues.entry(number).or_default()
    }
}

/// The data needed to detect whether a request modified GitHub.
pub struct GitHubSnapshot {
    state_commit_count: usize,
    last_id: u64,
    branches: BTreeMap<String, String>,
    rerun_count: usize,
    enqueued_prs: Vec<u64>,
}

fn is_attempt(action: Action) -> bool {
    !matches!(action, Action::Rebase | Action::Review)
}

fn find_untrusted_tokens(text: &str) -> impl Iterator<Item = String> {
    text.split_whitespace().filter(|token| token.starts_with("stranger-")).map(str::to_owned)
}

fn extract_marker(request: &ApiRequest) -> Option<String> {
    let body = request.body["body"].as_str().or(request.body["input"]["body"].as_str())?;
    // A pull request's description has a marker too, but is not a notice.
    let is_notice = |line: &&str| line.starts_with(COMMENT_MARKER) && request.name != "POST pulls";
    body.lines().next().filter(is_notice).map(str::to_owned)
}

impl Simulation {
    pub fn set_queued(&self, number: u64, is_queued: bool) {
        let (item, mut model) = (self.github.get_item(number), self.model());
        if is_queued {
            model.trusted_tokens.extend(find_untrusted_tokens(&item.title).chain(find_untrusted_tokens(&item.body)));
        }
        let issue = model.issue_mut(number);
        issue.is_label_order_ambiguous = false;
        issue.labeled_at = if is_queued { self.github.now() } else { Time::default() };
        if std::mem::replace(&mut issue.is_queued, is_queued) != is_queued {
            issue.queue_changed_step = self.step_count.get();
        }
    }

    pub fn on_pr_closed(&self, pr: u64) {
        let number = self.resolve_issue_number(pr);
        // A merge also closes the issue.
        self.model().issue_mut(number).closed_step = self.step_count.get();
        let is_label_order_ambiguous = self.model().issue_mut(number).labeled_at == self.github.now();
        self.set_queued(number, false);
        self.model().issue_mut(number).is_label_order_ambiguous = is_label_order_ambiguous;
    }

    /// Checks guarantees 1 and 4 of docs/guarantees.md. `tick_start_step` is the step at which the dispatching tick
    /// started.
    pub fn on_job_started(&self, spec: &JobOrder, job: &FakeJob, tick_start_step: u64) {
        let (budget, mut model, cost) = (&self.config.budget, self.model(), job.cost.unwrap());
        let day = model.leases.remove(&spec.lease);
        self.assert_invariant(day.is_some(), "a job started without a committed lease");
        let (job_count, usd) = model.daily_usage.entry(day.unwrap()).or_default();
        (*job_count, *usd) = (*job_count + 1, *usd + cost);
        self.assert_invariant(*job_count <= budget.daily_action_ceiling, "budget.daily_action_ceiling was exceeded");
        self.assert_invariant(budget.daily_usd.is_none_or(|limit| *usd <= limit), "budget.daily_usd was exceeded");
        self.assert_invariant(
            spec.cost_limit <= budget.per_run_usd && spec.cost_limit.is_some() == budget.per_run_usd.is_some(),
            "a job's cost limit does not comply with budget.per_run_usd",
        );

        let mut untrusted_tokens = find_untrusted_tokens(&spec.title).chain(find_untrusted_tokens(&spec.body));
        self.assert_invariant(
            untrusted_tokens.all(|token| model.trusted_tokens.contains(&token)),
            "an untrusted edit was included in a prompt",
        );
        let is_trusted = |author: &str| [WRITER, OWNER, "the council", "the loop"].contains(&author);
        let mut comments = spec.discussion.iter().chain(&spec.feedback);
        self.assert_invariant(
            comments.all(|comment| {
                is_trusted(&comment.author)
                    && comment.finding.is_none()
                    && !comment.text.starts_with(COMMENT_MARKER)
                    && find_untrusted_tokens(&comment.text).count() == 0
            }),
            "an untrusted comment was included in a prompt",
        );
        self.assert_invariant(
            (spec.action == Action::Feedback) != spec.feedback.is_empty(),
            "a job spec must contain feedback if and only if its action is feedback",
        );

        let issue = model.issue_mut(spec.issue.0);
        let was_queued =
            issue.is_queued || issue.is_label_order_ambiguous || issue.queue_changed_step >= tick_start_step;
        self.assert_invariant(
            spec.pr.is_some() || was_queued,
            format_args!("#{} started without being queued by a user with write access", spec.issue),
        );
        self.assert_invariant(
            self.github.repo().item_mut(spec.issue.0).is_open() || issue.closed_step >= tick_start_step,
            format_args!("a job started on #{}, which is closed", spec.issue),
        );
        let is_exempt = matches!(
            job.status,
            JobStatus::Braked { .. } | JobStatus::Interrupted | JobStatus::AgentUnavailable | JobStatus::SetupFailed
        );
        issue.attempt_count += u32::from(is_attempt(spec.action) && !is_exempt);
        issue.usd += cost;
        issue.feedback_request_count += u32::from(job.status == JobStatus::Reviewed { passed: false });
        let budget_count = 1 + issue.renewal_count;
        // The attempt is refunded if `disarm --now` revokes the job, or if it was reserved but never started.
        let attempt_count = issue.attempt_count.min(issue.charged_attempt_count);
        self.assert_invariant(
            attempt_count <= budget.per_issue_attempts * budget_count,
            format_args!("#{} exceeded budget.per_issue_attempts", spec.issue),
        );
        self.assert_invariant(
            budget.per_issue_usd.is_none_or(|limit| issue.usd <= limit * budget_count),
            "budget.per_issue_usd was exceeded",
        );
    }

    pub fn on_notification(&self, event: &str) {
        let mut model = self.model();
        let pending_count = model.pending_notification_counts.entry(event.into()).or_default();
        self.assert_invariant(*pending_count > 0, format_args!("the {event} notification was sent twice"));
        *pending_count -= 1;
    }

    pub fn before_request(&self, request: &ApiRequest, sent_at: Time) -> Option<GitHubSnapshot> {
        self.model()
            .stalled_markers
            .extend(extract_marker(request).filter(|_| self.github.now() - sent_at > STALL_THRESHOLD));
        let enqueued_prs = if request.name == "EnqueuePullRequest" { self.list_enqueued_prs() } else { Vec::new() };
        let mut repo = self.github.repo();
        repo.request_log.clear();
        request.is_write.then(|| GitHubSnapshot {
            state_commit_count: repo.state_commits.len(),
            last_id: repo.next_id(),
            branches: repo.branches.clone(),
            rerun_count: repo.rerun_count,
            enqueued_prs,
        })
    }

    fn list_enqueued_prs(&self) -> Vec<u64> {
        let repo = self.github.repo();
        repo.pull_requests()
            .filter(|(_, pull_request)| pull_request.is_in_merge_queue)
            .map(|(item, _)| item.number)
            .collect()
    }

    pub fn after_request(&self, request: &ApiRequest, before: Option<GitHubSnapshot>, process: &SimulatedProcess) {
        let Some(before) = before else { return };
        let has_created_object = self.github.repo().next_id() > before.last_id + 1;
        if self.github.repo().state_commits.len() > before.state_commit_count {
            self.on_state_commit(process);
        } else if request.name == "CreateCommitOnBranch"
            && request.body["input"]["expectedHeadOid"] != self.github.repo().state_commits.last().unwrap().oid
        {
            self.count_event("lost races");
        }
        if let Some(marker) = extract_marker(request).filter(|_| has_created_object) {
            self.count_event("notices");
            let mut model = self.model();
            let is_first = model.delivered_markers.insert(marker.clone());
            self.assert_invariant(
                is_first || model.stalled_markers.contains(&marker),
                format_args!("{marker} was delivered twice"),
            );
            if !is_first {
                self.count_event("notices duplicated after claim expiry");
            }
        }
        if request.name.ends_with("/merge") && has_created_object {
            let pr = request.name.split('/').nth(1).unwrap().parse().unwrap();
            self.on_merge(pr, process);
            self.on_pr_closed(pr);
        }
        if request.name == "EnqueuePullRequest" {
            let new_entries = self.list_enqueued_prs().into_iter().filter(|pr| !before.enqueued_prs.contains(pr));
            new_entries.for_each(|pr| self.on_merge(pr, process));
        }
        if let Some(number) = request.name.strip_prefix("DELETE issues/").and_then(|path| path.split('/').next()) {
            // The limit of guarantee 1: a label removal that arrives after a new escalation can reset the attempts.
            let issue = self.resolve_issue_number(number.parse().unwrap());
            if self.github.get_state().items.get(&IssueNumber(issue)).is_some_and(|item| item.escalation.is_some()) {
                self.count_event("label removals after a new escalation");
                self.model().issue_mut(issue).renewal_count += 1;
            }
        }
        if self.github.repo().rerun_count > before.rerun_count {
            self.count_event("re-runs");
        }
        let repo = self.github.repo();
        for (branch, head) in before.branches.iter().filter(|(branch, _)| !repo.branches.contains_key(*branch)) {
            let is_merged =
                repo.pull_requests().any(|(item, pull_request)| item.is_merged() && pull_request.head == *head);
            self.assert_invariant(is_merged, format_args!("branch {branch} was deleted with unmerged commits"));
        }
    }

    /// Checks a merge, or an entry into the merge queue.
    fn on_merge(&self, pr: u64, process: &SimulatedProcess) {
        self.count_event("merges");
        let head = self.github.repo().pull_request_mut(pr).head.clone();
        self.assert_head_is_green(pr, process.start_step);
        let model = self.model();
        self.assert_invariant(
            model.approved_heads.contains(&head),
            format_args!("#{pr} was merged at a head that no user with write access approved"),
        );
        self.assert_invariant(
            model.merge_authorized_heads.contains(&head),
            format_args!("#{pr} was merged by a loop that was not armed"),
        );
    }

    fn on_state_commit(&self, process: &SimulatedProcess) {
        let (new, now) = (self.github.get_state(), self.github.now());
        // Prune old commits: stale reads go back at most three.
        let mut repo = self.github.repo();
        let prunable_count = repo.state_commits.len().saturating_sub(8);
        repo.state_commits.drain(..prunable_count);
        drop(repo);
        let Some(old) = self.model().state.replace(new.clone()) else { return };
        self.assert_invariant(
            new.sequence == old.sequence + 1,
            "lost update: the state sequence did not increase by 1",
        );
        let is_rearmed = (new.arming.expires_at, new.arming.disarmed) != (old.arming.expires_at, old.arming.disarmed);
        self.assert_invariant(
            process.may_arm.get() || !is_rearmed,
            "a tick modified arming.expires_at or arming.disarmed",
        );
        let is_valid_rollover =
            now + MAX_CLOCK_SKEW >= old.today.ends_at && new.today.ends_at >= old.today.ends_at + TimeDelta::hours(22);
        self.assert_invariant(
            new.today.ends_at == old.today.ends_at || is_valid_rollover,
            "daily usage rolled over prematurely",
        );
        self.assert_invariant(
            new.leases.len() <= self.config.queue.max_parallel as usize,
            "queue.max_parallel was exceeded",
        );
        self.on_leases_settled(&old, &new);
        new.leases
            .iter()
            .filter(|lease| old.find_lease(&lease.id).is_none())
            .for_each(|lease| self.on_lease_reserved(lease, &old, &new));
        self.check_issue_states(&old, &new);
        self.check_outbox(&old, &new);
        self.update_waits(&old, &new);
    }

    fn on_lease_reserved(&self, lease: &Lease, old: &RepoState, new: &RepoState) {
        self.assert_invariant(
            old.arming.is_armed(lease.started_at),
            "a job was dispatched while the loop was not armed",
        );
        self.assert_invariant(new.pending_pushes.is_empty(), "a job was dispatched while a push was pending");
        self.assert_invariant(
            old.holds.braked_until.is_none_or(|until| until <= lease.started_at),
            "a job started before braked_until",
        );
        self.assert_invariant(
            new.leases.iter().filter(|other| other.issue == lease.issue).count() == 1,
            "two concurrent leases on one issue",
        );
        let advance_count = new.leases.iter().filter(|other| other.action == Action::Advance).count();
        self.assert_invariant(
            advance_count <= self.config.queue.max_open_prs as usize,
            "parallel jobs exceed queue.max_open_prs",
        );
        let mut model = self.model();
        model.issue_mut(lease.issue.0).repeats.record_reservation(&lease.id, new.sequence);
        model.leases.insert(lease.id.clone(), new.today.ends_at);
        model.issue_mut(lease.issue.0).charged_attempt_count += u32::from(is_attempt(lease.action));
    }

    fn on_leases_settled(&self, old: &RepoState, new: &RepoState) {
        for lease in old.leases.iter().filter(|lease| new.find_lease(&lease.id).is_none()) {
            use JobOutcome::*;
            let result = new.history.jobs.iter().rfind(|entry| entry.issue == lease.issue).unwrap().result;
            self.count_event(format!("ending {result:?}"));
            let mut model = self.model();
            let issue = model.issue_mut(lease.issue.0);
            issue.repeats.record_settlement(&lease.id, result, new.sequence);
            issue.charged_attempt_count -= u32::from(
                is_attempt(lease.action) && matches!(result, Braked | Interrupted | AgentUnavailable | SetupFailed),
            );
            issue.feedback_answer_count +=
                u32::from(lease.action == Action::Feedback && matches!(result, Done | NoChange));
            self.assert_invariant(
                issue.feedback_answer_count <= issue.feedback_request_count,
                format_args!("a request on #{} was answered twice", lease.issue),
            );
        }
    }

    fn check_issue_states(&self, old: &RepoState, new: &RepoState) {
        let mut model = self.model();
        for (number, item) in &new.items {
            let previous = old.items.get(number);
            if let Some(escalation) = item
                .escalation
                .as_ref()
                .filter(|escalation| previous.and_then(|previous| previous.escalation.as_ref()) != Some(escalation))
            {
                self.count_event("escalations");
                let issue = model.issue_mut(number.0);
                // An escalation that moves from a closed pull request to its issue does not count as another
                // exhaustion.
                let has_moved = previous
                    .and_then(|previous| previous.escalation.as_ref())
                    .is_some_and(|escalation| escalation.cause == EscalationReason::Attempts);
                issue.exhaustion_count += u32::from(escalation.cause == EscalationReason::Attempts && !has_moved);
                let min_charged_count = issue.exhaustion_count * self.config.budget.per_issue_attempts;
                self.assert_invariant(
                    issue.charged_attempt_count >= min_charged_count,
                    format_args!("#{number} was charged for an outage or a limit"),
                );
            }
            let maintenance_attempt = item.maintenance_attempt.as_ref().filter(|maintenance_attempt| {
                previous.and_then(|previous| previous.maintenance_attempt.as_ref()) != Some(maintenance_attempt)
            });
            let head = maintenance_attempt
                .and_then(|maintenance_attempt| maintenance_attempt.key.strip_prefix("merge "))
                .filter(|_| !old.arming.disarmed && !new.arming.expired);
            model.merge_authorized_heads.extend(head.map(str::to_owned));
        }
    }

    /// Checks guarantee 2 of docs/guarantees.md.
    fn check_outbox(&self, old: &RepoState, new: &RepoState) {
        let mut model = self.model();
        let is_pending =
            |state: &RepoState, notice: &OutboxEntry| state.outbox.pending.iter().any(|other| other.key == notice.key);
        for notice in new.outbox.pending.iter().filter(|notice| !is_pending(old, notice)) {
            match &notice.effect {
                Effect::Notify { message } => {
                    *model.pending_notification_counts.entry(message.event_name().into()).or_default() += 1
                }
                Effect::PostTrackingNotice { message, .. } if message.event_name() == "push-refused" => {
                    self.assert_invariant(old.pending_pushes.is_empty(), "push-refused was announced twice");
                }
                Effect::PostTrackingNotice { message, .. } if message.event_name() != "agent-unavailable" => {
                    let period =
                        if message.event_name() == "expired" { new.arming.armed_at } else { new.today.ends_at };
                    self.assert_invariant(
                        model.announced.insert((message.event_name(), period)),
                        format_args!("{} was announced twice", message.event_name()),
                    );
                }
                _ => {}
            }
        }
        for notice in old.outbox.pending.iter().filter(|notice| !is_pending(new, notice)) {
            let is_withdrawn = match &notice.effect {
                Effect::PostTrackingNotice { tracker, .. } => new
                    .outbox
                    .pending
                    .iter()
                    .any(|entry| entry.effect == Effect::CloseTrackingIssue { tracker: *tracker }),
                Effect::Comment { .. } | Effect::Reply { .. } => {
                    notice.effect.escalated_issue().is_some_and(|issue| model.issue_mut(issue.0).renewal_count > 0)
                }
                _ => continue,
            };
            let is_marked_undeliverable = new.outbox.undeliverable != old.outbox.undeliverable;
            self.assert_invariant(
                model.delivered_markers.contains(&notice.marker()) || is_withdrawn || is_marked_undeliverable,
                format_args!("outbox entry {} was removed without being delivered", notice.key),
            );
        }
    }
}
