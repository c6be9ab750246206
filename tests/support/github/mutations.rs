//! GraphQL mutations.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{ApiRequest, FakePullRequest, FakeRepo, queries::as_str_or_empty, transport::ApiResponse};

/// A GraphQL error's type and message.
type MutationError = (&'static str, &'static str);

const NODE_NOT_FOUND: MutationError = ("NOT_FOUND", "Could not resolve to a node with that global id");

impl FakeRepo {
    pub(super) fn handle_mutation(&mut self, request: &ApiRequest) -> ApiResponse {
        if !self.writers.contains(&request.login) {
            return ApiResponse::graphql_error("FORBIDDEN", "Resource not accessible by this token");
        }
        let (input, empty_payload) = (&request.body["input"], |()| json!({ "clientMutationId": null }));
        let payload = match request.name.as_str() {
            "CreateCommitOnBranch" => self.compare_and_swap_state(input),
            "AddReaction" => Ok(self.add_reaction(input)),
            "AddPullRequestReviewThreadReply" => {
                let thread_id = as_str_or_empty(&input["pullRequestReviewThreadId"]);
                self.reply_to_thread(&request.login, thread_id, as_str_or_empty(&input["body"]))
                    .ok_or(NODE_NOT_FOUND)
                    .map(empty_payload)
            }
            "ConvertPullRequestToDraft" => self.set_draft(input, true).map(empty_payload),
            "MarkPullRequestReadyForReview" => self.set_draft(input, false).map(empty_payload),
            "EnqueuePullRequest" => self.enqueue_pr(input).map(empty_payload),
            "UpdateRefs" => self.delete_ref(&request.login, &input["refUpdates"][0]).map(empty_payload),
            _ => Err(("UNKNOWN", "mutation not implemented by the fake")),
        };
        let field = request.name[..1].to_lowercase() + &request.name[1..];
        match payload {
            Ok(payload) => ApiResponse::json(200, json!({ "data": { field: payload } })),
            Err((kind, message)) => ApiResponse::graphql_error(kind, message),
        }
    }

    fn compare_and_swap_state(&mut self, input: &Value) -> Result<Value, MutationError> {
        let branch = &input["branch"];
        let is_state_branch = self.is_state_branch(
            as_str_or_empty(&branch["repositoryNameWithOwner"]),
            as_str_or_empty(&branch["branchName"]),
        );
        let head =
            self.state_commits.last().filter(|_| is_state_branch).ok_or(("NOT_FOUND", "Could not resolve to a ref"))?;
        if input["expectedHeadOid"] != head.oid {
            return Err(("STALE_DATA", "Expected branch to point to another commit. Pull and try again."));
        }
        let contents =
            BASE64_STANDARD.decode(as_str_or_empty(&input["fileChanges"]["additions"][0]["contents"])).unwrap();
        let oid =
            self.commit_state(as_str_or_empty(&input["message"]["headline"]).into(), String::from_utf8(contents).ok());
        Ok(json!({ "commit": { "oid": oid } }))
    }

    fn add_reaction(&mut self, input: &Value) -> Value {
        let reaction = (as_str_or_empty(&input["subjectId"]).to_owned(), as_str_or_empty(&input["content"]).to_owned());
        if !self.reactions.contains(&reaction) {
            self.reactions.push(reaction);
        }
        json!({ "clientMutationId": null })
    }

    fn get_open_pr_mut(&mut self, input: &Value) -> Result<&mut FakePullRequest, MutationError> {
        let number =
            as_str_or_empty(&input["pullRequestId"]).trim_start_matches("I_").parse().map_err(|_| NODE_NOT_FOUND)?;
        let item = self.items.get_mut(&number).ok_or(NODE_NOT_FOUND)?;
        let is_open = item.is_open();
        item.pull_request.as_mut().filter(|_| is_open).ok_or(("UNPROCESSABLE", "The pull request is closed"))
    }

    fn set_draft(&mut self, input: &Value, is_draft: bool) -> Result<(), MutationError> {
        if is_draft && !self.has_drafts {
            return Err(("UNPROCESSABLE", "Draft pull requests are not supported in this repository"));
        }
        self.get_open_pr_mut(input).map(|pull_request| pull_request.is_draft = is_draft)
    }

    fn enqueue_pr(&mut self, input: &Value) -> Result<(), MutationError> {
        let (has_queue, pull_request) = (self.has_merge_queue, self.get_open_pr_mut(input)?);
        if !has_queue || input["expectedHeadOid"] != pull_request.head {
            return Err(("UNPROCESSABLE", "The pull request cannot be queued"));
        }
        pull_request.is_in_merge_queue = true;
        Ok(())
    }

    fn delete_ref(&mut self, login: &str, update: &Value) -> Result<(), MutationError> {
        let branch = as_str_or_empty(&update["name"]).trim_start_matches("refs/heads/");
        if self.branches.get(branch).is_none_or(|head| update["beforeOid"] != *head) {
            return Err(("UNPROCESSABLE", "The ref is not at the expected commit"));
        }
        self.delete_branch(login, branch);
        Ok(())
    }
}
