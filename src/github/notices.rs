//! Write requests for outbox entries, and the search that detects an earlier delivery. Each write is sent once, without
//! retries.

use chrono::SecondsFormat;
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    GitHub, Result,
    error::IgnoreStatuses,
    graphql::{MAX_PAGES, page_limit_error},
};
use crate::domain::model::{
    IssueNumber, ItemNumber, NodeId, Oid, PrNumber, Time,
    repo_snapshot::{BACKLOG, COUNCIL_STATUS, NEEDS_HUMAN},
};

/// The list in which a delivered outbox entry would appear.
#[derive(Debug, Clone, Copy)]
pub enum MarkerLocation {
    Comments(ItemNumber),
    ReviewComments(PrNumber),
    Issues,
}

#[derive(Deserialize)]
struct PostedItem {
    number: Option<IssueNumber>,
    #[serde(default)]
    state: String,
    body: Option<String>,
    #[serde(default)]
    user: Value,
}

impl GitHub {
    /// Finds a post by one of `logins` that starts with `marker`. The inner value is its number, if it is an issue.
    /// Uses a list request because the search index lags, and checks the author because anyone can copy a marker.
    pub fn find_by_marker(
        &self,
        location: MarkerLocation,
        marker: &str,
        logins: &[String],
        since: Time,
    ) -> Result<Option<Option<IssueNumber>>> {
        let path = match location {
            MarkerLocation::Comments(item_number) => format!("issues/{item_number}/comments?"),
            MarkerLocation::ReviewComments(pr) => format!("pulls/{pr}/comments?"),
            MarkerLocation::Issues => "issues?state=all&".to_owned(),
        };
        let since = since.to_rfc3339_opts(SecondsFormat::Secs, true);
        let is_match = |item: &&PostedItem| {
            item.body.as_ref().is_some_and(|body| body.starts_with(marker))
                && logins.iter().any(|login| item.user["login"] == *login)
        };
        for page in 1..=MAX_PAGES {
            let items =
                self.get(&format!("{path}since={since}&per_page=100&page={page}")).ignore_statuses(&[404, 410])?;
            let items: Vec<PostedItem> = items.unwrap_or_default();
            let matching_item = items.iter().find(is_match);
            if matching_item.is_some() || items.len() < 100 {
                return Ok(matching_item.map(|item| item.number));
            }
        }
        Err(page_limit_error())
    }

    pub fn create_comment(&self, item_number: ItemNumber, body: &str) -> Result<()> {
        self.send_without_response(Method::POST, &format!("issues/{item_number}/comments"), json!({ "body": body }))
    }

    pub fn reply_to_review_thread(&self, thread_id: &NodeId, body: &str) -> Result<()> {
        let input = json!({ "pullRequestReviewThreadId": thread_id, "body": body });
        self.run_mutation("addPullRequestReviewThreadReply", input, "clientMutationId").map(drop)
    }

    pub fn is_issue_open(&self, issue: IssueNumber) -> Result<bool> {
        let item = self.get::<PostedItem>(&format!("issues/{issue}")).ignore_statuses(&[404, 410])?;
        Ok(item.is_some_and(|issue| issue.state == "open"))
    }

    pub fn create_tracking_issue(&self, title: &str, body: &str) -> Result<Option<IssueNumber>> {
        let created: PostedItem =
            self.send_json(Method::POST, "issues", json!({ "title": title, "body": body, "labels": [BACKLOG] }))?;
        Ok(created.number)
    }

    pub fn close_issue(&self, issue: IssueNumber) -> Result<()> {
        let result =
            self.send_without_response(Method::PATCH, &format!("issues/{issue}"), json!({ "state": "closed" }));
        result.ignore_statuses(&[404, 410]).map(drop)
    }

    pub fn add_needs_human_label(&self, item_number: ItemNumber) -> Result<()> {
        self.send_without_response(
            Method::POST,
            &format!("issues/{item_number}/labels"),
            json!({ "labels": [NEEDS_HUMAN] }),
        )
    }

    pub fn remove_needs_human_label(&self, item_number: ItemNumber) -> Result<()> {
        let result = self.send_without_response(
            Method::DELETE,
            &format!("issues/{item_number}/labels/{NEEDS_HUMAN}"),
            Value::Null,
        );
        result.ignore_statuses(&[404, 410]).map(drop)
    }

    pub fn add_reaction(&self, comment_id: &NodeId, accepted: bool) -> Result<()> {
        let input = json!({ "subjectId": comment_id, "content": if accepted { "THUMBS_UP" } else { "CONFUSED" } });
        self.run_mutation("addReaction", input, "clientMutationId").map(drop)
    }

    pub fn set_council_status(&self, head: &Oid, passed: bool) -> Result<()> {
        let (state, description) = if passed { ("success", "No gap found") } else { ("failure", "Gaps found") };
        let status = json!({ "state": state, "context": COUNCIL_STATUS, "description": description });
        self.send_without_response(Method::POST, &format!("statuses/{head}"), status)
    }

    /// An existing label is left unchanged.
    pub fn create_label(&self, name: &str, color: &str, description: &str) -> Result<()> {
        let created = self.send_without_response(
            Method::POST,
            "labels",
            json!({ "name": name, "color": color, "description": description }),
        );
        created.ignore_statuses(&[422]).map(drop)
    }
}
