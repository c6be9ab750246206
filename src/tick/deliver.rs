//! Delivers one claimed outbox entry, first checking whether a previous attempt succeeded.

use chrono::TimeDelta;
use tracing::{info, warn};

use super::{
    LeaseStore,
    state_store::{StateStore, VersionedState},
    sub_issues,
};
use crate::{
    domain::{
        issues::closing_keywords::closes_issue,
        issues::outbox::{Claim, DeliveryResult, Effect, OutboxEntry, OutboxMessage, RenderedMessage},
        model::IssueNumber,
        text,
    },
    github::{MarkerLocation, Result},
    os::log_error::LogError,
};

/// Allows for clock skew between GitHub's servers.
const CLOCK_SKEW_TOLERANCE: TimeDelta = TimeDelta::minutes(10);

pub(super) struct Deliverer<'a> {
    pub store: StateStore<'a>,
    pub leases: &'a dyn LeaseStore,
    /// The state that holds the claims.
    pub versioned_state: &'a VersionedState,
}

impl Deliverer<'_> {
    /// Logs and returns the result. Sets `is_aborted` after a fatal error, and sends nothing once it is set.
    pub fn try_deliver(&self, claim: &Claim, is_aborted: &mut bool) -> DeliveryResult {
        let effect = &claim.entry.effect;
        if *is_aborted {
            return DeliveryResult::NotAttempted;
        }
        let result = self.deliver_entry(claim).unwrap_or_else(|error| {
            *is_aborted = error.is_fatal();
            match error.status() {
                Some(404 | 410 | 422) => DeliveryResult::PermanentFailure(error.to_string()),
                // An earlier request of this attempt may have created an issue.
                _ if matches!(effect, Effect::CreateSubIssues { .. }) => DeliveryResult::Unknown(error.to_string()),
                // Only effects that create content can be duplicated by a retry.
                None if error.may_have_written() && effect.message().is_some() => {
                    DeliveryResult::Unknown(error.to_string())
                }
                _ => DeliveryResult::Failed(error.to_string()),
            }
        });
        match &result {
            DeliveryResult::Delivered(Some(issue)) => info!("sent {effect}, as #{issue}"),
            // These are cleanup for events that are logged elsewhere.
            DeliveryResult::Delivered(None)
                if matches!(
                    effect,
                    Effect::CloseIssue { .. }
                        | Effect::RemoveLabel { .. }
                        | Effect::CloseTrackingIssue { .. }
                        | Effect::React { .. }
                ) => {}
            DeliveryResult::Delivered(None) | DeliveryResult::SubIssuesCreated(_) => info!("sent {effect}"),
            DeliveryResult::Failed(reason) | DeliveryResult::Unknown(reason) => {
                warn!("{effect} waits for a later tick: {reason}")
            }
            DeliveryResult::PermanentFailure(reason) => {
                warn!("{effect} is undeliverable: {reason}")
            }
            DeliveryResult::NotAttempted => {}
        }
        result
    }

    fn deliver_entry(&self, claim: &Claim) -> Result<DeliveryResult> {
        let (github, entry) = (self.store.github, &claim.entry);
        let get_tracking_issue = |tracker| self.versioned_state.state.outbox.tracking_issues.get(tracker).copied();
        let locations = match &entry.effect {
            Effect::Comment { item_number, .. } => vec![MarkerLocation::Comments(*item_number)],
            Effect::Reply { pr, .. } => vec![MarkerLocation::ReviewComments(*pr)],
            Effect::PostTrackingNotice { tracker, .. } => get_tracking_issue(tracker)
                .map(|issue| MarkerLocation::Comments(issue.into()))
                .into_iter()
                .chain([MarkerLocation::Issues])
                .collect(),
            _ => Vec::new(),
        };
        if let Some(created_issue) = self.find_previous_delivery(entry, &locations)? {
            return Ok(DeliveryResult::Delivered(created_issue));
        }
        let open_tracking_issue = match &entry.effect {
            Effect::PostTrackingNotice { tracker, .. } => {
                get_tracking_issue(tracker).map(|issue| Ok(github.is_issue_open(issue)?.then_some(issue)))
            }
            _ => None,
        };
        let open_tracking_issue = open_tracking_issue.transpose()?.flatten();
        if !claim.is_usable(self.store.context().now) || github.is_clock_stale() {
            return Ok(DeliveryResult::NotAttempted);
        }
        let render_with_marker = |message| format!("{}\n{}", entry.marker(), self.render_message(message).body);
        match &entry.effect {
            Effect::Comment { item_number, message } => {
                github.create_comment(*item_number, &render_with_marker(message))?
            }
            Effect::Reply { thread_id: node_id, message, .. } => {
                github.reply_to_review_thread(node_id, &render_with_marker(message))?
            }
            Effect::PostTrackingNotice { message, .. } => match open_tracking_issue {
                Some(issue) => github.create_comment(issue.into(), &render_with_marker(message))?,
                None => {
                    return github
                        .create_tracking_issue(&self.render_message(message).title, &render_with_marker(message))
                        .map(DeliveryResult::Delivered);
                }
            },
            Effect::CloseTrackingIssue { tracker } => {
                get_tracking_issue(tracker).map_or(Ok(()), |issue| github.close_issue(issue))?
            }
            Effect::AddLabel { item_number, .. } => github.add_needs_human_label(*item_number)?,
            Effect::RemoveLabel { item_number, .. } => github.remove_needs_human_label(*item_number)?,
            Effect::React { comment_id: node_id, accepted } => github.add_reaction(node_id, *accepted)?,
            Effect::SetCouncilStatus { head, passed } => github.set_council_status(head, *passed)?,
            Effect::SetDraft { id, draft, .. } => github.set_draft(id, *draft)?,
            Effect::CreateSubIssues { origin } => {
                return sub_issues::create_sub_issues(self.store, &self.versioned_state.state, claim, origin);
            }
            Effect::AddPullLabels { pr, labels } => github.add_pull_labels(*pr, labels)?,
            // GitHub rejects a request for the author's review.
            Effect::RequestReview { reviewer, .. }
                if reviewer.get_name().eq_ignore_ascii_case(&self.versioned_state.repo_metadata.login) => {}
            Effect::RequestReview { pr, reviewer } => github.request_review(*pr, reviewer)?,
            Effect::CloseIssue { issue, pr } => {
                if closes_issue(&github.fetch_pull_metadata(*pr)?.body.unwrap_or_default(), *issue) {
                    github.close_issue(*issue)?;
                    info!("closed #{issue}, because #{pr} was merged");
                }
            }
            Effect::Notify { message } => return Ok(self.send_notification(message)),
        }
        Ok(DeliveryResult::Delivered(None))
    }

    fn find_previous_delivery(
        &self,
        entry: &OutboxEntry,
        locations: &[MarkerLocation],
    ) -> Result<Option<Option<IssueNumber>>> {
        let Some(first_claimed_at) = entry.first_claimed_at else { return Ok(None) };
        let find = |location: &MarkerLocation| {
            self.store.github.find_by_marker(
                *location,
                &entry.marker(),
                &entry.senders,
                first_claimed_at - CLOCK_SKEW_TOLERANCE,
            )
        };
        locations.iter().find_map(|location| find(location).transpose()).transpose()
    }

    fn render_message(&self, message: &OutboxMessage) -> RenderedMessage {
        let summary = message.summary_lease_id().and_then(|lease| self.leases.load_summary(lease));
        message.render(self.store.config.budget.timezone, summary.as_deref())
    }

    fn send_notification(&self, message: &OutboxMessage) -> DeliveryResult {
        let rendered = match message {
            // The title is fetched, because the state holds no agent output.
            OutboxMessage::Ready { pr, .. } => {
                let metadata = self.store.github.fetch_pull_metadata(*pr).or_log("fetch the pull request's title");
                let title = metadata.map(|metadata| text::to_single_line(&metadata.title));
                message.render(self.store.config.budget.timezone, title.as_deref())
            }
            _ => self.render_message(message),
        };
        let rendered =
            RenderedMessage { title: format!("{}: {}", self.store.github.repo(), rendered.title), ..rendered };
        let url_path = message.item_number().map(|item_number| format!("/issues/{item_number}")).unwrap_or_default();
        match self.store.host.notify(
            message.event_name(),
            &rendered,
            &format!("{}{url_path}", self.versioned_state.repo_metadata.url),
        ) {
            Ok(()) => DeliveryResult::Delivered(None),
            // Do not retry: one channel may have succeeded, and channels cannot be queried.
            Err(reason) => DeliveryResult::PermanentFailure(reason),
        }
    }
}
