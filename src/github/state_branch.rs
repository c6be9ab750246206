//! The state branch: reading it, creating it, and compare-and-swap.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Error, GitHub, RejectionReason, Result,
    error::IgnoreStatuses,
    graphql::{GraphQlError, query},
};
use crate::domain::{
    config::{Author, Config},
    model::{NodeId, Oid, RepoName, timeline::Actor},
};

const STATE_FILE: &str = "state.json";
/// Vercel deploys every branch, and ignores `[skip ci]`.
const VERCEL_CONFIG: &str = "{\"git\":{\"deploymentEnabled\":false}}\n";
const README_TEXT: &str = "loop-tick keeps its counters and deadline here. Deleting this branch disarms the loop.\n";

/// The repository metadata, the token's identity and the state, from one response.
#[derive(Debug, Clone)]
pub struct StateResponse {
    pub metadata: RepoMetadata,
    pub blob: Option<StateBlob>,
}

#[derive(Debug, Clone)]
pub struct RepoMetadata {
    pub id: NodeId,
    pub url: String,
    pub is_private: bool,
    /// REST names, in order of preference.
    pub merge_methods: Vec<&'static str>,
    /// With `[bot]`, for an App.
    pub login: String,
    pub account_id: u64,
    /// The repository that holds the state branch.
    pub state_repo: RepoName,
}

#[derive(Debug, Clone)]
pub struct StateBlob {
    pub oid: Oid,
    /// `None` if the file is missing or truncated.
    pub text: Option<String>,
}

impl RepoMetadata {
    pub fn viewer(&self) -> Actor {
        let bot = self.login.strip_suffix("[bot]");
        Actor { login: bot.unwrap_or(&self.login).to_owned(), is_bot: bot.is_some() }
    }

    /// The token's account, as GitHub writes it in its own commits.
    pub fn author(&self) -> Author {
        let (login, id) = (&self.login, self.account_id);
        format!("{login} <{id}+{login}@users.noreply.github.com>").try_into().expect("a login has no odd characters")
    }
}

#[derive(Deserialize)]
pub(super) struct StateQueryData {
    pub viewer: Viewer,
    pub project: RepositoryNode,
    pub store: StateRepoNode,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Viewer {
    login: String,
    database_id: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RepositoryNode {
    id: NodeId,
    name_with_owner: RepoName,
    url: String,
    is_private: bool,
    squash_merge_allowed: bool,
    merge_commit_allowed: bool,
    rebase_merge_allowed: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StateRepoNode {
    name_with_owner: RepoName,
    #[serde(rename = "ref")]
    branch: Option<Value>,
}

fn parse_oid(value: &Value) -> Result<Oid> {
    value.as_str().map(|oid| Oid(oid.into())).ok_or_else(|| Error::Server("its reply names no commit".into()))
}

pub(super) fn is_state_file_missing(error: &GraphQlError) -> bool {
    error.is_not_found("file")
}

impl GitHub {
    pub(super) fn build_state_variables(&self, config: &Config) -> Value {
        let repo = &self.endpoint.repo;
        let state_repo = config.state.repo.as_ref().unwrap_or(repo);
        let branch = format!("refs/heads/{}", config.state.branch);
        json!({ "owner": repo.owner, "name": repo.name, "storeOwner": state_repo.owner, "storeName": state_repo.name, "storeRef": branch })
    }

    pub(super) fn convert_state_response(
        &self,
        StateQueryData { viewer, project, store }: StateQueryData,
    ) -> StateResponse {
        self.current_name.replace(project.name_with_owner);
        let methods = [
            ("squash", project.squash_merge_allowed),
            ("merge", project.merge_commit_allowed),
            ("rebase", project.rebase_merge_allowed),
        ];
        let state_blob = store.branch.map(|branch| {
            let blob = &branch["target"]["file"]["object"];
            let text = blob["text"].as_str().filter(|_| blob["isTruncated"] == false).map(str::to_owned);
            StateBlob { oid: Oid(branch["target"]["oid"].as_str().unwrap_or_default().to_owned()), text }
        });
        let metadata = RepoMetadata {
            id: project.id,
            url: project.url,
            is_private: project.is_private,
            merge_methods: methods.into_iter().filter(|(_, is_allowed)| *is_allowed).map(|(name, _)| name).collect(),
            login: viewer.login,
            account_id: viewer.database_id.unwrap_or_default(),
            state_repo: store.name_with_owner,
        };
        StateResponse { metadata, blob: state_blob }
    }

    pub fn read_state(&self, config: &Config) -> Result<StateResponse> {
        Ok(self.convert_state_response(self.run_query(
            query!("state", "state-fields"),
            self.build_state_variables(config),
            is_state_file_missing,
        )?))
    }

    /// Commits `text` if `branch` is at `expected`. Returns the new commit, or `None` on a write conflict.
    pub fn compare_and_swap_state(
        &self,
        state_repo: &RepoName,
        branch: &str,
        expected: &Oid,
        text: &str,
        headline: &str,
    ) -> Result<Option<Oid>> {
        let input = json!({
            "branch": { "repositoryNameWithOwner": state_repo, "branchName": branch },
            "expectedHeadOid": expected,
            "message": { "headline": format!("{headline} [skip ci]") },
            "fileChanges": { "additions": [{ "path": STATE_FILE, "contents": BASE64_STANDARD.encode(text) }] },
        });
        let payload = self.run_mutation("createCommitOnBranch", input, "commit { oid }").ignore_statuses(&[409])?;
        payload.map(|payload| parse_oid(&payload["commit"]["oid"])).transpose()
    }

    /// Creates the orphan branch. Returns `None` if another writer created it first.
    pub fn create_state(&self, state_repo: &RepoName, branch: &str, text: &str) -> Result<Option<Oid>> {
        let post = |path: &str, body: Value| -> Result<Value> {
            self.send_json_with_token(
                &self.get_token()?,
                Method::POST,
                &self.url(&format!("repos/{state_repo}/git/{path}")),
                Some(&body),
            )
        };
        let files = [(STATE_FILE, text), ("vercel.json", VERCEL_CONFIG), ("README", README_TEXT)];
        let entries =
            files.map(|(path, content)| json!({ "path": path, "mode": "100644", "type": "blob", "content": content }));
        let tree = post("trees", json!({ "tree": entries }))?;
        let commit = post(
            "commits",
            json!({ "message": "Create the loop's state [skip ci]", "tree": tree["sha"], "parents": [] }),
        )?;
        match post("refs", json!({ "ref": format!("refs/heads/{branch}"), "sha": commit["sha"] })) {
            Err(Error::Rejected { reason: RejectionReason::AlreadyExists, .. }) => Ok(None),
            created => created.and_then(|_| parse_oid(&commit["sha"])).map(Some),
        }
    }
}
