//! The requests that create and link sub-issues. Only `create_issue` is not idempotent.

use chrono::SecondsFormat;
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    GitHub, Result,
    error::IgnoreStatuses,
    graphql::{MAX_PAGES, page_limit_error},
};
use crate::domain::model::{IssueNumber, Time};

/// GitHub responds with 422 if the link exists, and a server without the feature with 404.
const IGNORED_LINK_STATUSES: [u16; 2] = [404, 422];

#[derive(Debug, Clone, Deserialize)]
pub struct CreatedIssue {
    /// The database id, which the REST API uses for links.
    id: u64,
    pub number: IssueNumber,
    pub body: Option<String>,
    #[serde(default)]
    user: Value,
}

impl GitHub {
    /// Lists the issues that were updated after `since` and whose author is one of `logins`, newest first.
    pub fn list_issues_by_authors(&self, logins: &[String], since: Time) -> Result<Vec<CreatedIssue>> {
        let (since, mut issues) = (since.to_rfc3339_opts(SecondsFormat::Secs, true), Vec::new());
        for page in 1..=MAX_PAGES {
            let items: Vec<CreatedIssue> =
                self.get(&format!("issues?state=all&since={since}&per_page=100&page={page}"))?;
            let is_last_page = items.len() < 100;
            issues.extend(items.into_iter().filter(|item| logins.iter().any(|login| item.user["login"] == *login)));
            if is_last_page {
                return Ok(issues);
            }
        }
        Err(page_limit_error())
    }

    pub fn create_issue(&self, title: &str, body: &str) -> Result<CreatedIssue> {
        self.send_json(Method::POST, "issues", json!({ "title": title, "body": body }))
    }

    pub fn add_sub_issue(&self, parent: IssueNumber, sub_issue: &CreatedIssue) -> Result<()> {
        let (path, body) = (format!("issues/{parent}/sub_issues"), json!({ "sub_issue_id": sub_issue.id }));
        self.send_without_response(Method::POST, &path, body).ignore_statuses(&IGNORED_LINK_STATUSES).map(drop)
    }

    pub fn add_blocker(&self, issue: IssueNumber, blocker: &CreatedIssue) -> Result<()> {
        let (path, body) = (format!("issues/{issue}/dependencies/blocked_by"), json!({ "issue_id": blocker.id }));
        self.send_without_response(Method::POST, &path, body).ignore_statuses(&IGNORED_LINK_STATUSES).map(drop)
    }

    pub fn add_issue_labels(&self, issue: IssueNumber, labels: &[String]) -> Result<()> {
        self.send_without_response(Method::POST, &format!("issues/{issue}/labels"), json!({ "labels": labels }))
    }
}
