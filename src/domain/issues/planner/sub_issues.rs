//! A parent waits for its sub-issues, which get its text. Those that the loop created run on the approver's authority.

use super::{DataRequest, PlannerInput, WorkItem, trust};
use crate::domain::{
    config::Config,
    issues::state::{PlanState, RepoState},
    model::{
        IssueNumber,
        plan::ParentIssue,
        repo_snapshot::{Issue, IssueRef, ItemDetails, Labels},
        timeline::EventKind,
    },
    text::{
        self,
        unrendered::{strip_invisible_chars, strip_unrendered},
    },
};

/// The keys of the `key:value` labels that a sub-issue inherits.
const INHERITED_LABEL_KEYS: [&str; 2] = ["base", "priority"];
/// Applies to the body and to the plan of a parent.
const MAX_PARENT_TEXT_BYTES: usize = 20_000;

pub(super) fn find_wait_reason(issue: &Issue, plan: Option<&PlanState>, input: &PlannerInput) -> Option<String> {
    // GitHub's count may lag, and a server without sub-issues has none.
    let created_issues = plan.into_iter().flat_map(|plan| &plan.sub_issues);
    let queued_count = created_issues.filter(|number| input.is_listed(&IssueRef::in_current_repo(**number))).count();
    let open_count = queued_count.max(issue.open_sub_issue_count as usize);
    (open_count > 0).then(|| format!("it has {}", text::pluralize(open_count, "open sub-issue")))
}

/// Returns the parent's trusted labels that select a base, a priority or a profile, and then the queue label.
pub(super) fn list_inherited_labels(
    details: &ItemDetails,
    input: &PlannerInput,
    config: &Config,
) -> Result<Vec<String>, DataRequest> {
    let is_inherited = |label: &&String| {
        let key = label.split_once(':').map(|(key, _)| key.trim().to_lowercase());
        let mut profile_labels = config.agent.profiles.values().flat_map(|profile| &profile.labels);
        key.is_some_and(|key| INHERITED_LABEL_KEYS.contains(&key.as_str()))
            || profile_labels.any(|profile_label| Labels::is_same_name(profile_label.trim(), label))
    };
    let mut labels = Vec::new();
    for label in details.issue.iter().flat_map(|issue_details| &issue_details.issue.labels.0).filter(is_inherited) {
        if trust::has_trusted_label(details, label, input, config)? {
            labels.push(label.clone());
        }
    }
    labels.push(config.queue.label.to_string());
    Ok(labels)
}

/// Replaces the loop with the approver as the actor of the labels that it gave a sub-issue, so that every trust rule
/// checks the approver's permission. A label that is applied again has the authority of its own actor.
pub fn attribute_labels_to_approver(details: &mut ItemDetails, state: &RepoState) {
    let Some(issue_details) = &mut details.issue else { return };
    let issue_state = state.items.get(&issue_details.issue.number);
    let Some(origin) = issue_state.and_then(|issue_state| issue_state.subtask_origin.as_ref()) else { return };
    let senders = state.list_plan_senders(origin.parent);
    for label in &origin.labels {
        let mut events = issue_details.issue.timeline.events.iter_mut();
        let first_event =
            events.find(|event| matches!(&event.kind, EventKind::Labeled(name) if Labels::is_same_name(name, label)));
        if let Some(event) = first_event
            && (event.actor == issue_details.author || senders.contains(&event.actor.to_rest_login()))
        {
            event.actor = origin.approval.approver.clone();
        }
    }
}

pub(super) fn get_parent_details<'a>(
    work_item: &WorkItem,
    state: &RepoState,
    input: &'a PlannerInput,
) -> Result<Option<(IssueNumber, &'a ItemDetails)>, DataRequest> {
    let origin = state.items.get(&work_item.number).and_then(|issue_state| issue_state.subtask_origin.as_ref());
    let parent = work_item.issue.and_then(|issue| issue.parent).or(origin.map(|origin| origin.parent));
    let Some(parent) = parent else { return Ok(None) };
    let details = input.parent_details.get(&parent).ok_or(DataRequest::ParentDetails(work_item.number, parent))?;
    Ok(Some((parent, details)))
}

/// Returns `None` unless users with write access wrote or queued the current text of the parent.
pub(super) fn build_parent(
    details: &ItemDetails,
    approved_plan: Option<String>,
    input: &PlannerInput,
    config: &Config,
) -> Result<Option<ParentIssue>, DataRequest> {
    let Some(issue_details) = &details.issue else { return Ok(None) };
    Ok(trust::is_text_trusted(issue_details, input, config)?.then(|| ParentIssue {
        number: issue_details.issue.number,
        title: strip_invisible_chars(&issue_details.issue.title),
        body: truncate_parent_text(strip_unrendered(&issue_details.body)),
        approved_plan: approved_plan.map(truncate_parent_text),
    }))
}

fn truncate_parent_text(text: String) -> String {
    if text.len() <= MAX_PARENT_TEXT_BYTES {
        return text;
    }
    let end = text.floor_char_boundary(MAX_PARENT_TEXT_BYTES);
    format!("{}\n\n(The last {} bytes are omitted.)", &text[..end], text.len() - end)
}
