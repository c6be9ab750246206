//! Detects new timeline events and applies each command exactly once.

use ring::digest;
use serde::Serialize;

use super::{
    DataRequest, PlannerInput, QueueStatus, WorkItem, checks,
    commands::{CommandParser, CommentCommand},
    feedback, merge_queue, plans, sub_issues,
    trust::may_have_write_access,
};
use crate::domain::{
    config::Config,
    issues::{
        outbox::{Effect, OutboxMessage},
        state::{Escalation, EscalationReason, IssueState, RepoState, TickContext},
    },
    model::{
        IssueNumber, ItemNumber, Oid,
        repo_snapshot::{ItemDetails, Labels, NEEDS_HUMAN, PullRequest},
        timeline::{EventKind, ReviewState, Timeline, TimelineCursor, TimelineEvent},
    },
};

pub fn compute_fingerprint(value: &impl Serialize) -> String {
    let digest =
        digest::digest(&digest::SHA256, &serde_json::to_vec(value).expect("the fingerprint input serializes to JSON"));
    digest.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn is_needs_human_removal(event: &TimelineEvent) -> bool {
    matches!(&event.kind, EventKind::Unlabeled(name) if Labels::is_same_name(name, NEEDS_HUMAN))
}

/// Returns true if `work_item` has commands or reviews that `issue_state` has not processed.
pub(super) fn needs_detail_fetch(
    work_item: &WorkItem,
    issue_state: &IssueState,
    input: &PlannerInput,
    config: &Config,
) -> bool {
    let is_possible_command = |event: &TimelineEvent| {
        may_have_write_access(&event.actor, config)
            && (is_needs_human_removal(event)
                || !CommandParser::from_viewer(&input.viewer).parse_commands(event).is_empty())
    };
    // An issue that is only queued gets its detail fetch when it is dispatched.
    let may_be_blocked = work_item.pull_request.is_some()
        || issue_state.escalation.is_some()
        || issue_state.rejection.is_some()
        || issue_state.plan.is_some();
    let has_unprocessed_events = |timeline: &Timeline, cursor: &TimelineCursor| {
        let may_omit_events =
            timeline.is_truncated && timeline.events.first().is_some_and(|oldest| !cursor.has_seen(oldest));
        (may_omit_events && may_be_blocked)
            || timeline.events.iter().any(|event| !cursor.has_seen(event) && is_possible_command(event))
    };
    work_item.issue.is_some_and(|issue| has_unprocessed_events(&issue.timeline, &issue_state.command_cursors.issue))
        || work_item.pull_request.is_some_and(|pull_request| {
            has_unprocessed_events(&pull_request.timeline, &issue_state.command_cursors.pull_request)
                || compute_reviews_fingerprint(pull_request, config) != issue_state.reviews_fingerprint
        })
}

/// Label removal cannot be observed on a closed pull request or on an issue that has left the queue, so this moves the
/// escalation label to whichever of the two is still in the snapshot.
pub(super) fn relocate_escalation_label(state: &mut RepoState, work_item: &WorkItem, context: TickContext) {
    let Some(issue_state) = state.items.get_mut(&work_item.number) else { return };
    // A pull request that the state records as open may be missing only because of a stale read.
    let has_label_target = work_item.pull_request.is_some() || (work_item.issue.is_some() && issue_state.pr.is_none());
    let is_unlisted = |item_number| work_item.labels().all(|(listed, _)| listed != item_number);
    if let Some(escalation) =
        issue_state.escalation.as_mut().filter(|escalation| has_label_target && is_unlisted(escalation.item_number))
    {
        escalation.item_number = work_item.comment_target();
        state.reapply_escalation_label(work_item.number, context);
    }
}

/// Returns an empty string if no review can affect a decision.
fn compute_reviews_fingerprint(pull_request: &PullRequest, config: &Config) -> String {
    let reviews = pull_request.timeline.events.iter().filter_map(|event| match &event.kind {
        EventKind::Review { review_state, .. } if may_have_write_access(&event.actor, config) => {
            Some((&event.id, *review_state))
        }
        _ => None,
    });
    let reviews: Vec<_> = reviews.collect();
    let open_threads = pull_request.review_threads.iter().filter(|thread| !thread.is_resolved);
    let open_threads: Vec<_> = open_threads.map(|thread| &thread.location.thread_id).collect();
    let is_relevant = |review_state| {
        review_state == ReviewState::ChangesRequested || (review_state == ReviewState::Approved && config.merge.enabled)
    };
    if open_threads.is_empty()
        && !pull_request.has_more_reviews
        && !reviews.iter().any(|(_, review_state)| is_relevant(*review_state))
    {
        return String::new();
    }
    let newest = pull_request.timeline.events.last().filter(|_| pull_request.has_more_reviews).map(|event| &event.id);
    compute_fingerprint(&(reviews, open_threads, newest, &pull_request.head, &config.queue.trusted_bots))
}

/// Applies the new commands in `details` in chronological order, and caches the review status. Returns the item
/// number of each `/loop status`, which is answered once the next step is known.
pub(super) fn process_events(
    state: &mut RepoState,
    work_item: &WorkItem,
    details: &ItemDetails,
    input: &PlannerInput,
    context: TickContext,
) -> Result<Vec<ItemNumber>, DataRequest> {
    plans::validate_plan(state, work_item, details, context.now);
    let cursors = state.items.entry(work_item.number).or_default().command_cursors.clone();
    let issue_events = details.issue_events();
    // Ignore commands from before the issue was last closed. Label removals still apply.
    let (before_close, after_close) =
        issue_events.split_at(issue_events.iter().rposition(|event| event.kind == EventKind::Closed).unwrap_or(0));
    let issue_events = before_close.iter().filter(|event| is_needs_human_removal(event)).chain(after_close);
    let issue_events =
        issue_events.filter(|event| !cursors.issue.has_seen(event)).map(|event| (work_item.number.into(), event));
    let open_threads = details.review_threads().iter().filter(|thread| !thread.is_resolved);
    let pull_request_events =
        details.pull_request_events().iter().chain(open_threads.flat_map(|thread| &thread.comments));
    let pull_request_events = pull_request_events.filter(|event| !cursors.pull_request.has_seen(event));
    let mut new_events: Vec<_> =
        issue_events.chain(pull_request_events.map(|event| (work_item.comment_target(), event))).collect();
    new_events.sort_by_key(|(_, event)| event.created_at);
    let parser = CommandParser::from_details(details, input);
    let mut handler =
        CommandHandler { state, work_item, details, inherited_labels: Vec::new(), context, status_targets: Vec::new() };
    for (item_number, event) in new_events {
        let commands = parser.parse_commands(event);
        if (!commands.is_empty() || is_needs_human_removal(event))
            && input.has_write_access(&event.actor, context.config)?
        {
            if commands.contains(&CommentCommand::Go) {
                handler.inherited_labels = sub_issues::list_inherited_labels(details, input, context.config)?;
            }
            handler.handle_event(&commands, item_number, event);
        }
    }
    let status_targets = handler.status_targets;

    let issue_state = state.items.entry(work_item.number).or_default();
    issue_state.command_cursors.issue.advance_past(details.issue_events());
    issue_state.command_cursors.pull_request.advance_past(
        details.pull_request_events().iter().chain(details.review_threads().iter().flat_map(|thread| &thread.comments)),
    );
    if let Some(pull_request) = work_item.pull_request {
        let reviews = feedback::collect_trusted_reviews(details, input, context.config)?;
        issue_state.reviews_fingerprint = compute_reviews_fingerprint(pull_request, context.config);
        issue_state.has_feedback =
            !feedback::collect_pending_requests(details, issue_state, input, context.config)?.is_empty();
        issue_state.has_changes_requested =
            reviews.iter().any(|(review_state, _)| *review_state == ReviewState::ChangesRequested);
        issue_state.review_approval =
            reviews.contains(&(ReviewState::Approved, Some(&pull_request.head))).then(|| pull_request.head.clone());
        state.update_head_state(work_item.number, &pull_request.head, |head_state| {
            merge_queue::record_removals(head_state, details)
        });
    }
    Ok(status_targets)
}

pub(super) fn enqueue_status_reply(
    state: &mut RepoState,
    issue: IssueNumber,
    item_number: ItemNumber,
    (status, reason): (QueueStatus, &str),
    context: TickContext,
) {
    let issue_state = state.items.entry(issue).or_default();
    let message = OutboxMessage::Status {
        issue,
        status: status.to_string(),
        reason: reason.into(),
        attempts: issue_state.attempts,
        limit: context.config.budget.per_issue_attempts,
        usd: issue_state.total_usd,
    };
    state.outbox.enqueue(Effect::Comment { item_number, message }, context.now);
}

struct CommandHandler<'a> {
    state: &'a mut RepoState,
    work_item: &'a WorkItem<'a>,
    details: &'a ItemDetails,
    /// Those of the sub-issues that a `/loop go` creates.
    inherited_labels: Vec<String>,
    context: TickContext<'a>,
    status_targets: Vec<ItemNumber>,
}

