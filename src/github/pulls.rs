//! Opening, updating and merging pull requests.

use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Error, GitHub, RejectionReason, RepoMetadata, Result};
use crate::domain::model::{NodeId, Oid, PrNumber};

#[derive(Debug, Clone, Serialize)]
pub struct NewPullRequest<'a> {
    pub title: &'a str,
    pub body: &'a str,
    pub head: &'a str,
    pub base: &'a str,
    pub draft: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub struct OpenPullRequest {
    pub number: PrNumber,
    pub node_id: NodeId,
    #[serde(default)]
    pub draft: bool,
    #[serde(default)]
    pub title: String,
    pub body: Option<String>,
    pub user: Option<PullRequestAuthor>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct PullRequestAuthor {
    /// With `[bot]`, for an App.
    pub login: String,
}

impl GitHub {
    pub fn find_open_pull_request(&self, branch: &str) -> Result<Option<OpenPullRequest>> {
        let head: String =
            url::form_urlencoded::byte_serialize(format!("{}:{branch}", self.repo().owner).as_bytes()).collect();
        Ok(self.get::<Vec<OpenPullRequest>>(&format!("pulls?state=open&head={head}"))?.pop())
    }

    /// GitHub allows one open pull request per branch, so a retry cannot create a duplicate.
    pub fn create_pull_request(&self, pull: NewPullRequest) -> Result<OpenPullRequest> {
        match self.send_json(Method::POST, "pulls", json!(pull)) {
            Err(Error::Rejected { reason: RejectionReason::DraftsUnsupported, .. }) if pull.draft => {
                self.create_pull_request(NewPullRequest { draft: false, ..pull })
            }
            result => result,
        }
    }

    /// Leaves the title as it is if `title` is `None`.
    pub fn edit_pull_request(&self, pr: PrNumber, title: Option<&str>, body: &str) -> Result<()> {
        let fields = title.map_or_else(|| json!({ "body": body }), |title| json!({ "title": title, "body": body }));
        self.send_without_response(Method::PATCH, &format!("pulls/{pr}"), fields)
    }

    pub fn set_draft(&self, pull_id: &NodeId, draft: bool) -> Result<()> {
        let field = if draft { "convertPullRequestToDraft" } else { "markPullRequestReadyForReview" };
        self.run_mutation(field, json!({ "pullRequestId": pull_id }), "clientMutationId").map(drop)
    }

    /// Merges with the first method that the repository allows and the branch's rules do not forbid.
    pub fn merge_pull_request(&self, metadata: &RepoMetadata, pr: PrNumber, head: &Oid) -> Result<()> {
        let mut result = Err(Error::Client(405, "the repository allows no merge method".into()));
        for method in &metadata.merge_methods {
            result = self.send_without_response(
                Method::PUT,
                &format!("pulls/{pr}/merge"),
                json!({ "sha": head, "merge_method": method }),
            );
            if !matches!(&result, Err(Error::Rejected { reason: RejectionReason::MergeMethodNotAllowed, .. })) {
                break;
            }
        }
        result
    }

    pub fn add_to_merge_queue(&self, pull_id: &NodeId, head: &Oid) -> Result<()> {
        let input = json!({ "pullRequestId": pull_id, "expectedHeadOid": head });
        self.run_mutation("enqueuePullRequest", input, "clientMutationId").map(drop)
    }

    pub fn update_branch(&self, pr: PrNumber, head: &Oid) -> Result<()> {
        self.send_without_response(
            Method::PUT,
            &format!("pulls/{pr}/update-branch"),
            json!({ "expected_head_sha": head }),
        )
    }

    /// Deletes `branch` only if it is still at `head`, so that no later commit is lost.
    pub fn delete_branch(&self, metadata: &RepoMetadata, branch: &str, head: &Oid) -> Result<()> {
        let update =
            json!({ "name": format!("refs/heads/{branch}"), "beforeOid": head, "afterOid": "0".repeat(head.0.len()) });
        self.run_mutation(
            "updateRefs",
            json!({ "repositoryId": metadata.id, "refUpdates": [update] }),
            "clientMutationId",
        )
        .map(drop)
    }

    /// Fetching a pull request is the documented way to make GitHub compute its mergeability.
    pub fn request_mergeability(&self, pr: PrNumber) -> Result<()> {
        self.get::<Value>(&format!("pulls/{pr}")).map(drop)
    }
}
