//! Collects the comments that are context for a job.

use super::{
    DataRequest, PlannerInput, WorkItem, closed_pull_requests,
    commands::CommandParser,
    feedback::{self, LOOP_AUTHOR, Request},
    trust,
};
use crate::domain::{
    config::Config,
    issues::state::IssueState,
    model::{
        NodeId, Time,
        job::Comment,
        repo_snapshot::ItemDetails,
        timeline::{EventKind, ReviewState, TimelineEvent},
    },
};

pub(super) struct DiscussionCollector<'a> {
    pub details: &'a ItemDetails,
    pub input: &'a PlannerInput,
    pub config: &'a Config,
}

impl DiscussionCollector<'_> {
    /// Returns the comments in chronological order. It adds the text of `included_requests`, and omits the events in
    /// `pending_request_ids`.
    pub fn collect_comments(
        &self,
        work_item: &WorkItem,
        issue_state: &IssueState,
        pending_request_ids: &[NodeId],
        included_requests: Vec<Request>,
    ) -> Result<Vec<Comment>, DataRequest> {
        let Self { details, input, config } = *self;
        let events = || details.issue_events().iter().chain(details.pull_request_events());
        let trusted_events = self.filter_context(events())?;
        let thread_comments =
            self.filter_context(details.review_threads().iter().flat_map(|thread| &thread.comments))?;
        let last_comment_at = trusted_events.iter().chain(&thread_comments).map(|event| event.created_at).max();

        let mut comments = self.collect_closed_pr_comments(work_item, issue_state)?;
        // Include the loop's own comment that a user replied to, since the reply may depend on it.
        for topic in ["needs-human", "answer"] {
            let notice = feedback::find_last_notice(topic, events(), input, config)?;
            let notice = notice.filter(|(created_at, _)| Some(*created_at) <= last_comment_at);
            comments.extend(notice.map(|(created_at, text)| (created_at, Comment::new(LOOP_AUTHOR, text))));
        }
        for event in trusted_events {
            match included_requests.iter().find(|request| request.id == event.id) {
                Some(request) => {
                    comments.extend(request.comments.iter().map(|comment| (event.created_at, comment.clone())))
                }
                None if pending_request_ids.contains(&event.id) => {}
                None => comments.push((event.created_at, feedback::to_comment(event, None))),
            }
        }
        comments.sort_by_key(|(created_at, _)| *created_at);
        Ok(comments.into_iter().map(|(_, comment)| comment).filter(|comment| !comment.text.trim().is_empty()).collect())
    }

    /// Returns the comments and reviews by users with write access that have text other than a command.
    fn filter_context<'e>(
        &self,
        events: impl IntoIterator<Item = &'e TimelineEvent>,
    ) -> Result<Vec<&'e TimelineEvent>, DataRequest> {
        let has_text = |event: &&TimelineEvent| {
            event.user_body().is_some_and(|body| !body.trim().is_empty())
                && trust::may_have_write_access(&event.actor, self.config)
                && !matches!(event.kind, EventKind::Review { review_state: ReviewState::Dismissed, .. })
        };
        let mut events =
            feedback::filter_by_write_access(events.into_iter().filter(has_text), self.input, self.config)?;
        let parser = CommandParser::from_details(self.details, self.input);
        events.retain(|event| !parser.is_bare_command(event));
        Ok(events)
    }

    /// Until the issue has a new pull request, returns the comments on the last one, if that was closed unmerged.
    fn collect_closed_pr_comments(
        &self,
        work_item: &WorkItem,
        issue_state: &IssueState,
    ) -> Result<Vec<(Time, Comment)>, DataRequest> {
        let closed_prs = closed_pull_requests::list_closed_prs(work_item, issue_state, self.config);
        let last_closed_pr = closed_prs.max_by_key(|closed_pr| closed_pr.closed_at);
        let Some(pr) = last_closed_pr.filter(|_| work_item.pull_request.is_none()).map(|closed_pr| closed_pr.pr) else {
            return Ok(Vec::new());
        };
        let pull_request = self.input.closed_pull_requests.get(&pr);
        let Some(pull_request) = pull_request.ok_or(DataRequest::ClosedPullRequest(work_item.number, pr))? else {
            return Ok(Vec::new());
        };
        let open_threads = pull_request.review_threads.iter().filter(|thread| !thread.is_resolved);
        let event_lists = open_threads.map(|thread| (&thread.comments, Some(&thread.location)));
        let mut comments = Vec::new();
        for (events, location) in event_lists.chain([(&pull_request.timeline.events, None)]) {
            comments.extend(self.filter_context(events)?.into_iter().map(|event| {
                (event.created_at, Comment { closed_pr: Some(pr), ..feedback::to_comment(event, location) })
            }));
        }
        Ok(comments)
    }
}