impl CommandHandler<'_> {
    fn handle_event(&mut self, commands: &[CommentCommand], item_number: ItemNumber, event: &TimelineEvent) {
        if commands.is_empty() {
            return self.handle_label_removal(item_number, event);
        }
        let mut accepted = true;
        for command in commands {
            accepted &= self.apply_command(*command, item_number, event);
        }
        // A thread comment has only its review's id, so it cannot get a reaction.
        if self.find_parent_review(event).is_none() {
            self.state.outbox.enqueue(Effect::React { comment_id: event.id.clone(), accepted }, self.context.now);
        }
    }

    /// Returns the review that published `event`, if `event` is a thread comment.
    fn find_parent_review(&self, event: &TimelineEvent) -> Option<&TimelineEvent> {
        self.details.pull_request_events().iter().find(|review| review.id == event.id && review.kind != event.kind)
    }

    /// Returns true if the agent asked a question before `event`.
    fn has_open_question(&self, event: &TimelineEvent) -> bool {
        let escalation = self.state.items[&self.work_item.number].escalation.as_ref();
        escalation.is_some_and(|escalation| {
            escalation.cause == EscalationReason::Question && escalation.since <= event.created_at
        })
    }

    /// Returns false if `command` is refused.
    fn apply_command(&mut self, command: CommentCommand, item_number: ItemNumber, event: &TimelineEvent) -> bool {
        let (issue, now) = (self.work_item.number, self.context.now);
        match command {
            CommentCommand::Request | CommentCommand::Go if self.has_open_question(event) => {
                self.state.retry_issue(issue, self.work_item.needs_human_numbers(Some(self.details)), now);
                true
            }
            CommentCommand::Plan => plans::request_plan(self.state, self.work_item, now),
            CommentCommand::Go => {
                plans::approve_plan(self.state, self.work_item, self.details, event, &self.inherited_labels, now)
            }
            CommentCommand::Status => {
                self.status_targets.push(item_number);
                true
            }
            CommentCommand::Help | CommentCommand::Misspelled => {
                let (is_misspelled, is_pull_request) =
                    (command == CommentCommand::Misspelled, item_number != issue.into());
                let can_merge = is_pull_request && self.context.config.merge.enabled;
                let message = OutboxMessage::Help { is_misspelled, is_pull_request, can_merge };
                self.state.outbox.enqueue(Effect::Comment { item_number, message }, now);
                !is_misspelled
            }
            CommentCommand::Request => {
                // A running job may be about to open the pull request, and no later event would trigger a detail fetch.
                self.state.get_or_insert_item(issue, now).has_feedback = true;
                plans::record_feedback(self.state, self.work_item, now);
                true
            }
            // A retry that predates the escalation does not resolve it.
            CommentCommand::Retry
                if self.state.items[&issue]
                    .escalation
                    .as_ref()
                    .is_some_and(|escalation| escalation.since > event.created_at) =>
            {
                false
            }
            CommentCommand::Retry => {
                self.state.retry_issue(issue, self.work_item.needs_human_numbers(Some(self.details)), now);
                true
            }
            CommentCommand::Pause | CommentCommand::Stop => {
                self.state.escalate(
                    issue,
                    Escalation { cause: EscalationReason::Paused, item_number, since: event.created_at },
                    None,
                    self.context,
                );
                if command == CommentCommand::Stop {
                    self.state.request_stop(issue);
                }
                true
            }
            CommentCommand::Rerun => self.request_rerun(),
            CommentCommand::Merge if self.work_item.pull_request.is_none() || item_number == issue.into() => false,
            CommentCommand::Merge => match self.find_approved_head(self.find_parent_review(event).unwrap_or(event)) {
                Some(head) => {
                    let has_overridden_removal = self.state.update_head_state(issue, &head, |head_state| {
                        merge_queue::override_removals(head_state, self.details, event)
                    });
                    let issue_state = self.state.get_or_insert_item(issue, now);
                    issue_state.maintenance_attempt.take_if(|_| has_overridden_removal);
                    issue_state.merge_approval = Some(head);
                    true
                }
                None => {
                    self.state
                        .outbox
                        .enqueue(Effect::Comment { item_number, message: OutboxMessage::StaleApproval }, now);
                    false
                }
            },
        }
    }

    /// Returns false if the head has no failed Actions job.
    fn request_rerun(&mut self) -> bool {
        let Some(pull_request) = self.work_item.pull_request else { return false };
        self.state.update_head_state(self.work_item.number, &pull_request.head, |head_state| {
            head_state.is_rerun_requested = !checks::list_rerunnable_runs(pull_request).is_empty();
            head_state.is_rerun_requested
        })
    }

    /// Handles the removal of `needs-human` by a user with write access.
    fn handle_label_removal(&mut self, item_number: ItemNumber, event: &TimelineEvent) {
        let issue = self.work_item.number;
        let Some(escalation) = &self.state.items[&issue].escalation else { return };
        // A removal with the same timestamp as the escalation may belong to the previous escalation.
        let is_later = event.created_at > escalation.since
            || (event.created_at == escalation.since && !self.state.outbox.has_pending_label(issue));
        let is_label_absent = self.details.find_labels(item_number).is_some_and(|labels| !labels.contains(NEEDS_HUMAN));
        // If the label was added again, its absence is due to a later removal, whose author may be untrusted.
        let events =
            if item_number == issue.into() { self.details.issue_events() } else { self.details.pull_request_events() };
        let was_added_again = events.iter().rev().take_while(|later_event| later_event.id != event.id).any(|later_event| {
            matches!(&later_event.kind, EventKind::Labeled(name) if Labels::is_same_name(name, NEEDS_HUMAN))
        });
        if is_later && is_label_absent && !was_added_again {
            self.state.resume_issue(issue, self.context.now);
        }
    }

    /// Returns the head commit if it has not changed since the `/loop merge` in `event`.
    fn find_approved_head(&self, event: &TimelineEvent) -> Option<Oid> {
        let head = &self.work_item.pull_request?.head;
        let is_current = match &event.kind {
            EventKind::Review { commit, .. } => commit.as_ref() == Some(head),
            _ => {
                let mut later_events =
                    self.details.pull_request_events().iter().skip_while(|other| other.id != event.id);
                let active_lease = self.state.find_lease_by_issue(self.work_item.number);
                !later_events.any(|other| other.kind == EventKind::Pushed)
                    && self.state.items[&self.work_item.number].pushed_at <= event.created_at
                    && active_lease.is_none_or(|lease| lease.head.as_ref() == Some(head))
            }
        };
        is_current.then(|| head.clone())
    }
}
