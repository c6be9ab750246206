//! Fetches the details of one issue and its pull request, and users' write access.

use serde::Deserialize;
use serde_json::json;

use super::{
    GitHub, Result,
    error::IgnoreStatuses,
    graphql::{GraphQlError, query},
    wire::{self, convert_actor},
};
use crate::domain::model::{
    IssueNumber, NodeId, PrNumber,
    repo_snapshot::{IssueDetails, ItemDetails, PullRequest},
    timeline::Actor,
};

#[derive(Deserialize)]
struct DetailsResponse {
    repository: RepositoryNode,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RepositoryNode {
    issue: Option<wire::IssueNode>,
    pull_request: Option<wire::PullRequestNode>,
}

impl GitHub {
    /// Also returns each reviewer's write access, which the same query provides.
    pub fn fetch_item_details(
        &self,
        issue: IssueNumber,
        pr: Option<PrNumber>,
    ) -> Result<(ItemDetails, Vec<(String, bool)>)> {
        let repository = self.query_item(issue, pr, |error| error.is_not_found("issue"))?;
        let mut details = ItemDetails {
            issue: repository.issue.map(|issue| self.fetch_issue_details(issue)).transpose()?,
            pull_request: None,
        };
        let mut write_access = Vec::new();
        if let Some(mut pull) = repository.pull_request.filter(|pull| pull.state == "OPEN") {
            self.fetch_pull_request_pages(&mut pull)?;
            let reviewers = pull
                .reviews
                .nodes
                .iter()
                .map(|review| (convert_actor(review.author.clone()), review.author_can_push_to_repository));
            write_access.extend(
                reviewers
                    .filter(|(reviewer, _)| !reviewer.is_bot)
                    .map(|(reviewer, can_push)| (reviewer.login, can_push)),
            );
            details.pull_request = Some(pull.into_model(Vec::new()));
        }
        Ok((details, write_access))
    }

    /// Returns `None` if `pr` was merged or reopened, or does not exist.
    pub fn fetch_closed_pull_request(&self, issue: IssueNumber, pr: PrNumber) -> Result<Option<PullRequest>> {
        let is_not_found = |error: &GraphQlError| error.is_not_found("issue") || error.is_not_found("pullRequest");
        let pull = self.query_item(issue, Some(pr), is_not_found)?.pull_request;
        let Some(mut pull) = pull.filter(|pull| pull.state == "CLOSED") else { return Ok(None) };
        self.fetch_pull_request_pages(&mut pull)?;
        Ok(Some(pull.into_model(Vec::new())))
    }

    fn query_item(
        &self,
        issue: IssueNumber,
        pr: Option<PrNumber>,
        is_expected_error: fn(&GraphQlError) -> bool,
    ) -> Result<RepositoryNode> {
        let repo = &self.endpoint.repo;
        let variables = json!({
            "owner": repo.owner, "name": repo.name, "issue": issue, "hasPull": pr.is_some(), "pull": pr.unwrap_or_default(),
            "events": 100, "reviews": 100,
            "pullEvents": [
                "ISSUE_COMMENT", "UNLABELED_EVENT", "PULL_REQUEST_COMMIT", "HEAD_REF_FORCE_PUSHED_EVENT",
                "REMOVED_FROM_MERGE_QUEUE_EVENT",
            ],
        });
        let query = query!("item-details", "item-fields", "event", "reviews", "threads", "thread-comments", "actor");
        let DetailsResponse { repository } = self.run_query(query, variables, is_expected_error)?;
        Ok(repository)
    }

    fn fetch_pull_request_pages(&self, pull: &mut wire::PullRequestNode) -> Result<()> {
        self.fetch_previous_pages(&mut pull.timeline_items, query!("earlier-pull-events", "event", "actor"), &pull.id)?;
        self.fetch_previous_pages(&mut pull.reviews, query!("earlier-reviews", "reviews", "actor"), &pull.id)?;
        self.fetch_previous_pages(
            &mut pull.review_threads,
            query!("earlier-threads", "threads", "thread-comments", "actor"),
            &pull.id,
        )?;
        for thread in &mut pull.review_threads.nodes {
            if let Some(comments) = thread.comments.as_mut().filter(|_| !thread.is_resolved) {
                self.fetch_previous_pages(
                    comments,
                    query!("earlier-thread-comments", "thread-comments", "actor"),
                    &thread.id,
                )?;
            }
        }
        Ok(())
    }

    fn fetch_issue_details(&self, mut issue: wire::IssueNode) -> Result<IssueDetails> {
        self.fetch_previous_pages(
            &mut issue.timeline_items,
            query!("earlier-issue-events", "event", "actor"),
            &issue.id,
        )?;
        let mut edits = Vec::new();
        if let Some(mut history) = issue.user_content_edits.take() {
            // Newest first. The oldest entry is the original text or, if the list is truncated, represents the unknown
            // edits.
            let oldest =
                history.nodes.pop_if(|edit| history.page_info.has_more || Some(edit.edited_at) == issue.created_at);
            edits.extend(oldest.filter(|_| history.page_info.has_more).map(|edit| (Actor::default(), edit.edited_at)));
            edits.extend(history.nodes.into_iter().map(|edit| (convert_actor(edit.editor), edit.edited_at)));
        }
        edits.extend(issue.last_edited_at.map(|edited_at| (convert_actor(issue.editor.take()), edited_at)));
        let (author, body) = (convert_actor(issue.author.take()), std::mem::take(&mut issue.body));
        Ok(IssueDetails {
            is_open: issue.state == "OPEN",
            author,
            body,
            edits,
            comment_edits: issue
                .timeline_items
                .nodes
                .iter()
                .filter_map(|event| Some((event.id.clone(), event.last_edited_at?)))
                .collect(),
            issue: issue.into_model(&NodeId::default()),
        })
    }

    pub fn has_write_access(&self, login: &str) -> Result<bool> {
        #[derive(Deserialize)]
        struct PermissionResponse {
            permission: String,
        }
        let login: String = url::form_urlencoded::byte_serialize(login.as_bytes()).collect();
        let access =
            self.get::<PermissionResponse>(&format!("collaborators/{login}/permission")).ignore_statuses(&[404])?;
        Ok(access.is_some_and(|access| ["admin", "maintain", "write"].contains(&access.permission.as_str())))
    }
}
