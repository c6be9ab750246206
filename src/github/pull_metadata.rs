//! The title, description, labels and reviewers of a pull request, for outbox entries.

use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::{GitHub, Result};
use crate::domain::{
    config::{Label, Reviewer},
    model::PrNumber,
};

#[derive(Deserialize)]
pub struct PullMetadata {
    pub title: String,
    pub body: Option<String>,
}

impl GitHub {
    pub fn fetch_pull_metadata(&self, pr: PrNumber) -> Result<PullMetadata> {
        self.get(&format!("pulls/{pr}"))
    }

    /// GitHub creates a label that does not exist.
    pub fn add_pull_labels(&self, pr: PrNumber, labels: &[Label]) -> Result<()> {
        self.send_without_response(Method::POST, &format!("issues/{pr}/labels"), json!({ "labels": labels }))
    }

    /// Takes one reviewer, because GitHub rejects a whole request for one invalid name.
    pub fn request_review(&self, pr: PrNumber, reviewer: &Reviewer) -> Result<()> {
        let body = match reviewer.get_team_slug() {
            Some(slug) => json!({ "team_reviewers": [slug] }),
            None => json!({ "reviewers": [reviewer.get_name()] }),
        };
        self.send_without_response(Method::POST, &format!("pulls/{pr}/requested_reviewers"), body)
    }
}
