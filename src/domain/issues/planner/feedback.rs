//! Pull request feedback from users with write access that no job has addressed.

use std::collections::{BTreeMap, BTreeSet};

use super::{DataRequest, PlannerInput, commands::CommandParser};
use crate::domain::{
    config::Config,
    issues::state::IssueState,
    model::{
        NodeId, Oid, Time,
        job::{CodeLocation, Comment, Finding},
        repo_snapshot::ItemDetails,
        timeline::{COMMENT_MARKER, EventKind, ReviewState, ReviewThread, TimelineEvent},
    },
    text::unrendered::strip_unrendered,
};

pub(super) const LOOP_AUTHOR: &str = "the loop";

/// A comment, a review or a review thread that needs an answer.
pub(super) struct Request {
    pub id: NodeId,
    pub comments: Vec<Comment>,
}

pub(super) fn to_comment(event: &TimelineEvent, location: Option<&CodeLocation>) -> Comment {
    let text = strip_unrendered(event.user_body().unwrap_or_default());
    Comment { location: location.cloned(), ..Comment::new(&event.actor.login, &text) }
}

/// Returns each reviewer's latest review that has a state, with the reviewed commit.
fn latest_reviews_by_author(details: &ItemDetails) -> BTreeMap<&str, (&TimelineEvent, ReviewState, Option<&Oid>)> {
    let reviews = details.pull_request_events().iter().filter_map(|event| match &event.kind {
        EventKind::Review { review_state, commit, .. } if *review_state != ReviewState::None => {
            Some((event.actor.login.as_str(), (event, *review_state, commit.as_ref())))
        }
        _ => None,
    });
    reviews.collect()
}

/// Returns the current review state and commit of each reviewer with write access.
pub(super) fn collect_trusted_reviews<'a>(
    details: &'a ItemDetails,
    input: &PlannerInput,
    config: &Config,
) -> Result<Vec<(ReviewState, Option<&'a Oid>)>, DataRequest> {
    let mut reviews = Vec::new();
    for (event, review_state, commit) in latest_reviews_by_author(details).into_values() {
        if input.has_write_access(&event.actor, config)? {
            reviews.push((review_state, commit));
        }
    }
    Ok(reviews)
}

pub(super) fn filter_by_write_access<'a>(
    events: impl IntoIterator<Item = &'a TimelineEvent>,
    input: &PlannerInput,
    config: &Config,
) -> Result<Vec<&'a TimelineEvent>, DataRequest> {
    let user_events: Vec<_> = events.into_iter().filter(|event| event.user_body().is_some()).collect();
    input.require_write_access(user_events.iter().map(|event| &event.actor), config)?;
    user_events
        .into_iter()
        .filter_map(|event| {
            input.has_write_access(&event.actor, config).map(|has_access| has_access.then_some(event)).transpose()
        })
        .collect()
}

/// Returns the requests that no finished job has been given: comments and reviews first, then review threads.
pub(super) fn collect_pending_requests(
    details: &ItemDetails,
    issue_state: &IssueState,
    input: &PlannerInput,
    config: &Config,
) -> Result<Vec<Request>, DataRequest> {
    let (reviews, parser) = (latest_reviews_by_author(details), CommandParser::from_details(details, input));
    let (cursors, deferred_ids) = (&issue_state.feedback_cursors, &issue_state.deferred_request_ids);
    let (mut thread_requests, mut thread_review_ids) = (Vec::new(), BTreeSet::new());
    for thread in details.review_threads().iter().filter(|thread| !thread.is_resolved) {
        let id = &thread.location.thread_id;
        let is_pending = |comment: &&TimelineEvent| {
            (deferred_ids.contains(id) || !cursors.pull_request.has_seen(comment)) && !parser.is_bare_command(comment)
        };
        let new_comments = filter_by_write_access(thread.comments.iter().filter(is_pending), input, config)?;
        if !new_comments.is_empty() {
            thread_review_ids.extend(new_comments.into_iter().map(|comment| &comment.id));
            let comments = collect_thread_comments(thread, &parser, input, config)?;
            thread_requests.push(Request { id: id.clone(), comments });
        }
    }
    let is_request = |event: &TimelineEvent| match &event.kind {
        EventKind::Review { review_state, body, .. } if !parser.is_bare_command(event) => {
            let is_active_change_request = *review_state == ReviewState::ChangesRequested
                && reviews[event.actor.login.as_str()].1 == ReviewState::ChangesRequested;
            let introduces_threads = thread_review_ids.contains(&event.id) && !body.trim().is_empty();
            is_active_change_request || introduces_threads || parser.is_request(event)
        }
        _ => parser.is_request(event),
    };
    let timelines = [(details.issue_events(), &cursors.issue), (details.pull_request_events(), &cursors.pull_request)];
    let events = timelines.into_iter().flat_map(|(events, cursor)| {
        events.iter().filter(move |event| deferred_ids.contains(&event.id) || !cursor.has_seen(event))
    });
    let events = filter_by_write_access(events.filter(|event| is_request(event)), input, config)?;
    let to_request = |event: &TimelineEvent| Request { id: event.id.clone(), comments: vec![to_comment(event, None)] };
    Ok(events.into_iter().map(to_request).chain(thread_requests).collect())
}

/// Returns the whole thread, since a reply may depend on earlier comments. Untrusted comments are omitted, except for
/// the first one, which a user with write access endorses by replying.
fn collect_thread_comments(
    thread: &ReviewThread,
    parser: &CommandParser,
    input: &PlannerInput,
    config: &Config,
) -> Result<Vec<Comment>, DataRequest> {
    input.require_write_access(thread.comments.iter().map(|comment| &comment.actor), config)?;
    let (mut comments, mut finding) = (Vec::new(), None);
    for (index, event) in thread.comments.iter().enumerate() {
        let location = Some(thread.location.clone());
        if let Some((_, text)) = find_last_notice("answer", [event], input, config)? {
            comments.push(Comment { location, ..Comment::new(LOOP_AUTHOR, text) });
        } else if event.user_body().is_none() || parser.is_bare_command(event) {
            continue;
        } else if input.has_write_access(&event.actor, config)? {
            // A reply endorses only the text that its author could have read.
            let is_endorsement = !event.actor.is_bot
                && thread.first_comment_edited_at.is_none_or(|edited_at| edited_at < event.created_at);
            comments.push(Comment {
                location,
                finding: finding.take_if(|_| is_endorsement),
                ..to_comment(event, None)
            });
        } else if index == 0 {
            let Comment { author, text, .. } = to_comment(event, None);
            finding = Some(Finding { author, text });
        }
    }
    Ok(comments)
}

/// The state stores no agent output, so it is read from the loop's own comment. The author is checked because anyone
/// can copy the marker.
pub(super) fn find_last_notice<'a>(
    topic: &str,
    events: impl IntoIterator<Item = &'a TimelineEvent>,
    input: &PlannerInput,
    config: &Config,
) -> Result<Option<(Time, &'a str)>, DataRequest> {
    let marker_prefix = format!("{COMMENT_MARKER}{topic}-");
    let notices = events.into_iter().filter_map(|event| match &event.kind {
        EventKind::Comment(body) => Some((event, body.strip_prefix(&marker_prefix)?.split_once("-->")?.1.trim())),
        _ => None,
    });
    let mut notices: Vec<_> = notices.collect();
    notices.sort_by_key(|(event, _)| event.created_at);
    for (event, text) in notices.into_iter().rev() {
        if event.actor == input.viewer || input.has_write_access(&event.actor, config)? {
            return Ok(Some((event.created_at, text)));
        }
    }
    Ok(None)
}
