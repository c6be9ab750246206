//! Queries for `loop doctor`. Many need particular permissions, so a denied request means unknown and is not an error.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, NaiveDateTime};
use http::Method;
use secrecy::ExposeSecret;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use url::form_urlencoded;

use super::{
    Credentials, Error, GitHub, Result,
    auth::create_jwt,
    client::{build_request, header_value, parse_json},
};
use crate::domain::model::{Oid, RepoName, Time};

/// The permissions that GitHub reports for a token, by token type.
#[derive(Debug, Clone, PartialEq)]
pub enum TokenPermissions {
    /// A classic or OAuth token, with its scopes.
    Scopes(Vec<String>),
    /// A GitHub App whose private key is configured, with its installation's permissions.
    App(BTreeMap<String, String>),
    /// A fine-grained token. No request lists its permissions.
    FineGrained,
    /// An externally issued installation token, such as `GITHUB_TOKEN`, or a token of unknown type.
    Unknown,
}

#[derive(Debug, Clone)]
pub struct RepoAccess {
    pub repository: RepoSettings,
    pub token_permissions: TokenPermissions,
    pub expires_at: Option<Time>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct RepoSettings {
    pub full_name: RepoName,
    pub default_branch: String,
    pub archived: bool,
    pub has_issues: bool,
    #[serde(default)]
    pub web_commit_signoff_required: bool,
    /// The account's role. A token may have fewer permissions. Not meaningful for an App.
    #[serde(default)]
    pub permissions: Role,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Role {
    pub admin: bool,
    pub push: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub struct BranchRule {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub parameters: Value,
    ruleset_id: Option<u64>,
}

fn encode_path_segment(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
}

/// Parses `2027-02-01 10:00:00 UTC`, or the same with a numeric offset.
fn parse_expiry(text: &str) -> Option<Time> {
    let parse_utc = || Some(NaiveDateTime::parse_from_str(text, "%F %T UTC").ok()?.and_utc());
    DateTime::parse_from_str(text, "%F %T %z").ok().map(|time| time.to_utc()).or_else(parse_utc)
}

fn extract_strings(list: &Value, pointer: &str) -> impl Iterator<Item = String> {
    list.as_array().into_iter().flatten().filter_map(move |entry| entry.pointer(pointer)?.as_str().map(String::from))
}

impl GitHub {
    /// Returns `None` if the resource does not exist, is denied to this token, or is not supported by this server.
    fn get_optional<T: DeserializeOwned>(&self, repo: &RepoName, path: &str) -> Result<Option<T>> {
        match self.send_json_with_token(
            &self.get_token()?,
            Method::GET,
            &self.url(&format!("repos/{repo}/{path}")),
            None,
        ) {
            Err(Error::Client(..) | Error::Server(_)) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Call after reading the state, which resolves a repository rename.
    pub fn fetch_access(&self) -> Result<RepoAccess> {
        let token = self.get_token()?;
        let response = self.send_request(build_request(Some(&token), Method::GET, &self.repo_url(""), None)?)?;
        let token_permissions = match (&self.credentials, header_value(response.headers(), "x-oauth-scopes")) {
            (Credentials::App { id, key, .. }, _) => {
                let url = self.repo_url("installation");
                let installation: Value = self.send_json_with_token(&create_jwt(id, key), Method::GET, &url, None)?;
                TokenPermissions::App(Deserialize::deserialize(&installation["permissions"]).unwrap_or_default())
            }
            _ if token.expose_secret().starts_with("github_pat_") => TokenPermissions::FineGrained,
            (_, Some(scopes)) if !scopes.trim().is_empty() || token.expose_secret().starts_with("ghp_") => {
                TokenPermissions::Scopes(scopes.split(',').map(|scope| scope.trim().to_owned()).collect())
            }
            _ => TokenPermissions::Unknown,
        };
        let expires_at =
            header_value(response.headers(), "github-authentication-token-expiration").and_then(parse_expiry);
        Ok(RepoAccess { repository: parse_json(response.body())?, token_permissions, expires_at })
    }

    pub fn has_label(&self, name: &str) -> Result<bool> {
        Ok(self.get_optional::<Value>(&self.repo(), &format!("labels/{}", encode_path_segment(name)))?.is_some())
    }

    /// Whether `branch` has classic protection, whose details only an administrator can read. `None` if it does not
    /// exist.
    pub fn is_branch_protected(&self, repo: &RepoName, branch: &str) -> Result<Option<bool>> {
        let branch = self.get_optional::<Value>(repo, &format!("branches/{}", encode_path_segment(branch)))?;
        Ok(branch.map(|branch| branch["protection"]["enabled"] == true))
    }

    /// The rules of all rulesets that cover `branch`, which need not exist.
    pub fn fetch_branch_rules(&self, repo: &RepoName, branch: &str) -> Result<Option<Vec<BranchRule>>> {
        self.get_optional(repo, &format!("rules/branches/{}?per_page=100", encode_path_segment(branch)))
    }

    /// Removes the rules of the rulesets that this token can bypass.
    pub fn remove_bypassed_rules(&self, repo: &RepoName, rules: &mut Vec<BranchRule>) -> Result<()> {
        for id in rules.iter().filter_map(|rule| rule.ruleset_id).collect::<BTreeSet<_>>() {
            let ruleset = self.get_optional::<Value>(repo, &format!("rulesets/{id}"))?.unwrap_or_default();
            if matches!(ruleset["current_user_can_bypass"].as_str(), Some("always" | "exempt")) {
                rules.retain(|rule| rule.ruleset_id != Some(id));
            }
        }
        Ok(())
    }

    /// Returns the names of the checks and statuses on `commit` that this token can read.
    pub fn fetch_check_names(&self, repo: &RepoName, commit: &Oid) -> Result<BTreeSet<String>> {
        let fetch = |resource| {
            self.get_optional::<Value>(repo, &format!("commits/{commit}/{resource}")).map(Option::unwrap_or_default)
        };
        let (statuses, runs) = (fetch("status")?, fetch("check-runs")?);
        Ok(extract_strings(&statuses["statuses"], "/context")
            .chain(extract_strings(&runs["check_runs"], "/name"))
            .collect())
    }

    pub fn can_read_actions(&self) -> Result<bool> {
        Ok(self.get_optional::<Value>(&self.repo(), "actions/runs?per_page=1")?.is_some())
    }

    /// Such as `active` or `disabled_inactivity`.
    pub fn fetch_workflow_state(&self, file: &str) -> Result<Option<String>> {
        let workflow =
            self.get_optional::<Value>(&self.repo(), &format!("actions/workflows/{}", encode_path_segment(file)))?;
        Ok(workflow.and_then(|workflow| workflow["state"].as_str().map(String::from)))
    }

    /// Whether `GITHUB_TOKEN` can create pull requests. `None` unless the token has administrator access.
    pub fn can_actions_create_pull_requests(&self) -> Result<Option<bool>> {
        let settings = self.get_optional::<Value>(&self.repo(), "actions/permissions/workflow")?;
        Ok(settings.and_then(|settings| settings["can_approve_pull_request_reviews"].as_bool()))
    }

    /// The names of the secrets that workflows have, the organization's included.
    pub fn fetch_secret_names(&self) -> Result<Option<BTreeSet<String>>> {
        let fetch = |kind| self.get_optional::<Value>(&self.repo(), &format!("actions/{kind}?per_page=100"));
        let Some(repo_secrets) = fetch("secrets")? else { return Ok(None) };
        let organization_secrets = fetch("organization-secrets")?.unwrap_or_default();
        Ok(Some(
            extract_strings(&repo_secrets["secrets"], "/name")
                .chain(extract_strings(&organization_secrets["secrets"], "/name"))
                .collect(),
        ))
    }
}
