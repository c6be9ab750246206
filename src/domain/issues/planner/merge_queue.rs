//! Decides whether a head that has left the merge queue may be put back.

use crate::domain::{
    issues::state::{HeadState, MergeQueueRemoval},
    model::{
        repo_snapshot::ItemDetails,
        timeline::{EventKind, ReviewState, TimelineCursor, TimelineEvent},
    },
};

const MAX_REENTRIES: usize = 1;

fn is_removal(event: &TimelineEvent) -> bool {
    matches!(event.kind, EventKind::RemovedFromMergeQueue { .. })
}

/// Stores whether the removals in `details` keep the head out of the queue.
///
/// A removal does not name its head, and a push also causes one. So only those since the head was first approved
/// count. That position is stored, so that a later approval or a dismissal cannot move it.
pub(super) fn record_removals(head_state: &mut HeadState, details: &ItemDetails) {
    let events = details.pull_request_events();
    let is_approval = |event: &&TimelineEvent| {
        matches!(&event.kind, EventKind::Review { review_state: ReviewState::Approved, commit, .. }
            if commit.as_ref() == Some(&head_state.head))
    };
    let approved_at = events.iter().filter(is_approval).map(|event| event.created_at).min();
    if let (None, Some(approved_at)) = (&head_state.overridden_removals, approved_at) {
        let earlier_removals = events.iter().filter(|event| is_removal(event) && event.created_at < approved_at);
        head_state.overridden_removals.insert(TimelineCursor::default()).advance_past(earlier_removals);
    }
    let is_current =
        |event: &&TimelineEvent| head_state.overridden_removals.as_ref().is_none_or(|cursor| !cursor.has_seen(event));
    let removals: Vec<_> = events.iter().filter(|event| is_removal(event)).filter(is_current).collect();
    let is_by_user = removals.iter().any(|event| event.kind == EventKind::RemovedFromMergeQueue { is_manual: true });
    head_state.merge_queue_removal = if is_by_user {
        Some(MergeQueueRemoval::ByUser)
    } else {
        (removals.len() > MAX_REENTRIES).then_some(MergeQueueRemoval::Repeated)
    };
}

/// Discards the removals that precede `merge_command`, an accepted `/loop merge`. Returns true if there was a new one.
pub(super) fn override_removals(
    head_state: &mut HeadState,
    details: &ItemDetails,
    merge_command: &TimelineEvent,
) -> bool {
    let earlier_events = details.pull_request_events().iter().take_while(|event| event.id != merge_command.id);
    let mut cursor = TimelineCursor::default();
    cursor
        .advance_past(earlier_events.filter(|event| is_removal(event) && event.created_at <= merge_command.created_at));
    cursor != head_state.overridden_removals.replace(cursor.clone()).unwrap_or_default()
}
