//! An issue that needs a plan gets plan jobs, and no other, until a user with write access approves a revision.

use super::{DataRequest, NextStep, PlannerInput, QueueStatus, WorkItem, events::compute_fingerprint, sub_issues};
use crate::domain::{
    config::Config,
    issues::{
        outbox::{Effect, OutboxMessage, PlanRefusal},
        plan_comment::{self, MAX_SUBTASKS, Plan},
        state::RepoState,
    },
    model::{
        Action, IssueNumber, Time,
        plan::{PlanApproval, PlanContext, SubtaskOrigin},
        repo_snapshot::{Issue, ItemDetails},
        timeline::{EventKind, TimelineEvent},
    },
};

fn get_comment_body(event: &TimelineEvent) -> &str {
    if let EventKind::Comment(body) = &event.kind { body } else { "" }
}

/// Ticking a checkbox edits a comment, but does not change the plan.
fn compute_plan_fingerprint(comment: &TimelineEvent) -> String {
    compute_fingerprint(&(&comment.id, get_comment_body(comment).replace("\r\n", "\n").replace("[x]", "[ ]").trim()))
}

/// Returns the comment of the latest revision, if it is among `events`.
fn find_plan_comment<'a>(
    state: &RepoState,
    issue: IssueNumber,
    events: &'a [TimelineEvent],
) -> Option<&'a TimelineEvent> {
    let (marker, senders) = (state.find_plan(issue)?.comment_marker.as_ref()?, state.list_plan_senders(issue));
    events
        .iter()
        .find(|event| get_comment_body(event).starts_with(marker) && senders.contains(&event.actor.to_rest_login()))
}

/// Returns the approved plan and the time of its comment, unless that has since been edited or deleted.
pub fn read_approved_plan(approval: &PlanApproval, details: &ItemDetails) -> Option<(Plan, Time)> {
    let comment = details.issue_events().iter().find(|event| event.id == approval.comment_id)?;
    let plan = plan_comment::parse_plan(get_comment_body(comment))?;
    (compute_plan_fingerprint(comment) == approval.fingerprint).then_some((plan, comment.created_at))
}

/// Returns the step that replaces the first job on the code of `issue`, if any.
pub(super) fn find_preceding_step(
    issue: &Issue,
    state: &RepoState,
    input: &PlannerInput,
    config: &Config,
) -> Option<NextStep> {
    let plan = state.find_plan(issue.number);
    if let Some(reason) = sub_issues::find_wait_reason(issue, plan, input) {
        return Some(NextStep::waiting(reason));
    }
    let Some(plan) = plan.filter(|plan| plan.is_requested || plan.revision_count > 0) else {
        // Whoever applied the label, it only adds an approval to what the queue label authorises.
        let label = &config.queue.plan_label;
        return issue.labels.contains(label).then(|| NextStep::Run(Action::Plan, format!("it is labelled `{label}`")));
    };
    if plan.is_requested {
        let reason =
            if plan.revision_count > 0 { "a revision of its plan was requested" } else { "a plan was requested" };
        return Some(NextStep::Run(Action::Plan, reason.into()));
    }
    if state.has_pending_plan_effect(issue.number) {
        let subject = if plan.approval.is_some() { "its sub-issues are" } else { "its plan is" };
        return Some(NextStep::waiting(format!("{subject} in the outbox")));
    }
    if plan.approval.is_some() {
        return None;
    }
    let is_readable = find_plan_comment(state, issue.number, &issue.timeline.events)
        .map_or(issue.timeline.is_truncated, |comment| plan_comment::parse_plan(get_comment_body(comment)).is_some());
    let (status, reason) = match is_readable {
        true => {
            (QueueStatus::Reviewable, "its plan awaits approval; comment `/loop go`, or `/loop` and what to change")
        }
        false => (QueueStatus::NeedsHuman, "its plan's comment is missing or unreadable; comment `/loop plan`"),
    };
    Some(NextStep::NoAction(status, reason.into()))
}

fn enqueue_refusal(state: &mut RepoState, work_item: &WorkItem, reason: PlanRefusal, now: Time) {
    let message = OutboxMessage::PlanRefused { reason };
    state.outbox.enqueue(Effect::Comment { item_number: work_item.comment_target(), message }, now);
}

/// Returns true if the work on `work_item` has a pull request, a running job or sub-issues in the outbox.
fn is_work_in_progress(state: &RepoState, work_item: &WorkItem) -> bool {
    let issue = work_item.number;
    let is_approved = state.find_plan(issue).is_some_and(|plan| plan.approval.is_some());
    work_item.pull_request.is_some()
        || state.items.get(&issue).is_some_and(|issue_state| issue_state.pr.is_some())
        || state.find_lease_by_issue(issue).is_some_and(|lease| lease.action != Action::Plan)
        || (is_approved && state.has_pending_plan_effect(issue))
}

/// Discards the plan of an issue that was closed, and withdraws the approval of a plan whose comment has changed. Call
/// it before the new events of `details` are processed.
pub(super) fn validate_plan(state: &mut RepoState, work_item: &WorkItem, details: &ItemDetails, now: Time) {
    let issue = work_item.number;
    let Some(plan) = state.find_plan(issue) else { return };
    let cursor = &state.items[&issue].command_cursors.issue;
    let was_closed =
        details.issue_events().iter().any(|event| event.kind == EventKind::Closed && !cursor.has_seen(event));
    let has_changed = plan.approval.as_ref().is_some_and(|approval| read_approved_plan(approval, details).is_none());
    if was_closed {
        state.get_or_insert_item(issue, now).plan = None;
    } else if has_changed && !is_work_in_progress(state, work_item) {
        state.get_or_insert_plan(issue, now).approval = None;
        let comment = find_plan_comment(state, issue, details.issue_events());
        let is_readable = comment.and_then(|comment| plan_comment::parse_plan(get_comment_body(comment))).is_some();
        enqueue_refusal(state, work_item, if is_readable { PlanRefusal::Edited } else { PlanRefusal::Unreadable }, now);
    }
}

