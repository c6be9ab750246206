//! Fetching and pushing: the only git commands that are given a token.

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{
    ObjectCache,
    command::{GitCommand, Repository},
    object_cache::TempBareRepo,
    remote_error::classify_error,
};
use crate::domain::model::Oid;

const NETWORK_ENV_VARS: [&str; 12] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "GIT_SSH_COMMAND",
    "SSH_AUTH_SOCK",
    "USER",
    "GIT_CONFIG_NOSYSTEM",
];
const SSH_COMMAND: &str = "ssh -o BatchMode=yes -o ConnectTimeout=30 -o ServerAliveInterval=15";

#[derive(Clone, Copy)]
pub struct Remote<'a> {
    pub url: &'a str,
    pub token: Option<&'a SecretString>,
}

/// The branch that is worked on, and the one that it is to be merged into.
#[derive(Debug, Clone, Copy)]
pub struct Branches<'a> {
    pub work_branch: &'a str,
    pub base: &'a str,
}

/// The remote heads of the work branch and the base branch.
#[derive(Debug, Clone, PartialEq)]
pub struct BranchHeads {
    pub head: Option<Oid>,
    pub base: Oid,
}

impl BranchHeads {
    /// The parent commit for new work.
    pub fn start(&self) -> &Oid {
        self.head.as_ref().unwrap_or(&self.base)
    }
}

impl Branches<'_> {
    pub(super) fn validate(&self) -> Result<()> {
        for name in [self.work_branch, self.base] {
            let has_invalid_character = name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c));
            let has_invalid_component = name.split('/').any(|part| part.is_empty() || part.starts_with('.'));
            ensure!(
                !has_invalid_character && !has_invalid_component && !name.starts_with('-'),
                "{name:?} is not a branch name"
            );
        }
        ensure!(self.work_branch != self.base, "{} is the base branch, which is never worked on", self.work_branch);
        Ok(())
    }
}

impl Remote<'_> {
    /// Builds a git command with the remote URL as its next argument. `~/.gitconfig` is ignored, because an agent can
    /// write to it.
    pub(super) fn build_command<'d>(&self, repository: &'d TempBareRepo, arguments: &[&str]) -> GitCommand<'d> {
        let command = repository.git(arguments).env_remove("GIT_CONFIG_NOSYSTEM").env("GIT_SSH_COMMAND", SSH_COMMAND);
        let command = command.inherit_env(&NETWORK_ENV_VARS).with_config("credential.helper", "").arg("--");
        let Some(mut url) = Url::parse(self.url).ok().filter(|url| url.scheme().starts_with("http")) else {
            return command.arg(self.url);
        };
        let url_credentials =
            (!url.username().is_empty()).then(|| format!("{}:{}", url.username(), url.password().unwrap_or("")));
        let _ = (url.set_username(""), url.set_password(None));
        let command =
            command.arg(url.as_str()).with_config("http.lowSpeedLimit", "1").with_config("http.lowSpeedTime", "45");
        match self.token.map(|token| format!("x-access-token:{}", token.expose_secret())).or(url_credentials) {
            Some(credentials) => command.with_config(
                &format!("http.{}/.extraHeader", url.origin().ascii_serialization()),
                &format!("Authorization: Basic {}", STANDARD.encode(credentials)),
            ),
            None => command,
        }
    }

    pub(super) fn fetch(&self, repository: &TempBareRepo, branches: Branches) -> Result<BranchHeads> {
        let Branches { work_branch, base } = branches;
        let fetch = self.build_command(repository, &["fetch", "--quiet", "--prune", "--no-write-fetch-head"]);
        // A glob refspec, because an exact name fails if the branch does not exist.
        let fetch = fetch.arg(format!("+refs/heads/{work_branch}*:refs/remotes/own/{work_branch}*"));
        fetch.arg(format!("+refs/heads/{base}:refs/remotes/base")).run().map_err(classify_error)?;
        repository.save_refs()?;
        let base = repository.resolve("refs/remotes/base")?.with_context(|| format!("there is no branch {base}"))?;
        Ok(BranchHeads { head: repository.resolve(&format!("refs/remotes/own/{work_branch}"))?, base })
    }

    /// Never force-pushes.
    pub(super) fn push(&self, repository: &TempBareRepo, commit: &Oid, branch: &str) -> Result<()> {
        self.build_command(repository, &["push", "--quiet"])
            .arg(format!("{commit}:refs/heads/{branch}"))
            .run()
            .map_err(classify_error)
    }
}

impl ObjectCache {
    /// Ensures that both branches are in the cache. Skips the fetch if the `expected` commits are already present.
    pub fn ensure_fetched(
        &self,
        remote: Remote,
        branches: Branches,
        expected: Option<BranchHeads>,
    ) -> Result<BranchHeads> {
        branches.validate()?;
        let repository = self.open_temp_repo()?;
        let Some(expected) = expected else { return remote.fetch(&repository, branches) };
        let commits = [&expected.base, expected.start()];
        ensure!(
            commits.iter().all(|commit| is_object_id(&commit.0)),
            "invalid head or base_head in {commits:?}: expected 40-character hexadecimal commit ids"
        );
        if repository.has_commits(&commits)? {
            return Ok(expected);
        }
        remote.fetch(&repository, branches).or_else(|error| match repository.fetch_from_checkout(&commits) {
            Ok(()) => Ok(expected.clone()),
            Err(_) if remote.token.is_some() => Err(error),
            Err(_) => Err(error.context("with no token, a private repository needs a checkout with its whole history")),
        })
    }
}

pub(super) fn is_object_id(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
