//! Only users with write access may cause spending. These rules check who queued an issue and who edited its text.

use super::{DataRequest, PlannerInput};
use crate::domain::{
    config::Config,
    issues::state::RejectionReason,
    model::{
        Time,
        repo_snapshot::{IssueDetails, ItemDetails, Labels},
        timeline::{Actor, EventKind, TimelineEvent},
    },
};

/// Conclusive for a bot. For a user, the permission must still be fetched from GitHub.
pub(super) fn may_have_write_access(actor: &Actor, config: &Config) -> bool {
    let matches_login =
        |bot: &String| bot.trim().to_lowercase().trim_end_matches("[bot]") == actor.login.to_lowercase();
    if actor.is_bot { config.queue.trusted_bots.iter().any(matches_login) } else { !actor.login.is_empty() }
}

pub(super) fn is_queue_label_event(event: &TimelineEvent, config: &Config) -> bool {
    matches!(&event.kind, EventKind::Labeled(name) if Labels::is_same_name(name, &config.queue.label))
}

/// Returns true if the issue has `label`, and a user with write access was the last to apply it.
pub(super) fn has_trusted_label(
    details: &ItemDetails,
    label: &str,
    input: &PlannerInput,
    config: &Config,
) -> Result<bool, DataRequest> {
    let is_labeling =
        |event: &&TimelineEvent| matches!(&event.kind, EventKind::Labeled(name) if Labels::is_same_name(name, label));
    let has_label = details.issue.as_ref().is_some_and(|issue_details| issue_details.issue.labels.contains(label));
    let event = details.issue_events().iter().rfind(is_labeling).filter(|_| has_label);
    event.map_or(Ok(false), |event| input.has_write_access(&event.actor, config))
}

/// Splits the timeline at the last event that added the queue label.
fn split_at_queue_label<'a>(
    issue_details: &'a IssueDetails,
    config: &Config,
) -> Option<(&'a [TimelineEvent], &'a TimelineEvent, &'a [TimelineEvent])> {
    let events = &issue_details.issue.timeline.events;
    let index = events.iter().rposition(|event| is_queue_label_event(event, config))?;
    Some((&events[..index], &events[index], &events[index + 1..]))
}

/// Returns true if all title changes in `events`, and all body edits from `since` on, are by users with write access.
fn are_edits_trusted(
    issue_details: &IssueDetails,
    events: &[TimelineEvent],
    since: Time,
    input: &PlannerInput,
    config: &Config,
) -> Result<bool, DataRequest> {
    let renamers = events.iter().filter(|event| event.kind == EventKind::Renamed).map(|event| &event.actor);
    // An edit with the same timestamp as the label may have happened after it.
    let editors = issue_details.edits.iter().filter(|(_, edited_at)| *edited_at >= since).map(|(actor, _)| actor);
    for actor in renamers.chain(editors) {
        if !input.has_write_access(actor, config)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Returns the reason why the label does not queue the issue, if any. `pr_closed_at` is when its last pull request was
/// closed or merged.
pub(super) fn find_rejection_reason(
    issue_details: &IssueDetails,
    pr_closed_at: Option<Time>,
    input: &PlannerInput,
    config: &Config,
) -> Result<Option<RejectionReason>, DataRequest> {
    let Some((before, label, after)) = split_at_queue_label(issue_details, config) else {
        return Ok(Some(RejectionReason::LabeledWithoutWriteAccess));
    };
    // With equal timestamps, a label that was removed and re-added counts as added after the closure.
    let was_reapplied = before.iter().any(|event| {
        event.created_at == label.created_at
            && matches!(&event.kind, EventKind::Unlabeled(name) if Labels::is_same_name(name, &config.queue.label))
    });
    let is_outdated = pr_closed_at
        .is_some_and(|closed_at| closed_at > label.created_at || (closed_at == label.created_at && !was_reapplied));
    Ok(if is_outdated || after.iter().any(|event| event.kind == EventKind::Closed) {
        Some(RejectionReason::ClosedSinceLabeled)
    } else if !input.has_write_access(&label.actor, config)? {
        Some(RejectionReason::LabeledWithoutWriteAccess)
    } else if !are_edits_trusted(issue_details, after, label.created_at, input, config)? {
        Some(RejectionReason::EditedWithoutWriteAccess)
    } else {
        None
    })
}

/// Returns true if the issue's text may be used in a prompt: users with write access queued its current version or
/// wrote all of it.
pub(super) fn is_text_trusted(
    issue_details: &IssueDetails,
    input: &PlannerInput,
    config: &Config,
) -> Result<bool, DataRequest> {
    if let Some((_, label, after)) = split_at_queue_label(issue_details, config)
        && input.has_write_access(&label.actor, config)?
    {
        return are_edits_trusted(issue_details, after, label.created_at, input, config);
    }
    Ok(input.has_write_access(&issue_details.author, config)?
        && are_edits_trusted(issue_details, &issue_details.issue.timeline.events, Time::MIN_UTC, input, config)?)
}