/// Handles `/loop plan`. Returns true if it is accepted.
pub(super) fn request_plan(state: &mut RepoState, work_item: &WorkItem, now: Time) -> bool {
    let is_accepted = !is_work_in_progress(state, work_item);
    if is_accepted {
        state.request_plan(work_item.number, now);
    } else {
        enqueue_refusal(state, work_item, PlanRefusal::WorkStarted, now);
    }
    is_accepted
}

/// Treats a request as feedback on the plan, if one is being written or awaits approval.
pub(super) fn record_feedback(state: &mut RepoState, work_item: &WorkItem, now: Time) {
    let issue = work_item.number;
    let is_planning = state.find_lease_by_issue(issue).is_some_and(|lease| lease.action == Action::Plan)
        || state.find_plan(issue).is_some_and(|plan| plan.revision_count > 0 && plan.approval.is_none());
    if is_planning && !is_work_in_progress(state, work_item) {
        state.request_plan(issue, now);
    }
}

/// Returns the revision that `command` approves: the latest, if it was on the page in its current form.
fn find_approvable_revision<'a>(
    state: &RepoState,
    work_item: &WorkItem,
    details: &'a ItemDetails,
    command: &TimelineEvent,
) -> Result<(&'a TimelineEvent, Plan), PlanRefusal> {
    let (issue, events) = (work_item.number, details.issue_events());
    if is_work_in_progress(state, work_item) {
        return Err(PlanRefusal::WorkStarted);
    }
    if state.find_lease_by_issue(issue).is_some() || state.find_plan(issue).is_some_and(|plan| plan.is_requested) {
        return Err(PlanRefusal::Superseded);
    }
    state.find_plan(issue).filter(|plan| plan.revision_count > 0).ok_or(PlanRefusal::NoPlan)?;
    let comment = match find_plan_comment(state, issue, events) {
        None if state.has_pending_plan_effect(issue) => return Err(PlanRefusal::Superseded),
        comment => comment.ok_or(PlanRefusal::Unreadable)?,
    };
    let plan = plan_comment::parse_plan(get_comment_body(comment)).ok_or(PlanRefusal::Unreadable)?;
    if !events.iter().skip_while(|event| event.id != comment.id).any(|event| event.id == command.id) {
        return Err(PlanRefusal::Superseded);
    }
    let edited_at = details.issue.as_ref().and_then(|issue_details| issue_details.comment_edits.get(&comment.id));
    // An edit with the same timestamp as the command may have happened after it.
    if edited_at.is_some_and(|edited_at| *edited_at >= command.created_at) {
        return Err(PlanRefusal::Edited);
    }
    Ok((comment, plan))
}

/// Handles the `/loop go` in `command`. Returns true if it is accepted.
pub(super) fn approve_plan(
    state: &mut RepoState,
    work_item: &WorkItem,
    details: &ItemDetails,
    command: &TimelineEvent,
    inherited_labels: &[String],
    now: Time,
) -> bool {
    let issue = work_item.number;
    if state.find_plan(issue).is_some_and(|plan| plan.approval.is_some()) {
        return true;
    }
    let (comment, plan) = match find_approvable_revision(state, work_item, details, command) {
        Ok(revision) => revision,
        Err(reason) => {
            enqueue_refusal(state, work_item, reason, now);
            return false;
        }
    };
    let approval = PlanApproval {
        approver: command.actor.clone(),
        comment_id: comment.id.clone(),
        fingerprint: compute_plan_fingerprint(comment),
    };
    state.get_or_insert_plan(issue, now).approval = Some(approval.clone());
    let issue_state = state.get_or_insert_item(issue, now);
    // Revisions must not leave the work without an attempt. Their cost still counts.
    issue_state.attempts = 0;
    if issue_state.may_split() && !plan.subtasks.is_empty() {
        let labels = inherited_labels.to_vec();
        state
            .outbox
            .enqueue(Effect::CreateSubIssues { origin: SubtaskOrigin { parent: issue, approval, labels } }, now);
    }
    true
}

/// Returns the text of the approved plan of `issue`.
pub(super) fn find_approved_text(state: &RepoState, issue: IssueNumber, details: &ItemDetails) -> Option<String> {
    Some(read_approved_plan(state.find_plan(issue)?.approval.as_ref()?, details)?.0.text)
}

pub(super) fn build_plan_context(
    action: Action,
    work_item: &WorkItem,
    details: &ItemDetails,
    state: &RepoState,
    input: &PlannerInput,
    config: &Config,
) -> Result<PlanContext, DataRequest> {
    let issue = work_item.number;
    let plan = match action {
        Action::Plan => find_plan_comment(state, issue, details.issue_events())
            .and_then(|comment| Some(plan_comment::parse_plan(get_comment_body(comment))?.text)),
        _ => find_approved_text(state, issue, details),
    };
    let may_split = action == Action::Plan && state.items.get(&issue).is_none_or(|issue_state| issue_state.may_split());
    let mut parent = None;
    if let Some((number, parent_details)) = sub_issues::get_parent_details(work_item, state, input)? {
        let approved_plan = find_approved_text(state, number, parent_details);
        parent = sub_issues::build_parent(parent_details, approved_plan, input, config)?;
    }
    Ok(PlanContext {
        plan,
        sub_issues: state.find_plan(issue).map(|plan| plan.sub_issues.clone()).unwrap_or_default(),
        max_subtasks: if may_split { MAX_SUBTASKS } else { 0 },
        parent,
    })
}
