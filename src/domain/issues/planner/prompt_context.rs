//! Builds a job's prompt context, using only text that users with write access wrote or approved.

use super::{
    DataRequest, Dispatch, PlannerInput, WorkItem, checks,
    discussion::DiscussionCollector,
    feedback::{self, Request},
    prompt_budget::PromptBudget,
    pull_request, trust,
};
use crate::domain::{
    config::Config,
    issues::state::{IssueState, Lease},
    model::{
        Action, NodeId,
        job::{Comment, format_thread_request_id},
        repo_snapshot::ItemDetails,
    },
    text::unrendered::{strip_invisible_chars, strip_unrendered},
};

const UNTRUSTED_BODY_PLACEHOLDER: &str =
    "(The issue's text is omitted: no user with write access has approved its current version.)";

pub(super) fn build_dispatch(
    mut lease: Lease,
    work_item: &WorkItem,
    details: &ItemDetails,
    issue_state: &IssueState,
    input: &PlannerInput,
    config: &Config,
) -> Result<Dispatch, DataRequest> {
    let (title, body) = match &details.issue {
        Some(issue_details) if trust::is_text_trusted(issue_details, input, config)? => {
            (strip_invisible_chars(&issue_details.issue.title), strip_unrendered(&issue_details.body))
        }
        _ => (format!("Issue {}", work_item.number), UNTRUSTED_BODY_PLACEHOLDER.to_owned()),
    };
    let mut budget = PromptBudget::default();
    let body = budget.fit_body(body);
    let pending_requests = match lease.action {
        // A plan job marks no request as answered, so deferral would withhold the newest ones from every revision.
        Action::Plan => Vec::new(),
        _ => feedback::collect_pending_requests(details, issue_state, input, config)?,
    };
    let pending_request_ids: Vec<_> = pending_requests.iter().map(|request| request.id.clone()).collect();
    let mut requests = budget.fit_requests(pending_requests);
    let review_thread_ids = assign_request_ids(&mut requests);
    let mut feedback = Vec::new();
    // Any other job gets its requests as part of the discussion.
    if lease.action == Action::Feedback {
        lease.review_thread_ids = review_thread_ids;
        feedback.extend(requests.drain(..).flat_map(|request| request.comments));
        if work_item
            .pull_request
            .is_some_and(|pull_request| pull_request::has_council_gaps(pull_request, issue_state, config))
        {
            feedback.push(find_council_report(details, input, config)?);
        }
    }
    let collector = DiscussionCollector { details, input, config };
    let discussion =
        budget.fit_discussion(collector.collect_comments(work_item, issue_state, &pending_request_ids, requests)?);
    let omissions = budget.list_omissions();
    lease.deferred_request_ids = budget.deferred_request_ids;
    let failures = match lease.action {
        Action::CiFix => checks::list_failed_checks(work_item, issue_state, input)?,
        _ => Vec::new(),
    };
    Ok(Dispatch {
        base_head: match work_item.pull_request {
            Some(pull_request) => pull_request.base_head.clone(),
            None => input.repo_snapshot.find_base(&lease.base).and_then(|base| base.head.clone()),
        },
        title,
        body,
        discussion,
        omissions,
        feedback,
        failures,
        plan_context: Default::default(),
        lease,
    })
}

/// Sets the id that the agent uses for its reply to each request. Returns the review threads, in the order of their ids.
fn assign_request_ids(requests: &mut [Request]) -> Vec<NodeId> {
    let mut thread_ids = Vec::new();
    for (index, request) in requests.iter_mut().enumerate() {
        let mut id = format!("comment-{}", index + 1);
        if request.comments.iter().any(|comment| comment.location.is_some()) {
            id = format_thread_request_id(thread_ids.len());
            thread_ids.push(request.id.clone());
        }
        request.comments.iter_mut().for_each(|comment| comment.id = Some(id.clone()));
    }
    thread_ids
}

fn find_council_report(details: &ItemDetails, input: &PlannerInput, config: &Config) -> Result<Comment, DataRequest> {
    let fallback_text =
        "The council found gaps, but its report is not on the pull request. Check the work against the issue.";
    let text = feedback::find_last_notice("council", details.pull_request_events(), input, config)?
        .map_or(fallback_text, |(_, report)| report);
    Ok(Comment::new("the council", text))
}
