//! Rejects issues in bulk by who labelled them, once many are rejected. Validating each one would cost a detail fetch
//! and an entry in the state. Screening only rejects: an issue that passes is validated before it starts.

use std::collections::BTreeSet;

use super::{DataRequest, PlannerInput, WorkItem, events::compute_fingerprint, trust};
use crate::domain::{
    config::Config,
    issues::state::{IssueState, LabelScreening, RejectionReason, RepoState},
    model::{IssueNumber, timeline::TimelineEvent},
};

/// Screening starts at this many cached rejections.
const SCREENING_THRESHOLD: usize = 20;
/// An issue whose label event is not in the snapshot gets no detail fetch once the tick has made this many.
const MAX_UNSCREENABLE_FETCHES: usize = 30;
const MAX_CACHED_REJECTIONS: usize = 500;

#[derive(Default)]
pub(super) struct ScreeningResult {
    /// Labelled by someone without write access.
    pub rejected: BTreeSet<IssueNumber>,
    /// Left to a later tick, so that detail fetches remain for the other issues.
    pub deferred: BTreeSet<IssueNumber>,
}

/// Returns true if `issue_state` holds only a rejection that a detail fetch can reconstruct.
fn is_cached_rejection(issue_state: &IssueState) -> bool {
    let reason = issue_state.rejection.as_ref().map(|rejection| &rejection.reason);
    reason.is_some_and(|reason| !matches!(reason, RejectionReason::BlockedBy(_))) && !issue_state.has_history()
}

/// Screens the issues that the loop has never worked on, and updates `state.label_screening`.
pub(super) fn screen_issues(
    state: &mut RepoState,
    work_items: &[WorkItem],
    input: &PlannerInput,
    config: &Config,
) -> Result<ScreeningResult, DataRequest> {
    let mut result = ScreeningResult::default();
    let rejection_count = state.items.values().filter(|issue_state| is_cached_rejection(issue_state)).count();
    if state.label_screening.is_none() && rejection_count < SCREENING_THRESHOLD {
        return Ok(result);
    }
    let mut label_events = Vec::new();
    for work_item in work_items.iter().filter(|work_item| work_item.branches.is_empty()) {
        let issue_state = state.items.get(&work_item.number);
        let is_new = issue_state.is_none_or(|issue_state| !issue_state.has_history() && issue_state.pr.is_none());
        let Some(issue) = work_item.issue.filter(|_| is_new) else { continue };
        match issue.timeline.events.iter().rfind(|event| trust::is_queue_label_event(event, config)) {
            Some(event) => label_events.push((issue.number, event)),
            None if input.details.len() >= MAX_UNSCREENABLE_FETCHES && !input.is_detail_requested(work_item) => {
                result.deferred.insert(issue.number);
            }
            None => {}
        }
    }
    label_events.sort_by_key(|(_, event)| std::cmp::Reverse(event.created_at));
    let Some(screening) = resolve_screening(state.label_screening.as_ref(), &label_events, input)? else {
        return Ok(result);
    };
    let is_trusted = |event: &TimelineEvent| {
        trust::may_have_write_access(&event.actor, config)
            && (event.actor.is_bot || screening.writers.contains(&event.actor.login))
    };
    result.rejected = label_events.iter().filter(|(_, event)| !is_trusted(event)).map(|(issue, _)| *issue).collect();
    state.label_screening =
        (!result.rejected.is_empty() || rejection_count >= SCREENING_THRESHOLD).then_some(screening);
    Ok(result)
}

/// Returns `cached` if it covers `label_events`, which are newest first, or `None` if permissions are unavailable.
fn resolve_screening(
    cached: Option<&LabelScreening>,
    label_events: &[(IssueNumber, &TimelineEvent)],
    input: &PlannerInput,
) -> Result<Option<LabelScreening>, DataRequest> {
    let list_other_events = |writers: &BTreeSet<String>| -> Vec<&TimelineEvent> {
        let user_events = label_events.iter().map(|(_, event)| *event).filter(|event| !event.actor.is_bot);
        user_events.filter(|event| !event.actor.login.is_empty() && !writers.contains(&event.actor.login)).collect()
    };
    let build_screening = |writers: BTreeSet<String>| {
        let event_ids: Vec<_> = list_other_events(&writers).into_iter().map(|event| &event.id).collect();
        LabelScreening { fingerprint: compute_fingerprint(&event_ids), writers }
    };
    let screening = build_screening(cached.map(|cached| cached.writers.clone()).unwrap_or_default());
    if cached == Some(&screening) {
        return Ok(Some(screening));
    }
    let Some(new_writers) = &input.labeling_writers else {
        let mut seen_logins = BTreeSet::new();
        let logins = list_other_events(&screening.writers).into_iter().map(|event| &event.actor.login);
        return Err(DataRequest::LabelingWriters(logins.filter(|login| seen_logins.insert(*login)).cloned().collect()));
    };
    Ok(new_writers.as_ref().map(|new_writers| build_screening(&screening.writers | new_writers)))
}

/// Removes the entries of the `rejected` issues, and the cached rejections beyond `MAX_CACHED_REJECTIONS`.
pub(super) fn prune_rejections(state: &mut RepoState, rejected: &BTreeSet<IssueNumber>) {
    let mut rejection_count = 0;
    state.items.retain(|issue, issue_state| {
        if !is_cached_rejection(issue_state) || issue_state.pr.is_some() {
            return true;
        }
        rejection_count += usize::from(!rejected.contains(issue));
        !rejected.contains(issue) && rejection_count <= MAX_CACHED_REJECTIONS
    });
}
